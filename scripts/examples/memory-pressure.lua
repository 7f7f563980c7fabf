-- Shows who touched new memory in the seconds before the machine stalled for want of it, or before
-- the target outgrew a size:
--   kperf-lua memory-pressure.lua --rss 2GiB -p PID
local kperf = require("kperf")
local above, any = kperf.conditions.above, kperf.conditions.any

local options = kperf.options({
  stall = {
    type = "duration",
    default = "10ms",
    help = "The time in each 100 ms that tasks may wait for memory.",
  },
  rss = { type = "size", default = "4GiB", help = "The most that the target may have resident." },
})

kperf.trigger({
  watch = kperf.count({ events = { stalled = "pressure.memory_some", rss = "memory.rss" }, every = "100ms" }),
  when = any(above("stalled", options.stall), above("rss", options.rss)),
  cooldown = "1m",
  record = kperf.sample({ event = "page-faults", period = 64, stack = true, keep = "5s" }),
  run = function(hit)
    print(("%.0f MiB resident; the faults of the last five seconds:"):format(hit.row.rss / 2 ^ 20))
    hit.table:top("func", 10):print()
  end,
})
