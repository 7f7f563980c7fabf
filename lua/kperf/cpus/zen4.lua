--- AMD Zen 4. A raw code is 0xECC00UUEE: the event's top digit, counter mask, unit mask and event.
local rates = require("kperf.cpus.shared.rates")

local mpki, miss_ratio, node = rates.mpki, rates.miss_ratio, rates.node

---@type kperf.CpuFacts
return {
  matches = {
    { vendor = "AuthenticAMD", family = 25, model = { min = 0x10, max = 0x1f } },
    { vendor = "AuthenticAMD", family = 25, model = { min = 0x60 } },
  },
  counters = 6,
  events = {
    ls_not_halted_cyc = 0x76,
    ex_ret_ops = 0xc1,
    ex_ret_brn = 0xc2,
    ex_ret_brn_misp = 0xc3,
    ex_ret_ucode_ops = 0x1000000c2,
    resyncs_or_nc_redirects = 0x96,
    ["de_src_op_disp.all"] = 0x07aa,
    ["de_no_dispatch_per_slot.no_ops_from_frontend"] = 0x1000001a0,
    ["de_no_dispatch_per_slot.no_ops_from_frontend:c6"] = 0x1060001a0,
    ["de_no_dispatch_per_slot.backend_stalls"] = 0x100001ea0,
    ["de_no_dispatch_per_slot.smt_contention"] = 0x1000060a0,
    ["ex_no_retire.not_complete"] = 0x02d6,
    ["ex_no_retire.load_not_complete"] = 0xa2d6,
    ["ls_any_fills_from_sys.all"] = 0xff44,
    ["ls_any_fills_from_sys.all_dram_io"] = 0x4844,
    ["ls_l1_d_tlb_miss.all"] = 0xff45,
    ["ls_l1_d_tlb_miss.all_l2_miss"] = 0xf045,
    ["l2_cache_req_stat.all"] = 0xff64,
    ["l2_cache_req_stat.ic_dc_miss_in_l2"] = 0x0964,
    ["bp_l1_tlb_miss_l2_tlb_miss.all"] = 0x0f85,
    ["ic_tag_hit_miss.instruction_cache_miss"] = 0x10000188e,
    ["ic_tag_hit_miss.all_instruction_cache_accesses"] = 0x100001f8e,
  },
  terms = {
    retired = "instructions",
    slots = "6 * ls_not_halted_cyc",
    code_misses = "ic_tag_hit_miss.instruction_cache_miss",
    load_part = "ex_no_retire.load_not_complete / ex_no_retire.not_complete",
    mispredicted_part = "ex_ret_brn_misp / (ex_ret_brn_misp + resyncs_or_nc_redirects)",
  },
  categories = {
    {
      name = "cpu:topdown",
      node("frontend_bound", "de_no_dispatch_per_slot.no_ops_from_frontend / slots"),
      node(
        "frontend_bound_latency",
        "6 * [de_no_dispatch_per_slot.no_ops_from_frontend:c6] / slots",
        "fetch_latency"
      ),
      node("frontend_bound_bandwidth", "frontend_bound - frontend_bound_latency", "fetch_bandwidth"),
      node("bad_speculation", "(de_src_op_disp.all - ex_ret_ops) / slots"),
      node("bad_speculation_mispredicts", "bad_speculation * mispredicted_part", "branch_mispredicts"),
      node(
        "bad_speculation_pipeline_restarts",
        "bad_speculation * (1 - mispredicted_part)",
        "machine_clears"
      ),
      node("backend_bound", "de_no_dispatch_per_slot.backend_stalls / slots"),
      node("backend_bound_memory", "backend_bound * load_part", "memory_bound"),
      node("backend_bound_cpu", "backend_bound * (1 - load_part)", "core_bound"),
      node("smt_contention", "de_no_dispatch_per_slot.smt_contention / slots"),
      node("retiring", "ex_ret_ops / slots"),
      node("retiring_fastpath", "retiring - retiring_microcode", "light_operations"),
      node("retiring_microcode", "ex_ret_ucode_ops / slots", "heavy_operations"),
    },
    {
      name = "cpu:cache",
      mpki("l1d_cache", "ls_any_fills_from_sys.all", "L1 data fills"),
      miss_ratio(
        "l1i_cache",
        "code_misses",
        "ic_tag_hit_miss.all_instruction_cache_accesses",
        "L1 instruction"
      ),
      mpki("l1i_cache", "code_misses", "L1 instruction misses"),
      miss_ratio("l2_cache", "l2_cache_req_stat.ic_dc_miss_in_l2", "l2_cache_req_stat.all", "L2"),
      mpki("l2_cache", "l2_cache_req_stat.ic_dc_miss_in_l2", "L2 misses"),
      mpki("ll_cache_read", "ls_any_fills_from_sys.all_dram_io", "Fills from memory or I/O"),
    },
    rates.branches("ex_ret_brn_misp", "ex_ret_brn"),
    {
      name = "cpu:tlb",
      mpki("l1d_tlb", "ls_l1_d_tlb_miss.all", "L1 data TLB misses"),
      miss_ratio("l2_tlb", "ls_l1_d_tlb_miss.all_l2_miss", "ls_l1_d_tlb_miss.all", "L2 data TLB"),
      mpki("dtlb", "ls_l1_d_tlb_miss.all_l2_miss", "Page walks for data"),
      mpki("itlb", "bp_l1_tlb_miss_l2_tlb_miss.all", "Page walks for code"),
    },
  },
}
