--- Arm Neoverse N1, which counts stalled cycles and not slots.
local arm = require("kperf.cpus.shared.arm")

---@type kperf.CpuFacts
return {
  matches = { implementer = 0x41, part = 0xd0c },
  aliases = { "graviton2", "ampere-altra" },
  arm.neoverse,
  arm.branch_mix,
  arm.cycle_tree,
}
