--- Intel Granite Rapids, whose tree and events are, this far down, those of Sapphire Rapids.

---@type kperf.CpuFacts
return {
  matches = { vendor = "GenuineIntel", family = 6, model = { 0xad, 0xae } },
  require("kperf.cpus.sapphirerapids"),
}
