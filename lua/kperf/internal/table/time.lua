--- Rows as stretches of time, from `time` to `time + dur`.
local build = require("kperf.internal.table.build")
local errors = require("kperf.errors")
local native = require("kperf.native.time")
local native_table = require("kperf.native.table")
local schema = require("kperf.internal.table.schema")

local M = {}

---@param row table
---@return kperf.Table
local function table_of_span(row)
  local values = getmetatable(row) == "kperf.Row" and row:copy() or row
  if type(values.time) == "nil" or type(values.dur) == "nil" then
    errors.raise("usage", "the row given to t:during needs `time` and `dur`", "pass a span, such as a call")
  end
  local span = { time = values.time, dur = values.dur, tid = values.tid, goroutine = values.goroutine }
  span.pid = values.goroutine and values.pid
  return build.from_rows({ span })
end

---@param t kperf.Table
---@param spans any
---@return kperf.Table
function M.during(t, spans)
  schema.of(t)
  spans = type(spans) == "table" and table_of_span(spans) or spans
  schema.check_table(spans, "the argument of t:during")
  schema.require_number(t, "time", "t:during")
  if #spans == 0 then
    return t:head(0)
  end
  if not (schema.has_number(spans, "time") and schema.has_number(spans, "dur")) then
    local remedy = "its rows are spans, such as calls or counters' intervals: add them with t:with"
    errors.raise("usage", "the argument of t:during needs numbers in `time` and `dur`", remedy)
  end
  if spans:has("tid") and not (schema.has_number(spans, "tid") and schema.has_number(t, "tid")) then
    local remedy = 'to go by time alone, pass spans:select("time", "dur")'
    errors.raise("usage", "these spans each belong to a thread, but the rows have no `tid`", remedy)
  end
  local by_goroutine = schema.has_number(spans, "goroutine") and schema.has_number(t, "goroutine")
  if spans:has("goroutine") and not by_goroutine then
    spans = spans:has("tid") and spans:select("time", "dur", "tid") or spans:select("time", "dur")
  end
  return native.during(t, spans)
end

--- Whether any row has a time. Sums have no such column, and some recordings leave it nil.
---@param t kperf.Table
---@return boolean
function M.is_timed(t)
  return #t > 0 and t:has("time") and (t[#t].time or t:group({}, { first = "min(time)" })[1].first) ~= nil
end

--- When each row ends.
---@param t kperf.Table
---@return kperf.Column
function M.ends(t)
  return native.ends(t):col("end")
end

--- The rows in the order that they end.
---@param t kperf.Table
---@return kperf.Table
function M.by_end(t)
  return #t > 1 and native.by_end(t) or t
end

--- The rows that end at `time` or later.
---@param t kperf.Table
---@param time number
---@return kperf.Table
function M.ending_from(t, time)
  return native.ending_from(t, time)
end

---@param t kperf.Table
---@param skipped integer
---@param count integer
---@return kperf.Table
function M.slice(t, skipped, count)
  return count == #t and t or native_table.slice(t, skipped, count)
end

--- One or more Tables as one, in the order that their rows start.
---@param list kperf.Table[]
---@return kperf.Table
function M.join(list)
  local all = list[2] and build.concat(list) or list[1]
  return #all > 1 and all:has("dur") and all:has("time") and all:sort("time") or all
end

return M
