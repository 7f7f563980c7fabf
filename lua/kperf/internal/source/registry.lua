--- Kinds of source, built in or a user's, and the one choice between capturing rows and replaying them.
local check = require("kperf.check")
local cleanup = require("kperf.internal.cleanup")
local errors = require("kperf.errors")
local check_options = require("kperf.internal.source.options")
local machine = require("kperf.internal.directory.machine")
local native_stack = require("kperf.native.stack")
local settings = require("kperf.internal.source.settings")
local sources = require("kperf.internal.source")
local uv = require("luv")

--- What a kind of source supplies.
---@class kperf.SourceKind
---@field options? table<string, kperf.Check> its own, beside those that all sources take
---@field settings? string[] the options that only say how to capture; a recording must agree with them
---@field defaults? table<string, any> what those are when they are not given
---@field driver fun(options: table): kperf.Driver, kperf.SourceTraits starts to capture
---@field replay? fun(options: table): kperf.Replaying? turns the options into what is asked of stored rows
---@field stand_in? string whose stored rows it reads if a recording has none of its own name
---@field implied_target? fun(): table? stands in for the command line's, if it gives one
---@field opens_later? boolean its columns are not known at first, so it sees to `runtimes` itself
---@field has_nodes? boolean its rows derive `node` from `cpu`, for which they need the statistic `nodes`
---@field call? string what opens it, for messages, if that is not `kperf.NAME`: "trace.files"

local M = {}

--- Calls what opens a source's native side, as its option `runtimes` says.
---@generic A, B
---@param options table
---@param open fun(): A, B
---@return A
---@return B
function M.with_runtimes(options, open)
  if options.runtimes ~= false then
    return open()
  end
  local before = native_stack.leave_out_runtimes(true)
  return cleanup.after(open, function()
    native_stack.leave_out_runtimes(before)
  end)
end

---@param circumstance string such as "without stacks"
function M.refuse_runtimes(circumstance)
  errors.raise("usage", "runtimes = false has no effect " .. circumstance, "leave it out")
end

--- Opens a source: on a recording it replays, and on anything else it captures.
---@param kind kperf.SourceKind
---@param options table checked
---@return kperf.Source
function M.open(kind, options)
  local asked = settings.asked(kind, options)
  if options.target.recording then
    if options.runtimes == false then
      local cause = "runtimes = false cannot be used on a recording, whose stacks are as they were captured"
      errors.raise("usage", cause, "give it when recording")
    end
    local request = kind.replay and kind.replay(options) or {}
    request.settings, request.stand_in = asked, kind.stand_in
    return require("kperf.internal.source.replay").open(options, request)
  end
  -- Rows without code or data addresses would never look there.
  if options.symbols and not uv.fs_stat(options.symbols) then
    local cause = ('cannot look for symbols in "%s": there is no such directory'):format(options.symbols)
    errors.raise("not_found", cause, "check the path")
  end
  local driver, traits = M.with_runtimes(options, function()
    return kind.driver(options)
  end)
  traits.facts = traits.facts or {}
  traits.facts.nodes = kind.has_nodes and machine.nodes() or nil
  traits.facts.settings = settings.format(kind, asked, traits.defaults)
  local source = sources.new(driver, options, traits)
  if options.runtimes == false and not kind.opens_later and not source:peek():has("stack") then
    source:close()
    M.refuse_runtimes("on rows without stacks")
  end
  return source
end

--- Adds a kind of source.
---@param name string
---@param kind kperf.SourceKind
---@return fun(options?: table): kperf.Source open
function M.register(name, kind)
  return function(given)
    local implied = kind.implied_target and kind.implied_target()
    return M.open(kind, check_options(given, kind.options or {}, kind.call or name, implied))
  end
end

-- Most are not loaded until a script opens them.
local BUILT_IN = {
  "sample",
  "count",
  "spe",
  "files",
  "faults",
  "block",
  "offcpu",
  "goroutines",
  "syscalls",
  "spans",
  "heap",
}

--- Adds a kind of source that is written in Lua.
---@param name any
---@param spec any a kperf.SourceSpec
---@return fun(options?: table): kperf.Source open
function M.register_script(name, spec)
  if not check.string(name, "the name of a source"):find("^%a[%w_]*$") then
    check.refuse("the name of a source", "a letter and then letters, digits or underscores", name)
  end
  for _, built_in in ipairs(BUILT_IN) do
    if name == built_in then
      errors.raise("usage", ('"%s" is a built-in source'):format(name), "choose another name")
    end
  end
  return M.register(name, require("kperf.internal.source.scripted").kind(name, spec))
end

return M
