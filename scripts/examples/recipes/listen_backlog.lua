-- How many connections are waiting as a server calls accept, beside the limit that it gave to listen.
local bpf = require("kperf.bpf")

local waiting = bpf.hist({ "port", "limit" })
bpf.on({ "tracepoint:syscalls:sys_enter_accept", "tracepoint:syscalls:sys_enter_accept4" }, function(e)
  local file = bpf.task().files.fdt.fd[e.fd]
  local sock = bpf.cast("struct socket *", file.private_data).sk
  local family = sock.__sk_common.skc_family
  if family == 2 or family == 10 then
    waiting:add(sock.__sk_common.skc_num, sock.sk_max_ack_backlog, sock.sk_ack_backlog)
  end
end)
waiting:collect():print()
