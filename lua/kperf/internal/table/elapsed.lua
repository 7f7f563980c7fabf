--- The time that rates are taken over when rows are per thread or process and by intervals. A task
--- has no row for an interval that it slept through, but its rate must count that interval too.
---
--- The time is what all rows of the Table cover, and the source's `idle`: the intervals without any
--- row. That holds only while no row has been dropped, so it goes with the number of rows. A filter
--- or a grouping by tasks leaves the time as it is, and notes it in the statistic `elapsed`.
local native = require("kperf.native.table")
local query = require("kperf.native.query")
local schema = require("kperf.internal.table.schema")

local M = {}

local TASK_KEYS = {}
for key in ("pid tid comm cgroup cpu core cluster socket node"):gmatch("%S+") do
  TASK_KEYS[key] = true
end

--- Whether `t` leaves out sleeping tasks, and `columns` only choose among tasks and not among times.
---@param t kperf.Table
---@param columns string[]
---@return boolean
function M.applies(t, columns)
  for _, name in ipairs(columns) do
    if not TASK_KEYS[name] then
      return false
    end
  end
  local stats = native.stats(t)
  return stats.every ~= nil and tostring(stats.keys):find("[pt]id") ~= nil
end

--- The time that each group's rows cover, whether or not their events were counted.
---@param t kperf.Table
---@param keys string[]
---@return number[]? durations nil if `t` has no rate
local function covered(t, keys)
  local parts, metric = schema.parts(t, keys), nil
  local all_rules = native.rules(t, true)
  for _, rules in ipairs(all_rules) do
    metric = metric or rules.aggregate == "elapsed" and rules.metric or nil
  end
  if not metric then
    return nil
  end
  local computed = { inputs = { "dur" }, value = next }
  table.insert(parts, { name = metric, from = t, rules = { computed = computed } })
  for position, rules in ipairs(all_rules) do
    if rules.metric == metric and (rules.aggregate == "elapsed" or rules.aggregate == "timing") then
      table.insert(parts, { name = rules.name, from = t, position = position, rules = rules })
    end
  end
  local aggregates = { { name = metric, how = "metric", column = metric } }
  return native.numbers(query.group(native.assemble(parts, {}), keys, aggregates), "dur", metric)
end

---@param t kperf.Table
---@return number? ns
local function total(t)
  local stats, size = native.stats(t), native.size(t)
  local noted, rows = tostring(stats.elapsed):match("^(%d+) ns in (%d+) rows$")
  if tonumber(rows) == size then
    return tonumber(noted)
  end
  local time = (covered(t, {}) or {})[1]
  return time and time == time and time + (stats.rows == size and stats.idle or 0) or nil
end

---@param t kperf.Table
---@param time? number
---@return kperf.Table
local function noting(t, time)
  return time and native.with_stats(t, { elapsed = ("%.0f ns in %d rows"):format(time, native.size(t)) }) or t
end

--- `part`, which has some of the tasks of `t`, with the time of `t`.
---@param part kperf.Table
---@param t kperf.Table
---@return kperf.Table
function M.pass_on(part, t)
  return noting(part, total(t))
end

--- For the groups that `keys` make of `t`, in order of their first rows.
---@param groups kperf.Table
---@param t kperf.Table
---@param keys string[]
---@return kperf.Table groups with the time of `t`
---@return number[]? stretches how many times longer that is than what each group's rows cover
function M.stretch(groups, t, keys)
  local time = total(t)
  local stretches = time and covered(t, keys)
  for i, own in ipairs(stretches or {}) do
    assert(stretches)[i] = time / own
  end
  return noting(groups, time), stretches
end

return M
