--- The tables of the tools locks, tcp, sched, execs and spe, which a page works out anew for each selection.
--- Rows are known by their columns, so a script's or a trigger's get them too.
local host = require("kperf.native.host")
local rankings = require("kperf.internal.export.html.rankings")
local schema = require("kperf.internal.table.schema")
local struct_layout = require("kperf.internal.struct_layout")

---@class kperf.PageSummary
---@field title string
---@field by string the keys; those without values are left out
---@field column? string what is added up, or counted if it is a flag; "dur" by default
---@field sums? string more columns to add up
---@field only? { column: string, values: string[] } the rows that it, and its percentages, are of
---@field having? string leaves out the rows where this is nil or 0, which still count for the percentages
---@field has_tail? boolean whether it shows the 99th percentile
---@field is_list? boolean whether each row stands alone

local CONNECTIONS = rankings.CONNECTIONS
local STALLS = { column = "type", values = { "stall" } }

--- The first kind whose `columns` a Table has is its own.
---@type { columns: string, [integer]: kperf.PageSummary }[]
local KINDS = {
  {
    columns = "dur addr holder_tid",
    { title = "Locks", by = "addr type lock", has_tail = true },
    { title = "Allocation sites", by = "alloc_func alloc_offset", having = "alloc_func" },
    { title = "Holders", by = "holder_tid holder_comm", having = "holder_comm" },
    { title = "Holders' stacks", by = "holder_stack", having = "holder_stack" },
  },
  {
    columns = "dur type peer_ip rtt",
    { title = "Stalls", by = "cause pid comm peer_ip peer_port", only = STALLS, having = "cause" },
    {
      title = "Connections",
      by = "comm role local_port peer_ip peer_port unfinished",
      sums = "connect sent received rtt retransmits",
      only = CONNECTIONS,
      is_list = true,
    },
    { title = "Peers", by = "comm role peer_ip", sums = "sent received retransmits", only = CONNECTIONS },
  },
  {
    columns = "dur cause ran_pid",
    { title = "Threads", by = "tid comm", sums = "migrations" },
    { title = "Who ran instead", by = "ran_pid ran_comm", having = "ran_comm" },
    { title = "Causes", by = "cause" },
    { title = "CPUs", by = "cpu", sums = "migrations" },
  },
  {
    columns = "dur cpu_time args",
    { title = "Commands", by = "pid ppid parent status unfinished args", sums = "cpu_time", is_list = true },
    { title = "Programs", by = "comm", sums = "cpu_time" },
    { title = "Failures", by = "status args", having = "status" },
  },
  {
    columns = "op latency",
    { title = "TLB misses", column = "tlb_miss", by = "data_symbol data_region func file line" },
    { title = "Mispredicted branches", column = "mispredicted", by = "func file line" },
  },
}

local MOST_LAYOUTS, LINE_SIZE = 8, 64

local M = {}

---@param names? string
---@param has fun(name: string): boolean
---@return string[]? present nil if none is
---@return boolean are_all
local function present(names, has)
  local found, are_all = {}, true
  for name in (names or ""):gmatch("%S+") do
    found[#found + 1] = has(name) and name or nil
    are_all = are_all and found[#found] == name
  end
  return found[1] and found, are_all
end

--- Whether a summary would have any row.
---@param t kperf.Table
---@param summary kperf.PageSummary
---@param has fun(name: string): boolean
---@return boolean
local function applies(t, summary, has)
  local column, having = summary.column or "dur", summary.having
  ---@param name string
  ---@return boolean
  local function has_any(name)
    local kind = has(name) and schema.column(t, name).type
    return kind == "text" or kind == "stack" or kind and (t:sum(name) or 0) > 0
  end
  return has_any(column) and (not having or has_any(having))
end

---@param t kperf.Table
---@param has fun(name: string): boolean whether the page has a column, with some values
---@return table[]? summaries as web/report/model/table.js has them
function M.of(t, has)
  for _, kind in ipairs(KINDS) do
    local _, is_own = present(kind.columns, function(name)
      return t:has(name)
    end)
    local summaries = {}
    for _, summary in ipairs(is_own and kind or {}) do
      local by = applies(t, summary, has) and present(summary.by, has)
      if by then
        table.insert(summaries, {
          title = summary.title,
          column = summary.column or "dur",
          by = by,
          sums = (present(summary.sums, has)),
          only = summary.only,
          having = summary.having,
          has_tail = summary.has_tail,
          is_list = summary.is_list,
        })
      end
    end
    if is_own then
      return summaries[1] and summaries
    end
  end
end

--- The layouts of the structs whose loads and stores take the most cycles.
---@param t kperf.Table
---@param has fun(name: string): boolean
---@return { name: string, fields: table[] }[]?
function M.layouts(t, has)
  if not (schema.has_number(t, "latency") and has("op") and has("data_field") and has("data_type")) then
    return nil
  end
  local accesses, layouts = t:where({ op = { "load", "store" }, data_field = { match = "." } }), {}
  local structs = accesses:group("data_type", { cycles = "sum(latency)" }):sort("-cycles")
  for struct in structs:head(MOST_LAYOUTS):rows() do
    local name = struct.data_type
    local fields = name
      and struct_layout.of(t:where({ op = { "load", "store" }, data_type = name }), name, LINE_SIZE)
    for _, field in ipairs(fields or {}) do
      field.field, field.type = host.printable(field.field), field.type and host.printable(field.type)
      for _, access in ipairs(field.accessed_as or {}) do
        access.data_field = access.data_field and host.printable(access.data_field)
      end
    end
    layouts[#layouts + 1] = fields and fields[1] and { name = host.printable(name), fields = fields } or nil
  end
  return layouts[1] and layouts
end

return M
