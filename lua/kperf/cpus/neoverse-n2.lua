--- Arm Neoverse N2 before r0p3, which counts one stalled slot too many in each cycle.
local arm = require("kperf.cpus.shared.arm")

---@type kperf.CpuFacts
return { arm.neoverse, arm.branch_mix, arm.slot_tree, terms = { width = 5, overcount = "cpu_cycles" } }
