--- Runs coroutines on the loop. One that waits is resumed by a latch or by the clock.
local Latch = require("kperf.internal.run.latch")
local clock = require("kperf.internal.run.clock")
local errors = require("kperf.errors")
local host = require("kperf.native.host")
local uv = require("luv")

---@class kperf.Fiber
---@field thread thread
---@field done kperf.Latch set when it has returned or been cancelled
---@field results? table what it returned, with the count in `n`
---@field before_waiting fun()[] called once, in the fiber, when it next waits or ends
---@field stop_waiting? fun()
---@field waits integer how often it has waited

local M = {}

--- Called with the error of a fiber. Only at the prompt does it return.
---@type fun(err: any, thread: thread)
M.on_error = error

--- Called whenever the last fiber has ended.
---@type fun()
M.on_idle = function() end

---@type table<thread, kperf.Fiber>
local fibers = {}
---@type kperf.Fiber[]
local ready = {}
---@type table<any, fun()>
local once_settled = {}
local idle = assert(uv.new_idle())
-- It keeps the loop alive exactly while there are fibers.
local anchor = assert(uv.new_async(function() end))

local WAITING = {}

---@param fiber kperf.Fiber
local function retire(fiber)
  fibers[fiber.thread] = nil
  fiber.done:set()
  if not next(fibers) then
    anchor:unref()
    M.on_idle()
  end
end

---@param fiber kperf.Fiber
---@param ... any
local function resume(fiber, ...)
  host.status(nil)
  local ok, outcome = coroutine.resume(fiber.thread, ...)
  if not ok then
    M.on_error(outcome, fiber.thread)
    retire(fiber)
  elseif coroutine.status(fiber.thread) == "dead" then
    retire(fiber)
  elseif outcome ~= WAITING then
    local remedy = 'to let other tasks run, call kperf.sleep("0s")'
    M.on_error(errors.new("usage", "coroutine.yield outside a coroutine of your own", remedy), fiber.thread)
    retire(fiber)
  end
end

local function run_ready()
  local batch = ready
  ready = {}
  idle:stop()
  for _, fiber in ipairs(batch) do
    if not fiber.done.is_set then
      resume(fiber)
    end
  end
  if not ready[1] and next(once_settled) then
    local callbacks = once_settled
    once_settled = {}
    for _, callback in pairs(callbacks) do
      callback()
    end
  end
  io.stdout:flush()
end

--- Calls `callback`, which must not wait, once no fiber can run. It replaces one with that key.
---@param key any
---@param callback fun()
function M.when_settled(key, callback)
  once_settled[key] = callback
  idle:start(run_ready)
end

---@param fiber kperf.Fiber
local function settle(fiber)
  while fiber.before_waiting[1] do
    table.remove(fiber.before_waiting, 1)()
  end
end

--- Makes a fiber that `start` will run.
---@param fn function
---@return kperf.Fiber
function M.new(fn)
  local fiber = { done = Latch.new(), before_waiting = {}, waits = 0 }
  local function finish(...)
    fiber.results = { n = select("#", ...), ... }
    settle(fiber)
  end
  fiber.thread = coroutine.create(function(...)
    finish(fn(...))
  end)
  fibers[fiber.thread] = fiber
  anchor:ref()
  return fiber
end

--- Runs a new fiber, with these arguments, until it first waits.
---@param fiber kperf.Fiber
---@param ... any
function M.start(fiber, ...)
  resume(fiber, ...)
end

--- Ends a fiber at its present or next wait.
---@param fiber kperf.Fiber
function M.cancel(fiber)
  if not fiber.done.is_set then
    if fiber.stop_waiting then
      fiber.stop_waiting()
    end
    if coroutine.status(fiber.thread) == "suspended" then
      retire(fiber)
    else
      table.insert(fiber.before_waiting, function()
        retire(fiber)
      end)
    end
  end
end

--- The fiber that is running; nil in a luv callback or a script's own coroutine.
---@return kperf.Fiber?
function M.current()
  return fibers[coroutine.running()]
end

---@return boolean
function M.is_idle()
  return next(fibers) == nil
end

---@return kperf.Fiber
local function fiber_that_may_wait()
  local fiber = M.current()
  if not fiber then
    errors.raise(
      "usage",
      "cannot wait in a luv callback or in a coroutine of your own",
      "do the waiting in a task: kperf.task(function() ... end)"
    )
  elseif not coroutine.isyieldable() then ---@diagnostic disable-line: deprecated
    errors.raise(
      "usage",
      "cannot wait in a function called from C, such as by require, dofile, table.sort or gsub",
      "wait before or after that call; a module can return a function that waits"
    )
  end
  return fiber --[[@as kperf.Fiber]]
end

--- Waits until one of `latches` is set or `deadline` has come. Others get a turn in any case.
---@param latches kperf.Latch[]
---@param deadline? number a time on the clock
---@param begin? fun(): fun() called as the wait begins; its result, as the wait ends
function M.wait(latches, deadline, begin)
  local fiber = fiber_that_may_wait()
  settle(fiber)
  fiber.waits = fiber.waits + 1

  local alarm
  local finish = begin and begin()
  local function wake()
    if fiber.stop_waiting then
      fiber.stop_waiting()
      table.insert(ready, fiber)
      idle:start(run_ready)
    end
  end
  function fiber.stop_waiting()
    fiber.stop_waiting = nil
    clock.cancel(alarm)
    if finish then
      finish()
    end
    for _, latch in ipairs(latches) do
      latch:forget(wake)
    end
  end

  alarm = deadline and clock.at(deadline, wake)
  for _, latch in ipairs(latches) do
    if fiber.stop_waiting then
      latch:listen(wake)
    end
  end
  coroutine.yield(WAITING)
end

--- The machine's own clock.
---@type kperf.Time
M.live_time = {
  now = clock.now,
  wait = function(_, latches, deadline)
    M.wait(latches, deadline)
  end,
}

return M
