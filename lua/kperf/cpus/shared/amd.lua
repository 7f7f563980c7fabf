--- What AMD's Zen cores share. A raw code is 0xECC00UUEE: the event's top digit, counter mask, unit
--- mask and event.
local rates = require("kperf.cpus.shared.rates")

local mpki, miss_ratio, node = rates.mpki, rates.miss_ratio, rates.node

local M = {}

--- From Zen 3 on, under Zen 4's names.
---@type kperf.CpuFacts
M.common = {
  counters = 6,
  events = {
    ls_not_halted_cyc = 0x76,
    ex_ret_ops = 0xc1,
    ex_ret_brn = 0xc2,
    ex_ret_brn_misp = 0xc3,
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
  terms = { retired = "instructions", code_misses = "ic_tag_hit_miss.instruction_cache_miss" },
  categories = {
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

--- The tree of Zen 4 and later. A CPU gives the terms `width`, `empty_cycles` (in which the front end
--- left every slot empty) and `restarts`.
---@param names table<string, string> AMD's for the second level, by the usual ones
---@return kperf.CpuFacts
function M.slot_tree(names)
  local function child(meaning, formula)
    return node(names[meaning], formula, meaning)
  end
  return {
    events = {
      ex_ret_ucode_ops = 0x1000000c2,
      ["de_src_op_disp.all"] = 0x07aa,
      ["de_no_dispatch_per_slot.no_ops_from_frontend"] = 0x1000001a0,
      ["de_no_dispatch_per_slot.backend_stalls"] = 0x100001ea0,
      ["de_no_dispatch_per_slot.smt_contention"] = 0x1000060a0,
      ["ex_no_retire.not_complete"] = 0x02d6,
      ["ex_no_retire.load_not_complete"] = 0xa2d6,
    },
    terms = {
      slots = "width * ls_not_halted_cyc",
      load_part = "ex_no_retire.load_not_complete / ex_no_retire.not_complete",
      mispredicted_part = "ex_ret_brn_misp / (ex_ret_brn_misp + restarts)",
    },
    categories = {
      {
        name = "cpu:topdown",
        node("frontend_bound", "de_no_dispatch_per_slot.no_ops_from_frontend / slots"),
        child("fetch_latency", "width * empty_cycles / slots"),
        child("fetch_bandwidth", "frontend_bound - " .. names.fetch_latency),
        node("bad_speculation", "(de_src_op_disp.all - ex_ret_ops) / slots"),
        child("branch_mispredicts", "bad_speculation * mispredicted_part"),
        child("machine_clears", "bad_speculation * (1 - mispredicted_part)"),
        node("backend_bound", "de_no_dispatch_per_slot.backend_stalls / slots"),
        child("memory_bound", "backend_bound * load_part"),
        child("core_bound", "backend_bound * (1 - load_part)"),
        node("smt_contention", "de_no_dispatch_per_slot.smt_contention / slots"),
        node("retiring", "ex_ret_ops / slots"),
        child("light_operations", "retiring - " .. names.heavy_operations),
        child("heavy_operations", "ex_ret_ucode_ops / slots"),
      },
    },
  }
end

return M
