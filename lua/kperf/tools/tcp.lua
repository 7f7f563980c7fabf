--- Shows each TCP connection, and the stalls between requests and replies.
local kperf = require("kperf")
local tcp = require("kperf.trace.tcp")

local tool = kperf.tool.new({
  about = "Traces TCP connections: their peers, lives, bytes, round trips and retransmits, and what stalled them.",
  examples = [[
   kperf-lua tcp -p 1234 -d 10s
   kperf-lua tcp --only peer_port=5432 --stall 2ms -- ./server
   kperf-lua tcp -a -d 60s -o tcp.db]],
  shared = "only top output source",
  options = {
    top = { default = 20, help = "The rows of each table." },
    stall = { type = "duration", metavar = "TIME", help = "The least wait that is a stall (default: 10ms)." },
  },
})

local top = tool.options.top
local rows = tool:collect(tcp.open({ stall = tool.options.stall }))
local connections, stalls = rows:where({ type = "connection" }), rows:where({ type = "stall" })
print(
  ("%s, %s, %d lost"):format(
    kperf.tool.counted(#connections, "connection"),
    kperf.tool.counted(#stalls, "stall"),
    rows:stats().lost or 0
  )
)

kperf.tool.show(
  "Connections",
  connections:sort("-dur"):head(top):select({
    "pid",
    "comm",
    "role",
    "local_port",
    "peer_ip",
    "peer_port",
    "dur",
    "connect",
    "sent",
    "received",
    "rtt",
    "retransmits",
    "unfinished",
  })
)
if #stalls > 0 then
  local by = { "cause", "pid", "comm", "peer_ip", "peer_port" }
  kperf.tool.show(
    "Stalls",
    stalls:group(by, { total = "sum(dur)", longest = "max(dur)" }):sort("-total"):head(top)
  )
  if #stalls:where({ cause = { match = "^Nagle" } }) > 0 then
    print("\nNagle's algorithm held a small write back until the one before was acknowledged.")
    print("Send each message with one write, or set TCP_NODELAY.")
  end
end
