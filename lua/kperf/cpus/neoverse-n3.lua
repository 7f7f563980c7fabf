--- Arm Neoverse N3, which counts a DSB among its integer operations.
local arm = require("kperf.cpus.shared.arm")

---@type kperf.CpuFacts
return {
  matches = { implementer = 0x41, part = 0xd8e },
  arm.neoverse,
  arm.deep_tree,
  arm.vectors,
  events = { pc_write_spec = 0x76 },
  terms = { width = 5 },
  categories = {
    {
      name = "cpu:mix",
      {
        "integer_dp_percentage",
        "(dp_spec - dsb_spec) / inst_spec",
        "share",
        "Operations that are integer arithmetic",
      },
      { "branch_percentage", "pc_write_spec / inst_spec", "share", "Operations that are branches" },
    },
  },
}
