-- For how long programs ask to sleep, and where. Sleeps until a given time are left out.
local bpf = require("kperf.bpf")

local asked = bpf.stats({ "comm", "stack" }, { unit = "ns" })
local function note(time)
  asked:add(bpf.comm(), bpf.ustack(), time.tv_sec * 1000000000 + time.tv_nsec)
end
bpf.on("tracepoint:syscalls:sys_enter_nanosleep", function(e)
  note(e.rqtp)
end)
bpf.on("tracepoint:syscalls:sys_enter_clock_nanosleep", function(e)
  if e.flags == 0 then
    note(e.rqtp)
  end
end)
asked:collect():sort("-sum"):select("comm", "count", "sum", "max", "stack"):print()
