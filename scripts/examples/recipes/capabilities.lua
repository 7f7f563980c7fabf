-- The capabilities that programs are checked for, by their numbers in capabilities(7). Linux 6.14 or later.
local bpf = require("kperf.bpf")

local checks = bpf.count({ "comm", "capability", "granted" })
bpf.on("tracepoint:capability:cap_capable", function(e)
  checks:add(bpf.comm(), e.cap, e.ret == 0)
end)
checks:collect():print()
