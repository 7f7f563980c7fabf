-- The processes and threads that each program starts, a second at a time.
local bpf = require("kperf.bpf")

local started = bpf.count({ "comm", "kind" })
bpf.on("rawtp:sched_process_fork", function(e)
  started:add(bpf.comm(), e.arg2.pid == e.arg2.tgid and "process" or "thread")
end)
for rows in started:batches("1s") do
  rows:print()
end
