--- What the built-in tracers share. Each is a program in bpf/ and a description of its rows.
local check = require("kperf.check")
local cleanup = require("kperf.internal.cleanup")
local go = require("kperf.internal.bpf.go")
local merged = require("kperf.internal.merged")
local native = require("kperf.native.ring")
local registry = require("kperf.internal.source.registry")
local ring = require("kperf.internal.trace.ring")
local units = require("kperf.internal.units")

---@class kperf.TraceOptions: kperf.SourceOptions
---@field min_dur? string such as "1ms": anything shorter is dropped in the kernel
---@field stack? boolean whether rows have stacks, which are whole without frame pointers
---@field symbols? string a directory with more debug files
---@field goroutines? boolean whether rows have `goroutine`; by default they do if the target is a Go program
---@field ring? string|integer the size of the kernel's buffer: "16MiB"

---@class kperf.Tracer
---@field object string bpf/NAME.bpf.c
---@field noun string what the line of progress calls its rows
---@field columns (string|kperf.RingColumn)[] those between `comm` and `stack`
---@field settings? table<string, boolean|integer|integer[]> the program's constants
---@field events? table<string, "page-faults"|"minor-faults"|"major-faults"> by program
---@field unwanted? string[] programs that are not to be loaded
---@field maps? table<string, kperf.native.TracerMap>
---@field tells_lives? boolean it signs rows so that a reused pid can be told apart in a `.db`
---@field tally? string the statistic that shows the `tally` of its ring's state
---@field prepare? fun(descriptors: kperf.TracerDescriptors) called between loading and starting
---@field on_stop? fun() called once, before its programs are detached or if it fails to start
---@field why_missed? string the cause to give for rows that the program counts as missed
---@field facts? table<string, string?>

--- By name. They are borrowed until the source ends.
---@alias kperf.TracerDescriptors { programs: table<string, integer>, maps: table<string, integer> }

--- A kind of tracer.
---@class kperf.TracerKind
---@field options? table<string, kperf.Check> its own, beside those that all tracers take
---@field settings? string[] those of them that only say how to capture
---@field describe fun(options: table): kperf.Tracer is not called for a recording
---@field where? fun(options: table): table the stored rows that its own options keep, as for `t:where`

local M = {}

local OPTIONS = {
  min_dur = units.duration,
  stack = check.boolean,
  symbols = check.c_string,
  goroutines = check.boolean,
  ring = units.size,
}

---@param options table
---@param tracer kperf.Tracer
---@return (string|kperf.RingColumn)[]
local function columns_of(options, tracer)
  local columns =
    go.with_goroutine({ "time", "dur", "pid", "tid", "comm" }, options.target, options.goroutines)
  for _, column in ipairs(tracer.columns) do
    table.insert(columns, column)
  end
  columns[#columns + 1] = options.stack and "stack" or nil
  columns[#columns + 1] = "unfinished"
  if tracer.tells_lives then
    columns[#columns + 1] = "process_start"
    columns[#columns + 1] = "thread_start"
  end
  return columns
end

---@param driver kperf.Driver
---@param on_stop fun()
---@return kperf.Driver
local function calling_on_stop(driver, on_stop)
  local outer = {}
  for name, method in pairs(debug.getmetatable(driver).__index) do
    outer[name] = function(_, ...)
      return method(driver, ...)
    end
  end
  function outer.stop()
    on_stop()
    driver:stop()
  end
  return outer
end

---@param options table
---@param tracer kperf.Tracer
---@return kperf.Driver
---@return kperf.SourceTraits
local function capture(options, tracer)
  local request = ring.request(options, columns_of(options, tracer))
  request.events, request.unwanted, request.tally = tracer.events, tracer.unwanted, tracer.tally
  request.settings = { min_dur_ns = { options.min_dur or 0 }, wants_stack = { options.stack and 1 or 0 } }
  for name, value in pairs(tracer.settings or {}) do
    request.settings[name] = type(value) == "table" and value or { tonumber(value) or value and 1 or 0 }
  end
  request.maps = tracer.maps
  local driver, descriptors
  cleanup.on_error(function()
    driver, descriptors = native.tracer(options.target.native, request, tracer.object)
    return tracer.prepare and tracer.prepare(descriptors)
  end, function()
    if tracer.on_stop then
      tracer.on_stop()
    end
    if driver then
      driver:close()
    end
  end)
  driver:enable(not options.paused)
  return tracer.on_stop and calling_on_stop(driver, tracer.on_stop) or driver,
    { noun = tracer.noun, facts = tracer.facts, warnings = ring.warnings(tracer.why_missed) }
end

--- Adds a kind of tracer.
---@param name string such as "files"
---@param kind kperf.TracerKind
---@return fun(options?: table): kperf.Source open
function M.register(name, kind)
  return registry.register(name, {
    call = "trace." .. name,
    options = merged(OPTIONS, kind.options),
    settings = { "ring", "symbols", "goroutines", unpack(kind.settings or {}) },
    driver = function(options)
      return capture(options, kind.describe(options))
    end,
    -- What the kernel would have dropped is left out of a recording too.
    replay = function(options)
      local where = kind.where and kind.where(options) or {}
      where.dur = options.min_dur and { min = options.min_dur }
      return { where = next(where) and where }
    end,
  })
end

return M
