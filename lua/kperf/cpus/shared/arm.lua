--- Events and metrics of Arm's PMUv3, in the sets that CPUs have them in. Names are Arm's.
local rates = require("kperf.cpus.shared.rates")

local share, mpki, miss_ratio, node = rates.share, rates.mpki, rates.miss_ratio, rates.node

---@type table<string, kperf.CpuFacts>
local M = {}

--- The part of all operations that are of one kind.
---@param name string
---@param events string
---@param what string
---@return kperf.MetricFacts
local function mix(name, events, what)
  return share(name .. "_percentage", events, "inst_spec", "Operations that are " .. what)
end

--- A node that is a share of the stalls of the node above it.
---@param name string
---@param part string
---@param whole string
---@param description string
---@param parent? string
---@param see? string
---@return kperf.MetricFacts
local function stall(name, part, whole, description, parent, see)
  local metric = share(name, part, whole, description)
  metric.parent, metric.see = parent, see
  return metric
end

M.common = {
  counters = 6,
  fixed = { cycles = true, r11 = true },
  events = {
    l1i_cache_refill = 0x01,
    l1i_tlb_refill = 0x02,
    l1d_cache_refill = 0x03,
    l1d_cache = 0x04,
    l1d_tlb_refill = 0x05,
    inst_retired = 0x08,
    br_mis_pred = 0x10,
    cpu_cycles = 0x11,
    l1i_cache = 0x14,
    l2d_cache = 0x16,
    l2d_cache_refill = 0x17,
    inst_spec = 0x1b,
    br_retired = 0x21,
    br_mis_pred_retired = 0x22,
    stall_frontend = 0x23,
    stall_backend = 0x24,
    l1d_tlb = 0x25,
    l1i_tlb = 0x26,
    l2d_tlb_refill = 0x2d,
    l2d_tlb = 0x2f,
    dtlb_walk = 0x34,
    itlb_walk = 0x35,
  },
  terms = { retired = "inst_retired" },
  categories = {
    {
      name = "cpu:ipc",
      { "ipc", "inst_retired / cpu_cycles", "per cycle", "Instructions completed in a cycle" },
    },
    {
      name = "cpu:cache",
      miss_ratio("l1d_cache", "l1d_cache_refill", "l1d_cache", "L1 data"),
      mpki("l1d_cache", "l1d_cache_refill", "L1 data misses"),
      miss_ratio("l1i_cache", "l1i_cache_refill", "l1i_cache", "L1 instruction"),
      mpki("l1i_cache", "l1i_cache_refill", "L1 instruction misses"),
      miss_ratio("l2_cache", "l2d_cache_refill", "l2d_cache", "L2"),
      mpki("l2_cache", "l2d_cache_refill", "L2 misses"),
    },
    rates.branches("br_mis_pred_retired", "br_retired"),
    {
      name = "cpu:tlb",
      share("dtlb_walk_ratio", "dtlb_walk", "l1d_tlb", "Data accesses that walk the page tables"),
      mpki("dtlb", "dtlb_walk", "Page walks for data"),
      share("itlb_walk_ratio", "itlb_walk", "l1i_tlb", "Fetches that walk the page tables"),
      mpki("itlb", "itlb_walk", "Page walks for code"),
      miss_ratio("l1d_tlb", "l1d_tlb_refill", "l1d_tlb", "L1 data TLB"),
      mpki("l1d_tlb", "l1d_tlb_refill", "L1 data TLB misses"),
      miss_ratio("l1i_tlb", "l1i_tlb_refill", "l1i_tlb", "L1 instruction TLB"),
      mpki("l1i_tlb", "l1i_tlb_refill", "L1 instruction TLB misses"),
      miss_ratio("l2_tlb", "l2d_tlb_refill", "l2d_tlb", "L2 TLB"),
      mpki("l2_tlb", "l2d_tlb_refill", "L2 TLB misses"),
    },
  },
}

M.last_level = {
  events = { ll_cache_rd = 0x36, ll_cache_miss_rd = 0x37 },
  categories = {
    {
      name = "cpu:cache",
      miss_ratio("ll_cache_read", "ll_cache_miss_rd", "ll_cache_rd", "Last-level read"),
      share(
        "ll_cache_read_hit_ratio",
        "ll_cache_rd - ll_cache_miss_rd",
        "ll_cache_rd",
        "Last-level reads that hit"
      ),
      mpki("ll_cache_read", "ll_cache_miss_rd", "Last-level read misses"),
    },
  },
}

--- Stalled cycles, which are the whole tree on a CPU that does not count slots.
---@param category string
---@return kperf.CategoryFacts
local function stalled_cycles(category)
  return {
    name = category,
    node("frontend_stalled_cycles", "stall_frontend / cpu_cycles"),
    node("backend_stalled_cycles", "stall_backend / cpu_cycles"),
  }
end

M.cycle_tree = { categories = { stalled_cycles("cpu:topdown") } }

M.operation_mix = {
  events = {
    ld_spec = 0x70,
    st_spec = 0x71,
    dp_spec = 0x73,
    ase_spec = 0x74,
    vfp_spec = 0x75,
    crypto_spec = 0x77,
  },
  categories = {
    {
      name = "cpu:mix",
      about = "Kinds of operation, speculative ones included",
      mix("load", "ld_spec", "loads"),
      mix("store", "st_spec", "stores"),
      mix("integer_dp", "dp_spec", "integer arithmetic"),
      mix("simd", "ase_spec", "Advanced SIMD"),
      mix("scalar_fp", "vfp_spec", "scalar floating point"),
      mix("crypto", "crypto_spec", "cryptography"),
    },
  },
}

M.neoverse = { M.common, M.last_level, M.operation_mix }

M.branch_mix = {
  events = { br_immed_spec = 0x78, br_indirect_spec = 0x7a },
  categories = { { name = "cpu:mix", mix("branch", "br_immed_spec + br_indirect_spec", "branches") } },
}

--- The first level, by slots. A CPU gives its `width`, and the shares of its slots that wrong paths
--- took from each end: `frontend_flushed` and `backend_flushed`.
M.slot_tree = {
  events = {
    op_retired = 0x3a,
    op_spec = 0x3b,
    stall_slot_backend = 0x3d,
    stall_slot_frontend = 0x3e,
    stall_slot = 0x3f,
    sve_inst_spec = 0x8006,
  },
  terms = {
    slots = "width * cpu_cycles",
    overcount = 0,
    issued = "1 - (stall_slot - overcount) / slots",
    mispredicts = "br_mis_pred / cpu_cycles",
    frontend_flushed = "mispredicts",
    backend_flushed = "3 * mispredicts",
  },
  categories = {
    {
      name = "cpu:topdown",
      node("frontend_bound", "(stall_slot_frontend - overcount) / slots - frontend_flushed"),
      node("bad_speculation", "(1 - op_retired / op_spec) * issued + frontend_flushed + backend_flushed"),
      node("backend_bound", "stall_slot_backend / slots - backend_flushed"),
      node("retiring", "op_retired / op_spec * issued"),
    },
    stalled_cycles("cpu:stalls"),
    { name = "cpu:stalls", about = "Stalled cycles" },
    { name = "cpu:mix", mix("sve_all", "sve_inst_spec", "SVE") },
  },
}

M.vectors = {
  events = {
    isb_spec = 0x7c,
    dsb_spec = 0x7d,
    dmb_spec = 0x7e,
    fp_hp_spec = 0x8014,
    fp_sp_spec = 0x8018,
    fp_dp_spec = 0x801c,
    sve_pred_spec = 0x8074,
    sve_pred_empty_spec = 0x8075,
    sve_pred_full_spec = 0x8076,
    sve_pred_partial_spec = 0x8077,
    fp_scale_ops_spec = 0x80c0,
    fp_fixed_ops_spec = 0x80c1,
  },
  categories = {
    { name = "cpu:mix", mix("barrier", "isb_spec + dsb_spec + dmb_spec", "barriers") },
    {
      name = "cpu:fp",
      about = "Floating-point work",
      mix("fp16", "fp_hp_spec", "in half precision"),
      mix("fp32", "fp_sp_spec", "in single precision"),
      mix("fp64", "fp_dp_spec", "in double precision"),
      {
        "fp_ops_per_cycle",
        "sve_fp_ops_per_cycle + nonsve_fp_ops_per_cycle",
        "per cycle",
        "Arithmetic of all kinds",
      },
      { "sve_fp_ops_per_cycle", "fp_scale_ops_spec / cpu_cycles", "per cycle", "Arithmetic in SVE" },
      { "nonsve_fp_ops_per_cycle", "fp_fixed_ops_spec / cpu_cycles", "per cycle", "Arithmetic outside SVE" },
    },
    {
      name = "cpu:sve",
      about = "How full SVE's vectors are",
      mix("sve_predicate", "sve_pred_spec", "predicated"),
      share(
        "sve_predicate_full_percentage",
        "sve_pred_full_spec",
        "sve_pred_spec",
        "Predicates with all lanes on"
      ),
      share(
        "sve_predicate_partial_percentage",
        "sve_pred_partial_spec",
        "sve_pred_spec",
        "Predicates with some on"
      ),
      share(
        "sve_predicate_empty_percentage",
        "sve_pred_empty_spec",
        "sve_pred_spec",
        "Predicates with none on"
      ),
    },
  },
}

--- The causes of stalls, three levels below the first.
M.deep_tree = {
  M.slot_tree,
  events = {
    br_immed_retired = 0x0d,
    br_return_retired = 0x0e,
    stall_backend_mem = 0x4005,
    br_ind_retired = 0x811d,
    stall_frontend_membound = 0x8158,
    stall_frontend_l1i = 0x8159,
    stall_frontend_mem = 0x815b,
    stall_frontend_tlb = 0x815c,
    stall_frontend_cpubound = 0x8160,
    stall_frontend_flow = 0x8161,
    stall_frontend_flush = 0x8162,
    stall_backend_membound = 0x8164,
    stall_backend_l1d = 0x8165,
    stall_backend_tlb = 0x8167,
    stall_backend_st = 0x8168,
    stall_backend_cpubound = 0x816a,
    stall_backend_busy = 0x816b,
    stall_backend_rename = 0x816d,
  },
  terms = {
    frontend_flushed = "stall_frontend_flush / cpu_cycles",
    backend_flushed = 0,
    code_misses = "stall_frontend_l1i + stall_frontend_mem",
    data_misses = "stall_backend_l1d + stall_backend_mem",
  },
  categories = {
    {
      name = "cpu:branch",
      share("branch_direct_ratio", "br_immed_retired", "br_retired", "Branches that are direct"),
      share("branch_indirect_ratio", "br_ind_retired", "br_retired", "Branches that are indirect"),
      share("branch_return_ratio", "br_return_retired", "br_retired", "Branches that are returns"),
    },
    {
      name = "cpu:stalls",
      stall(
        "backend_busy_bound",
        "stall_backend_busy",
        "stall_backend",
        "Back-end stalls with full issue queues"
      ),
    },
    -- stylua: ignore
    {
      name = "cpu:topdown",
      stall("frontend_core_bound", "stall_frontend_cpubound", "stall_frontend",
        "Of those stalls, the ones within the core", "frontend_bound"),
      stall("frontend_core_flush_bound", "stall_frontend_flush", "stall_frontend_cpubound",
        "Of those, refilling after a flush", "frontend_core_bound", "cpu:branch"),
      stall("frontend_core_flow_bound", "stall_frontend_flow", "stall_frontend_cpubound",
        "Of those, waiting for the predictor", "frontend_core_bound", "cpu:branch"),
      stall("frontend_mem_bound", "stall_frontend_membound", "stall_frontend",
        "Of those stalls, the ones for code in memory", "frontend_bound"),
      stall("frontend_mem_cache_bound", "code_misses", "stall_frontend_membound",
        "Of those, on cache misses", "frontend_mem_bound"),
      stall("frontend_cache_l1i_bound", "stall_frontend_l1i", "code_misses",
        "Of those, on misses in L1 only", "frontend_mem_cache_bound", "cpu:cache"),
      stall("frontend_cache_l2i_bound", "stall_frontend_mem", "code_misses",
        "Of those, on misses in L2", "frontend_mem_cache_bound", "cpu:cache"),
      stall("frontend_mem_tlb_bound", "stall_frontend_tlb", "stall_frontend_membound",
        "Of those, on TLB misses", "frontend_mem_bound", "cpu:tlb"),
      stall("backend_core_bound", "stall_backend_cpubound", "stall_backend",
        "Of those stalls, the ones within the core", "backend_bound"),
      stall("backend_core_rename_bound", "stall_backend_rename", "stall_backend_cpubound",
        "Of those, out of registers to rename to", "backend_core_bound"),
      stall("backend_mem_bound", "stall_backend_membound", "stall_backend",
        "Of those stalls, the ones for data in memory", "backend_bound"),
      stall("backend_mem_cache_bound", "data_misses", "stall_backend_membound",
        "Of those, on cache misses", "backend_mem_bound"),
      stall("backend_cache_l1d_bound", "stall_backend_l1d", "data_misses",
        "Of those, on misses in L1 only", "backend_mem_cache_bound", "cpu:cache"),
      stall("backend_cache_l2d_bound", "stall_backend_mem", "data_misses",
        "Of those, on misses in L2", "backend_mem_cache_bound", "cpu:cache"),
      stall("backend_mem_tlb_bound", "stall_backend_tlb", "stall_backend_membound",
        "Of those, on TLB misses", "backend_mem_bound", "cpu:tlb"),
      stall("backend_mem_store_bound", "stall_backend_st", "stall_backend_membound",
        "Of those, on stores", "backend_mem_bound"),
    },
  },
}

return M
