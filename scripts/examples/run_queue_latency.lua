-- Shows how long the target's threads wait for a CPU once they can run.
--   kperf-lua run_queue_latency.lua -p PID -d 10s
local bpf = require("kperf.bpf")

local queued = bpf.map({ "tid" })
local latency = bpf.hist({ "comm" })
local function enqueue(task)
  if bpf.is_target(task) then
    queued:set(task.pid, bpf.now())
  end
end

-- The scheduler acts on a thread while another one is running.
local anyone = { any_task = true }
bpf.on({ "rawtp:sched_wakeup", "rawtp:sched_wakeup_new" }, function(e)
  enqueue(e.arg1)
end, anyone)
bpf.on("rawtp:sched_switch", function(e)
  local preempted, leaving, coming = e.arg1, e.arg2, e.arg3
  if leaving and (preempted or leaving.__state == 0) then
    enqueue(leaving)
  end
  local since = coming and queued:take(coming.pid)
  if coming and since then
    latency:add(coming.comm, bpf.now() - since)
  end
end, anyone)
latency:collect():print()
