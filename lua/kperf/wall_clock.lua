--- One profile of all of a target's time, on its CPUs and off them.
local build = require("kperf.internal.table.build")
local check = require("kperf.check")
local errors = require("kperf.errors")
local export = require("kperf.internal.export")
local formats = require("kperf.internal.formats")
local internal = require("kperf.internal.table.internal")
local kperf = require("kperf")
local merged = require("kperf.internal.merged")
local schema = require("kperf.internal.table.schema")
local states = require("kperf.internal.table.states")
local tables = require("kperf.internal.table")

---@class kperf.WallClockOptions
---@field target? kperf.Target|kperf.Process the command line's by default
---@field hz? integer samples a second of each running thread: 999 by default
---@field kernel_stack? boolean puts the kernel's frames on top of the waits' stacks too
---@field symbols? string a directory with more debug files
---@field runtimes? boolean false gives native frames alone
---@field goroutines? boolean|string adds the waits of goroutines; a string names their program

--- The sources of a wall-clock profile.
---@class kperf.WallClock
---@field sample kperf.Source
---@field offcpu kperf.Source
---@field goroutines? kperf.Source
local WallClock = {}
WallClock.__index = WallClock

local M = {}

local OPTIONS = {
  target = function(value)
    return value
  end,
  hz = check.integer(1),
  kernel_stack = check.boolean,
  symbols = check.c_string,
  runtimes = check.boolean,
  goroutines = function(value, what)
    return type(value) ~= "boolean" and check.c_string(value, what) or value
  end,
}

---@param rows kperf.Table
---@param what string
---@param columns string[]
local function require_columns(rows, what, columns)
  schema.check_table(rows, what)
  for _, name in ipairs(columns) do
    if not rows:has(name) then
      local remedy = "record them with `kperf-lua profile --wall -o FILE.db`"
      errors.raise("usage", ('%s of a wall-clock profile have no "%s"'):format(what, name), remedy)
    end
  end
end

--- What the rows of a profile take from a source's, with `dur` from the column of that name.
---@param rows kperf.Table
---@param dur string
---@param state string
---@return kperf.Table
local function stretches(rows, dur, state)
  local columns = { "time", "pid", "tid", "comm", "stack", dur = dur }
  columns[#columns + 1] = rows:has("goroutine") and "goroutine" or nil
  return build.constant(rows:select(columns), "state", state)
end

--- Adds threads' or goroutines' waits to `parts`. Who ended a wait, and why it began, goes with its blocked time.
---@param parts kperf.Table[]
---@param waits kperf.Table
local function add_waits(parts, waits)
  require_columns(waits, "the waits", { "blocked", "runqueue", "stack" })
  local cut, columns = states.parts(waits), { "time", "dur", "pid", "tid", "comm", "state" }
  for _, name in ipairs({ "waker_comm", "goroutine", "reason", "stack" }) do
    columns[#columns + 1] = waits:has(name) and name or nil
  end
  for _, rows in ipairs({ cut.unqueued, cut.blocked }) do
    table.insert(parts, rows:select(columns))
  end
  for _, rows in ipairs({ cut.runnable, cut.queued }) do
    table.insert(parts, stretches(rows, "dur", "runnable"))
  end
end

--- Joins samples of a clock and waits, both with stacks, into rows of `time dur pid tid comm state
--- waker_comm stack`. A sample is "running" for its period. A wait gives a row for the time that it
--- was blocked, and a "runnable" one for the time that it then waited for a CPU. Rows keep any
--- `goroutine`.
---@param samples kperf.Table
---@param waits kperf.Table
---@param parks? kperf.Table from `kperf.trace.goroutines`, whose rows keep their `reason`
---@return kperf.Table
function M.combine(samples, waits, parks)
  require_columns(samples, "the samples", { "period", "stack" })
  local parts = {}
  add_waits(parts, waits)
  if samples:unit("period") ~= "ns" then
    errors.raise("usage", "the samples of a wall-clock profile must be of a clock", 'use event = "cpu-clock"')
  end
  -- An idle CPU is sampled as thread 0.
  table.insert(parts, stretches(samples:where({ tid = { except = 0 } }), "period", "running"))
  local lost = (tables.source_stats(samples).lost or 0) + (tables.source_stats(waits).lost or 0)
  if parks then
    add_waits(parts, parks)
    lost = lost + (tables.source_stats(parks).lost or 0)
  end
  local rows = kperf.concat(parts)
  return internal.with_stats(rows:sort("time"), { source = "wall", lost = lost })
end

--- Waits for `duration` or the target's end, and gives the rows of `combine`.
---@param duration? string
---@return kperf.Table
function WallClock:collect(duration)
  local samples = self.sample:collect(duration)
  local function rest_of(source)
    return (duration and source:stop() or source):collect()
  end
  return M.combine(samples, rest_of(self.offcpu), self.goroutines and rest_of(self.goroutines))
end

--- Starts to sample a target and to trace its waits.
---@param given? kperf.WallClockOptions
---@return kperf.WallClock
function M.open(given)
  local options = check.options(given, OPTIONS, "wall_clock.open")
  local target, symbols = options.target, options.symbols
  local program = type(options.goroutines) == "string" and options.goroutines or nil
  return setmetatable({
    goroutines = options.goroutines and kperf.trace.goroutines({
      target = target,
      program = program,
      stack = true,
      symbols = symbols,
      runtimes = options.runtimes,
    }) or nil,
    offcpu = kperf.trace.offcpu({
      target = target,
      stack = true,
      kernel_stack = options.kernel_stack,
      goroutines = options.goroutines and true or nil,
      runtimes = options.runtimes,
      symbols = symbols,
    }),
    sample = kperf.sample({
      target = target,
      event = "cpu-clock",
      hz = options.hz,
      runtimes = options.runtimes,
      stack = true,
      symbols = symbols,
    }),
  }, WallClock)
end

--- Saves a profile as a tool's `-o` does. A `.db` gets the sources' own rows, so that it can be
--- replayed, and those of `others`. Any other file gets `rows`, weighed by their time.
---@param path string
---@param rows kperf.Table
---@param others? table<string, kperf.Table>
---@param options? kperf.SaveOptions
function WallClock:save(path, rows, others, options)
  if formats.extension(path) ~= ".db" then
    rows:save(path, merged(export.applicable(path, { weight = "dur" }), options))
    return
  end
  local named = { sample = self.sample:collect(), offcpu = self.offcpu:collect() }
  named.goroutines = self.goroutines and self.goroutines:collect()
  kperf.save(path, merged(named, others), options)
end

return M
