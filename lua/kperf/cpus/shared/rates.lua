--- Builds the metrics that differ between CPUs only in their events.
local M = {}

---@param name string
---@param part string a formula
---@param whole string a formula
---@param description string
---@return kperf.MetricFacts
function M.share(name, part, whole, description)
  return { name, ("(%s) / (%s)"):format(part, whole), "share", description }
end

--- NAME_mpki. Each CPU says what `retired` is.
---@param name string
---@param misses string a formula
---@param what string such as "L2 misses"
---@return kperf.MetricFacts
function M.mpki(name, misses, what)
  return {
    name .. "_mpki",
    ("1000 * (%s) / retired"):format(misses),
    "MPKI",
    what .. " in 1,000 instructions",
  }
end

--- NAME_miss_ratio.
---@param name string
---@param misses string
---@param accesses string
---@param what string such as "L2"
---@return kperf.MetricFacts
function M.miss_ratio(name, misses, accesses, what)
  return M.share(name .. "_miss_ratio", misses, accesses, what .. " accesses that miss")
end

---@param mispredicted string
---@param all string
---@return kperf.CategoryFacts
function M.branches(mispredicted, all)
  return {
    name = "cpu:branch",
    M.share("branch_misprediction_ratio", mispredicted, all, "Branches that were predicted wrongly"),
    M.mpki("branch", mispredicted, "Wrong predictions"),
  }
end

-- What each node of a top-down tree means, the node above it, and where to look next.
local NODES = {
  frontend_bound = { "Slots left empty for want of instructions", see = "cpu:cache" },
  bad_speculation = { "Slots spent on work that was thrown away", see = "cpu:branch" },
  backend_bound = { "Slots left empty for want of data or execution units", see = "cpu:cache" },
  retiring = { "Slots that did useful work" },
  smt_contention = { "Slots given to the core's other thread" },
  frontend_stalled_cycles = { "Cycles in which no instruction arrived", see = "cpu:cache" },
  backend_stalled_cycles = { "Cycles in which no instruction could start", see = "cpu:cache" },
  fetch_latency = { "Fetching delivered nothing", parent = "frontend_bound", see = "cpu:cache" },
  fetch_bandwidth = { "Fetching delivered too little", parent = "frontend_bound" },
  branch_mispredicts = { "Lost to wrong predictions", parent = "bad_speculation", see = "cpu:branch" },
  machine_clears = { "Lost to other restarts of the pipeline", parent = "bad_speculation" },
  memory_bound = { "Waiting for loads and stores", parent = "backend_bound", see = "cpu:cache" },
  core_bound = { "Waiting for execution units or earlier results", parent = "backend_bound" },
  light_operations = { "Instructions of one operation", parent = "retiring" },
  heavy_operations = { "Instructions of several operations, or microcode", parent = "retiring" },
}

--- A node of the top-down tree.
---@param name string
---@param formula string
---@param meaning? string the usual name of the node, if this CPU's vendor has another
---@return kperf.MetricFacts
function M.node(name, formula, meaning)
  local node = NODES[meaning or name]
  return { name, formula, "share", node[1], parent = node.parent, see = node.see }
end

return M
