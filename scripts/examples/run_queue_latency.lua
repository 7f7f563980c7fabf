-- Shows how long the target's threads wait for a CPU once they can run.
--   kperf-lua run_queue_latency.lua -p PID -d 10s
local bpf = require("kperf.bpf")

local queued, latency = bpf.map({ "tid" }), bpf.hist({ "comm" })
local state = bpf.has_field("struct task_struct", "__state") and "__state" or "state"
local function enqueue(task)
  queued:set(task.pid, bpf.is_target(task) and bpf.now() or nil)
end
-- The scheduler acts on a thread while another one is running.
bpf.on({ "rawtp:sched_wakeup", "rawtp:sched_wakeup_new" }, function(e)
  enqueue(e.arg1)
end, { any_task = true })
bpf.on("rawtp:sched_switch", function(e)
  local preempted, leaving, coming = e.arg1, e.arg2, e.arg3
  if preempted or leaving[state] == 0 then
    enqueue(leaving)
  end
  local since = queued:take(coming.pid)
  if since then
    latency:add(coming.comm, bpf.now() - since)
  end
end, { any_task = true })
latency:collect():print()
