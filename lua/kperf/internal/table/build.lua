--- Tables made of Lua values.
local address = require("kperf.internal.address")
local check = require("kperf.check")
local errors = require("kperf.errors")
local ffi = require("ffi")
local named_stack = require("kperf.native.named_stack")
local native = require("kperf.native.table")
local native_column = require("kperf.native.column")
local schema = require("kperf.internal.table.schema")

local uint64, int64 = ffi.typeof("uint64_t"), ffi.typeof("int64_t")

-- These have a unit by their names, as in every source.
local UNITS = { time = "ns", dur = "ns" }

local M = {}

---@param value any
---@return kperf.ColumnType?
local function type_of(value)
  local lua_type = type(value)
  if lua_type == "number" then
    return value % 1 == 0 and math.abs(value) < 2 ^ 63 and "int64" or "double"
  elseif lua_type == "cdata" then
    return ffi.istype(uint64, value) and "address" or ffi.istype(int64, value) and "int64" or nil
  elseif lua_type == "string" then
    return "text"
  end
  return lua_type == "boolean" and "boolean" or getmetatable(value) == "kperf.Stack" and "stack" or nil
end

local KINDS = {
  boolean = "a boolean",
  int64 = "a number",
  double = "a number",
  address = "an address",
  text = "a string",
  stack = "a stack",
}

--- A Table of one column, of the type that holds all `values`.
---@param name string
---@param values any[] with nil for a missing one
---@param count integer
---@return kperf.Table
function M.column(name, values, count)
  local common
  for row = 1, count do
    local value = values[row]
    local own = type_of(value)
    if not own and type(value) ~= "nil" then
      check.refuse(('"%s" in row %d'):format(name, row), "a number, string, boolean, address or stack", value)
    elseif own and own ~= common then
      if common == nil or common == "int64" and (own == "double" or own == "address") then
        common = own
      elseif not (own == "int64" and (common == "double" or common == "address")) then
        errors.raise(
          "usage",
          ('"%s" is %s in row %d, but %s in an earlier row'):format(name, KINDS[own], row, KINDS[common]),
          "a column holds one kind of value, and nil where there is none"
        )
      end
    end
  end
  if common == "double" then
    for row = 1, count do
      values[row] = tonumber(values[row])
    end
  end
  return native_column.build(name, values, count, common or "int64")
end

---@param rows table[]
---@return string[]
local function names_in(rows)
  local found = {}
  for number, row in ipairs(rows) do
    for name in pairs(row) do
      if type(name) ~= "string" then
        errors.raise(
          "usage",
          ("row %d has a value without a name"):format(number),
          'write { { x = 1 } }, or name the columns: kperf.table({ { 1 } }, { "x" })'
        )
      end
      found[name] = true
    end
  end
  return check.sorted_keys(found)
end

---@param rows table[]
---@param names? string[]
---@return kperf.Table
function M.from_rows(rows, names)
  local plain = {}
  for number, row in
    ipairs(check.list_of(check.table)(check.table(rows, "the rows"), "each row of kperf.table"))
  do
    plain[number] = getmetatable(row) == "kperf.Row" and not names and row:copy() or row
  end
  local given = names or names_in(plain)
  if #plain > 0 and type(given) == "table" and #given == 0 then
    errors.raise("usage", "these rows have no columns", "give a row a value, or name the columns")
  end

  for number, row in ipairs(plain) do
    if type(given) == "table" and type(rawget(row, #given + 1)) ~= "nil" and not getmetatable(row) then
      errors.raise("usage", ("row %d has more values than there are names"):format(number), "name them all")
    end
  end

  local parts, seen = {}, {}
  for position, name in ipairs(check.list_of(schema.check_name)(given, "the names of kperf.table")) do
    if seen[name] then
      errors.raise("usage", ('"%s" is twice in the names of kperf.table'):format(name), "give it once")
    end
    seen[name] = true
    local values = {}
    for number, row in ipairs(plain) do
      local value = row[name]
      if type(value) == "nil" then
        value = rawget(row, position)
      end
      values[number] = value
    end
    local column = M.column(name, values, #plain)
    parts[position] = {
      name = name,
      from = column,
      unit = schema.has_number(column, name) and UNITS[name] or nil,
      rules = {},
    }
  end
  return native.assemble(parts, {})
end

---@type kperf.Check
local function check_name(value, what)
  return check.c_string(value, what) ~= "" and value or check.refuse(what, "a name", value)
end

---@type kperf.Check
local function check_address(value, what)
  return address.is_64_bit(value) and value or check.integer(0, 2 ^ 53)(value, what)
end

local FRAME = {
  func = check_name,
  module = check_name,
  file = check.c_string,
  line = check.integer(0, 2 ^ 31 - 1),
  inlined = check.boolean,
  kernel = check.boolean,
  lang = check.one_of({ "python", "lua", "java" }),
  ip = check_address,
  vaddr = check_address,
}

-- A .db file with a deeper stack counts as damaged.
local MAX_FRAMES = 32768

local check_frames = check.list_of(function(frame, what)
  if type(frame) ~= "table" then
    return check_name(frame, what)
  end
  check_name(frame.func, "the `func` of " .. what)
  return check.options(frame, FRAME, "a frame")
end)

---@param frames any names or frames, innermost first
---@return kperf.Stack
function M.stack(frames)
  if #check.table(frames, "the argument of kperf.stack") > MAX_FRAMES then
    errors.raise("usage", ("a stack has at most %d frames"):format(MAX_FRAMES), "leave out the outermost")
  end
  return named_stack.from_frames(check_frames(frames, "each frame of kperf.stack"))
end

--- `t` with the column of `column`, which replaces one of its name.
---@param t kperf.Table
---@param name string
---@param column kperf.Table
---@param unit? string
---@return kperf.Table
function M.add(t, name, column, unit)
  local parts = schema.parts(t)
  unit = unit or schema.has_number(column, name) and UNITS[name] or nil
  table.insert(parts, { name = name, from = column, unit = unit, rules = {} })
  return schema.assemble(t, parts)
end

--- `t` with a column that has `value` in each row.
---@param t kperf.Table
---@param name string
---@param value any
---@param unit? string
---@return kperf.Table
function M.constant(t, name, value, unit)
  return M.add(t, name, native_column.repeated(name, M.column(name, { value }, 1), #t), unit)
end

--- Joins Tables end to end.
---@param list kperf.Table[]
---@return kperf.Table
function M.concat(list)
  local what = "the argument of kperf.concat"
  list = check.list_of(schema.check_table)(check.table(list, what), "each item of " .. what)
  return native.concat(list)
end

return M
