--- Intel Ice Lake.
local intel = require("kperf.cpus.shared.intel")

---@type kperf.CpuFacts
return {
  matches = { vendor = "GenuineIntel", family = 6, model = { 0x6a, 0x6c, 0x7d, 0x7e } },
  intel.common,
  intel.slot_register,
  intel.first_level,
  events = {
    ["int_misc.clears_count"] = 0x0104010d,
    ["int_misc.uop_dropping"] = 0x100d,
    ["uops_issued.any"] = 0x010e,
    ["uops_decoded.dec0"] = 0x0156,
    ["uops_decoded.dec0:c1"] = 0x01000156,
    ["idq.mite_uops"] = 0x0479,
    ["idq.ms_uops"] = 0x3079,
    ["idq_uops_not_delivered.cycles_0_uops_deliv.core"] = 0x0500019c,
    ["cycle_activity.stalls_mem_any"] = 0x140014a3,
    ["exe_activity.bound_on_stores"] = 0x020040a6,
    ["uops_retired.slots"] = 0x02c2,
  },
  terms = {
    latency_share = "5 * idq_uops_not_delivered.cycles_0_uops_deliv.core / topdown.slots - dropped",
    backend_share = "perf_metrics.backend_bound / all_slots + 5 * int_misc.clears_count / topdown.slots",
    heavy_share = "uops_retired.slots / uops_issued.any * idq.ms_uops / topdown.slots"
      .. " + retiring * (uops_decoded.dec0 - [uops_decoded.dec0:c1]) / idq.mite_uops",
  },
}
