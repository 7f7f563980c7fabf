-- Says how often each threshold would have hit, on counts that were stored earlier:
--   kperf-lua stat -M page_fault_rate -I 10ms -o day.db -p PID
--   kperf-lua try-threshold.lua day.db page_fault_rate
local kperf = require("kperf")

local options = kperf.options({
  recording = { position = 1, required = true, help = "A .db with counts at an interval." },
  column = { position = 2, required = true, help = "The event or metric to put a threshold on." },
})

local counts = kperf.open(options.recording):table("count")
local highest = counts:group({}, { highest = ("max(%s)"):format(options.column) })[1].highest
local trials = {}
for tenths = 1, 10 do
  local threshold = highest * tenths / 10
  local when = kperf.conditions.above(options.column, threshold)
  trials[tenths] =
    { threshold, kperf.trigger({ watch = counts, when = when, hold = "30ms", edge = true }):wait() }
end
kperf.table(trials, { "threshold", "hits" }):print()
