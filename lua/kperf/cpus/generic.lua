--- Any CPU, through the events that Linux names. Not every PMU has them all.
local rates = require("kperf.cpus.shared.rates")

---@type kperf.CpuFacts
return {
  terms = { retired = "instructions" },
  categories = {
    {
      name = "cpu:topdown",
      rates.node("frontend_stalled_cycles", "[stalled-cycles-frontend] / cycles"),
      rates.node("backend_stalled_cycles", "[stalled-cycles-backend] / cycles"),
    },
    {
      name = "cpu:cache",
      rates.miss_ratio("cache", "[cache-misses]", "[cache-references]", "Cache"),
      rates.mpki("cache", "[cache-misses]", "Cache misses"),
      rates.miss_ratio("l1d_cache", "[L1-dcache-load-misses]", "[L1-dcache-loads]", "L1 data"),
      rates.mpki("l1d_cache", "[L1-dcache-load-misses]", "L1 data misses"),
    },
    rates.branches("[branch-misses]", "branches"),
    {
      name = "cpu:tlb",
      rates.mpki("dtlb", "[dTLB-load-misses]", "Data TLB misses"),
      rates.mpki("itlb", "[iTLB-load-misses]", "Instruction TLB misses"),
    },
  },
}
