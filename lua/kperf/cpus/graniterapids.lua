--- Intel Granite Rapids, whose tree and events are, this far down, those of Sapphire Rapids.
local sapphirerapids = require("kperf.cpus.sapphirerapids")

---@type kperf.CpuFacts
return {
  matches = { vendor = "GenuineIntel", family = 6, model = { 0xad, 0xae } },
  sapphirerapids,
}
