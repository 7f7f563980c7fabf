--- Arm Neoverse N2 from r0p3 on.
local arm = require("kperf.cpus.shared.arm")

---@type kperf.CpuFacts
return { arm.neoverse, arm.branch_mix, arm.slot_tree, terms = { width = 5 } }
