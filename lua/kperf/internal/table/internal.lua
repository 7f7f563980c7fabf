--- What the sources add to the Tables that they hand out. Each function gives a new Table that
--- shares the columns of the old one.
local build = require("kperf.internal.table.build")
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
  local merged = native.stats(t)
  for name, value in pairs(stats) do
    merged[name] = value
  end
  return schema.inherit(native.assemble(schema.parts(t), merged), t)
end

--- Sets units. `print` knows "ns", "bytes", "%" and "share" (a fraction of 1); "" is none.
---@param t kperf.Table
---@param units table<string, string> by column
---@return kperf.Table
function M.with_units(t, units)
  local parts = schema.parts(t)
  for _, part in ipairs(parts) do
    part.unit = units[part.name]
  end
  return schema.inherit(schema.assemble(t, parts), t)
end

--- Says what `t:group` does with columns unasked, as in `{ cycles = "sum", coverage = "min" }`.
---@param t kperf.Table
---@param defaults table<string, string>
---@return kperf.Table
function M.with_defaults(t, defaults)
  local result = schema.assemble(t, schema.parts(t))
  local traits = schema.merge_traits(result, { t })
  for name, how in pairs(defaults) do
    traits.defaults[schema.require(t, name)] = how
  end
  return result
end

--- Adds a column that is worked out from others, such as a metric from its events. `value` gets
--- the inputs by name, with NaN for a missing one; nil or an infinity from it becomes NaN.
---
--- `t:group` and `t:sum` work the column out anew, from the sums of the inputs (or what
--- `with_defaults` says) over the rows that have them all. That holds after `where`, `sort`,
--- `head`, `join` and `concat`, and after a `select` that leaves the inputs out.
---@param t kperf.Table
---@param name string
---@param computed kperf.Computed
---@return kperf.Table
function M.with_computed(t, name, computed)
  local parts = schema.parts(t)
  for _, input in ipairs(computed.inputs) do
    table.insert(
      parts,
      { name = schema.hidden_name(name, input), from = t, column = schema.require(t, input) }
    )
  end
  local inputs = schema.inherit(schema.assemble(t, parts), t)
  local result = build.add(inputs, name, group.compute(inputs, name, computed), computed.unit)
  schema.of(result).traits.computed[name] = computed
  return result
end

--- Makes of further rows what `model` was made into, in one step: the same columns in the same
--- order, with the computed ones worked out. A source that is read often saves most of its cost so.
---@param model kperf.Table
---@return fun(rows: kperf.Table): kperf.Table
function M.shaped_like(model)
  local compute, own = group.compute, schema.of(model)
  local traits, inputs, parts = own.traits, {}, {}
  for name, computed in pairs(traits.computed) do
    for _, input in ipairs(computed.inputs) do
      inputs[schema.hidden_name(name, input)] = input
    end
  end
  for i, name in ipairs(own.stored) do
    parts[i] = { name = name, column = inputs[name], unit = (traits.computed[name] or {}).unit }
  end
  return function(rows)
    for _, part in ipairs(parts) do
      local computed = traits.computed[part.name]
      part.from = computed and compute(rows, part.name, computed, true) or rows
    end
    return schema.adopt(native.assemble(parts, {}), own)
  end
end

return M
