-- Shows how long successful reads take, by program.
--   kperf-lua read_latency.lua -- tar cf /dev/zero /usr/include
local bpf = require("kperf.bpf")

local began = bpf.per_thread()
local latency = bpf.hist({ "comm" })
bpf.on("tracepoint:syscalls:sys_enter_read", function()
  began:set(bpf.now())
end)
bpf.on("tracepoint:syscalls:sys_exit_read", function(e)
  local t0 = began:take()
  if t0 and e.ret >= 0 then
    latency:add(bpf.comm(), bpf.now() - t0)
  end
end)
latency:collect():print()
