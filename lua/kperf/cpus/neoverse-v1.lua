--- Arm Neoverse V1, where all of a wrong prediction's cost shows in the front end.
local arm = require("kperf.cpus.shared.arm")

---@type kperf.CpuFacts
return {
  arm.neoverse,
  arm.branch_mix,
  arm.slot_tree,
  terms = { width = 8, frontend_flushed = "4 * mispredicts", backend_flushed = 0 },
}
