--- Any CPU, through the events that Linux names.
local linux = require("kperf.cpus.shared.linux")

---@type kperf.CpuFacts
return { linux.cycle_tree, linux.rates }
