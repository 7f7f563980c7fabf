--- Cache lines that threads contend for, from SPE rows or memory samples.
local check = require("kperf.check")
local native = require("kperf.native.data")
local schema = require("kperf.internal.table.schema")
local time = require("kperf.internal.table.time")
local units = require("kperf.internal.units")

---@class kperf.SharingOptions
---@field line_size? integer in bytes: 64 by default
---@field physical? boolean go by `phys_addr`
---@field readonly? boolean include the lines that were only read
---@field window? string how close in time two threads' accesses must be to count as sharing: "1s" by default
---@field min_latency? integer leave out quicker loads; stores stay, since they are the writers

--- The shared lines of some rows.
---@class kperf.Sharing
---@field knows_sources boolean whether the rows say where any load's data came from
---@field package ranking kperf.Table
---@field package uses kperf.Table
local Sharing = {}
Sharing.__index = Sharing

local M = {}

local OPTIONS = {
  line_size = check.integer(8, 65536),
  physical = check.boolean,
  readonly = check.boolean,
  window = units.duration,
  min_latency = check.integer(0),
}

--- A thread with less than this of the accesses of a line's busiest part is a stray.
local NOTABLE_SHARE = 0.05

---@param t kperf.Table
---@param names string
---@return string[] those that it has
local function present(t, names)
  local list = {}
  for name in names:gmatch("%S+") do
    list[#list + 1] = t:has(name) and name or nil
  end
  return list
end

--- A row for each line, costliest first: its `rank`, `cache_line` and `pid`; what lies there, as `data_field`,
--- `data_symbol`, `data_region` and `alloc_func`; its [`verdict`](memory.md#shared-cache-lines); the kind of
--- `sharing` that prevails, "true" or "false", and the `false_percent` of the evidence; how many `processes`,
--- `threads`, `writers` and `readers` it has; its `loads` and `stores`; the `transfers`, which are loads that
--- another core's cache served, or nil if the rows do not say; and the `cycles` of all.
---@return kperf.Table
function Sharing:lines()
  return self.ranking:select(
    present(
      self.ranking,
      [[rank cache_line pid data_field data_symbol data_region alloc_func verdict sharing false_percent
      processes threads writers readers loads stores transfers cycles]]
    )
  )
end

local SUMS =
  { loads = "sum(loads)", stores = "sum(stores)", transfers = "sum(transfers)", cycles = "sum(cycles)" }

--- Who uses which part of a line: a row for each `offset`, thread and source line, with its `loads`,
--- `stores`, `transfers` and `cycles`.
---@param rank integer
---@return kperf.Table
function Sharing:offsets(rank)
  local line = self.ranking[check.integer(1, #self.ranking)(rank, "the rank of a line")]
  local uses = time.slice(self.uses, line.first_use - 1, line.uses)
  local names = "data_field data_symbol alloc_func func file line"
  local groups = uses:group(present(uses, "offset tid comm " .. names), SUMS)
  return groups:select(present(groups, "offset tid comm loads stores transfers cycles " .. names))
end

---@class kperf.LinePart
---@field name string
---@field threads string[] their ids
---@field is_written? boolean

--- The offsets of a line that are in real use, in order.
---@param offsets kperf.Table
---@return kperf.LinePart[]
local function busy_parts(offsets)
  local uses, most = offsets:group(present(offsets, "offset tid data_field data_symbol"), SUMS), 0
  for use in uses:rows() do
    most = math.max(most, use.loads + use.stores)
  end
  local parts, by_offset, offset_of = {}, {}, {}
  for use in uses:rows() do
    if use.loads + use.stores >= NOTABLE_SHARE * most then
      if not by_offset[use.offset] then
        local name = uses:has("data_field") and (use.data_field or use.data_symbol)
        local place = ("offset %d"):format(use.offset)
        by_offset[use.offset] = { name = name and ("%s (%s)"):format(name, place) or place, threads = {} }
        table.insert(parts, by_offset[use.offset])
      end
      local part = by_offset[use.offset]
      if offset_of[use.tid] ~= use.offset then
        table.insert(part.threads, tostring(use.tid))
      end
      offset_of[use.tid] = use.offset
      part.is_written = part.is_written or use.stores >= NOTABLE_SHARE * (use.loads + use.stores)
    end
  end
  return parts
end

--- The parts of a falsely shared line that belong on lines of their own, as in
--- `{ "stats.hits (offset 0)", "stats.misses (offset 8)" }`. Parts that the same threads write stay together,
--- as do those that are only read. Nil if moving them would not help.
---@param rank integer
---@return string[]?
function Sharing:apart(rank)
  local parts, line = busy_parts(self:offsets(rank)), self.ranking[rank]
  local groups, by_users = {}, {}
  for _, part in ipairs(line.verdict:find("false sharing") and parts or {}) do
    local users = (part.is_written or line.writers == 0) and table.concat(part.threads, " ") or "readers"
    by_users[users] = by_users[users] or #groups + 1
    local earlier = groups[by_users[users]]
    groups[by_users[users]] = earlier and earlier .. ", " .. part.name or part.name
  end
  return groups[2] and groups or nil
end

--- Finds the lines that several threads use at about the same time while one writes, and those that keep
--- coming from another core's cache. Processes share the lines of a shared mapping.
---@param rows kperf.Table with `tid`, `op` and `addr`, and if possible `time`, `latency`, `source` and `hitm`
---@param options? kperf.SharingOptions
---@return kperf.Sharing
function M.find(rows, options)
  options = check.options(options, OPTIONS, "sharing.find")
  options.line_size, options.window = options.line_size or 64, options.window or 1e9
  schema.require_all(schema.check_table(rows, "the rows"), { "op", "tid" }, "the column")
  local needed = rows:select(
    present(
      rows,
      [[time pid tid comm ip addr op op_detail latency source hitm alloc_func alloc_stack alloc_size alloc_offset]]
        .. (options.physical and " phys_addr" or "")
    )
  )
  local ranking, uses, knows_sources = native.sharing(needed, options)
  return setmetatable({ ranking = ranking, uses = uses, knows_sources = knows_sources }, Sharing)
end

return M
