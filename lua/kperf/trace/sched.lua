--- A row for each wait of a runnable thread for a CPU: see [sched](system-tools.md#sched).
local bpf = require("kperf.bpf")
local kperf = require("kperf")
local probed = require("kperf.trace.probed")
local units = require("kperf.internal.units")

local M = {}

local TASK_DEAD = 0x80
local CAUSES = { "wakeup", "preempted", "throttled" }
local ASLEEP, WAKEUP, PREEMPTED, THROTTLED = 0, 1, 2, 3
local LONG_TURN_NS = 100e3
local KEPT_TURNS, STEPS = 16, { 8, 4, 2, 1 }
local DRAWS = 1009 -- a prime, so that the clock's last digits serve as a random number
local COLUMNS =
  { "dur", "cpu", "pid", "tid", "comm", "cause", "migrations", "ran_pid", "ran_tid", "ran_comm" }

---@param on kperf.trace.On
---@param options table
---@param target kperf.Target
---@return kperf.trace.Probed
local function attach(on, options, target)
  local min_dur = kperf.ns(options.min_dur or "0s")
  -- By the kernel's own tid: since when it has waited and why, and where it ran last.
  local threads = bpf.map({ "tid" })
  -- By CPU: the latest long turns on it, and how many there have been.
  local long_turns, turn_counts = bpf.map({ "cpu", "slot" }), bpf.map({ "cpu" })
  local out = bpf.stream({ "began", unpack(COLUMNS) }, { target = target, types = { cause = "text(16)" } })
  local has_quotas = bpf.has_field("struct cfs_rq", "throttle_count")
  -- The tracepoint tells it from Linux 5.18 on, and the field was renamed in 5.14.
  local tells_state = bpf.has_field("rawtp:sched_switch", "arg4")
  local state_field = bpf.has_field("struct task_struct", "__state") and "__state" or "state"

  local function cause_of(task, usual)
    local queue = has_quotas and task.se.cfs_rq
    return queue and queue.throttle_count > 0 and THROTTLED or usual
  end

  local function note_turn(now, dur)
    local count = (turn_counts:get(bpf.cpu()) or 0) + 1
    turn_counts:set(bpf.cpu(), count)
    local turn = { began = now - dur, ended = now, pid = bpf.pid(), tid = bpf.tid(), comm = bpf.comm() }
    long_turns:set(bpf.cpu(), count % KEPT_TURNS, turn)
  end

  --- The long turn that was under way at a random moment of a wait. Tasks take their turns in a fixed
  --- order, so blaming the last would leave the others out.
  local function draw_turn(since, now)
    local cpu = bpf.cpu()
    local count = turn_counts:get(cpu) or 0
    local oldest = long_turns:get(cpu, (count + 1) % KEPT_TURNS)
    local span = now - math.max(since, oldest and oldest.began or 0)
    local moment = now - math.floor(span * (now % DRAWS) / DRAWS)
    -- The first that ended at that moment or later, by bisection.
    local back = 0
    for _, step in ipairs(STEPS) do
      local turn = long_turns:get(cpu, (count - back - step) % KEPT_TURNS)
      back = back + (turn and turn.ended >= moment and step or 0)
    end
    return long_turns:get(cpu, (count - back) % KEPT_TURNS), moment
  end

  --- Between long turns it is the task that leaves the CPU. While a cgroup is throttled, nobody is in its way.
  local function who_ran(wait, left, now)
    if wait.cause == THROTTLED then
      return nil, nil, nil
    end
    local turn, moment = draw_turn(wait.since, now)
    if turn and turn.began <= moment and moment <= turn.ended then
      return turn.pid, turn.tid, turn.comm
    elseif left.pid ~= 0 then
      return bpf.pid(), bpf.tid(), bpf.comm()
    end
    return nil, nil, nil
  end

  on({ "rawtp:sched_wakeup", "rawtp:sched_wakeup_new" }, function(e)
    local task = e.arg1
    if bpf.is_target(task) then
      local known = threads:get(task.pid)
      if not known or known.cause == ASLEEP then
        threads:set(
          task.pid,
          { since = bpf.now(), cause = cause_of(task, WAKEUP), cpu = known and known.cpu or -1 }
        )
      end
    end
  end, { any_task = true })

  on("rawtp:sched_switch", function(e)
    local is_preempted, left, arrived = e.arg1, e.arg2, e.arg3
    local state = tells_state and e.arg4 or left[state_field]
    if not is_preempted and bit.band(state, TASK_DEAD) ~= 0 then
      threads:set(left.pid, nil)
    elseif left.pid ~= 0 and bpf.is_target(left) then
      local cause = (is_preempted or state == 0) and cause_of(left, PREEMPTED) or ASLEEP
      threads:set(left.pid, { since = bpf.now(), cause = cause, cpu = bpf.cpu() })
    end
    local now = bpf.now()
    local turn = left.pid ~= 0 and left.se.sum_exec_runtime - left.se.prev_sum_exec_runtime or 0
    if turn >= LONG_TURN_NS then
      note_turn(now, turn)
    end
    local wait = bpf.is_target(arrived) and threads:get(arrived.pid)
    if wait and wait.cause ~= ASLEEP and now - wait.since >= min_dur then
      local moved = wait.cpu >= 0 and wait.cpu ~= bpf.cpu() and 1 or 0
      local dur, pid, tid, cause = now - wait.since, bpf.pid(arrived), bpf.tid(arrived), CAUSES[wait.cause]
      out:emit(wait.since, dur, bpf.cpu(), pid, tid, arrived.comm, cause, moved, who_ran(wait, left, now))
    end
  end, { any_task = true })

  return { stream = out, maps = { threads, long_turns, turn_counts } }
end

local open = probed.register("sched", {
  columns = COLUMNS,
  units = { dur = "ns" },
  options = { min_dur = units.duration_text },
  attach = attach,
})

--- Opens a source with `time dur cpu pid tid comm cause migrations ran_pid ran_tid ran_comm`.
---@param options? kperf.SourceOptions|{ min_dur: string? }
---@return kperf.Source
function M.open(options)
  return open(options)
end

return M
