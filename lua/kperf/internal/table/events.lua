--- Samples of several events, as a perf.data may hold. Their periods are in different units, so
--- no ranking or graph may add them up.
local host = require("kperf.native.host")
local native = require("kperf.native.table")
local query = require("kperf.native.query")
local schema = require("kperf.internal.table.schema")
local where = require("kperf.internal.table.where")

local M = {}

--- The rows of each event, the most frequent first; nil unless there are several.
---@param t kperf.Table
---@param weight? string another than `period` adds up across events
---@return { event: string?, rows: kperf.Table }[]?
function M.split(t, weight)
  local is_sampled = t:has("period") and t:has("event") and schema.column(t, "event").type == "text"
  if not is_sampled or weight and weight ~= "period" then
    return nil
  end
  local events = query.group(t, { "event" }, { { name = "rows", how = "count" } })
  if native.size(events) < 2 then
    return nil
  end
  local parts = {}
  for row in events:sort("-rows", "event"):rows() do
    local rows = where.where(t, { event = row.event or { except = { match = "" } } })
    table.insert(parts, { event = row.event, rows = rows })
  end
  return parts
end

--- The rows that a flame graph is drawn of. Of several events it takes one, with a warning.
---@param t kperf.Table
---@param weight? string
---@return kperf.Table
function M.most_frequent(t, weight)
  local parts = M.split(t, weight)
  if not parts then
    return t
  end
  local cause = ('a flame graph is of one event, so it has only "%s"'):format(parts[1].event)
  host.warn(cause .. "\n  choose another with -e or `event`; an .html or .pb.gz holds all")
  return parts[1].rows
end

return M
