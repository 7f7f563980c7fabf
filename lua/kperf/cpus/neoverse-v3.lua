--- Arm Neoverse V3.
local arm = require("kperf.cpus.shared.arm")

---@type kperf.CpuFacts
return {
  matches = { implementer = 0x41, part = 0xd84 },
  arm.neoverse,
  arm.branch_mix,
  arm.deep_tree,
  arm.vectors,
  terms = { width = 10 },
}
