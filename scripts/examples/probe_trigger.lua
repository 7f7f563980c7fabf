-- When system calls begin to fail by the thousand, shows what the program was doing then.
--   kperf-lua probe_trigger.lua -p PID
local bpf = require("kperf.bpf")
local kperf = require("kperf")

local failures = bpf.count({}, { every = "100ms" })
bpf.on("tracepoint:raw_syscalls:sys_exit", function(e)
  if e.ret < 0 then
    failures:add()
  end
end)
kperf.trigger({
  watch = failures,
  when = function(row)
    return row.count >= 1000
  end,
  cooldown = "10s",
  record = kperf.sample({ stack = true, keep = "1s" }),
  run = function(hit)
    print(("%d calls failed within 100 ms"):format(hit.row.count))
    hit.table:top("func", 5, { inclusive = true }):print()
  end,
})
