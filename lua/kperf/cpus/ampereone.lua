--- AmpereOne. Its front end's stall events count too much (erratum AC03_CPU_29), so that node is
--- what the others leave. The core has no events for the last-level cache.
local arm = require("kperf.cpus.shared.arm")
local node = require("kperf.cpus.shared.rates").node

---@type kperf.CpuFacts
return {
  matches = { implementer = 0xc0, part = 0xac3 },
  arm.common,
  arm.operation_mix,
  events = {
    op_retired = 0x3a,
    op_spec = 0x3b,
    stall_slot_backend = 0x3d,
    stall_slot_frontend = 0x3e,
    gpc_flush = 0x120,
    stall_frontend_cache = 0xd20b,
    stall_frontend_tlb = 0xd20c,
    stall_backend_cache = 0xd20d,
    stall_backend_tlb = 0xd20e,
  },
  terms = {
    width = 4,
    slots = "width * cpu_cycles",
    overcounted_cycles = "(stall_slot_frontend - frontend_bound * slots) / width",
  },
  categories = {
    -- stylua: ignore
    {
      name = "cpu:topdown",
      node("frontend_bound", "1 - retiring - bad_speculation - backend_bound"),
      node("frontend_latency", "(stall_frontend - overcounted_cycles) / cpu_cycles", "fetch_latency"),
      { "i_cache_miss_rate", "stall_frontend_cache / cpu_cycles", "share",
        "Waiting for code that missed the cache", parent = "frontend_latency", see = "cpu:cache" },
      { "i_tlb_miss_rate", "stall_frontend_tlb / cpu_cycles", "share",
        "Waiting for the address of code", parent = "frontend_latency", see = "cpu:tlb" },
      node("frontend_bandwidth", "frontend_bound - frontend_latency", "fetch_bandwidth"),
      node("bad_speculation", "(op_spec - op_retired) / slots"),
      node("branch_mispredict", "bad_speculation * br_mis_pred_retired / gpc_flush", "branch_mispredicts"),
      node("other_miss_pred", "bad_speculation - branch_mispredict", "machine_clears"),
      node("backend_bound", "stall_slot_backend / slots"),
      node("backend_memory", "d_cache_miss_rate + d_tlb_miss_rate", "memory_bound"),
      { "d_cache_miss_rate", "stall_backend_cache / cpu_cycles", "share",
        "Waiting for data that missed the cache", parent = "backend_memory", see = "cpu:cache" },
      { "d_tlb_miss_rate", "stall_backend_tlb / cpu_cycles", "share",
        "Waiting for the address of data", parent = "backend_memory", see = "cpu:tlb" },
      node("backend_core", "backend_bound - backend_memory", "core_bound"),
      node("retiring", "op_retired / slots"),
    },
  },
}
