--- Cache lines that threads share, from SPE rows or memory samples.
local check = require("kperf.check")
local errors = require("kperf.errors")
local internal = require("kperf.internal.table.internal")
local kperf = require("kperf")
local schema = require("kperf.internal.table.schema")

---@class kperf.SharingOptions
---@field line_size? integer in bytes: 64 by default
---@field physical? boolean go by `phys_addr`, which also finds what processes share
---@field readonly? boolean include the lines that were only read

--- The shared lines of some rows.
---@class kperf.Sharing
---@field package accesses kperf.Table those to shared lines, with their `space`, `start` and `offset`
---@field package ranking table[] the rows of `lines`, with `space`
local Sharing = {}
Sharing.__index = Sharing

local M = {}

local OPTIONS = { line_size = check.integer(8, 65536), physical = check.boolean, readonly = check.boolean }
local LINE = { "space", "start" }
local KERNEL = 2 ^ 63
local EVERY_PROCESS = -1
local FROM_ANOTHER_CACHE = { peer = true, remote_cache = true }

-- stylua: ignore
local LINE_COLUMNS = {
  "rank", "cache_line", "pid", "data_symbol", "data_region", "sharing",
  "threads", "writers", "readers", "loads", "stores", "transfers", "cycles",
}

--- The loads and stores of lines that several threads touch.
---@param rows kperf.Table
---@param options kperf.SharingOptions
---@return kperf.Table
local function shared_accesses(rows, options)
  local size, address = options.line_size or 64, options.physical and "phys_addr" or "addr"
  local all = rows:where({ op = { "load", "store" } })
  local memory = all:where({ [address] = { min = 0 }, tid = { min = 0 } })
  if options.physical and #memory == 0 and #all > 0 then
    errors.raise(
      "usage",
      "these rows have no physical addresses",
      "record them with physical = true, as root"
    )
  end
  memory = memory
    :with("space", function(row)
      -- A thread of no known process is taken for one of its own.
      return (options.physical or tonumber(row.addr) >= KERNEL) and EVERY_PROCESS or row.pid or row.tid
    end)
    :with("start", function(row)
      return row[address] - row[address] % size
    end)
  local shared = memory:group(LINE, { threads = "distinct(tid)" }):where({ threads = { min = 2 } })
  local has_detail = rows:has("op_detail")
  return memory
    :join(shared:select(LINE), LINE)
    :with("offset", function(row)
      return tonumber(row[address] % size)
    end)
    :with("is_store", function(row)
      -- SPE calls an atomic update a load.
      return row.op == "store" or has_detail and (row.op_detail or ""):find("atomic") ~= nil
    end)
    :with("is_transfer", function(row)
      return row.hitm or FROM_ANOTHER_CACHE[row.source] or false
    end)
end

---@param set table
---@return integer
local function size_of(set)
  local size = 0
  for _ in pairs(set) do
    size = size + 1
  end
  return size
end

--- "true" if one thread writes an offset that another uses, "false" if they only share the line,
--- and nil if no write was seen.
---@param offsets table<integer, { threads: table, written: boolean? }>
---@return string?
local function kind_of_sharing(offsets)
  local kind
  for _, offset in pairs(offsets) do
    if offset.written and size_of(offset.threads) > 1 then
      return "true"
    end
    kind = offset.written and "false" or kind
  end
  return kind
end

local SUMS = { stores = "sum(is_store)", transfers = "sum(is_transfer)", cycles = "sum(latency)" }

---@param accesses kperf.Table
---@return table[] lines
local function summarise(accesses)
  local lines, line = {}, nil
  local keys = { "space", "start", "offset", "tid", "data_symbol", "data_region" }
  for row in accesses:group(keys, SUMS):rows() do
    if not line or line.space ~= row.space or line.cache_line ~= row.start then
      line = { space = row.space, cache_line = row.start, loads = 0, stores = 0, transfers = 0, cycles = 0 }
      line.tids, line.offsets, line.symbols = { threads = {}, writers = {}, readers = {} }, {}, {}
      table.insert(lines, line)
    end
    line.loads, line.stores = line.loads + row.count - row.stores, line.stores + row.stores
    line.transfers, line.cycles = line.transfers + row.transfers, line.cycles + (row.cycles or 0)
    line.tids.threads[row.tid] = true
    line.tids.writers[row.tid] = row.stores > 0 or line.tids.writers[row.tid]
    line.tids.readers[row.tid] = row.count > row.stores or line.tids.readers[row.tid]
    line.data_region = line.data_region or row.data_region
    if row.data_symbol and row.data_symbol ~= line.symbols[#line.symbols] then
      table.insert(line.symbols, row.data_symbol)
    end
    local offset = line.offsets[row.offset] or { threads = {} }
    offset.threads[row.tid], offset.written = true, offset.written or row.stores > 0
    line.offsets[row.offset] = offset
  end
  for _, each in ipairs(lines) do
    each.pid = each.space ~= EVERY_PROCESS and each.space or nil
    each.sharing, each.data_symbol =
      kind_of_sharing(each.offsets), each.symbols[1] and table.concat(each.symbols, ", ")
    for name, tids in pairs(each.tids) do
      each[name] = size_of(tids)
    end
  end
  return lines
end

---@param a table
---@param b table
---@return boolean
local function is_costlier(a, b)
  if a.transfers ~= b.transfers then
    return a.transfers > b.transfers
  elseif a.cycles ~= b.cycles then
    return a.cycles > b.cycles
  end
  return a.space < b.space or a.space == b.space and a.cache_line < b.cache_line
end

--- A row for each line, costliest first: its `rank`, `cache_line`, `pid`, `data_symbol` and
--- `data_region`; whether its `sharing` is "true" or "false"; how many `threads`, `writers` and
--- `readers` it has; its `loads` and `stores`; the `transfers`, which are loads that another core's
--- cache served; and the `cycles` of all.
---@return kperf.Table
function Sharing:lines()
  local rows = {}
  for i, line in ipairs(self.ranking) do
    rows[i] = {}
    for _, name in ipairs(LINE_COLUMNS) do
      rows[i][name] = line[name]
    end
  end
  return internal.with_units(kperf.table(rows, LINE_COLUMNS), { cycles = "cycles" })
end

--- Who uses which part of a line: a row for each `offset`, thread and source line, with its `loads`,
--- `stores`, `transfers` and `cycles`.
---@param rank integer
---@return kperf.Table
function Sharing:offsets(rank)
  local line = self.ranking[check.integer(1, #self.ranking)(rank, "the rank of a line")]
  local keys = { "offset", "tid", "comm", "data_symbol", "func", "file", "line" }
  local groups = self.accesses:where({ space = line.space, start = line.cache_line }):group(keys, SUMS)
  return groups
    :with("loads", function(row)
      return row.count - row.stores
    end)
    :select({ "offset", "tid", "comm", "loads", "stores", "transfers", "cycles", unpack(keys, 4) })
end

--- Finds the lines that several threads use, and that at least one writes or takes from another core.
---@param rows kperf.Table with `tid`, `op`, `addr`, `latency`, `source` and `hitm`
---@param options? kperf.SharingOptions
---@return kperf.Sharing
function M.find(rows, options)
  options = check.options(options, OPTIONS, "sharing.find")
  local accesses, ranking = shared_accesses(schema.check_table(rows, "the rows"), options), {}
  for _, line in ipairs(#accesses > 0 and summarise(accesses) or {}) do
    if options.readonly or line.stores > 0 or line.transfers > 0 then
      table.insert(ranking, line)
    end
  end
  table.sort(ranking, is_costlier)
  for rank, line in ipairs(ranking) do
    line.rank = rank
  end
  return setmetatable({ accesses = accesses, ranking = ranking }, Sharing)
end

return M
