--- Cuts waits where their threads were woken, so that all time in the run queue has the state "runnable".
local build = require("kperf.internal.table.build")
local internal = require("kperf.internal.table.internal")
local native_column = require("kperf.native.column")
local schema = require("kperf.internal.table.schema")
local tables = require("kperf.internal.table")

local M = {}

local TIMES = { dur = true, blocked = true, runqueue = true }

---@param rows kperf.Table
---@param name string
---@param value any
---@return kperf.Table
local function with_constant(rows, name, value)
  return build.constant(rows, name, value, rows:has(name) and rows:unit(name) or nil)
end

---@param rows kperf.Table
---@param name string
---@return kperf.Table
local function lasting(rows, name)
  return build.add(rows, "dur", rows:select({ dur = name }), "ns")
end

---@param rows kperf.Table
---@return kperf.Table
local function woken_of(rows)
  return rows:where({ state = { except = "runnable" }, runqueue = { min = 1 } })
end

--- Waits in four Tables. Together they have all of the time once.
---@class kperf.WaitParts
---@field runnable kperf.Table the waits that began so
---@field unqueued kperf.Table those that have no known time in the run queue
---@field blocked kperf.Table the others, until they were woken
---@field queued kperf.Table the same from then on, with the state "runnable"

---@param rows kperf.Table waits
---@param woken? kperf.Table those of them that are to be cut, if the caller has found them
---@return kperf.WaitParts
function M.parts(rows, woken)
  woken = woken or woken_of(rows)
  local queued = lasting(woken, "runqueue")
  if schema.has_number(rows, "time") then
    queued = build.add(queued, "time", native_column.plus("time", queued, "time", "blocked"), "ns")
  end
  return {
    runnable = rows:where({ state = "runnable" }),
    unqueued = rows:where({ state = { except = "runnable" }, runqueue = { except = { min = 1 } } }),
    blocked = with_constant(lasting(woken, "blocked"), "runqueue", 0),
    queued = with_constant(with_constant(queued, "blocked", 0), "state", "runnable"),
  }
end

--- Rows of any other kind are given back as they are, and so are those whose weight cannot be cut.
---@param rows kperf.Table
---@param options? { weight?: string, first?: string } `first` names a new column: 1 in the first part of a wait, else 0
---@return kperf.Table
function M.split(rows, options)
  local weight, first = options and options.weight, options and options.first
  for name in pairs(TIMES) do
    if not schema.has_number(rows, name) then
      return rows
    end
  end
  local can_cut = TIMES[weight or "dur"] and rows:has("state") and schema.column(rows, "state").type == "text"
  local woken = can_cut and woken_of(rows)
  if not woken or #woken == 0 then
    return rows
  end
  local cut = M.parts(rows, woken)
  local parts = { cut.runnable, cut.unqueued, cut.blocked, cut.queued }
  for nth, part in ipairs(first and parts or {}) do
    parts[nth] = with_constant(part, first --[[@as string]], nth < #parts and 1 or 0)
  end
  local all = tables.concat(parts)
  return internal.with_stats(
    schema.has_number(all, "time") and all:sort("time") or all,
    tables.source_stats(rows)
  )
end

return M
