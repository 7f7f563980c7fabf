--- What a report shows of one Table, judged by its columns. The result is its entry in the
--- page's manifest; its values go to the blob.
local cell = require("kperf.internal.table.cell")
local directory = require("kperf.internal.directory")
local host = require("kperf.native.host")
local models = require("kperf.internal.directory.model")
local origin = require("kperf.internal.export.origin")
local native_table = require("kperf.native.table")
local page = require("kperf.native.page")
local quality = require("kperf.internal.export.html.quality")
local rankings = require("kperf.internal.export.html.rankings")
local schema = require("kperf.internal.table.schema")
local summaries = require("kperf.internal.export.html.summaries")

-- What tells apart the rows of one interval, most telling first.
local COUNTER_KEYS = { "cgroup", "comm", "tid", "pid", "cpu", "core", "cluster", "socket", "node", "run" }
local NO_COUNTERS = { time = true, dur = true, coverage = true }

local M = {}

---@param names string[]
---@param keep fun(name: string): any
---@return string[]? kept nil if none is, since JSON would make an object of an empty list
local function filter(names, keep)
  local kept = {}
  for _, name in ipairs(names) do
    kept[#kept + 1] = keep(name) and name or nil
  end
  return kept[1] and kept
end

--- The place of a counted metric in the tree of the CPU that counted it, and what it means.
---@param t kperf.Table
---@param name string
---@return kperf.Metric?
local function metric_of(t, name)
  if not schema.of(t).traits.computed[name] then
    return nil
  end
  local is_known, cpu = pcall(models.check_name, origin.machine(t).cpu_name, "")
  local is_foreign = is_known and cpu ~= models.here().name
  return is_foreign and models.new(cpu):metric(name) or directory.open():metric(name)
end

--- The columns that are amounts over time: a count's, or those of a script's own readings.
---@param t kperf.Table
---@return table[]?
local function counters_of(t)
  local own = schema.of(t)
  local is_counted = schema.has_number(t, "coverage") and schema.has_number(t, "dur")
  local is_readings = schema.has_number(t, "time")
    and not (t:has("dur") or t:has("latency") or t:has("tid") or t:has("func"))
  local names = (is_counted or is_readings)
    and filter(own.names, function(name)
      local is_key = cell.is_identifier(name) or name == "run" or name == "count" and is_counted
      return schema.has_number(t, name) and not NO_COUNTERS[name] and not is_key
    end)
  if not names then
    return nil
  end
  local counters = {}
  for i, name in ipairs(names) do
    local metric, is_metric = metric_of(t, name), own.traits.computed[name] ~= nil
    counters[i] = {
      name = host.printable(name),
      adds_up = own.traits.defaults[name] == "sum" and not is_metric,
      -- Only here can a metric be worked out anew from its events.
      overall = is_metric and t:sum(name) or nil,
      parent = metric and metric.parent and host.printable(metric.parent),
      description = metric and metric.description and host.printable(metric.description),
    }
  end
  return counters
end

--- Whether its rows count the events of an interval, so that `dur` is no cost of theirs.
---@param t kperf.Table
---@return boolean
local function is_aggregation(t)
  return schema.weights(t) == "count" and schema.has_number(t, "time") and schema.has_number(t, "dur")
end

--- The columns that stacks can be weighed by, the usual one first.
---@param t kperf.Table
---@param chosen? string
---@return string[]? weights
---@return kperf.Table t with the column "total NAME" for each weight that is a key of grouped rows
local function weights_of(t, chosen)
  local seen = {}
  local usual = schema.weights(t)
  local candidates = { chosen or "", usual ~= schema.counts(t) and usual or "" }
  local weights = filter(candidates, function(name)
    local is_new = schema.has_number(t, name) and not seen[name]
    seen[name] = true
    return is_new
  end)
  for i, name in ipairs(weights or {}) do
    if schema.counts(t) and schema.of(t).traits.keys[name] then
      local parts = schema.parts(t)
      table.insert(parts, { name = "total " .. name, from = native_table.totals(t, name), column = name })
      t, name = schema.assemble(t, parts), "total " .. name
    end
    weights[i] = host.printable(name)
  end
  return weights, t
end

--- Whether any row has a value there.
---@param t kperf.Table
---@param name string
---@return boolean
local function has_values(t, name)
  return t:has(name) and (t:group({}, { values = ("distinct(%s)"):format(name) })[1] or {}).values ~= 0
end

--- A call tree, and the call of each row.
---@param blob kperf.PageBlob
---@param t kperf.Table
---@param with_inlined? boolean
---@return { tree: table, rows: table }
function M.calls(blob, t, with_inlined)
  local tree, rows = page.calls(t, with_inlined)
  return {
    tree = blob:pack(tree, { "func", "module", "depth", "kernel" }),
    rows = blob:pack(rows, { "call" }),
  }
end

---@param blob kperf.PageBlob
---@param named kperf.NamedTable
---@param weight? string
---@return table entry
function M.table(blob, named, weight)
  local weights, t = weights_of(named.table, weight)
  local own = schema.of(t)
  local has_code = own.known.inline_func == "derived" and #t > 0
  local has_stacks = has_code and t:has("stack") and schema.column(t, "stack").type == "stack"
  -- First, since lines are found while the stacks are merged.
  local calls = has_code and M.calls(blob, t) or nil
  local has_lines = has_code
    and own.known.file == "derived"
    and own.known.line == "derived"
    and has_values(t, "line")

  -- The call tree stands for the stacks, in far fewer bytes. The `ip` of an event would tell how the
  -- kernel and the process are laid out in memory, and nothing that its function and line don't.
  local names = filter(own.names, function(name)
    return not (has_code and name == "ip" and t:has("time") or has_stacks and name == "stack")
  end) or {}
  for _, name in ipairs(has_lines and { "file", "line", "inline_func" } or {}) do
    table.insert(names, name)
  end
  for _, name in ipairs(rankings.DERIVED) do
    names[#names + 1] = own.known[name] == "derived" and has_values(t, name) and name or nil
  end
  local entry = blob:pack(t, names)
  entry.name, entry.lines, entry.stacks = host.printable(named.name), has_lines, has_stacks
  entry.counts, entry.weights = schema.counts(t), weights
  entry.is_aggregation = is_aggregation(t)
  entry.facts, entry.quality = quality.of(t)
  entry.is_hits = named.name == "hits" and (#t == 0 or schema.has_number(t, "time"))
  entry.is_timed = schema.has_number(t, "time") and not entry.is_hits
  entry.calls = calls

  entry.counters = not entry.is_hits and counters_of(t) or nil
  if entry.counters then
    entry.keys = filter(COUNTER_KEYS, function(name)
      return t:has(name)
    end)
  elseif not entry.counts and (t:has("time") or has_code) then
    local on_page = { func = has_code or nil }
    for _, name in ipairs(names) do
      on_page[name] = false
    end
    ---@param name string
    ---@return boolean
    local function has(name)
      on_page[name] = on_page[name] or on_page[name] == false and has_values(t, name) or nil
      return on_page[name] or false
    end
    entry.rankings, entry.summaries = rankings.of(t, has), summaries.of(t, has)
    entry.layouts = own.known.data_type == "derived" and summaries.layouts(t, has) or nil
  end
  return entry
end

return M
