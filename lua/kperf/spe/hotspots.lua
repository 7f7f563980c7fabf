--- What SPE rows, or memory samples, say of a program: where its loads wait, and what it misses.
local internal = require("kperf.internal.table.internal")
local schema = require("kperf.internal.table.schema")

local M = {}

local MEMORY = { op = { "load", "store" } }

---@param groups kperf.Table
---@param column string
---@param count? integer
---@return kperf.Table heaviest with the `percent` that each has of that column
local function ranked(groups, column, count)
  local total = groups:sum(column)
  return groups:sort("-" .. column, "-count"):head(count or #groups):with("percent", function(row)
    return total > 0 and 100 * (row[column] or 0) / total or nil
  end, { unit = "%" })
end

--- Loads and stores by `keys`, with the most cycles first: `count`, `cycles` in all, their `mean`
--- and `p99`, and the `percent` of all loads' and stores' cycles.
---@param rows kperf.Table
---@param keys string|string[] such as "source", "data_symbol" or { "file", "line" }
---@param count? integer how many to give; all by default
---@return kperf.Table
function M.accesses(rows, keys, count)
  local sums = { cycles = "sum(latency)", mean = "mean(latency)", p99 = "p99(latency)" }
  return ranked(schema.check_table(rows, "the rows"):where(MEMORY):group(keys, sums), "cycles", count)
end

---@param rows kperf.Table
---@param flag string a boolean column
---@param keys string|string[]
---@param count? integer
---@return kperf.Table
local function misses(rows, flag, keys, count)
  schema.check_table(rows, "the rows")
  local groups = rows:where({ [flag] = { true, false } }):group(keys, { misses = ("sum(%s)"):format(flag) })
  local rated = groups:where({ misses = { min = 1 } }):with("rate", function(row)
    return row.misses / row.count
  end)
  return ranked(internal.with_units(rated, { rate = "share" }), "misses", count)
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

return M
