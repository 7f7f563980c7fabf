--- What the sources add to the Tables that they hand out. Each function gives a new Table that
--- shares the columns of the old one.
local group = require("kperf.internal.table.group")
local native = require("kperf.native.table")
local schema = require("kperf.internal.table.schema")

require("kperf.internal.table")

local M = {}

--- Adds or replaces statistics. Only numbers and strings are kept.
---@param t kperf.Table
---@param stats table<string, any>
---@return kperf.Table
function M.with_stats(t, stats)
  return native.with_stats(t, stats)
end

M.with_units = schema.with_units

--- Says what `t:group` does with columns unasked, as in `{ cycles = "sum", coverage = "min" }`.
---@param t kperf.Table
---@param defaults table<string, string>
---@return kperf.Table
function M.with_defaults(t, defaults)
  local parts = schema.parts(t)
  for name, how in pairs(defaults) do
    table.insert(parts, { name = schema.require(t, name), from = t, rules = { aggregate = how } })
  end
  return schema.assemble(t, parts)
end

--- The rules of a hidden input of `metric`. A `dur` stands for the time that its rows cover.
---@param metric string
---@param input string
---@param aggregate? string
---@return kperf.native.Rules
function M.input_rules(metric, input, aggregate)
  return { hidden = true, metric = metric, aggregate = input == "dur" and "elapsed" or aggregate }
end

--- Appends the parts of the metric `name`, whose inputs are columns of `t`.
---@param parts kperf.native.Part[]
---@param t kperf.Table
---@param name string
---@param computed kperf.Computed
---@return kperf.native.Part own the one whose `from` must be set to its values
local function add_metric(parts, t, name, computed)
  local own = { name = name, from = t, unit = computed.unit, rules = { computed = computed } }
  table.insert(parts, own)
  for _, input in ipairs(computed.inputs) do
    local rules = M.input_rules(name, schema.require(t, input), schema.of(t).traits.defaults[input])
    table.insert(parts, { name = input, from = t, rules = rules })
    if rules.aggregate == "elapsed" and schema.has_number(t, "time") then
      table.insert(parts, { name = "time", from = t, rules = M.input_rules(name, "time", "timing") })
    end
  end
  return own
end

--- Adds a column that is worked out from others, such as a metric from its events. `value` gets
--- the inputs by name, with NaN for a missing one; nil or an infinity from it becomes NaN.
---
--- `t:group` and `t:sum` work the column out anew, from the sums of the inputs (or what
--- `with_defaults` says) over the rows that have them all, and from the time that they cover if
--- `dur` is an input. That holds after `where`, `sort`,
--- `head`, `join` and `concat`, and after a `select` that leaves the inputs out.
---@param t kperf.Table
---@param name string
---@param computed kperf.Computed
---@return kperf.Table
function M.with_computed(t, name, computed)
  local parts = schema.parts(t)
  add_metric(parts, t, name, computed).from = group.compute(t, name, computed, true)
  return schema.assemble(t, parts)
end

--- Makes of further rows what `model` was made into, in one step: the same columns in the same
--- order, with the computed ones worked out. A source that is read often saves most of its cost so.
---@param model kperf.Table
---@return fun(rows: kperf.Table): kperf.Table
function M.shaped_like(model)
  local parts, metrics = {}, {}
  for _, rules in ipairs(native.rules(model)) do
    local name = assert(rules.name)
    if rules.computed then
      metrics[add_metric(parts, model, name, rules.computed)] = rules.computed
    else
      table.insert(parts, { name = name, from = model, rules = rules })
    end
  end
  return function(rows)
    for _, part in ipairs(parts) do
      part.from = metrics[part] and group.compute(rows, part.name, metrics[part], true) or rows
    end
    return native.assemble(parts, {})
  end
end

return M
