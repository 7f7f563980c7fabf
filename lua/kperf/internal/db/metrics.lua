--- Gives loaded Tables back what `group` needs: how to add columns up, and to work metrics out.
local formulas = require("kperf.internal.directory.formula")
local host = require("kperf.native.host")
local lookup = require("kperf.internal.directory.lookup")

local M = {}

local NAN = 0 / 0

--- A file holds no Lua, so a script's own metric is taken from the script that reads it.
---@param column kperf.StoredColumn
---@param inputs string[]
---@return string[]? keys what its function calls each input
---@return function? value
local function scripts_metric(column, inputs)
  local metric, is_scripts
  if column.metric then
    metric, is_scripts = lookup.metric(column.metric)
  end
  if metric and is_scripts and #metric.events + 1 == #inputs then
    return { "dur", unpack(metric.events) }, metric.value
  end
end

---@param column kperf.StoredColumn
---@param inputs string[]
---@return kperf.Computed
local function computed_for(column, inputs)
  local keys, value
  if column.formula then
    value = select(2, formulas.compile(column.formula, function() end))
  end
  local computed = { inputs = inputs, unit = column.unit, metric = column.metric, formula = column.formula }
  function computed.value(given)
    if not value then
      keys, value = scripts_metric(column, inputs)
    end
    if not value then
      host.warn(
        ('"%s" is NaN in groups and sums: it was worked out by the script that saved it\n  %s'):format(
          column.name,
          "define the same metric in this script, with kperf.directory():add_metric"
        )
      )
      return NAN
    end
    local counts = {}
    for position, input in ipairs(inputs) do
      counts[keys and keys[position] or tostring(position)] = given[input]
    end
    return value(counts)
  end
  return computed
end

---@param source kperf.StoredSource
---@return kperf.Traits
function M.traits(source)
  local traits, inputs = { computed = {}, defaults = {}, counted = source.counted }, {}
  for _, column in ipairs(source.columns) do
    traits.defaults[column.name] = traits.defaults[column.name] or column.aggregate
    if column.input_of then
      inputs[column.input_of] = inputs[column.input_of] or {}
      table.insert(inputs[column.input_of], column.name)
    end
  end
  for _, column in ipairs(source.columns) do
    if inputs[column.name] and not column.hidden then
      traits.computed[column.name] = computed_for(column, inputs[column.name])
    end
  end
  return traits
end

return M
