--- Turns the conditions of `t:where` into what C tests.
local address = require("kperf.internal.address")
local check = require("kperf.check")
local elapsed = require("kperf.internal.table.elapsed")
local errors = require("kperf.errors")
local ffi = require("ffi")
local native = require("kperf.native.table")
local query = require("kperf.native.query")
local schema = require("kperf.internal.table.schema")
local units = require("kperf.internal.units")
local view = require("kperf.internal.table.view")

local uint64, int64 = ffi.typeof("uint64_t"), ffi.typeof("int64_t")
local OPERATORS = { "min", "max", "match", "except" }
local STACK_OPERATORS = { "contains", "match", "except" }

local M = {}

--- Whether conditions test strings: the column's own, or the functions on its stacks.
---@param column kperf.native.Column
---@return boolean
local function has_names(column)
  return column.type == "text" or column.type == "stack"
end

---@type kperf.Check
local function parse_address(value, what)
  local parsed = address.parse(value)
  if parsed then
    return parsed
  elseif
    address.is_64_bit(value)
    or type(value) == "number" and value % 1 == 0 and value >= 0 and value <= 2 ^ 53
  then
    return ffi.cast(uint64, value)
  end
  check.refuse(what, "an address", value, 'give a uint64_t, or text such as "0xffffffff81000000"')
end

--- A value to compare with a column: text with a unit becomes a number.
---@param column kperf.native.Column
---@param value any
---@param what string
---@return any
function M.operand(column, value, what)
  if has_names(column) then
    return check.string(value, what)
  elseif column.type == "boolean" then
    return check.boolean(value, what) and 1 or 0
  elseif column.type == "address" then
    return parse_address(value, what)
  elseif type(value) == "string" and column.unit == "ns" then
    return units.duration(value, what)
  elseif type(value) == "string" and column.unit == "bytes" then
    return units.size(value, what)
  elseif address.is_64_bit(value) then
    return value
  elseif check.number(value, what) ~= value then
    check.refuse(what, "a number", "NaN", "NaN equals nothing; t:where(fn) can find it")
  end
  return value
end

--- The condition that a number or address lies within one of the pairs in `bounds`.
---@param name string
---@param column kperf.native.Column
---@param bounds any[] an open end is infinite
---@return kperf.native.Condition
local function within(name, column, bounds)
  local exact = column.type == "address"
  if column.type == "int64" or column.type == "uint64" then
    for _, bound in ipairs(bounds) do
      exact = exact or type(bound) == "cdata"
    end
  end
  local lowest = column.type == "int64" and int64(-2 ^ 63) or uint64(0)
  local highest = lowest - 1
  local converted = {}
  for i = 1, #bounds, 2 do
    local low, high = bounds[i], bounds[i + 1]
    if not exact then
      low, high = tonumber(low), tonumber(high)
    elseif tonumber(low) > tonumber(highest) or tonumber(high) < tonumber(lowest) then
      low = nil
    else
      low = tonumber(low) < tonumber(lowest) and lowest
        or type(low) == "number" and lowest * 0 + math.ceil(low)
        or low
      high = tonumber(high) > tonumber(highest) and highest
        or type(high) == "number" and lowest * 0 + math.floor(high)
        or high
    end
    if type(low) ~= "nil" then
      table.insert(converted, low)
      table.insert(converted, high)
    end
  end
  return { name = name, bounds = converted, exact = exact }
end

---@param name string
---@param column kperf.native.Column
---@param values any one or a list
---@param what string
---@return kperf.native.Condition
local function one_of(name, column, values, what)
  local operands = check.list_of(function(item)
    return M.operand(column, item, what)
  end)(values, what)
  if column.type == "text" then
    return { name = name, texts = operands }
  end
  local set, bounds = {}, {}
  for i, value in ipairs(operands) do
    set[value], bounds[2 * i - 1], bounds[2 * i] = true, value, value
  end
  if column.type ~= "stack" then
    return within(name, column, bounds)
  end
  return {
    name = name,
    accepts = function(text)
      return set[text]
    end,
  }
end

---@param name string
---@param column kperf.native.Column
---@param wanted { min: any, max: any }
---@param what string
---@return kperf.native.Condition
local function between(name, column, wanted, what)
  local min = type(wanted.min) ~= "nil" and M.operand(column, wanted.min, "min of " .. what)
  local max = type(wanted.max) ~= "nil" and M.operand(column, wanted.max, "max of " .. what)
  if column.type ~= "text" then
    return within(name, column, { min or -math.huge, max or math.huge })
  end
  return {
    name = name,
    accepts = function(text)
      return text >= (min or text) and text <= (max or text)
    end,
  }
end

---@param name string
---@param column kperf.native.Column
---@param pattern any
---@param what string
---@return kperf.native.Condition
local function matching(name, column, pattern, what)
  check.string(pattern, "match of " .. what)
  if not has_names(column) then
    errors.raise(
      "usage",
      ('match needs text, but "%s" is a column of type %s'):format(name, column.type),
      "use min and max"
    )
  end
  return {
    name = name,
    accepts = function(text)
      local ok, found = pcall(string.match, text, pattern)
      if not ok then
        errors.raise(
          "usage",
          ('"%s" is no Lua pattern: %s'):format(pattern, found),
          "put % before any of ^$()%.[]*+-?"
        )
      end
      return found
    end,
  }
end

---@param wanted any
---@return boolean
local function has_operators(wanted)
  for key in pairs(type(wanted) == "table" and wanted or {}) do
    if type(key) == "string" then
      return true
    end
  end
  return false
end

---@param t kperf.Table
---@param name string
---@param wanted any
---@return kperf.native.Condition[] conditions all of which must hold
local function conditions_on(t, name, wanted)
  local column, what = schema.column(t, name), ('the condition on "%s"'):format(name)
  local is_stack = column.type == "stack"
  if is_stack and not (has_operators(wanted) and wanted[1] == nil) then
    local remedy = ('write { %s = { contains = "main" } }'):format(name)
    errors.raise("usage", ("%s needs contains, match or except"):format(what), remedy)
  elseif not has_operators(wanted) then
    return { one_of(name, column, wanted, what) }
  end
  local conditions, listed = {}, {}
  for key, value in pairs(wanted) do
    if type(key) == "number" then
      listed[key] = value
    elseif key == "match" then
      table.insert(conditions, matching(name, column, value, what))
    elseif key == "contains" and is_stack then
      table.insert(conditions, one_of(name, column, value, "contains of " .. what))
    elseif key == "except" then
      local excluded =
        conditions_on(t, name, is_stack and not has_operators(value) and { contains = value } or value)
      if #excluded > 1 then
        errors.raise("usage", ("except in %s has several tests"):format(what), "call t:where once for each")
      end
      excluded[1].negated = not excluded[1].negated
      table.insert(conditions, excluded[1])
    elseif is_stack or key ~= "min" and key ~= "max" then
      errors.unknown("condition", key, is_stack and STACK_OPERATORS or OPERATORS)
    end
  end
  if type(wanted.min) ~= "nil" or type(wanted.max) ~= "nil" then
    table.insert(conditions, between(name, column, wanted, what))
  end
  if next(listed) then
    table.insert(conditions, one_of(name, column, listed, what))
  end
  return conditions
end

--- The periods of several events have no unit. Those of clocks alone are a duration again.
---@param t kperf.Table whose rows were chosen by `event`
---@return kperf.Table
local function with_period_unit(t)
  local is_bare = schema.has_number(t, "period") and not schema.column(t, "period").unit
  if not is_bare or schema.column(t, "event").type ~= "text" or native.size(t) == 0 then
    return t
  end
  for row in view.rows(query.group(t, { "event" }, {})) do
    if not units.is_clock(row.event or "") then
      return t
    end
  end
  return schema.with_units(t, { period = "ns" })
end

---@param t kperf.Table
---@param test table<string, any>|fun(row: kperf.Row): any
---@return kperf.Table
function M.where(t, test)
  if type(test) == "function" then
    local kept, count, number = {}, 0, 0
    for row in view.rows(t) do
      number = number + 1
      if test(row) then
        count = count + 1
        kept[count] = number
      end
    end
    return native.gather(t, kept)
  elseif type(test) ~= "table" then
    check.refuse(
      "the argument of t:where",
      "a table of conditions or a function",
      test,
      'as in t:where({ comm = "xz" })'
    )
  end

  local conditions, names = {}, {}
  for name, wanted in pairs(test) do
    table.insert(names, name)
    -- A column without any value says nothing of its type.
    if not native.has_values(t, schema.require(t, name)) then
      local only_excepts = has_operators(wanted) and next(wanted) == "except" and not next(wanted, "except")
      table.insert(conditions, { name = name, bounds = {}, accepts = tostring, negated = only_excepts })
    else
      for _, condition in ipairs(conditions_on(t, name, wanted)) do
        table.insert(conditions, condition)
      end
    end
  end
  local kept = query.where(t, conditions)
  kept = test.event and with_period_unit(kept) or kept
  return elapsed.applies(t, names) and elapsed.pass_on(kept, t) or kept
end

return M
