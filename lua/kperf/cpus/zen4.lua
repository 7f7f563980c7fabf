--- AMD Zen 4.
local amd = require("kperf.cpus.shared.amd")

---@type kperf.CpuFacts
return {
  matches = {
    { vendor = "AuthenticAMD", family = 25, model = { min = 0x10, max = 0x1f } },
    { vendor = "AuthenticAMD", family = 25, model = { min = 0x60 } },
  },
  aliases = { "genoa" },
  amd.common,
  amd.slot_tree({
    fetch_latency = "frontend_bound_latency",
    fetch_bandwidth = "frontend_bound_bandwidth",
    branch_mispredicts = "bad_speculation_mispredicts",
    machine_clears = "bad_speculation_pipeline_restarts",
    memory_bound = "backend_bound_memory",
    core_bound = "backend_bound_cpu",
    light_operations = "retiring_fastpath",
    heavy_operations = "retiring_microcode",
  }),
  events = {
    resyncs_or_nc_redirects = 0x96,
    ["de_no_dispatch_per_slot.no_ops_from_frontend:c6"] = 0x1060001a0,
  },
  terms = {
    width = 6,
    empty_cycles = "[de_no_dispatch_per_slot.no_ops_from_frontend:c6]",
    restarts = "resyncs_or_nc_redirects",
  },
}
