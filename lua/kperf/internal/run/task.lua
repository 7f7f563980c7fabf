--- Tasks and timers: functions that run beside the script, and may wait.
local Latch = require("kperf.internal.run.latch")
local check = require("kperf.check")
local errors = require("kperf.errors")
local handle = require("kperf.internal.handle")
local run = require("kperf.internal.run")
local scheduler = require("kperf.internal.run.scheduler")
local units = require("kperf.internal.units")

local M = {}

---@param fiber kperf.Fiber
local function join(fiber)
  if fiber == scheduler.current() then
    errors.raise("usage", "a task or timer cannot wait for itself", "return from its function instead")
  end
  scheduler.wait({ fiber.done })
end

---@class kperf.Task
---@field package fiber kperf.Fiber
local Task = {}
Task.__index = Task
local wrap_task = handle.class("task", { methods = { "wait", "close" } })

--- Waits until the task has ended.
---@return any ... what its function returned; nothing if it was closed first
function Task:wait()
  join(self.fiber)
  local results = self.fiber.results or { n = 0 }
  return unpack(results, 1, results.n)
end

--- Ends the task where it waits.
function Task:close()
  scheduler.cancel(self.fiber)
end

---@param fn function
---@param ... any
---@return kperf.Task
function M.task(fn, ...)
  local fiber = scheduler.new(check.func(fn, "the argument of kperf.task"))
  scheduler.start(fiber, ...)
  return wrap_task(setmetatable({ fiber = fiber }, Task))
end

---@class kperf.Timer
---@field package fiber kperf.Fiber
---@field package closed kperf.Latch
local Timer = {}
Timer.__index = Timer
local wrap_timer = handle.class("timer", { methods = { "wait", "close" } })

--- Waits until the timer is closed or the run ends, and its last call has returned.
function Timer:wait()
  join(self.fiber)
end

--- Makes no more calls. One in progress goes on to its end.
function Timer:close()
  self.closed:set()
end

---@param duration string
---@param fn fun(timer: kperf.Timer)
---@return kperf.Timer
function M.every(duration, fn)
  local interval = units.positive_duration(duration, "the interval of kperf.every")
  check.func(fn, "the second argument of kperf.every")

  local timer = setmetatable({ closed = Latch.new() }, Timer)
  local public = wrap_timer(timer)
  timer.fiber = scheduler.new(function()
    local origin = run.time:now()
    local tick = 0
    while true do
      tick = math.max(math.floor((run.time:now() - origin) / interval), tick) + 1
      run.time:wait({ timer.closed, run.ended }, origin + tick * interval)
      if timer.closed.is_set or run.ended.is_set then
        return
      end
      fn(public)
    end
  end)
  scheduler.start(timer.fiber)
  return public
end

return M
