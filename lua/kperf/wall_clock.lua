--- One profile of all of a target's time, on its CPUs and off them.
local check = require("kperf.check")
local errors = require("kperf.errors")
local internal = require("kperf.internal.table.internal")
local kperf = require("kperf")
local schema = require("kperf.internal.table.schema")

---@class kperf.WallClockOptions
---@field target? kperf.Target|kperf.Process the command line's by default
---@field hz? integer samples a second of each running thread: 999 by default
---@field kernel_stack? boolean puts the kernel's frames on top of the waits' stacks too
---@field symbols? string a directory with more debug files

--- The two sources of a wall-clock profile.
---@class kperf.WallClock
---@field sample kperf.Source
---@field offcpu kperf.Source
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
}

---@param rows kperf.Table
---@param state string
---@return kperf.Table
local function in_state(rows, state)
  return rows:with("state", function()
    return state
  end)
end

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

--- Joins samples of a clock and waits, both with stacks, into rows of `time dur pid tid comm state
--- waker_comm stack`. A sample is "running" for its period. A wait gives a row for the time that it
--- was blocked, and a "runnable" one for the time that it then waited for a CPU.
---@param samples kperf.Table
---@param waits kperf.Table
---@return kperf.Table
function M.combine(samples, waits)
  require_columns(samples, "the samples", { "period", "stack" })
  require_columns(waits, "the waits", { "blocked", "runqueue", "stack" })
  if samples:unit("period") ~= "ns" then
    errors.raise("usage", "the samples of a wall-clock profile must be of a clock", 'use event = "cpu-clock"')
  end
  -- An idle CPU is sampled as thread 0.
  local running =
    samples:where({ tid = { except = 0 } }):select({ "time", "pid", "tid", "comm", "stack", dur = "period" })
  local blocked = waits:where({ state = { except = "runnable" } }):with("dur", function(wait)
    return wait.blocked or wait.dur
  end, { unit = "ns" })
  local queued = waits:where({ runqueue = { min = 1 } }):with("time", function(wait)
    return wait.time + wait.blocked
  end, { unit = "ns" })
  local rows = kperf.concat({
    blocked:select("time", "dur", "pid", "tid", "comm", "state", "waker_comm", "stack"),
    in_state(queued:select({ "time", "pid", "tid", "comm", "stack", dur = "runqueue" }), "runnable"),
    in_state(running, "running"),
  })
  local lost = (samples:stats().lost or 0) + (waits:stats().lost or 0)
  return internal.with_stats(rows:sort("time"), { source = "wall", lost = lost })
end

--- Waits for `duration` or the target's end, and gives the rows of `combine`.
---@param duration? string
---@return kperf.Table
function WallClock:collect(duration)
  local samples = self.sample:collect(duration)
  return M.combine(samples, (duration and self.offcpu:stop() or self.offcpu):collect())
end

--- Starts to sample a target and to trace its waits.
---@param given? kperf.WallClockOptions
---@return kperf.WallClock
function M.open(given)
  local options = check.options(given, OPTIONS, "wall_clock.open")
  local target, symbols = options.target, options.symbols
  return setmetatable({
    offcpu = kperf.trace.offcpu({
      target = target,
      stack = true,
      kernel_stack = options.kernel_stack,
      symbols = symbols,
    }),
    sample = kperf.sample({
      target = target,
      event = "cpu-clock",
      hz = options.hz,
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
  if not path:lower():find("%.db$") then
    local weighed = { weight = "dur" }
    for name, value in pairs(options or {}) do
      weighed[name] = value
    end
    rows:save(path, weighed)
    return
  end
  local tables = { sample = self.sample:collect(), offcpu = self.offcpu:collect() }
  for name, t in pairs(others or {}) do
    tables[name] = t
  end
  kperf.save(path, tables)
end

return M
