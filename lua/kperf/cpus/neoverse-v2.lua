--- Arm Neoverse V2.
local arm = require("kperf.cpus.shared.arm")

---@type kperf.CpuFacts
return { arm.neoverse, arm.branch_mix, arm.slot_tree, arm.vectors, terms = { width = 8 } }
