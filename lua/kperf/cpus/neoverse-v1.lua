--- Arm Neoverse V1, where all of a wrong prediction's cost shows in the front end.
local arm = require("kperf.cpus.shared.arm")

---@type kperf.CpuFacts
return {
  matches = { implementer = 0x41, part = 0xd40 },
  aliases = { "graviton3" },
  arm.neoverse,
  arm.branch_mix,
  arm.slot_tree,
  terms = { width = 8, frontend_flushed = "4 * mispredicts", backend_flushed = 0 },
}
