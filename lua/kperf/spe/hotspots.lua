--- What SPE rows, or memory samples, say of a program: where its loads wait, and what it misses.
local check = require("kperf.check")
local internal = require("kperf.internal.table.internal")
local kperf = require("kperf")
local query = require("kperf.native.query")
local schema = require("kperf.internal.table.schema")
local struct_layout = require("kperf.internal.struct_layout")
local time = require("kperf.internal.table.time")

local M = {}

local MEMORY = { op = { "load", "store" } }

-- stylua: ignore
local CONDENSED_BY = {
  "op", "source", "tlb_miss", "func", "file", "line", "data_symbol", "data_region", "data_field", "data_type",
  "data_untyped", "alloc_func", "latency",
}
local DERIVED_FROM =
  { count = true, ip = true, addr = true, alloc_stack = true, alloc_size = true, alloc_offset = true }

---@param groups kperf.Table
---@param column string
---@param count? integer
---@return kperf.Table
local function heaviest(groups, column, count)
  local order = { { name = column, descending = true }, { name = "count", descending = true } }
  return query.sort(groups, order, count and check.integer(0)(count, "the number of rows"))
end

---@param groups kperf.Table
---@param column string
---@param total number
---@return kperf.Table
local function with_percent(groups, column, total)
  return groups:with("percent", function(row)
    return total > 0 and 100 * (row[column] or 0) / total or nil
  end, { unit = "%" })
end

--- The loads, stores and other accesses of the TLB, with a `count` for the rows that are alike in `op`,
--- `source`, `tlb_miss`, `func`, `file`, `line`, `data_symbol`, `data_region`, `data_field`, `data_type`,
--- `data_untyped`, `alloc_func` and `latency`. By those keys, `accesses`, `tlb_misses` and `untyped` give the
--- same for it as for the rows, so that several rankings take one pass over them.
---@param rows kperf.Table
---@return kperf.Table
function M.condense(rows)
  schema.check_table(rows, "the rows")
  local keys, is_key, parts = {}, {}, {}
  for _, name in ipairs(CONDENSED_BY) do
    keys[#keys + 1], is_key[name] = rows:has(name) and name or nil, true
  end
  for _, part in ipairs(schema.parts(rows)) do
    local is_wanted = not part.name or is_key[part.name] or DERIVED_FROM[part.name]
    parts[#parts + 1] = (is_wanted or part.name == "stack" and not rows:has("ip")) and part or nil
  end
  rows = schema.assemble(rows, parts)
  local counts = schema.counts(rows)
  local tally = { { name = "count", how = counts and "sum" or "count", column = counts } }
  local accesses = query.group(rows:where(MEMORY), keys, tally)
  local others = rows:has("tlb_miss")
    and rows:where({ op = { except = MEMORY.op }, tlb_miss = { true, false } })
  return others and #others > 0 and kperf.concat({ accesses, query.group(others, keys, tally) }) or accesses
end

--- Loads and stores by `keys`, with the most cycles first: `count`, `cycles` in all, their `mean`
--- and `p99`, and the `percent` of all loads' and stores' cycles.
---@param rows kperf.Table
---@param keys string|string[] such as "source", "data_symbol" or { "file", "line" }
---@param count? integer how many to give; all by default
---@return kperf.Table
function M.accesses(rows, keys, count)
  local sums = { cycles = "sum(latency)", mean = "mean(latency)", p99 = "p99(latency)" }
  local groups = schema.check_table(rows, "the rows"):where(MEMORY):group(keys, sums)
  return with_percent(heaviest(groups, "cycles", count), "cycles", groups:sum("cycles"))
end

---@param rows kperf.Table
---@param flag string a boolean column
---@param keys string|string[]
---@param count? integer
---@return kperf.Table
local function misses(rows, flag, keys, count)
  schema.check_table(rows, "the rows")
  local groups = rows:where({ [flag] = { true, false } }):group(keys, { misses = ("sum(%s)"):format(flag) })
  local total = groups:sum("misses")
  local rated = heaviest(groups:where({ misses = { min = 1 } }), "misses", count):with("rate", function(row)
    return row.misses / row.count
  end, { unit = "share" })
  return with_percent(rated, "misses", total)
end

--- Where the TLB was missed, most first: the `count` of accesses that say, their `misses`, the `rate`
--- of those as a fraction of 1, and the `percent` of all misses.
---@param rows kperf.Table
---@param keys string|string[]
---@param count? integer
---@return kperf.Table
function M.tlb_misses(rows, keys, count)
  return misses(rows, "tlb_miss", keys, count)
end

--- The same for mispredicted branches.
---@param rows kperf.Table
---@param keys string|string[]
---@param count? integer
---@return kperf.Table
function M.mispredictions(rows, keys, count)
  return misses(rows, "mispredicted", keys, count)
end

--- Why loads and stores have no `data_type`: the `count` for each reason, as `data_untyped`, and its `percent`
--- of all that have an address.
---@param rows kperf.Table
---@return kperf.Table
function M.untyped(rows)
  local accesses = schema.check_table(rows, "the rows")
  local named = { match = "." }
  local kinds = (rows:has("op") and rows:where(MEMORY) or accesses):group({ "data_untyped", "data_type" })
  local reasons = kinds:where({ data_untyped = named }):group("data_untyped"):select("data_untyped", "count")
  local typed = kinds:where({ data_untyped = { except = named }, data_type = named })
  return with_percent(heaviest(reasons, "count"), "count", reasons:sum("count") + typed:sum("count"))
end

--- A struct's layout, with its accesses: a row for each `field` and each hole, with its cache `line` from 0
--- (in an object that starts on one), `offset`, `size` and `type`, and the `count`, `cycles` and `percent` of the
--- struct's cycles that fall on it. Nil if no row has that type, or its binary is not at hand.
---@param rows kperf.Table
---@param name string a value of `data_type`
---@param line_size? integer 64 by default
---@return kperf.Table?
function M.layout(rows, name, line_size)
  line_size = check.integer(8, 65536)(line_size or 64, "the size of a line")
  check.c_string(name, "the name of a type")
  local accesses = schema.check_table(rows, "the rows"):where({ op = MEMORY.op, data_type = name })
  local fields = struct_layout.of(accesses, name, line_size)
  if not fields then
    return nil
  end
  for _, field in ipairs(fields) do
    field.accessed_as = nil
  end
  local names = { "line", "offset", "size", "field", "type", "count", "cycles", "percent" }
  return internal.with_units(kperf.table(fields, names), { cycles = "cycles", percent = "%" })
end

--- Whether rows are of loads and stores with their latencies, as the other functions here take them.
---@param rows kperf.Table
---@return boolean
function M.has_accesses(rows)
  return rows:has("op") and rows:has("latency") and rows:has("data_type") and #rows:where(MEMORY) > 0
end

--- A row for each interval that has loads or stores, for a trigger to watch: its `time`, `dur` and `count`, the
--- mean `latency`, and the shares `l1d_miss`, `llc_miss` and `tlb_miss` as fractions of 1.
---@param rows kperf.Table
---@param every string such as "10ms"
---@return kperf.Table
function M.intervals(rows, every)
  local accesses =
    schema.check_table(rows, "the rows"):where({ op = MEMORY.op, time = { min = 0 } }):sort("time")
  local times, dur = accesses:col("time"), math.max(kperf.ns(every), 1)
  local measures, means = { "latency", "l1d_miss", "llc_miss", "tlb_miss" }, {}
  for _, name in ipairs(measures) do
    means[name] = ("mean(%s)"):format(name)
  end
  accesses = accesses:select(measures)
  local intervals, first = {}, 1
  while first <= #accesses do
    local start, low, high = times[first] - (times[first] - times[1]) % dur, first, #accesses
    while low < high do
      local middle = math.ceil((low + high) / 2)
      if times[middle] < start + dur then
        low = middle
      else
        high = middle - 1
      end
    end
    local mean = time.slice(accesses, first - 1, low - first + 1):group({}, means)[1]
    local interval = { time = start, dur = dur, count = low - first + 1 }
    for _, name in ipairs(measures) do
      interval[name] = mean[name] or (0 / 0)
    end
    intervals[#intervals + 1], first = interval, low + 1
  end
  local all = kperf.table(intervals, { "time", "dur", "count", unpack(measures) })
  return internal.with_units(all, { time = "ns", dur = "ns", latency = "cycles" })
end

-- stylua: ignore
local CHANGES = {
  { "field", "data_field" },
  { "variable", "data_symbol" },
  { "allocation site", "alloc_func" },
  { "memory level", "source" },
  { "field and memory level", "data_field", "source" },
}

--- How the shares of loads' and stores' cycles differ between two Tables: `kperf.diff` by field, by global
--- variable, by allocation site, by memory level, and by field and level. One that the rows have no values for
--- is left out.
---@param before kperf.Table
---@param after kperf.Table
---@return { by: string, changes: kperf.Table }[]
function M.changes(before, after)
  before = schema.check_table(before, "the rows before"):where(MEMORY)
  after = schema.check_table(after, "the rows after"):where(MEMORY)
  ---@param name string
  ---@return boolean
  local function is_known(name)
    local named = { [name] = { match = "." } }
    return before:has(name) and after:has(name) and (#after:where(named) > 0 or #before:where(named) > 0)
  end
  local list = {}
  for _, split in ipairs(#before > 0 and #after > 0 and CHANGES or {}) do
    if is_known(split[2]) and is_known(split[#split]) then
      local changes = kperf.diff(before, after, { unpack(split, 2) }, { weight = "latency" })
      table.insert(list, { by = split[1], changes = changes })
    end
  end
  return list
end

--- Prints the mean latency on either side, and the first `count` rows of each of `changes`.
---@param before kperf.Table
---@param after kperf.Table
---@param count integer
function M.print_changes(before, after, count)
  if not (M.has_accesses(before) and M.has_accesses(after)) then
    return
  end
  local means = {}
  for i, rows in ipairs({ before, after }) do
    means[i] = rows:where(MEMORY):group({}, { mean = "mean(latency)" })[1].mean or 0
  end
  print(("\nA load or store takes %.0f cycles in a, and %.0f in b."):format(means[1], means[2]))
  for _, split in ipairs(M.changes(before, after)) do
    kperf.tool.show("Shares of their cycles by " .. split.by, split.changes:head(count))
  end
end

return M
