--- Which columns of a Table a page ranks, and by what. A Table gets each ranking that it has the
--- columns for, so a tool's new columns need a line here and nothing in the page's scripts.
local schema = require("kperf.internal.table.schema")

--- The first column of a split must have values; the others come with it where the Table has them.
---@alias kperf.PageSplit { name: string, [integer]: string }

---@class kperf.PageRanking
---@field title string
---@field column string
---@field splits kperf.PageSplit[] the usual one first
---@field only? { column: string, values: string[] } the rows that it is of
---@field of_memory? boolean whether it is of loads and stores, as those of `kperf.spe.hotspots` are

local M = {}

--- Those of the tcp source's rows that are not stalls.
M.CONNECTIONS = { column = "type", values = { "connection" } }

local ACCESSES = { column = "op", values = { "load", "store" } }

---@param ... string
---@return kperf.PageSplit[]
local function each_alone(...)
  local splits = {}
  for i, name in ipairs({ ... }) do
    splits[i] = { name, name = name }
  end
  return splits
end

local EVENT_SPLITS =
  each_alone("source", "cause", "type", "syscall", "state", "op", "func", "comm", "path", "device")

---@type kperf.PageRanking[]
local RANKINGS = {
  {
    title = "Latency of loads and stores by data",
    column = "latency",
    of_memory = true,
    splits = {
      { "data_symbol", "data_region", name = "variable" },
      { "data_field", name = "field" },
      { "data_type", name = "type" },
      { "alloc_func", name = "allocation site" },
      { "data_region", name = "region" },
    },
  },
  {
    title = "Latency of loads and stores",
    column = "latency",
    of_memory = true,
    splits = {
      { "op", "source", name = "source" },
      { "op", "func", "file", "line", name = "line" },
      { "func", name = "func" },
      { "comm", "tid", name = "thread" },
    },
  },
  { title = "Latency", column = "latency", splits = EVENT_SPLITS },
  { title = "Durations", column = "dur", splits = EVENT_SPLITS },
}

--- Of the heap source's rows, beside the page's own view of their bytes.
---@type kperf.PageRanking[]
local HEAP_RANKINGS = {
  { title = "Sizes of the sampled blocks", column = "size", splits = each_alone("func", "comm") },
  { title = "Their lifetimes", column = "dur", splits = each_alone("func", "comm") },
}

--- Of the tcp source's rows, where a connection's life and a stall can't be added up.
---@type kperf.PageRanking[]
local TCP_RANKINGS = {
  {
    title = "Round-trip times",
    column = "rtt",
    only = M.CONNECTIONS,
    splits = each_alone("peer_ip", "comm", "role"),
  },
  {
    title = "Times to connect",
    column = "connect",
    only = M.CONNECTIONS,
    splits = each_alone("peer_ip", "comm"),
  },
}

--- The derived columns that rankings can use.
M.DERIVED = { "data_symbol", "data_region", "data_type", "data_field", "data_offset" }

---@param splits kperf.PageSplit[]
---@param has fun(name: string): boolean
---@return { name: string, columns: string[] }[]
local function possible(splits, has)
  local found = {}
  for _, split in ipairs(splits) do
    local columns = {}
    for _, name in ipairs(has(split[1]) and split or {}) do
      columns[#columns + 1] = has(name) and name or nil
    end
    found[#found + 1] = columns[1] and { name = split.name, columns = columns } or nil
  end
  return found
end

---@param t kperf.Table
---@param has fun(name: string): boolean whether the page has a column, with some values
---@return table[]? rankings as web/report/model/table.js has them
function M.of(t, has)
  local is_memory = has("op")
    and schema.has_number(t, "latency")
    and schema.column(t, "op").type == "text"
    and #t:select("op"):where({ op = ACCESSES.values }) > 0
  local rankings = {}
  local candidates = t:has("freed") and t:has("blocks") and HEAP_RANKINGS
    or t:has("peer_ip") and t:has("type") and t:has("rtt") and TCP_RANKINGS
    or RANKINGS
  for _, ranking in ipairs(candidates) do
    local suits = ranking.column ~= "latency" or is_memory == (ranking.of_memory or false)
    local splits = suits
      and schema.has_number(t, ranking.column)
      and has(ranking.column)
      and possible(ranking.splits, has)
    if splits and (splits[1] or not ranking.of_memory) then
      table.insert(rankings, {
        title = ranking.title,
        column = ranking.column,
        splits = splits[1] and splits,
        only = ranking.of_memory and ACCESSES or ranking.only,
      })
    end
  end
  return rankings[1] and rankings
end

return M
