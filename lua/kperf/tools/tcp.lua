--- Shows each TCP connection, and the stalls between requests and replies.
local kperf = require("kperf")
local tcp = require("kperf.trace.tcp")

local tool = kperf.tool.new({
  about = "Traces TCP connections: their peers, lives, bytes, round trips and retransmits, and what stalled them.",
  examples = [[
   kperf-lua tcp -p 1234 -d 10s
   kperf-lua tcp --only peer_port=5432 --stall 2ms -- ./server
   kperf-lua tcp --by peer_ip --by peer_port -a -d 60s
   kperf-lua tcp --list -p 1234
   kperf-lua tcp -a -d 60s -o tcp.db]],
  shared = "only by top output source",
  options = {
    by = { help = "Add up the connections by this column; may be repeated." },
    top = { min = 1, help = "The rows of each table: 20." },
    list = {
      short = "l",
      default = false,
      help = "Print each connection and stall as it ends, and no summary.",
    },
    stall = { type = "duration", metavar = "TIME", help = "The least wait that is a stall (default: 10ms)." },
  },
})

local top, by = tool.options.top or 20, tool.options.by
local source = tcp.open({ stall = tool.options.stall })

if tool.options.list then
  tool:refuse("by top", "with --list, which prints no summary")
  -- stylua: ignore
  local listed = {
    "time", "dur", "pid", "comm", "type", "role", "local_port", "peer_ip", "peer_port",
    "sent", "received", "rtt", "retransmits", "cause", "errno",
  }
  for batch in tool:record(source):batches() do
    local rows = tool:filter(tool:keep(batch))
    if #rows > 0 then
      rows:select(listed):print({ rows = #rows })
      io.flush()
    end
  end
  tool:save()
  return
end

-- A mistake in this should show before the run, not after it.
source:peek():head(0):group(by)
local rows = tool:collect(source)
local connections, stalls = rows:where({ type = "connection" }), rows:where({ type = "stall" })
print(
  ("%s, %s, %d lost"):format(
    kperf.tool.counted(#connections, "connection"),
    kperf.tool.counted(#stalls, "stall"),
    rows:stats().lost or 0
  )
)

if by[1] then
  local sums = { total = "sum(dur)", rtt = "median(rtt)" }
  for _, name in ipairs({ "sent", "received", "retransmits" }) do
    sums[name] = ("sum(%s)"):format(name)
  end
  for _, name in ipairs(by) do
    sums[name] = nil
  end
  kperf.tool.show(
    "Connections by " .. table.concat(by, ", "),
    connections:group(by, sums):sort("-count"):head(top)
  )
else
  -- stylua: ignore
  local shown = {
    "pid", "comm", "role", "local_port", "peer_ip", "peer_port", "dur", "connect",
    "sent", "received", "rtt", "retransmits", "errno", "unfinished",
  }
  kperf.tool.show("Connections", connections:sort("-dur"):head(top):select(shown))
end
if #stalls > 0 then
  local keys = { "cause", "pid", "comm", "peer_ip", "peer_port" }
  kperf.tool.show(
    "Stalls",
    stalls:group(keys, { total = "sum(dur)", longest = "max(dur)" }):sort("-total"):head(top)
  )
  if #stalls:where({ cause = { match = "Nagle" } }) > 0 then
    print("\nNagle's algorithm held a small write back until the one before was acknowledged.")
    print("The sender should write each message at once, or set TCP_NODELAY.")
  end
end
