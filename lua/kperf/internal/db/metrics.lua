--- Gives loaded Tables back what `group` needs: how to add columns up, and to work metrics out.
local check = require("kperf.check")
local formulas = require("kperf.internal.directory.formula")
local format = require("kperf.internal.db.format")
local host = require("kperf.native.host")
local internal = require("kperf.internal.table.internal")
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

---@param column kperf.StoredColumn
---@param rules kperf.native.Rules
---@return kperf.native.Part
local function part_of(column, rules)
  return { name = column.name, column = format.slots(column)[1], rules = rules }
end

--- The columns of a source with their rules, as parts of a Table that has a column for each slot.
--- That Table is for the caller to set as the `from` of each.
---@param source kperf.StoredSource
---@return kperf.native.Part[]
function M.parts(source)
  local owned, parts, time = {}, {}, format.by_name(source).time
  for _, column in ipairs(source.columns) do
    local metric = column.input_of or column.timing_of
    if metric then
      owned[metric] = owned[metric] or { inputs = {} }
      table.insert(owned[metric], column)
      owned[metric].inputs[#owned[metric].inputs + 1] = column.input_of and column.name or nil
    end
  end
  for _, name in
    ipairs(format.column_of_type(source, "data", "addr") and check.sorted_keys(format.DATA_TYPES) or {})
  do
    table.insert(parts, { name = name, column = name, rules = { hidden = true } })
  end
  for _, column in ipairs(source.columns) do
    local own = not column.hidden and owned[column.name] or { inputs = {} }
    if not (column.input_of or column.timing_of) then
      table.insert(
        parts,
        part_of(column, {
          hidden = column.hidden,
          aggregate = column.aggregate,
          is_key = column.is_key,
          counted = source.counted,
          computed = own[1] and computed_for(column, own.inputs) or nil,
        })
      )
    end
    for _, hidden in ipairs(own) do
      local rules =
        internal.input_rules(column.name, hidden.name, hidden.timing_of and "timing" or hidden.aggregate)
      table.insert(parts, part_of(hidden, rules))
      -- Without a timing of its own, a metric goes by the rows' `time`.
      if rules.aggregate == "elapsed" and time and #own == #own.inputs then
        table.insert(parts, part_of(time, internal.input_rules(column.name, "time", "timing")))
      end
    end
  end
  return parts
end

return M
