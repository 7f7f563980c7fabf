--- What Intel's cores share. A raw code is 0xCCFFUUEE: counter mask, flags, unit mask and event.
--- The flags are 04 for edges, 20 for both threads of a core, and 80 to invert the mask.
local rates = require("kperf.cpus.shared.rates")

local mpki, miss_ratio, node = rates.mpki, rates.miss_ratio, rates.node

local M = {}

--- Intel gives the events of the fixed counters codes that Linux does not take.
M.fixed_events = {
  ["inst_retired.any"] = "instructions",
  ["cpu_clk_unhalted.thread"] = "cycles",
  ["cpu_clk_unhalted.core"] = "cycles",
  ["cpu_clk_unhalted.ref_tsc"] = "ref-cycles",
  ["cpu_clk_unhalted.thread_any"] = 0x20003c,
}

---@type kperf.CpuFacts
M.common = {
  fixed = { cycles = true, instructions = true, ["ref-cycles"] = true },
  events = {
    ["inst_retired.any"] = "instructions",
    ["cpu_clk_unhalted.thread"] = "cycles",
    ["cpu_clk_unhalted.ref_tsc"] = "ref-cycles",
    ["br_inst_retired.all_branches"] = 0x00c4,
    ["br_misp_retired.all_branches"] = 0x00c5,
    ["machine_clears.count"] = 0x010401c3,
    ["cycle_activity.stalls_total"] = 0x040004a3,
    ["exe_activity.1_ports_util"] = 0x02a6,
    ["exe_activity.2_ports_util"] = 0x04a6,
    ["l2_rqsts.all_code_rd"] = 0xe424,
    ["longest_lat_cache.miss"] = 0x412e,
    ["longest_lat_cache.reference"] = 0x4f2e,
    ["mem_inst_retired.all_loads"] = 0x81d0,
    ["mem_inst_retired.any"] = 0x83d0,
    ["mem_load_retired.l1_hit"] = 0x01d1,
    ["mem_load_retired.l2_hit"] = 0x02d1,
    ["mem_load_retired.l3_hit"] = 0x04d1,
    ["mem_load_retired.l1_miss"] = 0x08d1,
    ["mem_load_retired.l2_miss"] = 0x10d1,
    ["mem_load_retired.l3_miss"] = 0x20d1,
    ["dtlb_load_misses.walk_completed"] = 0x0e08,
    ["dtlb_store_misses.walk_completed"] = 0x0e49,
    ["itlb_misses.walk_completed"] = 0x0e85,
  },
  terms = {
    retired = "instructions",
    data_walks = "dtlb_load_misses.walk_completed + dtlb_store_misses.walk_completed",
    mispredicted_part = "br_misp_retired.all_branches / (br_misp_retired.all_branches + machine_clears.count)",
    memory_part = "(cycle_activity.stalls_mem_any + exe_activity.bound_on_stores) / (cycle_activity.stalls_total"
      .. " + exe_activity.1_ports_util + retiring * exe_activity.2_ports_util + exe_activity.bound_on_stores)",
  },
  categories = {
    -- A CPU gives the first level, and one child of each node there, as the terms named here.
    {
      name = "cpu:topdown",
      node("frontend_bound", "frontend_share"),
      node("fetch_latency", "latency_share"),
      node("fetch_bandwidth", "frontend_bound - fetch_latency"),
      node("bad_speculation", "1 - frontend_bound - backend_bound - retiring"),
      node("branch_mispredicts", "mispredicted_part * bad_speculation"),
      node("machine_clears", "bad_speculation - branch_mispredicts"),
      node("backend_bound", "backend_share"),
      node("memory_bound", "memory_part * backend_bound"),
      node("core_bound", "backend_bound - memory_bound"),
      node("retiring", "retiring_share"),
      node("light_operations", "retiring - heavy_operations"),
      node("heavy_operations", "heavy_share"),
    },
    {
      name = "cpu:cache",
      miss_ratio("l1d_cache", "mem_load_retired.l1_miss", "mem_inst_retired.all_loads", "L1 load"),
      mpki("l1d_cache", "mem_load_retired.l1_miss", "Loads that miss L1"),
      mpki("l1i_cache", "l2_rqsts.all_code_rd", "Fetches that miss L1"),
      miss_ratio("l2_cache", "mem_load_retired.l2_miss", "mem_load_retired.l1_miss", "L2 load"),
      mpki("l2_cache", "mem_load_retired.l2_miss", "Loads that miss L2"),
      miss_ratio("ll_cache", "longest_lat_cache.miss", "longest_lat_cache.reference", "Last-level"),
      mpki("ll_cache_read", "mem_load_retired.l3_miss", "Loads that miss L3"),
    },
    rates.branches("br_misp_retired.all_branches", "br_inst_retired.all_branches"),
    {
      name = "cpu:tlb",
      rates.share(
        "dtlb_walk_ratio",
        "data_walks",
        "mem_inst_retired.any",
        "Data accesses that walk the page tables"
      ),
      mpki("dtlb", "data_walks", "Page walks for data"),
      mpki("itlb", "itlb_misses.walk_completed", "Page walks for code"),
    },
  },
}

--- From Ice Lake on a register divides the slots. Linux offers its fields as events that take no
--- counter, in a group that the slots lead.
M.slot_register = {
  counters = 8,
  scarce = function(code)
    local event = code % 256
    return event < 0x90 and event ~= 0x0d and event ~= 0x0e and event ~= 0x2e or event >= 0xd0
  end,
  events = { ["topdown.slots"] = 0x0400 },
  fixed = { r400 = true },
  terms = {
    all_slots = "perf_metrics.frontend_bound + perf_metrics.bad_speculation + perf_metrics.retiring"
      .. " + perf_metrics.backend_bound",
    dropped = "int_misc.uop_dropping / topdown.slots",
    frontend_share = "perf_metrics.frontend_bound / all_slots - dropped",
    retiring_share = "perf_metrics.retiring / all_slots",
  },
}

--- Fields of that register.
---@param first_code integer
---@param names string[]
---@return kperf.CpuFacts
local function fields(first_code, names)
  local facts = { events = {}, fixed = {} }
  for i, name in ipairs(names) do
    local code = first_code + (i - 1) * 0x100
    facts.events["perf_metrics." .. name] = code
    facts.fixed[("r%x"):format(code)] = true
  end
  return facts
end

M.first_level = fields(0x8000, { "retiring", "bad_speculation", "frontend_bound", "backend_bound" })
M.second_level = fields(0x8400, { "heavy_operations", "branch_mispredicts", "fetch_latency", "memory_bound" })

return M
