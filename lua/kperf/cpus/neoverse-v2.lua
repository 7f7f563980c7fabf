--- Arm Neoverse V2.
local arm = require("kperf.cpus.shared.arm")

---@type kperf.CpuFacts
return {
  matches = { implementer = 0x41, part = 0xd4f },
  aliases = { "graviton4", "grace" },
  arm.neoverse,
  arm.branch_mix,
  arm.slot_tree,
  arm.vectors,
  terms = { width = 8 },
}
