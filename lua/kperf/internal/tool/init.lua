--- One run of a tool: its options, its source, what it shows of the rows, and the files that they go to.
local SHARED = require("kperf.internal.tool.shared")
local check = require("kperf.check")
local default_target = require("kperf.internal.target.default")
local errors = require("kperf.errors")
local merged = require("kperf.internal.merged")
local parser = require("kperf.internal.options")
local run = require("kperf.internal.run")
local uv = require("luv")

---@class kperf.ToolSpec
---@field about string goes above the options in `--help`
---@field examples? string command lines, which go below them
---@field shared? string the names of the shared options that it takes, such as "only by top output"
---@field options? table<string, kperf.Option|string|number|boolean> its own; under a shared one's name, what differs
---@field target? boolean false if it takes none

---@class kperf.Tool
---@field options table<string, any> their values, by name
---@field given table<string, string> those that were typed: how each is written, by name
---@field only table<string, string> the values of `--only`, by column
---@field recording? kperf.Recording that of `-i`
---@field package outputs? kperf.Outputs
---@field package unmatched? kperf.Unmatched if there is an `--only`
---@field package is_checked? boolean whether the columns of `--only` are known to exist
local Tool = {}
Tool.__index = Tool

local M = {}

local SPEC = {
  about = check.string,
  examples = check.string,
  shared = check.string,
  options = check.table,
  target = check.boolean,
}

--- They say how to capture, which a recording has behind it.
local CAPTURE_OPTIONS = "hz period ring kernel_stack backend runtimes go_program"

--- The way to split counts that gives each column.
-- stylua: ignore
local PER_OF = {
  cpu = "cpu", core = "core", cluster = "cluster", socket = "socket", node = "node",
  tid = "thread", comm = "thread", pid = "process", cgroup = "cgroup",
}

--- Raises if one of these options was given, since it would change nothing.
---@param names string such as "by top"
---@param circumstance string such as "with --list"
function Tool:refuse(names, circumstance)
  for name in names:gmatch("%S+") do
    if self.given[name] then
      errors.raise("usage", ("%s has no effect %s"):format(self.given[name], circumstance), "leave it out")
    end
  end
end

--- The option `runtimes` of a source, that --no-runtimes stands for.
---@return false?
function Tool:runtimes()
  if self.given.runtimes then
    return false
  end
end

--- Whether --inclusive, -o, --by or --only asks for stacks or for what is derived from them.
---@return boolean
function Tool:asks_for_stacks()
  local options = self.options
  local names = table.concat(options.by or {}, " ") .. " " .. table.concat(check.sorted_keys(self.only), " ")
  local is_named = names:find("%f[%w_]stack%f[^%w_]") or names:find("%f[%w_]script_")
  return (options.inclusive or self.given.output or is_named) and true or false
end

--- The options for `kperf.sample` that -e, -F, -c, --stack, --no-runtimes and --symbols stand for.
---@param flat? boolean the tool shows no callers unless `asks_for_stacks`, so a recording's need not be read
---@return kperf.SampleOptions
function Tool:sample_options(flat)
  local options = self.options
  if options.stack == "none" or options.stack == "fp" then
    self:refuse("runtimes", "with --stack " .. options.stack)
  end
  if options.stack == "none" then
    self:refuse("inclusive", "with --stack none")
  elseif self.recording then
    self:refuse("stack", "on a recording, unless it is none")
  end
  local stack = options.stack and options.stack ~= "none" and options.stack
  if flat and not self:asks_for_stacks() and (stack == "dwarf" or self.recording and stack == nil) then
    stack = "scripts"
  end
  return {
    event = options.event,
    hz = options.hz,
    period = options.period,
    stack = stack,
    runtimes = self:runtimes(),
    symbols = options.symbols,
  }
end

--- The options for `kperf.spe` that -e, -c, --min-latency, --physical, --midr and --symbols stand for.
---@return kperf.SpeOptions
function Tool:spe_options()
  local options = self.options
  if options.hz then
    errors.raise("usage", "SPE samples by a period, not at a rate", "leave out -F; -c sets the period")
  elseif not self.recording then
    self:refuse("midr", "without -i")
  end
  return {
    event = options.event,
    period = options.period,
    min_latency = options.min_latency,
    physical = options.physical or nil,
    midr = options.midr,
    symbols = options.symbols,
  }
end

--- How to split counts, for `kperf.count`: by `--per`, and so that they have the columns of `--only`.
---@return kperf.Per[] per
---@return string[] columns that then tell the rows apart
function Tool:per()
  local keys_of = require("kperf.internal.count.lines").keys
  local per = require("kperf.internal.count").check_per(self.options.per or {}, "--per")
  for _, column in ipairs(check.sorted_keys(self.only)) do
    local is_there = (" " .. table.concat(keys_of(per), " ") .. " "):find(" " .. column .. " ", 1, true)
    per[#per + 1] = not is_there and PER_OF[column] or nil
  end
  return per, keys_of(per)
end

--- Raises unless each column of `--only` is in one of these Tables. From then on `filter` passes over
--- the columns that a Table lacks.
---@param ... kperf.Table
function Tool:check_only(...)
  for name, value in pairs(self.only) do
    local holder = ...
    for _, rows in ipairs({ ... }) do
      holder = rows:has(name) and rows or holder
    end
    require("kperf.internal.tool.only").condition(holder, name, value)
  end
  self.is_checked = true
end

--- `--only` as conditions for `t:where`; nil if it says nothing of these rows.
---@param rows kperf.Table
---@return table?
function Tool:conditions(rows)
  local conditions = {}
  for name, value in pairs(self.only) do
    if rows:has(name) or not self.is_checked then
      conditions[name] = require("kperf.internal.tool.only").condition(rows, name, value)
    end
  end
  return next(conditions) and conditions
end

--- The rows that `--only` shows. A value that no row has had by the run's end gets a warning.
---@param rows kperf.Table
---@return kperf.Table
function Tool:filter(rows)
  local conditions = self:conditions(rows)
  rows = self.only.state and require("kperf.trace.states").split(rows) or rows
  if not conditions then
    return rows
  end
  assert(self.unmatched):note(rows, conditions)
  return rows:where(conditions)
end

--- Gives that warning now, for a run that may never end.
function Tool:warn_unmatched()
  if self.unmatched then
    self.unmatched:close()
  end
end

--- `filter` for one row at a time, as a trigger's condition gets them.
---@param columns kperf.Table has those of the rows
---@return fun(row: kperf.Row): boolean is_shown
function Tool:row_filter(columns)
  local conditions = self:conditions(columns) or {}
  return function(row)
    local is_shown = true
    for name, condition in pairs(conditions) do
      local value = row[name]
      local is_match = value == condition
        or type(condition) == "table" and value ~= nil and value:find(condition.match) ~= nil
      assert(self.unmatched):note_value(name, value, 1, is_match)
      is_shown = is_shown and is_match
    end
    return is_shown
  end
end

---@param tool kperf.Tool
---@param source kperf.Source
---@param is_collected boolean whether all its rows will be given to `save`
---@return kperf.Source source
local function record(tool, source, is_collected)
  if next(tool.only) or tool.given.symbols then
    local columns = source:peek():head(0)
    if not tool.is_checked then
      tool:check_only(columns)
    end
    if not columns:has("func") and not columns:has("data_symbol") then
      tool:refuse("symbols", "on rows without stacks or addresses")
    end
  end
  if tool.outputs then
    -- Collecting may add other rows up, while a stream keeps them apart.
    tool.outputs:stream(source, is_collected and tool.recording ~= nil and source:peek():has("ip"))
  end
  return source
end

--- Checks the options against a source's columns, so that a mistake shows before the run. Then streams
--- its rows to those files of `-o` that can be written as rows arrive.
---@param source kperf.Source
---@return kperf.Source source
function Tool:record(source)
  return record(self, source, false)
end

--- Raises if `-o` would replace the recording at `path`, which the tool reads. That of `-i` needs no call.
---@param path string
function Tool:protect(path)
  if self.outputs then
    self.outputs:protect(check.c_string(path, "the argument of tool:protect"))
  end
end

--- Holds a batch for `save`, if a file needs that. Should the script fail, what it held is still saved.
---@param rows kperf.Table
---@return kperf.Table rows
function Tool:keep(rows)
  if self.outputs then
    self.outputs:keep(rows)
  end
  return rows
end

--- Writes the files of `-o` that were not streamed. Call it before printing, which can block or fail.
--- If a file cannot be written, the others are, and the error follows the tool's output.
---@param rows? kperf.Table|kperf.ToolWriter or what writes a file; else those kept
---@param options? kperf.SaveOptions `title` and `weight` go only to the formats that use them
function Tool:save(rows, options)
  if self.outputs then
    self.outputs:save(rows, options)
  end
end

--- Records a source, waits for its end, saves its rows, and gives those that `--only` shows.
---@param source kperf.Source
---@return kperf.Table shown
---@return kperf.Table all
function Tool:collect(source)
  local rows = record(self, source, true):collect()
  self:save(rows)
  return self:filter(rows), rows
end

---@param spec kperf.ToolSpec
---@return kperf.Options
local function declarations(spec)
  local declared = merged({ spec.about, spec.examples and "Examples:\n" .. spec.examples }, spec.options)
  for name in (spec.shared or ""):gmatch("[^%s,]+") do
    local usual = SHARED[name] or errors.unknown("shared option", name, check.sorted_keys(SHARED))
    local own = declared[name]
    declared[name] = merged(usual, type(own) == "table" and own or { default = own })
  end
  return declared
end

---@param spec kperf.ToolSpec
---@return kperf.Tool
function M.new(spec)
  spec = check.options(check.table(spec, "the argument of tool.new"), SPEC, "tool.new")
  check.string(spec.about, '"about" of tool.new')
  -- Rows that have symbols have derived columns.
  local names = " " .. (spec.shared or ""):gsub(",", " ") .. " "
  if names:find(" output ") and names:find(" symbols ") and (spec.options or {}).derived == nil then
    spec.shared = spec.shared .. " derived"
  end
  local options, given = parser.parse(declarations(spec), arg, spec.target)
  -- From here on, what the tool passes on wrongly was typed on its command line.
  run.usage_status = 2
  local function shared(name)
    return (spec.shared or ""):find("%f[%w_]" .. name .. "%f[^%w_]") and given[name] and options[name]
  end
  local tool = setmetatable({
    options = options,
    given = given,
    only = shared("only") and require("kperf.internal.tool.only").parse(options.only) or {},
    recording = default_target.recording(),
  }, Tool)
  tool.unmatched = next(tool.only) and require("kperf.internal.tool.unmatched").new(tool.only)

  if spec.target == false and default_target.exists() then
    local remedy = ("`kperf-lua %s --help` has examples"):format(arg[0])
    errors.raise("usage", arg[0] .. " takes no target", remedy)
  elseif tool.recording then
    tool:refuse(CAPTURE_OPTIONS, "on a recording")
  end
  if shared("go_program") and not options.goroutines then
    tool:refuse("go_program", "without --goroutines")
  end
  if shared("symbols") and (uv.fs_stat(options.symbols) or {}).type ~= "directory" then
    errors.raise("usage", ('--symbols: "%s" is no directory'):format(options.symbols), "check the path")
  elseif shared("symbols") and tool.recording and tool.recording:info().format == "db" then
    tool:refuse("symbols", "on a .db, which has its names")
  end
  if shared("output") or shared("source") or shared("derived") then
    tool.outputs =
      require("kperf.internal.tool.outputs").open(options.output or {}, shared("source"), shared("derived"))
  end
  if tool.recording then
    tool:protect(tool.recording.path)
  end
  return tool
end

return M
