-- Profiles a program only while it takes page faults in a storm; until then nothing is sampled:
--   kperf-lua fault-storm.lua -- ./server
local kperf = require("kperf")

kperf.trigger({
  watch = kperf.count({ metrics = { "page_fault_rate" }, every = "10ms" }),
  when = kperf.conditions.above("page_fault_rate", 20000, { clear = 2000 }),
  hold = "20ms",
  edge = true,
  record = kperf.sample({ stack = true, paused = true }),
  after = "200ms",
  run = function(hit)
    print(("storm %d: %.0f faults a second"):format(hit.number, hit.row.page_fault_rate))
    hit.table:top("func", 12, { inclusive = true }):print()
  end,
})
