--- Arm Neoverse N1, which counts stalled cycles and not slots.
local arm = require("kperf.cpus.shared.arm")

---@type kperf.CpuFacts
return { arm.neoverse, arm.branch_mix, arm.cycle_tree }
