--- Shows how often each number of threads wanted a CPU.
local kperf = require("kperf")

local tool = kperf.tool.new({
  about = "Looks at the machine's run queues every 10 ms, and ranks their lengths.",
  examples = [[
   kperf-lua runnable -d 10s -o queues.db
   kperf-lua runnable -i queues.db -n 3]],
  shared = "only by top output",
  options = { by = { default = { "runnable" } }, top = 10 },
})

local rows = tool:collect(require("runnable").open())
print(kperf.tool.counted(#rows, "reading"))
rows:top(tool.options.by, tool.options.top):print()
