--- The run: when it ends, and how the host leaves.
local Latch = require("kperf.internal.run.latch")
local clock = require("kperf.internal.run.clock")
local errors = require("kperf.errors")
local host = require("kperf.native.host")
local scheduler = require("kperf.internal.run.scheduler")
local uv = require("luv")

local M = {}

--- Set when the run ends.
M.ended = Latch.new()

--- What the script's timers follow: with -i, the recording's clock.
---@type kperf.Time
M.time = scheduler.live_time

--- The status to leave with if the script neither fails nor calls `os.exit`.
M.status = 0

--- Whether the host is leaving because of an error.
M.has_failed = false

--- The status after a `usage` error.
M.usage_status = 1

--- The file of the tool that runs, as messages name it. Its lines mean nothing to its user.
---@type string?
M.tool_file = nil

--- Ends the run if the command line's target has exited.
---@type fun()
local check_target

local deadline = math.huge
---@type kperf.Alarm?
local deadline_alarm
--- The value of -d, for as long as the script is still setting up.
---@type number?
local unsettled_duration
local interrupts

--- What must be closed before the host leaves, numbered as it came.
---@type table<{ close: function }, integer>
local open = {}
local owned = 0

--- Keeps `object` alive, and calls its `close` method when the host leaves.
---@param object { close: function }
function M.own(object)
  owned = owned + 1
  open[object] = open[object] or owned
end

---@param object { close: function }
function M.disown(object)
  open[object] = nil
end

---@param err any
---@param thread? thread where it was raised
---@return string
local function describe(err, thread)
  if errors.is(err) then
    local file, rest = err.message:match("^(.-):%d+: (.*)")
    return file and file == M.tool_file and rest or err.message
  elseif err == nil then
    return "the script raised an error without a message"
  end
  local callers = {}
  for level = 0, 50 do
    local frame = thread and debug.getinfo(thread, level, "Sl")
    if not frame then
      break
    elseif errors.is_users(frame) and #callers < 10 then
      table.insert(callers, ("\n  called from %s:%d"):format(frame.short_src, frame.currentline))
    end
  end
  return tostring(err) .. table.concat(callers, "", 2)
end

--- Closes everything and leaves. If that loses output, a status of 0 becomes 1.
---@param status integer
function M.exit(status)
  local function attempt(step, ...)
    local ok, err = pcall(step, ...)
    if not ok then
      host.say(describe(err))
      status = status == 0 and 1 or status
    end
  end
  attempt(host.flush_output)
  while next(open) do
    local objects = {}
    for object in pairs(open) do
      table.insert(objects, object)
    end
    -- The latest first, since it may be made of earlier ones.
    table.sort(objects, function(a, b)
      return open[a] > open[b]
    end)
    for _, object in ipairs(objects) do
      if open[object] then
        open[object] = nil
        attempt(object.close, object)
      end
    end
  end
  host.exit(status)
end

--- Ends the script for an error.
---@param err any
---@param thread? thread
function M.fail(err, thread)
  if err == "not enough memory" then
    host.out_of_memory()
  end
  host.say(describe(err, thread))
  M.has_failed = true
  M.exit(errors.is(err) and err.code == "usage" and M.usage_status or 1)
end

--- Ends the script for a command line that cannot be understood.
---@param cause string
---@param remedy string
function M.refuse_command_line(cause, remedy)
  host.say(cause .. "\n  " .. remedy)
  M.has_failed = true
  M.exit(2)
end

--- Ends a script that has nothing left to do.
function M.finish()
  check_target()
  M.exit(M.status)
end

--- Handles of `kperf.uv` keep a finished script alive, but not past the run's end.
local function finish_if_over()
  clock.at(0, function()
    if M.ended.is_set and scheduler.is_idle() then
      M.finish()
    end
  end)
end

function M.stop()
  if not M.ended.is_set then
    M.ended:set()
    finish_if_over()
  end
end

--- When `-d` or a signal ends the run, or ended it; nil if neither is known to.
---@return number?
function M.end_time()
  local may_move = unsettled_duration and clock.now() < deadline
  local time = math.min(may_move and math.huge or deadline, host.interrupted() or math.huge)
  return time < math.huge and time or nil
end

--- Starts -d over, while the script has yet to wait: loading a BPF program must not use it up.
function M.restart_duration()
  if unsettled_duration and not M.ended.is_set then
    clock.cancel(deadline_alarm)
    deadline = clock.now() + unsettled_duration
    deadline_alarm = clock.at(deadline, M.stop)
  end
end

function M.settle_deadline()
  unsettled_duration = nil
end

--- This looks for itself, since a loop that never waits gives no callback a turn.
---@return boolean
function M.running()
  M.settle_deadline()
  check_target()
  if host.interrupted() or clock.now() >= deadline then
    M.stop()
  end
  return not M.ended.is_set
end

local function watch_interrupts()
  interrupts:start("r", function()
    interrupts:stop()
    M.stop()
  end)
end

--- Starts watching for what ends the run.
---@param duration? number nanoseconds
---@param target_check fun() ends the run if its target has exited
function M.begin(duration, target_check)
  check_target = target_check
  scheduler.on_error = M.fail
  scheduler.on_idle = finish_if_over
  unsettled_duration = duration
  M.restart_duration()
  interrupts = assert(uv.new_poll(host.interrupt_fd))
  interrupts:unref()
  watch_interrupts()
end

--- For the prompt: begins another run if Ctrl-C or `stop` has ended this one.
---@return boolean goes_on false after SIGTERM
function M.renew()
  if not host.forget_interrupt() then
    return false
  end
  watch_interrupts()
  if M.ended.is_set and M.time == scheduler.live_time and clock.now() < deadline then
    M.ended = Latch.new()
  end
  return true
end

return M
