--- How the columns of counters and aggregations become Prometheus's metric families.
local buckets = require("kperf.internal.table.buckets")
local exposition = require("kperf.internal.serve.exposition")
local schema = require("kperf.internal.table.schema")

--- `add` gets a series' state, nil at first, and gives the new one.
---@class kperf.Family
---@field name string
---@field kind "counter"|"gauge"|"summary"|"histogram"
---@field help string
---@field add? fun(state: any, row: kperf.Row): any for those that accumulate
---@field merge? fun(state: any, other: any): any likewise, but adds another state
---@field column? string for a gauge: what it shows, of the latest rows grouped by their keys
---@field write fun(lines: string[], labels: string, state: any)

local M = {}

---@param name string
---@param column string
---@param unit? string
---@param help string
---@param is_gauge? boolean
---@return kperf.Family
local function plain(name, column, unit, help, is_gauge)
  local divisor
  name, divisor = exposition.with_unit(name, unit)
  name = is_gauge and name or name:gsub("_total$", "") .. "_total"
  local function add(total, row)
    local value = row[column]
    return value and value == value and (total or 0) + value or total
  end
  return {
    name = name,
    kind = is_gauge and "gauge" or "counter",
    help = help,
    add = not is_gauge and add or nil,
    merge = function(total, other)
      return (total or 0) + other
    end,
    column = is_gauge and column or nil,
    write = function(lines, labels, value)
      exposition.sample(lines, name, labels, value / divisor)
    end,
  }
end

--- The least k for which a whole number is at most 2^k - 1; -1 if it is negative.
---@param value number
---@return integer
local function octave(value)
  return value < 0 and -1 or select(2, math.frexp(value))
end

--- A summary, or with `buckets` a histogram. Its bounds are 2^k - 1, where the kernel's buckets
--- end, and all its series have the same ones, so that they can be added up.
---@param name string
---@param t kperf.Table
---@param help string
---@return kperf.Family
local function distribution(name, t, help)
  local has_buckets, lowest, highest = schema.of(t).known.buckets, math.huge, -math.huge
  local divisor
  name, divisor = exposition.with_unit(name, t:unit("sum"))
  local family = { name = name, kind = has_buckets and "histogram" or "summary", help = help }

  function family.add(state, row)
    state = state or { count = 0, sum = 0, octaves = {} }
    state.count, state.sum = state.count + row.count, state.sum + (row.sum or 0)
    for _, bucket in ipairs(has_buckets and buckets.parse(row.buckets or "") or {}) do
      local k = octave(bucket.from)
      state.octaves[k] = (state.octaves[k] or 0) + bucket.count
      lowest, highest = math.min(lowest, k), math.max(highest, k)
    end
    return state
  end

  function family.merge(state, other)
    state = state or { count = 0, sum = 0, octaves = {} }
    state.count, state.sum = state.count + other.count, state.sum + other.sum
    for k, count in pairs(other.octaves) do
      state.octaves[k] = (state.octaves[k] or 0) + count
    end
    return state
  end

  function family.write(lines, labels, state)
    local function bucket(bound, count)
      local le = exposition.label("le", exposition.number(bound / divisor))
      exposition.sample(lines, name .. "_bucket", labels == "" and le or labels .. "," .. le, count)
    end
    local below = 0
    for k = lowest, highest do
      below = below + (state.octaves[k] or 0)
      bucket(k < 0 and -1 or 2 ^ k - 1, below)
    end
    if has_buckets then
      bucket(math.huge, state.count)
    end
    exposition.sample(lines, name .. "_sum", labels, state.sum / divisor)
    exposition.sample(lines, name .. "_count", labels, state.count)
  end
  return family
end

--- The families of a source, and the columns that label their series.
---@param prefix string
---@param name string of the source
---@param t kperf.Table some of its rows
---@return kperf.Family[] families
---@return string[] keys
function M.of(prefix, name, t)
  local own, families, keys = schema.of(t), {}, {}
  local is_counters = own.traits.defaults.coverage ~= nil
  local base = is_counters and name == "count" and prefix or prefix .. "_" .. exposition.name(name)
  for _, column in ipairs(own.names) do
    local default, is_metric = own.traits.defaults[column], own.traits.computed[column] ~= nil
    if is_counters and (default or is_metric) then
      local is_gauge = is_metric or default ~= "sum"
      local help = column .. (is_gauge and ", over the latest window" or ", since it was first served")
      table.insert(
        families,
        plain(base .. "_" .. exposition.name(column), column, t:unit(column), help, is_gauge)
      )
    elseif column == "count" and not is_counters then
      local help = ("The aggregation %s, since it was first served"):format(name)
      return { own.known.sum and distribution(base, t, help) or plain(base, "count", nil, help) }, keys
    elseif column ~= "time" and column ~= "dur" then
      table.insert(keys, column)
    end
  end
  return families, keys
end

return M
