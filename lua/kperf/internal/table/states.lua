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
  local woken = can_cut and rows:where({ state = { except = "runnable" }, runqueue = { min = 1 } })
  if not woken or #woken == 0 then
    return rows
  end
  local queued, is_timed = lasting(woken, "runqueue"), schema.has_number(rows, "time")
  if is_timed then
    queued = build.add(queued, "time", native_column.plus("time", queued, "time", "blocked"), "ns")
  end
  local parts = {
    rows:where({ state = "runnable" }),
    rows:where({ state = { except = "runnable" }, runqueue = { except = { min = 1 } } }),
    with_constant(lasting(woken, "blocked"), "runqueue", 0),
    with_constant(with_constant(queued, "blocked", 0), "state", "runnable"),
  }
  for nth, part in ipairs(first and parts or {}) do
    parts[nth] = with_constant(part, first --[[@as string]], nth < #parts and 1 or 0)
  end
  local all = tables.concat(parts)
  return internal.with_stats(is_timed and all:sort("time") or all, tables.source_stats(rows))
end

return M
