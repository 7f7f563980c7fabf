--- Alarms to the nanosecond, where libuv's timers count whole milliseconds from a cached time.
--- They do not keep the host alive.
local host = require("kperf.native.host")
local uv = require("luv")

---@class kperf.Alarm
---@field time number
---@field ring? fun() nil once it has rung or been cancelled

local M = { now = host.now }

--- Latest first, so that the next to ring is the cheapest to remove.
---@type kperf.Alarm[]
local alarms = {}
local fd = host.new_alarm()

local function rearm()
  host.set_alarm(fd, alarms[1] and math.max(alarms[#alarms].time, 1))
end

local poll = assert(uv.new_poll(fd))
poll:start("r", function()
  local now = host.now()
  while alarms[1] and alarms[#alarms].time <= now do
    local alarm = table.remove(alarms)
    local ring = alarm.ring
    alarm.ring = nil
    ring()
  end
  rearm()
end)
poll:unref()

---@param time number
---@return integer index of the first alarm that is due no later than `time`
local function search(time)
  local low, high = 1, #alarms + 1
  while low < high do
    local middle = math.floor((low + high) / 2)
    if alarms[middle].time > time then
      low = middle + 1
    else
      high = middle
    end
  end
  return low
end

--- Calls `ring`, which must not wait, once `time` has come.
---@param time number
---@param ring fun()
---@return kperf.Alarm
function M.at(time, ring)
  local alarm = { time = time, ring = ring }
  table.insert(alarms, search(time), alarm)
  if alarms[#alarms] == alarm then
    rearm()
  end
  return alarm
end

---@param alarm kperf.Alarm?
function M.cancel(alarm)
  if alarm and alarm.ring then
    alarm.ring = nil
    local index = search(alarm.time)
    while alarms[index] ~= alarm do
      index = index + 1
    end
    table.remove(alarms, index)
  end
end

--- Calls `ring` again and again, `interval` nanoseconds apart, until the result is called.
---@param interval number
---@param ring fun()
---@return fun() cancel
function M.repeating(interval, ring)
  local alarm
  local function again()
    alarm = M.at(host.now() + interval, again)
    ring()
  end
  alarm = M.at(host.now() + interval, again)
  return function()
    M.cancel(alarm)
  end
end

return M
