--- AMD Zen 5.
local amd = require("kperf.cpus.shared.amd")

---@type kperf.CpuFacts
return {
  matches = {
    { vendor = "AuthenticAMD", family = 26, model = { max = 0x2f } },
    { vendor = "AuthenticAMD", family = 26, model = { min = 0x40, max = 0x4f } },
    { vendor = "AuthenticAMD", family = 26, model = { min = 0x60, max = 0x7f } },
  },
  aliases = { "turin" },
  amd.common,
  amd.slot_tree({
    fetch_latency = "frontend_bound_by_latency",
    fetch_bandwidth = "frontend_bound_by_bandwidth",
    branch_mispredicts = "bad_speculation_from_mispredicts",
    machine_clears = "bad_speculation_from_pipeline_restarts",
    memory_bound = "backend_bound_by_memory",
    core_bound = "backend_bound_by_cpu",
    light_operations = "retiring_from_fastpath",
    heavy_operations = "retiring_from_microcode",
  }),
  events = {
    ["bp_redirects.resync"] = 0x019f,
    ["de_no_dispatch_per_slot.no_ops_from_frontend:c8"] = 0x1080001a0,
  },
  terms = {
    width = 8,
    empty_cycles = "[de_no_dispatch_per_slot.no_ops_from_frontend:c8]",
    restarts = "bp_redirects.resync",
  },
}
