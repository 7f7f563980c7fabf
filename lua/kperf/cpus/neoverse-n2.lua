--- Arm Neoverse N2 before r0p3, which counts one stalled slot too many in each cycle. Microsoft's
--- Cobalt 100 is an r0p0.
local arm = require("kperf.cpus.shared.arm")

---@type kperf.CpuFacts
return {
  matches = {
    { implementer = 0x41, part = 0xd49, revision = { max = 2 } },
    { implementer = 0x6d, part = 0xd49 },
  },
  aliases = { "cobalt-100" },
  arm.neoverse,
  arm.branch_mix,
  arm.slot_tree,
  terms = { width = 5, overcount = "cpu_cycles" },
}
