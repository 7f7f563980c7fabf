-- Shows who writes how much, from a tracepoint's fields (needs root):
--   kperf-lua writers.lua -- tar cf /dev/zero /usr/include
local kperf = require("kperf")

local writes = kperf.sample({ event = "syscalls:sys_enter_write" }):collect()
writes:top({ "comm", "fd" }, 10, { weight = "count" }):print()
writes:hist("count"):print()
