--- A metric of your own, for `kperf-lua stat -M slice` and `kperf-lua when 'slice < 50us'`.
local kperf = require("kperf")

kperf.directory():add_metric({
  name = "slice",
  unit = "ns",
  description = "The mean time on a CPU from one context switch to the next",
  events = { "task-clock", "context-switches" },
  value = function(counts)
    return counts["task-clock"] / math.max(counts["context-switches"], 1)
  end,
})
