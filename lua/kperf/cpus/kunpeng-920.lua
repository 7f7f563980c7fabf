--- HiSilicon Kunpeng 920, with TaiShan V110 cores.
local arm = require("kperf.cpus.shared.arm")
local rates = require("kperf.cpus.shared.rates")

local node = rates.node

---@type kperf.CpuFacts
return {
  matches = { implementer = 0x48, part = 0xd01 },
  arm.common,
  arm.last_level,
  counters = 12,
  events = {
    ll_cache = 0x32,
    ll_cache_miss = 0x33,
    o3_flush = 0x2013,
    fetch_bubble = 0x2014,
    fetch_bubble_all = 0x201d,
    exe_stall_cycle = 0x7001,
    mem_stall_anyload = 0x7004,
    mem_stall_anystore = 0x7005,
    mem_stall_l1miss = 0x7006,
    mem_stall_l2miss = 0x7007,
  },
  terms = { slots = "4 * cpu_cycles", memory_stalls = "mem_stall_anyload + mem_stall_anystore" },
  categories = {
    -- stylua: ignore
    {
      name = "cpu:topdown",
      node("frontend_bound", "fetch_bubble / slots"),
      node("fetch_latency_bound", "fetch_bubble_all / cpu_cycles", "fetch_latency"),
      node("fetch_bandwidth_bound", "frontend_bound - fetch_latency_bound", "fetch_bandwidth"),
      node("bad_speculation", "(inst_spec - inst_retired) / slots"),
      node("branch_mispredicts", "bad_speculation * br_mis_pred / (br_mis_pred + o3_flush)"),
      node("machine_clears", "bad_speculation - branch_mispredicts"),
      node("backend_bound", "1 - frontend_bound - bad_speculation - retiring"),
      node("core_bound", "(exe_stall_cycle - memory_stalls) / cpu_cycles"),
      node("memory_bound", "memory_stalls / cpu_cycles"),
      { "l1_bound", "(mem_stall_anyload - mem_stall_l1miss) / cpu_cycles", "share",
        "Waiting for loads that hit L1", parent = "memory_bound", see = "cpu:tlb" },
      { "l2_bound", "(mem_stall_l1miss - mem_stall_l2miss) / cpu_cycles", "share",
        "Waiting for loads that hit L2", parent = "memory_bound", see = "cpu:cache" },
      { "mem_bound", "mem_stall_l2miss / cpu_cycles", "share",
        "Waiting for L3 or memory", parent = "memory_bound", see = "cpu:cache" },
      { "store_bound", "mem_stall_anystore / cpu_cycles", "share",
        "Waiting for stores", parent = "memory_bound" },
      node("retiring", "inst_retired / slots"),
    },
    {
      name = "cpu:l3_core",
      about = "L3 as each core sees it",
      { "l3_bandwidth", "64 * ll_cache / seconds", "bytes/s", "Traffic to L3" },
      rates.miss_ratio("l3", "ll_cache_miss", "ll_cache", "L3"),
      rates.mpki("l3", "ll_cache_miss", "L3 misses"),
    },
  },
}
