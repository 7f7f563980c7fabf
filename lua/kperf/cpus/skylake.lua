--- Intel Skylake and the cores made from it, up to Comet Lake and Cascade Lake.
local intel = require("kperf.cpus.shared.intel")

local WALKS = "miss_causes_a_walk walk_completed walk_active stlb_hit"

---@param name string
---@param about string
---@param ... string an event, then its unit masks with spaces between; and so on
---@return kperf.CategoryFacts
local function category(name, about, ...)
  local parts, events = { ... }, {}
  for i = 1, #parts, 2 do
    for mask in parts[i + 1]:gmatch("%S+") do
      events[#events + 1] = parts[i] .. "." .. mask
    end
  end
  return { name = "cpu:" .. name, about = about, events = events }
end

---@type kperf.CpuFacts
return {
  matches = { vendor = "GenuineIntel", family = 6, model = { 0x4e, 0x55, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6 } },
  intel.common,
  counters = 4,
  events = {
    ["br_misp_retired.conditional"] = 0x01c5,
    ["br_misp_retired.near_call"] = 0x02c5,
    ["br_misp_retired.near_taken"] = 0x20c5,
    ["cpu_clk_unhalted.thread_any"] = 0x0020003c,
    ["cycle_activity.cycles_l1d_miss"] = 0x080008a3,
    ["cycle_activity.cycles_l2_miss"] = 0x010001a3,
    ["cycle_activity.cycles_l3_miss"] = 0x020002a3,
    ["cycle_activity.cycles_mem_any"] = 0x100010a3,
    ["cycle_activity.stalls_l1d_miss"] = 0x0c000ca3,
    ["cycle_activity.stalls_l2_miss"] = 0x050005a3,
    ["cycle_activity.stalls_l3_miss"] = 0x060006a3,
    ["cycle_activity.stalls_mem_any"] = 0x140014a3,
    ["dtlb_load_misses.miss_causes_a_walk"] = 0x0108,
    ["dtlb_load_misses.stlb_hit"] = 0x2008,
    ["dtlb_load_misses.walk_active"] = 0x01001008,
    ["dtlb_store_misses.miss_causes_a_walk"] = 0x0149,
    ["dtlb_store_misses.stlb_hit"] = 0x2049,
    ["dtlb_store_misses.walk_active"] = 0x01001049,
    ["exe_activity.bound_on_stores"] = 0x40a6,
    ["hw_interrupts.received"] = 0x01cb,
    ["icache_16b.ifdata_stall"] = 0x0480,
    ["icache_64b.iftag_hit"] = 0x0183,
    ["icache_64b.iftag_miss"] = 0x0283,
    ["icache_64b.iftag_stall"] = 0x0483,
    ["idq_uops_not_delivered.core"] = 0x019c,
    ["idq_uops_not_delivered.cycles_0_uops_deliv.core"] = 0x0400019c,
    ["int_misc.recovery_cycles"] = 0x010d,
    ["int_misc.recovery_cycles_any"] = 0x0020010d,
    ["itlb_misses.miss_causes_a_walk"] = 0x0185,
    ["itlb_misses.stlb_hit"] = 0x2085,
    ["itlb_misses.walk_active"] = 0x01001085,
    ["l1d.replacement"] = 0x0151,
    ["l1d_pend_miss.fb_full"] = 0x0248,
    ["l1d_pend_miss.pending"] = 0x0148,
    ["l1d_pend_miss.pending_cycles"] = 0x01000148,
    ["l2_lines_in.all"] = 0x1ff1,
    ["l2_lines_out.non_silent"] = 0x02f2,
    ["l2_lines_out.silent"] = 0x01f2,
    ["l2_lines_out.useless_hwpf"] = 0x04f2,
    ["l2_rqsts.all_demand_data_rd"] = 0xe124,
    ["l2_rqsts.all_demand_miss"] = 0x2724,
    ["l2_rqsts.all_demand_references"] = 0xe724,
    ["l2_rqsts.all_pf"] = 0xf824,
    ["l2_rqsts.all_rfo"] = 0xe224,
    ["l2_rqsts.code_rd_hit"] = 0xc424,
    ["l2_rqsts.code_rd_miss"] = 0x2424,
    ["l2_rqsts.demand_data_rd_hit"] = 0xc124,
    ["l2_rqsts.demand_data_rd_miss"] = 0x2124,
    ["l2_rqsts.miss"] = 0x3f24,
    ["l2_rqsts.pf_hit"] = 0xd824,
    ["l2_rqsts.pf_miss"] = 0x3824,
    ["l2_rqsts.references"] = 0xff24,
    ["l2_rqsts.rfo_hit"] = 0xc224,
    ["l2_rqsts.rfo_miss"] = 0x2224,
    ["l2_trans.l2_wb"] = 0x40f0,
    ["load_hit_pre.sw_pf"] = 0x014c,
    ["mem_inst_retired.all_stores"] = 0x82d0,
    ["mem_inst_retired.stlb_miss_loads"] = 0x11d0,
    ["mem_inst_retired.stlb_miss_stores"] = 0x12d0,
    ["mem_load_l3_hit_retired.xsnp_hit"] = 0x02d2,
    ["mem_load_l3_hit_retired.xsnp_hitm"] = 0x04d2,
    ["mem_load_l3_hit_retired.xsnp_miss"] = 0x01d2,
    ["mem_load_l3_hit_retired.xsnp_none"] = 0x08d2,
    ["mem_load_retired.fb_hit"] = 0x40d1,
    ["offcore_requests.all_data_rd"] = 0x08b0,
    ["offcore_requests.all_requests"] = 0x80b0,
    ["offcore_requests.demand_code_rd"] = 0x02b0,
    ["offcore_requests.demand_data_rd"] = 0x01b0,
    ["offcore_requests.demand_rfo"] = 0x04b0,
    ["offcore_requests.l3_miss_demand_data_rd"] = 0x10b0,
    ["offcore_requests_buffer.sq_full"] = 0x01b2,
    ["offcore_requests_outstanding.all_data_rd"] = 0x0860,
    ["offcore_requests_outstanding.cycles_with_data_rd"] = 0x01000860,
    ["offcore_requests_outstanding.cycles_with_demand_code_rd"] = 0x01000260,
    ["offcore_requests_outstanding.cycles_with_demand_data_rd"] = 0x01000160,
    ["offcore_requests_outstanding.cycles_with_demand_rfo"] = 0x01000460,
    ["offcore_requests_outstanding.cycles_with_l3_miss_demand_data_rd"] = 0x01001060,
    ["offcore_requests_outstanding.demand_code_rd"] = 0x0260,
    ["offcore_requests_outstanding.demand_data_rd"] = 0x0160,
    ["offcore_requests_outstanding.demand_data_rd_ge_6"] = 0x06000160,
    ["offcore_requests_outstanding.demand_rfo"] = 0x0460,
    ["offcore_requests_outstanding.l3_miss_demand_data_rd"] = 0x1060,
    ["offcore_requests_outstanding.l3_miss_demand_data_rd_ge_6"] = 0x06001060,
    ["resource_stalls.any"] = 0x01a2,
    ["resource_stalls.sb"] = 0x08a2,
    ["uops_issued.any"] = 0x010e,
    ["uops_retired.macro_fused"] = 0x04c2,
    ["uops_retired.retire_slots"] = 0x02c2,
  },
  terms = {
    slots = "4 * (cpu_clk_unhalted.thread_any / 2 if smt_on else cycles)",
    recovery = "int_misc.recovery_cycles_any / 2 if smt_on else int_misc.recovery_cycles",
    frontend_share = "idq_uops_not_delivered.core / slots",
    latency_share = "4 * idq_uops_not_delivered.cycles_0_uops_deliv.core / slots",
    backend_share = "1 - frontend_bound - (uops_issued.any + 4 * recovery) / slots",
    retiring_share = "uops_retired.retire_slots / slots",
    heavy_share = "(uops_retired.retire_slots + uops_retired.macro_fused - instructions) / slots",
  },
  categories = {
    category("dtlb_load", "Translation for loads", "dtlb_load_misses", WALKS),
    category("dtlb_store", "Translation for stores", "dtlb_store_misses", WALKS),
    category("itlb", "Translation for code", "itlb_misses", WALKS),
    category(
      "icache",
      "The instruction cache",
      "icache_64b",
      "iftag_hit iftag_miss iftag_stall",
      "icache_16b",
      "ifdata_stall"
    ),
    category(
      "l1_summary",
      "Misses in the L1 data cache",
      "l1d_pend_miss",
      "pending pending_cycles fb_full",
      "l1d",
      "replacement"
    ),
    category(
      "l2_data",
      "Loads in L2",
      "l2_rqsts",
      "all_demand_data_rd demand_data_rd_hit demand_data_rd_miss"
    ),
    category("l2_code", "Fetches in L2", "l2_rqsts", "all_code_rd code_rd_hit code_rd_miss"),
    category("l2_rfo", "Reads for ownership in L2", "l2_rqsts", "all_rfo rfo_hit rfo_miss"),
    category(
      "l2_summary",
      "All requests to L2",
      "l2_rqsts",
      "references miss all_demand_references all_demand_miss"
    ),
    category(
      "l2_lines",
      "Lines into and out of L2",
      "l2_lines_in",
      "all",
      "l2_lines_out",
      "silent non_silent useless_hwpf"
    ),
    category("prefetch_summary", "Prefetches", "l2_rqsts", "all_pf pf_hit pf_miss", "load_hit_pre", "sw_pf"),
    category("l3_summary", "Requests to L3", "longest_lat_cache", "reference miss"),
    category(
      "offcore_demand_data",
      "Loads that leave the core",
      "offcore_requests",
      "demand_data_rd",
      "offcore_requests_outstanding",
      "demand_data_rd cycles_with_demand_data_rd demand_data_rd_ge_6"
    ),
    category(
      "offcore_demand_code",
      "Fetches that leave the core",
      "offcore_requests",
      "demand_code_rd",
      "offcore_requests_outstanding",
      "demand_code_rd cycles_with_demand_code_rd"
    ),
    category(
      "offcore_demand_rfo",
      "Reads for ownership that leave the core",
      "offcore_requests",
      "demand_rfo",
      "offcore_requests_outstanding",
      "demand_rfo cycles_with_demand_rfo"
    ),
    category(
      "offcore_data",
      "Loads and prefetches that leave the core",
      "offcore_requests",
      "all_data_rd",
      "offcore_requests_outstanding",
      "all_data_rd cycles_with_data_rd"
    ),
    category(
      "offcore_l3_miss",
      "Loads that miss L3",
      "offcore_requests",
      "l3_miss_demand_data_rd",
      "offcore_requests_outstanding",
      "l3_miss_demand_data_rd cycles_with_l3_miss_demand_data_rd l3_miss_demand_data_rd_ge_6"
    ),
    category(
      "offcore_requests",
      "Requests that leave the core, by kind",
      "offcore_requests",
      "demand_data_rd demand_code_rd demand_rfo all_requests"
    ),
    category(
      "offcore_misc",
      "A full queue, and write-backs",
      "offcore_requests_buffer",
      "sq_full",
      "offcore_requests",
      "all_requests",
      "l2_trans",
      "l2_wb"
    ),
    category(
      "stall_summary",
      "Stalled cycles, by cause",
      "cycle_activity",
      "stalls_total stalls_mem_any",
      "resource_stalls",
      "any sb"
    ),
    category(
      "l1_miss_cycles",
      "Cycles with an L1 miss pending",
      "cycle_activity",
      "cycles_l1d_miss stalls_l1d_miss"
    ),
    category(
      "l2_miss_cycles",
      "Cycles with an L2 miss pending",
      "cycle_activity",
      "cycles_l2_miss stalls_l2_miss"
    ),
    category(
      "l3_miss_cycles",
      "Cycles with an L3 miss pending",
      "cycle_activity",
      "cycles_l3_miss stalls_l3_miss"
    ),
    category("mem_cycles", "Cycles with a load pending", "cycle_activity", "cycles_mem_any stalls_mem_any"),
    category(
      "br_misp",
      "Wrong predictions, by kind",
      "br_misp_retired",
      "all_branches conditional near_call near_taken"
    ),
    category(
      "mem_retired_summary",
      "Loads and stores",
      "mem_inst_retired",
      "all_loads all_stores stlb_miss_loads stlb_miss_stores"
    ),
    category(
      "mem_retired_hit",
      "Loads, by where they hit",
      "mem_load_retired",
      "l1_hit l2_hit l3_hit fb_hit"
    ),
    category("mem_retired_miss", "Loads, by what they missed", "mem_load_retired", "l1_miss l2_miss l3_miss"),
    category(
      "l3_hit_retired_xsnp",
      "L3 hits, by what other cores had",
      "mem_load_l3_hit_retired",
      "xsnp_none xsnp_miss xsnp_hit xsnp_hitm"
    ),
    category("hw_interrupts", "Interrupts", "hw_interrupts", "received"),
  },
}
