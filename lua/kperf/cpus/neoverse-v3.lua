--- Arm Neoverse V3.
local arm = require("kperf.cpus.shared.arm")

---@type kperf.CpuFacts
return { arm.neoverse, arm.branch_mix, arm.deep_tree, arm.vectors, terms = { width = 10 } }
