-- Counts system calls by process.
--   kperf-lua syscalls_by_process.lua -a -d 5s
local bpf = require("kperf.bpf")

local calls = bpf.count({ "comm", "pid" })
bpf.on("rawtp:sys_enter", function()
  calls:add(bpf.comm(), bpf.pid())
end)
calls:collect():head(20):print({ bar = "count" })
