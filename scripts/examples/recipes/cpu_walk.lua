-- The CPUs that each program runs on.
local bpf = require("kperf.bpf")

local samples = bpf.count({ "comm", "cpu" })
bpf.on("profile:99", function()
  samples:add(bpf.comm(), bpf.cpu())
end)
samples:collect():sort("comm", "cpu"):print()
