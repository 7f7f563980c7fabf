--- `t:group`: aggregates as scripts spell them, and columns that are worked out anew.
local check = require("kperf.check")
local elapsed = require("kperf.internal.table.elapsed")
local errors = require("kperf.errors")
local native = require("kperf.native.table")
local native_column = require("kperf.native.column")
local query = require("kperf.native.query")
local schema = require("kperf.internal.table.schema")
local view = require("kperf.internal.table.view")

local NAN = 0 / 0
local FUNCTIONS = { "sum", "min", "max", "mean", "stddev", "distinct", "median", "count", "p50", "p99" }
local PERCENTS = { min = 0, median = 50, max = 100 }
local PLAIN = { sum = true, mean = true, stddev = true, distinct = true }

local M = {}

---@param name string of the result
---@param how string such as "sum" or "p99"
---@param column string
---@return kperf.native.Aggregate
local function aggregate(name, how, column)
  how = how == "avg" and "mean" or how
  local percent = PERCENTS[how] or tonumber(how:match("^p(%d+%.?%d*)$"))
  if percent and percent > 100 then
    errors.raise(
      "usage",
      ("there is no percentile %s"):format(how),
      "they go up to p100; write p99.9 with its point"
    )
  elseif not percent and not PLAIN[how] then
    errors.unknown("aggregate", how, FUNCTIONS)
  end
  return { name = name, how = percent and "percentile" or how, column = column, percent = percent }
end

---@param t kperf.Table
---@param name string
---@param text any such as "p99(dur)"
---@return kperf.native.Aggregate
local function parse(t, name, text)
  local what = ('the aggregate "%s"'):format(name)
  local how, column = check.string(text, what):match("^%s*([%w.]+)%s*%(%s*(.-)%s*%)%s*$")
  if schema.of(t).traits.computed[text] then
    how, column = "sum", text
  elseif not how then
    check.refuse(what, "a function of a column", text, 'as in "sum(period)" or "p99(dur)"')
  end
  how = how:lower()
  if how == "count" then
    if column ~= "" and column ~= "*" then
      check.refuse(what, '"count()"', text, ('"distinct(%s)" counts different values'):format(column))
    end
    return { name = name, how = "count" }
  end
  local parsed = aggregate(name, how, column)
  if parsed.how == "distinct" or parsed.how == "percentile" and schema.column(t, column).type ~= "stack" then
    schema.require(t, column)
  else
    schema.require_number(t, column, how)
  end
  return parsed
end

--- What to work out for each group, in the order of the result's columns.
---@param t kperf.Table
---@param keys string[]
---@param asked table<string, string>
---@return kperf.native.Aggregate[]
local function plan(t, keys, asked)
  local own, taken, list = schema.of(t), {}, {}
  for name in pairs(asked) do
    schema.check_name(name, 'each name of an aggregate, as in { total = "sum(period)" },')
  end
  for _, key in ipairs(keys) do
    if asked[key] then
      errors.raise(
        "usage",
        ('"%s" is both a key and an aggregate'):format(key),
        "give the aggregate another name"
      )
    end
    taken[key] = true
  end

  local size = taken.count and "rows" or "count"
  if not asked[size] and not taken[size] then
    local counts = size == "count" and schema.counts(t) or nil
    list[1] = { name = size, how = counts and "sum" or "count", column = counts }
    taken[size] = true
  end
  for _, name in ipairs(own.names) do
    local how = own.traits.computed[name] and "sum" or own.traits.defaults[name]
    if how and not taken[name] and not asked[name] then
      table.insert(list, aggregate(name, how, name))
    end
  end
  for _, name in ipairs(check.sorted_keys(asked)) do
    table.insert(list, parse(t, name, asked[name]))
  end
  return list
end

--- The column `name` for each row of `t`, from its inputs.
---@param t kperf.Table
---@param name string
---@param computed kperf.Computed
---@param plain? boolean the inputs are visible columns, and not yet its own
---@param stretches? number[] what each row's `dur` is multiplied by
---@return kperf.Table
function M.compute(t, name, computed, plain, stretches)
  local names, inputs, values = computed.inputs, {}, {}
  for i, input in ipairs(names) do
    inputs[i] = native.numbers(t, input, not plain and name or nil)
  end
  local size = native.size(t)
  for row = 1, size do
    local given = {}
    for i, input in ipairs(names) do
      given[input] = inputs[i][row]
    end
    if stretches and given.dur then
      given.dur = given.dur * stretches[row]
    end
    local value = computed.value(given)
    values[row] = value and math.abs(value) < math.huge and value or NAN
  end
  return native_column.build(name, values, size, "double")
end

--- `t`, in which the first of the stacks that print alike stands for all of them. A ranking by stacks
--- groups this, since its reader could not tell them apart. It is `t` itself if no key is a stack.
---@param t kperf.Table
---@param keys string[]
---@return kperf.Table
function M.merge_alike(t, keys)
  local parts
  for _, key in ipairs(keys) do
    if schema.of(t).known[key] == "stored" and schema.column(t, key).type == "stack" then
      parts = parts or schema.parts(t)
      table.insert(parts, { name = key, from = t, values = query.merge_alike(t, key) })
    end
  end
  return parts and schema.assemble(t, parts) or t
end

--- Groups in order of their first rows.
---@param t kperf.Table
---@param keys string[]
---@param wanted kperf.native.Aggregate[]
---@return kperf.Table
function M.run(t, keys, wanted)
  local list, metrics = {}, {}
  for i, each in ipairs(wanted) do
    metrics[each.name] = each.how == "sum" and native.computed(t, assert(each.column)) or nil
    list[i] = metrics[each.name] and { name = each.name, how = "metric", column = each.column } or each
  end
  local groups = query.group(t, keys, list)
  if not next(metrics) then
    return groups
  end
  local stretches
  if elapsed.applies(t, keys) then
    groups, stretches = elapsed.stretch(groups, t, keys)
  end
  local parts = schema.parts(groups)
  for _, part in ipairs(parts) do
    local computed = metrics[part.name]
    if computed then
      part.values, part.unit = M.compute(groups, part.name, computed, false, stretches), computed.unit
    end
  end
  return schema.assemble(groups, parts)
end

---@param t kperf.Table
---@param keys any
---@param aggregates any
---@return kperf.Table
function M.group(t, keys, aggregates)
  keys = schema.require_all(t, keys, "the keys of t:group")
  local groups = M.run(t, keys, plan(t, keys, check.table(aggregates or {}, "the aggregates of t:group")))
  local order = {}
  for i, key in ipairs(keys) do
    order[i] = { name = key }
  end
  return query.sort(groups, order)
end

--- The sum of a column over all rows.
---@param t kperf.Table
---@param name any
---@return number
function M.sum(t, name)
  schema.require_number(t, name, "sum")
  return #t > 0 and view.column(M.run(t, {}, { aggregate("sum", "sum", name) }), "sum")[1] or 0
end

return M
