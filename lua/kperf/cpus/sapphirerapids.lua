--- Intel Sapphire Rapids and Emerald Rapids.
local intel = require("kperf.cpus.shared.intel")
local node = require("kperf.cpus.shared.rates").node

---@type kperf.CpuFacts
return {
  matches = { vendor = "GenuineIntel", family = 6, model = { 0x8f, 0xcf } },
  aliases = { "emeraldrapids" },
  intel.common,
  intel.slot_register,
  intel.first_level,
  intel.second_level,
  events = {
    ["itlb_misses.walk_completed"] = 0x0e11,
    ["dtlb_load_misses.walk_completed"] = 0x0e12,
    ["dtlb_store_misses.walk_completed"] = 0x0e13,
    ["int_misc.uop_dropping"] = 0x10ad,
  },
  terms = {
    latency_share = "perf_metrics.fetch_latency / all_slots - dropped",
    backend_share = "perf_metrics.backend_bound / all_slots",
    heavy_share = "perf_metrics.heavy_operations / all_slots",
  },
  categories = {
    {
      name = "cpu:topdown",
      node("branch_mispredicts", "perf_metrics.branch_mispredicts / all_slots"),
      node("memory_bound", "perf_metrics.memory_bound / all_slots"),
    },
  },
}
