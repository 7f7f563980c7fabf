-- How many others wait for the CPU that a thread of the target is running on, in its own scheduling group.
local bpf = require("kperf.bpf")

local RUNNABLE = bpf.has_field("struct cfs_rq", "nr_queued") and "nr_queued" or "nr_running"
local waiting = bpf.hist({ "cpu" })
bpf.on("profile:99", function()
  waiting:add(bpf.cpu(), math.max(bpf.task().se.cfs_rq[RUNNABLE] - 1, 0))
end)
waiting:collect():print()
