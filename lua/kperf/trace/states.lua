--- Waits by the state that their time was spent in. A thread that is woken is `runnable` until it runs, so
--- a row of `kperf.trace.offcpu` can hold time in two states.
local internal = require("kperf.internal.table.internal")
local tables = require("kperf.internal.table")

local M = {}

---@param rows kperf.Table
---@param name string
---@param value any
---@return kperf.Table
local function with_constant(rows, name, value)
  return rows:with(name, function()
    return value
  end, { unit = rows:unit(name) })
end

--- Cuts each wait in two where its thread was woken; the second part's `state` is "runnable". Rows of any
--- other kind are given back as they are.
---@param rows kperf.Table
---@return kperf.Table
function M.split(rows)
  if not (rows:has("state") and rows:has("blocked") and rows:has("runqueue")) then
    return rows
  end
  local woken = rows:where({ state = { except = "runnable" }, runqueue = { min = 1 } })
  if #woken == 0 then
    return rows
  end
  local whole = rows:where(function(row)
    return row.state == "runnable" or (row.runqueue or 0) == 0
  end)
  local ns = { unit = "ns" }
  local blocked = woken:with("dur", function(row)
    return row.blocked
  end, ns)
  local queued = woken:with("dur", function(row)
    return row.runqueue
  end, ns)
  queued = queued:with("time", function(row)
    return row.time + row.blocked
  end, ns)
  queued = with_constant(with_constant(queued, "blocked", 0), "state", "runnable")
  local parts = tables.concat({ whole, with_constant(blocked, "runqueue", 0), queued }):sort("time")
  return internal.with_stats(parts, rows:stats())
end

return M
