--- Arm Neoverse N2 from r0p3 on.
local arm = require("kperf.cpus.shared.arm")

---@type kperf.CpuFacts
return {
  matches = { implementer = 0x41, part = 0xd49, revision = { min = 3 } },
  arm.neoverse,
  arm.branch_mix,
  arm.slot_tree,
  terms = { width = 5 },
}
