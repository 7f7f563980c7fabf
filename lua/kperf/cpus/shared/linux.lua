--- Metrics of the events that Linux names alike on every CPU. Not every PMU has them all.
local rates = require("kperf.cpus.shared.rates")

---@type table<string, kperf.CpuFacts>
local M = {}

M.cycle_tree = {
  categories = {
    {
      name = "cpu:topdown",
      rates.node("frontend_stalled_cycles", "[stalled-cycles-frontend] / cycles"),
      rates.node("backend_stalled_cycles", "[stalled-cycles-backend] / cycles"),
    },
  },
}

M.rates = {
  terms = { retired = "instructions" },
  categories = {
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

return M
