--- A row for each TCP connection, and for each stall in one: see [tcp](system-tools.md#tcp).
local bpf = require("kperf.bpf")
local kperf = require("kperf")
local probed = require("kperf.trace.probed")
local units = require("kperf.internal.units")

local M = {}

-- stylua: ignore
local COLUMNS = {
  "dur", "pid", "comm", "type", "role", "local_ip", "local_port", "peer_ip", "peer_port",
  "sent", "received", "rtt", "retransmits", "connect", "cause", "errno", "unfinished",
}

local ESTABLISHED, SYN_SENT, SYN_RECV, CLOSE, LISTEN = 1, 2, 3, 7, 10
local AF_INET, IPPROTO_TCP, SOCK_STREAM, S_IFMT, S_IFSOCK = 2, 6, 1, 0xf000, 0xc000
-- A flag that tcp_fin sets, and those of TCP_NODELAY and TCP_CORK.
local SOCK_DONE, NAGLE_OFF_OR_CORK = 2, 3
-- Half of TCP_DELACK_MIN.
local LEAST_DELAYED_ACK_NS = 20e6
local ACK_LEEWAY_NS = 1e6
local HELD_SLOTS = 1021
-- What tcp_reset and tcp_write_err leave in `sk_err`.
local ERRORS = {
  [13] = "EACCES",
  [32] = "EPIPE",
  [101] = "ENETUNREACH",
  [103] = "ECONNABORTED",
  [104] = "ECONNRESET",
  [110] = "ETIMEDOUT",
  [111] = "ECONNREFUSED",
  [113] = "EHOSTUNREACH",
}
local WRITES = { "write", "writev", "sendto", "sendmsg", "sendmmsg" }

--- The TCP socket behind a descriptor of the current process, if it is one.
---@param fd integer
---@return any
local function socket_of(fd)
  local files = bpf.task().files.fdt
  local file = fd >= 0 and fd < files.max_fds and files.fd[fd]
  local sk = file
    and bit.band(file.f_inode.i_mode, S_IFMT) == S_IFSOCK
    and bpf.cast("struct socket *", file.private_data).sk
  return sk and sk.sk_protocol == IPPROTO_TCP and sk.sk_type == SOCK_STREAM and sk or nil
end

--- The distance between two sequence numbers.
---@param from integer
---@param to integer
---@return integer
local function bytes_between(from, to)
  return (to - from) % 2 ^ 32
end

--- What a connection's row says by now.
---@param sk any
---@param owner table with its `began`, `pid`, `comm` and `role`
---@param arriving integer the bytes of a segment that the kernel has yet to count
---@return table
local function snapshot(sk, owner, arriving)
  local common, tcp = sk.__sk_common, bpf.cast("struct tcp_sock *", sk)
  local is_v4, fin = common.skc_family == AF_INET, bit.band(common.skc_flags, SOCK_DONE) ~= 0 and 1 or 0
  return {
    began = owner.began,
    pid = owner.pid,
    comm = owner.comm,
    role = owner.role,
    local_ip = is_v4 and bpf.ip(tcp.inet_conn.icsk_inet.inet_saddr) or bpf.ip(common.skc_v6_rcv_saddr),
    local_port = bpf.ntohs(tcp.inet_conn.icsk_inet.inet_sport),
    peer_ip = is_v4 and bpf.ip(common.skc_daddr) or bpf.ip(common.skc_v6_daddr),
    peer_port = bpf.ntohs(common.skc_dport),
    sent = tcp.bytes_sent - tcp.bytes_retrans,
    received = math.max(tcp.bytes_received + arriving - fin, 0),
    rtt = tcp.srtt_us * 125,
    retransmits = tcp.total_retrans,
    -- If the latest segment had data: when it came, and what it left of the window.
    heard = arriving > 0 and bpf.now() or 0,
    room = bytes_between(tcp.rcv_nxt, tcp.rcv_wup + tcp.rcv_wnd) - arriving,
  }
end

--- Whether Nagle's algorithm is all that keeps the socket's last bytes from being sent: see tcp_nagle_check.
---@param tcp any
---@return boolean
local function is_held_by_nagle(tcp)
  local unsent = bytes_between(tcp.snd_nxt, tcp.write_seq)
  return unsent > 0
    and unsent < tcp.mss_cache
    and tcp.packets_out > 0
    and tcp.packets_out < tcp.snd_cwnd
    and bytes_between(tcp.snd_una, tcp.write_seq) <= tcp.snd_wnd
    and bit.band(tcp.nonagle, NAGLE_OFF_OR_CORK) == 0
    and tcp.inet_conn.icsk_ca_state == 0
end

--- Whether the peer kept a small segment that it had room for until a delayed ACK reached it: since its last
--- data this side has sent nothing but a late ACK, and the segment comes a round trip after that.
---@param tcp any
---@param before table the snapshot of the last segment
---@param payload integer
---@param now integer
---@return boolean
local function awaited_delayed_ack(tcp, before, payload, now)
  return before.heard > 0
    and payload > 0
    and tcp.tcp_wstamp_ns - before.heard >= LEAST_DELAYED_ACK_NS
    and now - tcp.tcp_wstamp_ns <= 2000 * tcp.rtt_min.s[0].v + ACK_LEEWAY_NS
    and payload < math.min(tcp.advmss, before.room)
    and tcp.bytes_sent - tcp.bytes_retrans == before.sent
end

---@param on kperf.trace.On
---@param options table
---@param target kperf.Target
---@return kperf.trace.Probed
local function attach(on, options, target)
  local least_stall = kperf.ns(options.stall or "10ms")
  local types = { type = "text(16)", role = "text(64)", cause = "text(32)", errno = "text(16)" }
  types.sent, types.received = "int", "int"
  local out = bpf.stream({ "began", unpack(COLUMNS) }, { target = target, types = types })
  -- All by socket. An accepted one is born in an interrupt, before anything tells whose it is.
  local connections, births, connects = bpf.map({ "sk" }), bpf.map({ "sk" }), bpf.map({ "sk" })
  local requests, queued = bpf.map({ "sk" }), bpf.map({ "sk" })
  -- Where the stalls of senders began in their streams, so that a receiver that is traced too does not repeat one.
  local held = bpf.map({ "slot" }, { max_keys = HELD_SLOTS })

  local function adopt(sk, role)
    local born = births:take(sk)
    local owner =
      { began = born or bpf.now(), pid = bpf.pid(), comm = bpf.comm(), role = born and "server" or role }
    connections:set(sk, snapshot(sk, owner, 0))
  end

  local function emit(began, c, type, connect, cause, errno)
    -- stylua: ignore
    out:emit(began, bpf.now() - began, c.pid, c.comm, type, c.role, c.local_ip, c.local_port, c.peer_ip, c.peer_port,
      c.sent, c.received, c.rtt > 0 and c.rtt or nil, c.retransmits, connect, cause, errno, false)
  end

  local function is_connected(sk)
    return sk.__sk_common.skc_state ~= CLOSE and sk.__sk_common.skc_state ~= LISTEN
  end

  -- Of a connection that is older than the probes, whoever writes first counts as the client.
  on("rawtp:tcp_rcv_space_adjust", function(e)
    if not connections:get(e.arg1) and is_connected(e.arg1) then
      adopt(e.arg1, "server")
    end
  end)

  local points = {}
  for i, name in ipairs(WRITES) do
    points[i] = "tracepoint:syscalls:sys_enter_" .. name
  end
  on(points, function(e)
    local sk = socket_of(bpf.cast("int", e.fd))
    if sk and is_connected(sk) then
      local tcp = bpf.cast("struct tcp_sock *", sk)
      if not connections:get(sk) then
        adopt(sk, "client")
      end
      requests:set(sk, { time = bpf.now(), retransmits = tcp.total_retrans })
      if tcp.write_seq == tcp.snd_nxt then
        queued:set(sk, bpf.now())
      end
    end
  end)

  on("rawtp:inet_sock_set_state", function(e)
    local sk, from, to = e.arg1, e.arg2, e.arg3
    if sk.sk_protocol ~= IPPROTO_TCP then
      return
    elseif to == SYN_SENT and bpf.is_target(bpf.task()) then
      adopt(sk, "client")
      return
    elseif from == SYN_RECV and to == ESTABLISHED then
      births:set(sk, bpf.now())
    elseif to == CLOSE then
      births:set(sk, nil)
    end
    local known = connections:get(sk)
    if known and to == CLOSE then
      connections:set(sk, nil)
      requests:set(sk, nil)
      queued:set(sk, nil)
      local errno = sk.sk_err ~= 0 and (ERRORS[sk.sk_err] or "other") or nil
      emit(known.began, snapshot(sk, known, 0), "connection", connects:take(sk), nil, errno)
    elseif known then
      connections:set(sk, snapshot(sk, known, 0))
      if from == SYN_SENT then
        connects:set(sk, bpf.now() - known.began)
      end
    end
  end, { any_task = true })

  -- It fires as a segment arrives, before that has changed anything.
  on("rawtp:tcp_probe", function(e)
    local sk, skb = e.arg1, e.arg2
    local known = connections:get(sk)
    if not known then
      return
    end
    local tcp, now = bpf.cast("struct tcp_sock *", sk), bpf.now()
    local payload = skb.len - 4 * bit.rshift(bpf.cast("u8 *", skb.data)[12], 4)
    local current, since = snapshot(sk, known, payload), queued:get(sk)
    local began, cause = 0, nil
    connections:set(sk, current)
    if since and now - since >= least_stall and is_held_by_nagle(tcp) then
      local is_delayed = payload == 0
        and now - tcp.tcp_wstamp_ns - 1000 * tcp.rtt_min.s[0].v >= LEAST_DELAYED_ACK_NS
      began, cause = since, is_delayed and "Nagle and delayed ACK" or "Nagle"
      held:set(tcp.snd_nxt % HELD_SLOTS, tcp.snd_nxt)
      -- The request is whole only now.
      requests:set(sk, { time = now, retransmits = tcp.total_retrans })
    elseif awaited_delayed_ack(tcp, known, payload, now) then
      if now - known.heard >= least_stall and held:take(tcp.rcv_nxt % HELD_SLOTS) ~= tcp.rcv_nxt then
        began, cause = known.heard, "peer's Nagle and delayed ACK"
      end
    elseif payload > 0 and known.role == "client" then
      local request = requests:take(sk)
      if request and now - request.time >= least_stall then
        began, cause = request.time, tcp.total_retrans > request.retransmits and "retransmit" or "slow reply"
      end
    end
    if cause then
      emit(began, current, "stall", nil, cause, nil)
    end
  end, { any_task = true })

  return {
    stream = out,
    maps = { connections, births, connects, requests, queued, held },
    unfinished = function()
      local rows = connections:read():with("type", function()
        return "connection"
      end)
      return rows:with("connect", function(row)
        return connects:get(row.sk)
      end)
    end,
  }
end

local open = probed.register("tcp", {
  columns = COLUMNS,
  units = { dur = "ns", rtt = "ns", connect = "ns", sent = "bytes", received = "bytes" },
  options = { stall = units.duration_text },
  attach = attach,
})

--- Opens a source whose rows have the `type` "connection" or "stall". A stall lasts at least `stall`: "10ms".
---@param options? kperf.SourceOptions|{ stall: string? }
---@return kperf.Source
function M.open(options)
  return open(options)
end

return M
