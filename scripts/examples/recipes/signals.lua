-- Who sends which signal to whom with kill(2), and with what result.
local bpf = require("kperf.bpf")

local calls, signals = bpf.per_thread(), bpf.stream({ "to", "signal", "result" }, { units = { to = "id" } })
bpf.on("tracepoint:syscalls:sys_enter_kill", function(e)
  calls:set({ to = e.pid, signal = e.sig })
end)
bpf.on("tracepoint:syscalls:sys_exit_kill", function(e)
  local call = calls:take()
  if call then
    signals:emit(call.to, call.signal, e.ret)
  end
end)
signals:collect():select("pid", "comm", "to", "signal", "result"):print()
