-- Why and where the kernel drops packets. With -a that is all of them; with another target, those that are
-- dropped as it sends. The reasons are those of enum skb_drop_reason.
local bpf = require("kperf.bpf")

local drops = bpf.count({ "reason", "ip" })
bpf.on("tracepoint:skb:kfree_skb", function(e)
  drops:add(e.reason, e.location)
end, { any_task = false })
drops:collect():select("count", "reason", "func"):print()
