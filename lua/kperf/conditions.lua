--- Conditions for a trigger's `when`. Each keeps its state apart for each of the trigger's keys.
--- A row whose value is nil or NaN, as that of a sleeping thread is, meets none and changes nothing.
local check = require("kperf.check")
local errors = require("kperf.errors")
local units = require("kperf.internal.units")

--- A column's name, or a function that gives a row's value.
---@alias kperf.Measure string|fun(row: kperf.Row): number?

---@class kperf.ThresholdOptions
---@field clear? number|string once met, it stays so until the value is back at this

---@class kperf.BaselineOptions
---@field over? string about how far back the usual level looks: "10s"
---@field warmup? integer how many rows it learns from before it can be met: 10

---@class kperf.conditions
local M = errors.namespace({}, "kperf.conditions")

local DEFAULT_OVER_NS = 10e9
local DEFAULT_WARMUP = 10
-- While the condition is met the level learns this much more slowly: an incident does not hide
-- itself, yet a lasting change becomes the usual level in the end.
local INCIDENT_WEIGHT = 0.1

--- A condition of a function of the value, the key's state, and the row.
---@param measure any
---@param call string
---@param test fun(value: number, state: table, row: kperf.Row): boolean
---@return kperf.Condition
local function on_value(measure, call, test)
  if type(measure) ~= "function" and type(measure) ~= "string" then
    check.refuse("the first argument of " .. call, "a column's name or a function", measure)
  end
  local own = {}
  return function(row, memory)
    local value
    if type(measure) == "function" then
      value = measure(row)
    else
      value = row[measure]
    end
    if value == nil or value ~= value then
      return false
    end
    memory = memory or own
    memory[own] = memory[own] or {}
    return test(check.number(value, "the value that " .. call .. " tests"), memory[own], row)
  end
end

--- A number, or a duration as nanoseconds.
---@type kperf.Check
local function check_level(value, what)
  return type(value) == "string" and units.duration(value, what) or check.number(value, what)
end

---@param call string
---@param sign 1|-1 of the side that meets it
---@param measure any
---@param level any
---@param options any
---@return kperf.Condition
local function threshold(call, sign, measure, level, options)
  level = check_level(level, "the level of " .. call)
  local clear = check.options(options, { clear = check_level }, call).clear or level
  if sign * clear > sign * level then
    check.refuse('option "clear" of ' .. call, (sign > 0 and "at most " or "at least ") .. level, clear)
  end
  return on_value(measure, call, function(value, state)
    state.met = sign * value > sign * (state.met and clear or level)
    return state.met
  end)
end

--- Met while the value is under `level`.
---@param measure kperf.Measure
---@param level number|string
---@param options? kperf.ThresholdOptions
---@return kperf.Condition
function M.below(measure, level, options)
  return threshold("conditions.below", -1, measure, level, options)
end

--- Met while the value is over `level`.
---@param measure kperf.Measure
---@param level number|string
---@param options? kperf.ThresholdOptions
---@return kperf.Condition
function M.above(measure, level, options)
  return threshold("conditions.above", 1, measure, level, options)
end

--- "30%" or 0.3, as a fraction.
---@param value any
---@param what string
---@param most number
---@return number
local function check_share(value, what, most)
  local percent = type(value) == "string" and tonumber(value:match("^(.-)%%%s*$"))
  local share = percent and percent / 100 or value
  if type(share) ~= "number" or not (share > 0 and share < most) then
    check.refuse(
      what,
      most == 1 and "a share between 0 and 1" or "a share above 0",
      value,
      'write "30%" or 0.3'
    )
  end
  return share
end

---@param call string
---@param sign 1|-1
---@param measure any
---@param share any
---@param options any
---@return kperf.Condition
local function against_baseline(call, sign, measure, share, options)
  share = check_share(share, "the share of " .. call, sign < 0 and 1 or math.huge)
  options = check.options(options, { over = units.duration, warmup = check.integer(1) }, call)
  local over, warmup = math.max(options.over or DEFAULT_OVER_NS, 1), options.warmup or DEFAULT_WARMUP
  return on_value(measure, call, function(value, state, row)
    local rows, usual, now = state.rows or 0, state.usual or value, row.time
    local met = rows >= warmup and sign * (value - usual) > share * math.abs(usual)
    -- The plain mean at first, and an exponential one once there is enough to forget.
    local by_age = 1 - math.exp(-math.max(now - (state.time or now), 0) / over)
    local weight = met and by_age * INCIDENT_WEIGHT or math.max(by_age, 1 / (rows + 1))
    state.usual, state.time = usual + weight * (value - usual), now
    state.rows = met and rows or rows + 1
    return met
  end)
end

--- Met while the value is more than `share` under its usual level, which is a moving mean.
---@param measure kperf.Measure
---@param share string|number such as "30%" or 0.3
---@param options? kperf.BaselineOptions
---@return kperf.Condition
function M.drop(measure, share, options)
  return against_baseline("conditions.drop", -1, measure, share, options)
end

--- Met while the value is more than `share` over its usual level.
---@param measure kperf.Measure
---@param share string|number such as "200%" or 2
---@param options? kperf.BaselineOptions
---@return kperf.Condition
function M.rise(measure, share, options)
  return against_baseline("conditions.rise", 1, measure, share, options)
end

--- Shows each row to all the conditions, since each may learn from it.
---@param call string
---@param given any[]
---@param needs_all boolean
---@return kperf.Condition
local function combine(call, given, needs_all)
  local list = check.list_of(check.func)(given[2] == nil and given[1] or given, "each argument of " .. call)
  if #list == 0 then
    check.refuse("the arguments of " .. call, "one or more conditions", "none")
  end
  return function(row, memory)
    local met = 0
    for _, condition in ipairs(list) do
      met = met + (condition(row, memory) and 1 or 0)
    end
    return met >= (needs_all and #list or 1)
  end
end

--- Met while all of the conditions are. They may also come as one list.
---@param ... kperf.Condition|kperf.Condition[]
---@return kperf.Condition
function M.all(...)
  return combine("conditions.all", { ... }, true)
end

--- Met while any of the conditions is.
---@param ... kperf.Condition|kperf.Condition[]
---@return kperf.Condition
function M.any(...)
  return combine("conditions.any", { ... }, false)
end

return M
