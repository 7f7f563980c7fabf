--- Intel Alder Lake and Raptor Lake, which have a tree for each kind of core. A node's name ends in
--- its PMU's, as in `retiring@cpu_atom`.
local linux = require("kperf.cpus.shared.linux")
local node = require("kperf.cpus.shared.rates").node

--- By PMU: its raw codes, and the nodes of its tree, each with its formula and usual name.
-- stylua: ignore
local KINDS = {
  {
    pmu = "cpu_core",
    events = {
      slots = 0x0400, retiring = 0x8000, bad_spec = 0x8100, fe_bound = 0x8200, be_bound = 0x8300,
      heavy_ops = 0x8400, br_mispredict = 0x8500, fetch_lat = 0x8600, mem_bound = 0x8700, uop_dropping = 0x10ad,
    },
    all = "([retiring] + [bad_spec] + [fe_bound] + [be_bound])",
    { "frontend_bound", "[fe_bound] / ALL - [uop_dropping] / [slots]" },
    { "fetch_latency", "[fetch_lat] / ALL - [uop_dropping] / [slots]" },
    { "fetch_bandwidth", "([fe_bound] - [fetch_lat]) / ALL" },
    { "bad_speculation", "[bad_spec] / ALL + [uop_dropping] / [slots]" },
    { "branch_mispredicts", "[br_mispredict] / ALL" },
    { "machine_clears", "([bad_spec] - [br_mispredict]) / ALL + [uop_dropping] / [slots]" },
    { "backend_bound", "[be_bound] / ALL" },
    { "memory_bound", "[mem_bound] / ALL" },
    { "core_bound", "([be_bound] - [mem_bound]) / ALL" },
    { "retiring", "[retiring] / ALL" },
    { "light_operations", "([retiring] - [heavy_ops]) / ALL" },
    { "heavy_operations", "[heavy_ops] / ALL" },
  },
  {
    pmu = "cpu_atom",
    events = {
      core_cycles = 0x003c, retiring = 0x00c2, fe_bound = 0x0071, fetch_lat = 0x7271, fetch_bw = 0x8d71,
      br_mispredict = 0x0473, clears = 0x0373, be_bound = 0x0074,
    },
    all = "(5 * [core_cycles])",
    { "frontend_bound", "[fe_bound] / ALL" },
    { "fetch_latency", "[fetch_lat] / ALL" },
    { "fetch_bandwidth", "[fetch_bw] / ALL" },
    { "bad_speculation", "1 - ([fe_bound] + [be_bound] + [retiring]) / ALL" },
    { "branch_mispredicts", "[br_mispredict] / ALL" },
    { "machine_clears", "[clears] / ALL" },
    { "backend_bound", "[be_bound] / ALL" },
    { "retiring", "[retiring] / ALL" },
  },
}

local events, tree = {}, { name = "cpu:topdown" }
for _, kind in ipairs(KINDS) do
  local suffix = "@" .. kind.pmu
  for name, code in pairs(kind.events) do
    events["topdown." .. name .. suffix] = ("%s/r%x/"):format(kind.pmu, code)
  end
  for _, entry in ipairs(kind) do
    local formula = entry[2]:gsub("ALL", kind.all):gsub("%[(.-)%]", "[topdown.%1" .. suffix .. "]")
    local metric = node(entry[1] .. suffix, formula, entry[1])
    metric.parent = metric.parent and metric.parent .. suffix
    table.insert(tree, metric)
  end
end

---@type kperf.CpuFacts
return {
  matches = { vendor = "GenuineIntel", family = 6, model = { 0x97, 0x9a, 0xb7, 0xba, 0xbf } },
  aliases = { "raptorlake" },
  linux.rates,
  -- Those of an efficiency core, which has fewer.
  counters = 6,
  events = events,
  categories = { tree },
}
