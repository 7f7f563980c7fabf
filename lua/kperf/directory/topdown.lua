--- The top-down tree: which metrics to count, and what their values say.
local kperf = require("kperf")

local M = {}

---@class kperf.TopdownNode
---@field metric kperf.Metric
---@field level integer from 1
---@field children kperf.TopdownNode[]

--- The roots of the tree, less nodes below `depth` and those that this machine cannot count.
---@param directory kperf.Directory
---@param depth? integer
---@param stored? kperf.Table counts from a recording: the tree then has the nodes that these have
---@return kperf.TopdownNode[] roots
---@return string[] names of all its nodes
function M.tree(directory, depth, stored)
  local below, names = {}, {}
  local function add_nodes(from, only_new)
    for _, name in ipairs(assert(from:category("cpu:topdown")).metrics) do
      local metric = assert(from:metric(name))
      if not only_new or not metric.formula and not directory:metric(name) then
        local parent = metric.parent or ""
        below[parent] = below[parent] or {}
        table.insert(below[parent], metric)
      end
    end
  end
  add_nodes(directory, false)
  if stored then
    -- Plugins add their nodes to this machine's directory, and not to that of a recording's CPU.
    add_nodes(kperf.directory(), true)
  end
  local function nodes_below(parent, level)
    local nodes = {}
    for _, metric in ipairs(level <= (depth or math.huge) and below[parent] or {}) do
      if stored and stored:has(metric.name) or not stored and metric.available then
        table.insert(names, metric.name)
        table.insert(
          nodes,
          { metric = metric, level = level, children = nodes_below(metric.name, level + 1) }
        )
      end
    end
    return nodes
  end
  return nodes_below("", 1), names
end

--- Divides the roots into a tree for each kind of core. On a hybrid CPU a node's name ends in its PMU's.
---@param roots kperf.TopdownNode[]
---@return kperf.TopdownNode[][]
function M.by_kind_of_core(roots)
  local trees, by_pmu = {}, {}
  for _, root in ipairs(roots) do
    local pmu = root.metric.name:match("@.*") or ""
    if not by_pmu[pmu] then
      by_pmu[pmu] = {}
      table.insert(trees, by_pmu[pmu])
    end
    table.insert(by_pmu[pmu], root)
  end
  return trees
end

--- From the roots down, the largest node at each level. It ends where no value is known.
---@param roots kperf.TopdownNode[]
---@param values table<string, number> by metric
---@return kperf.TopdownNode[]
function M.dominant_path(roots, values)
  local path, nodes = {}, roots
  while true do
    local largest, most = nil, 0
    for _, node in ipairs(nodes) do
      local value = values[node.metric.name]
      if value and value > most then
        largest, most = node, value
      end
    end
    if not largest then
      return path
    end
    path[#path + 1], nodes = largest, largest.children
  end
end

--- The report: each level of the dominant branch, or with `whole` all of the tree; then a verdict.
---@param roots kperf.TopdownNode[]
---@param values table<string, number>
---@param whole? boolean
---@return string
function M.report(roots, values, whole)
  local path = M.dominant_path(roots, values)
  local lines = {}
  local function show(nodes)
    for _, node in ipairs(nodes) do
      local metric, is_dominant = node.metric, path[node.level] == node
      local value = values[metric.name]
      local label = ("  "):rep(node.level - 1) .. (is_dominant and "> " or "  ") .. metric.name
      local shown = value and value == value and ("%.1f%%"):format(100 * value) or "unknown"
      local summary = metric.description:gsub("%c", " "):match("^(.-)%. ")
        or metric.description:gsub("%c", " ")
      table.insert(lines, ("%-40s %7s  %s"):format(label, shown, summary))
      show((whole or is_dominant) and node.children or {})
    end
  end
  show(roots)

  local names, see = {}, nil
  for i, node in ipairs(path) do
    names[i], see = node.metric.name, node.metric.see
  end
  table.insert(lines, "")
  if #path == 0 and roots[1] and values[roots[1].metric.name] == 0 then
    table.insert(lines, "No stall was counted, as on an emulated CPU.")
  elseif #path == 0 then
    table.insert(lines, "Nothing was counted: the target did not run, or its events got no counter.")
  else
    table.insert(lines, "Dominant: " .. table.concat(names, " > "))
    lines[#lines + 1] = see and ("Next: kperf-lua stat -M %s"):format(see)
  end
  return table.concat(lines, "\n") .. "\n"
end

return M
