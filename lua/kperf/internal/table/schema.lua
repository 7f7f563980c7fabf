--- Reads a Table's schema, which is held in C, and checks arguments against it.
local check = require("kperf.check")
local errors = require("kperf.errors")
local native = require("kperf.native.table")

--- A column that grouping works out anew from others.
---@class kperf.Computed
---@field inputs string[]
---@field value fun(inputs: table<string, number>): number?
---@field unit? string
---@field formula? string the same as text, which a file can hold: `[1]` is the first input
---@field metric? string its name in the directory

--- The rules of its visible columns, by name.
---@class kperf.Traits
---@field computed table<string, kperf.Computed>
---@field defaults table<string, string> what `group` does with a column unasked, such as "sum"
---@field keys table<string, boolean> those whose value holds for each of a row's `count` rows
---@field counted? boolean whether `count` says how many rows a row stands for; nil if nothing said

--- What has been read of a Table so far. It is only a cache: changing it changes no Table.
---@class kperf.Schema
---@field size integer
---@field names string[]
---@field known table<string, "stored"|"derived"> by name
---@field columns table<string, kperf.native.Column>
---@field traits kperf.Traits
---@field table kperf.Table
---@field readers table<string, fun(row: integer): any>
---@field views table<string, kperf.Column>
---@field row_class? table

local M = {}

local NUMBERS = { int32 = true, int64 = true, uint64 = true, double = true }

--- Reads `traits` when they are first wanted: most Tables are never asked.
local LAZY = {}

---@param schema kperf.Schema
---@param key string
---@return kperf.Traits?
function LAZY.__index(schema, key)
  if key ~= "traits" then
    return nil
  end
  ---@type kperf.Traits
  local traits = { computed = {}, defaults = {}, keys = {} }
  for _, rules in ipairs(native.rules(schema.table)) do
    local name = assert(rules.name)
    traits.computed[name], traits.defaults[name], traits.keys[name] =
      rules.computed, rules.aggregate, rules.is_key
    if name == "count" then
      traits.counted = rules.counted
    end
  end
  schema.traits = traits
  return traits
end

---@param value any
---@return boolean
function M.is_table(value)
  return type(value) == "userdata" and getmetatable(value) == "kperf.Table"
end

---@type kperf.Check
function M.check_table(value, what)
  if not M.is_table(value) then
    check.refuse(what, "a Table", value, "a source gives one with :collect(); kperf.table(rows) builds one")
  end
  return value
end

--- A name for a new column.
---@type kperf.Check
function M.check_name(value, what)
  if check.c_string(value, what) == "" then
    check.refuse(what, "a name", value)
  end
  return value
end

---@param t kperf.Table
---@return kperf.Schema
function M.of(t)
  if not M.is_table(t) then
    check.refuse("the object of this method", "a Table", t, "call a method with a colon, as in t:print()")
  end
  local schema = debug.getfenv(t)
  if not schema.size then
    local names, derived = native.names(t)
    schema.table, schema.names, schema.known = t, names, {}
    schema.columns, schema.readers, schema.views = {}, {}, {}
    for _, name in ipairs(derived) do
      schema.known[name] = "derived"
    end
    for _, name in ipairs(names) do
      schema.known[name] = "stored"
    end
    schema.size = native.size(t)
    setmetatable(schema, LAZY)
  end
  return schema
end

--- Raises unless `t` has the column, stored or derived.
---@param t kperf.Table
---@param name any
---@return string name
function M.require(t, name)
  local known = M.of(t).known
  if not known[name] then
    errors.unknown("column", check.string(name, "a column's name"), check.sorted_keys(known))
  end
  return name
end

--- One name or a list, each of a column of `t`.
---@param t kperf.Table
---@param names any
---@param what string
---@return string[]
function M.require_all(t, names, what)
  local list, seen = check.list_of(check.string)(names, what), {}
  for _, name in ipairs(list) do
    if seen[M.require(t, name)] then
      errors.raise("usage", ('"%s" is twice in %s'):format(name, what), "give it once")
    end
    seen[name] = true
  end
  return list
end

---@param t kperf.Table
---@param name any
---@return kperf.native.Column
function M.column(t, name)
  local columns = M.of(t).columns
  if not columns[name] then
    columns[M.require(t, name)] = native.describe(t, name)
  end
  return columns[name]
end

---@param column kperf.native.Column
---@return boolean
function M.is_number(column)
  return NUMBERS[column.type] or false
end

--- Raises unless the column can be added up, as numbers and booleans can.
---@param t kperf.Table
---@param name any
---@param action string such as "sum"
---@return kperf.native.Column
function M.require_number(t, name, action)
  local column = M.column(t, name)
  if not M.is_number(column) and column.type ~= "boolean" then
    errors.raise(
      "usage",
      ('%s needs numbers, but "%s" is a column of type %s'):format(action, name, column.type),
      ('t:top("%s") counts its values'):format(name)
    )
  end
  return column
end

---@param t kperf.Table
---@param name string
---@return boolean
function M.has_number(t, name)
  return M.of(t).known[name] == "stored" and M.is_number(M.column(t, name))
end

--- "count" if each row stands for that many. Beside `period` it is some tracepoint's field.
---@param t kperf.Table
---@return string?
function M.counts(t)
  return native.is_counted(t) and "count" or nil
end

--- The column that rows weigh by by default; nil if each weighs 1.
---@param t kperf.Table
---@return string?
function M.weights(t)
  -- The `dur` of an aggregation's row is its interval's.
  if M.counts(t) and M.of(t).traits.defaults.count then
    return "count"
  end
  return M.has_number(t, "period") and "period"
    or M.has_number(t, "bytes") and t:has("freed") and "bytes"
    or M.has_number(t, "dur") and "dur"
    or M.counts(t)
end

--- Columns of `t` as `assemble` takes them.
---@param t kperf.Table
---@param names? string[] all stored ones by default, with the hidden
---@return kperf.native.Part[]
function M.parts(t, names)
  local parts = {}
  for i, name in ipairs(names or M.of(t).names) do
    parts[i] = { name = name, from = t }
  end
  parts[#parts + 1] = not names and { from = t } or nil
  return parts
end

--- A Table of `parts` with the statistics of `t`.
---@param t kperf.Table
---@param parts kperf.native.Part[]
---@return kperf.Table
function M.assemble(t, parts)
  return native.assemble(parts, (native.stats(t)))
end

--- Sets units. `print` knows "ns", "bytes", "%" and "share" (a fraction of 1); "" is none.
---@param t kperf.Table
---@param units table<string, string> by column
---@return kperf.Table
function M.with_units(t, units)
  local parts = M.parts(t)
  for _, part in ipairs(parts) do
    part.unit = units[part.name]
  end
  return M.assemble(t, parts)
end

--- The stored columns, and `func` and `module` where there are addresses that have them.
---@param t kperf.Table
---@return string[]
function M.exported_names(t)
  local schema = M.of(t)
  local names = { unpack(schema.names) }
  for _, name in ipairs({ "func", "module" }) do
    if schema.known[name] == "derived" then
      table.insert(names, name)
    end
  end
  return names
end

return M
