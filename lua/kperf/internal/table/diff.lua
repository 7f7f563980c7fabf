--- `kperf.diff`: how the shares of keys differ between two Tables.
local build = require("kperf.internal.table.build")
local check = require("kperf.check")
local errors = require("kperf.errors")
local events = require("kperf.internal.table.events")
local native = require("kperf.native.table")
local native_column = require("kperf.native.column")
local query = require("kperf.native.query")
local schema = require("kperf.internal.table.schema")
local significance = require("kperf.internal.table.significance")
local tables = require("kperf.internal.table")

---@class kperf.DiffOptions
---@field weight? string the column to weigh by, as for `t:top`
---@field level? number the chance that any key of an unchanged workload is called significant: 0.01

local M = {}

local DEFAULT_LEVEL = 0.01
-- Past this many rows, runs of one program differ more by the machine's drift than by chance.
local LARGEST_SIZE = 50000
local OWN_COLUMNS = { "a", "b", "delta", "significant" }

--- What says whose address a key is, once it is a plain one.
local ADDRESS_NAMES = { code = { "func", "module" }, data = { "data_symbol" } }

---@param groups kperf.Table
---@param name string
---@return number[] values with 0 for what is missing
local function numbers(groups, name)
  local column, values = groups:has(name) and groups:col(name), {}
  for key = 1, #groups do
    local value = column and column[key]
    values[key] = value and value == value and value or 0
  end
  return values
end

--- A sampled stack or address equals only those of its own source, so each becomes a plain value:
--- a stack its functions, and an address its number, with its names as further keys.
---@param groups kperf.Table
---@param keys string[]
---@return kperf.Table groups
---@return string[] keys
local function with_plain_keys(groups, keys)
  local plain, given, parts = { unpack(keys) }, {}, schema.parts(groups)
  for _, key in ipairs(keys) do
    given[key] = true
  end
  for _, key in ipairs(keys) do
    for _, name in ipairs(ADDRESS_NAMES[schema.column(groups, key).address] or {}) do
      if not given[name] and schema.of(groups).known[name] == "derived" then
        given[name] = true
        table.insert(plain, name)
        table.insert(parts, { name = name, from = groups })
      end
    end
  end
  groups = native.assemble(parts, {})
  for _, key in ipairs(keys) do
    local is_stack = schema.column(groups, key).type == "stack"
    if is_stack or schema.column(groups, key).address then
      groups = groups:with(key, function(row)
        return is_stack and row[key] and tostring(row[key]) or row[key]
      end)
    end
  end
  return groups, plain
end

--- For each key: its rows, their weight, and the sum of their weights' squares, named after `side`.
---@param t kperf.Table
---@param keys string[]
---@param weight? string
---@param side string
---@return kperf.Table groups
---@return string[] keys
local function tally(t, keys, weight, side)
  local counts = schema.counts(t)
  local aggregates = {
    { name = side .. " rows", how = counts and "sum" or "count", column = counts },
    { name = side .. " weight", how = weight and "sum" or "count", column = weight },
  }
  if weight and (not counts or schema.of(t).traits.keys[weight]) then
    table.insert(aggregates, { name = side .. " squares", how = "stddev", column = weight })
  end
  local groups = query.group(t, keys, aggregates)
  local rows, weights = numbers(groups, side .. " rows"), numbers(groups, side .. " weight")
  local squares = numbers(groups, side .. " squares")
  for key, spread in ipairs(squares) do
    squares[key] = rows[key] > 0 and (rows[key] - 1) * spread ^ 2 + weights[key] ^ 2 / rows[key] or 0
  end
  local column = native_column.build(side .. " squares", squares, #groups, "double")
  return with_plain_keys(build.add(groups, side .. " squares", column), keys)
end

---@param groups kperf.Table
---@param side string
---@return kperf.Share[] by key
local function shares(groups, side)
  local weights, squares = numbers(groups, side .. " weight"), numbers(groups, side .. " squares")
  local total, all_squares = 0, 0
  for key, weight in ipairs(weights) do
    total, all_squares = total + weight, all_squares + squares[key]
  end
  local list = {}
  for key, weight in ipairs(weights) do
    local share = total > 0 and weight / total or 0
    list[key] = {
      share = share,
      size = total > 0 and math.min(total ^ 2 / all_squares, LARGEST_SIZE) or 0,
      variance = (squares[key] * (1 - share) ^ 2 + (all_squares - squares[key]) * share ^ 2) / total ^ 2,
    }
  end
  return list
end

---@param a kperf.Table
---@param b kperf.Table
---@param keys string[]
---@param weight? string
---@return kperf.Table groups a row for each key of either
---@return string[] keys its columns
local function line_up(a, b, keys, weight)
  local sides, plain = {}, {}
  for i, t in ipairs({ a, b }) do
    if weight then
      schema.require_number(t, weight, "a weight")
    end
    if events.split(t, weight) and not (" %s "):format(table.concat(keys, " ")):find(" event ") then
      local cause = "kperf.diff cannot add up the periods of several events"
      errors.raise("usage", cause, 'choose one, as in t:where({ event = "cycles" })')
    end
    sides[i], plain[i] =
      tally(t, schema.require_all(t, keys, "the key"), weight or schema.weights(t), OWN_COLUMNS[i])
  end
  local sums = {}
  for i, name in ipairs({ "a weight", "a squares", "b weight", "b squares" }) do
    sums[i] = { name = name, how = "sum", column = name }
  end
  keys = #plain[1] == #plain[2] and plain[1] or keys
  return query.group(tables.concat(sides), keys, sums), keys
end

---@type kperf.Check
local function check_level(value, what)
  return check.number(value, what) > 0 and value < 1 and value or check.refuse(what, "between 0 and 1", value)
end

---@param a any
---@param b any
---@param key any
---@param options any
---@return kperf.Table
function M.diff(a, b, key, options)
  schema.check_table(a, "the first argument of kperf.diff")
  schema.check_table(b, "the second argument of kperf.diff")
  options = check.options(options, { weight = check.string, level = check_level }, "kperf.diff")
  local keys = schema.require_all(a, key or "func", "the key of kperf.diff")
  if #keys == 0 then
    errors.raise("usage", "kperf.diff needs a key", 'as in kperf.diff(a, b, "func")')
  end
  local order = { { name = "delta size", descending = true } }
  for _, name in ipairs(keys) do
    for _, own in ipairs(OWN_COLUMNS) do
      if name == own then
        local cause = ('kperf.diff makes a column "%s" of its own'):format(name)
        errors.raise("usage", cause, "rename the key with t:select")
      end
    end
    table.insert(order, { name = name })
  end

  local groups, columns = line_up(a, b, keys, options.weight)
  local of_a, of_b = shares(groups, "a"), shares(groups, "b")
  local values, chances = { a = {}, b = {}, delta = {}, ["delta size"] = {} }, {}
  for row = 1, #groups do
    values.a[row], values.b[row] = 100 * of_a[row].share, 100 * of_b[row].share
    values.delta[row] = values.b[row] - values.a[row]
    values["delta size"][row] = math.abs(values.delta[row])
    chances[row] = significance.chance(of_a[row], of_b[row])
  end
  local result = native.assemble(schema.parts(groups, columns), {})
  for _, name in ipairs({ "a", "b", "delta", "delta size" }) do
    result = build.add(result, name, native_column.build(name, values[name], #groups, "double"), "%")
  end
  local verdicts = significance.judge(chances, options.level or DEFAULT_LEVEL)
  result = build.add(result, "significant", native_column.build("significant", verdicts, #groups, "boolean"))
  result = query.sort(result, order)
  -- A stack is too wide to stand before the figures.
  local names, last = {}, nil
  for _, name in ipairs(schema.of(result).names) do
    last = name == "stack" and name or last
    names[#names + 1] = name ~= "stack" and name ~= "delta size" and name or nil
  end
  names[#names + 1] = last
  return native.with_origin(native.assemble(schema.parts(result, names), {}), { a, b })
end

--- The two Tables that `t` is the difference of; nil if it is not one.
---@param t kperf.Table
---@return kperf.Table? a
---@return kperf.Table? b
function M.inputs(t)
  local compared = native.origin(t) or {}
  return compared[1], compared[2]
end

return M
