--- What the Lua side knows about a Table: its columns' names and types, and its traits.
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

--- What follows a Table through the operations on it. Never changed once set.
---@class kperf.Traits
---@field computed table<string, kperf.Computed>
---@field defaults table<string, string> what `group` does with a column unasked, such as "sum"
---@field counted? boolean whether `count` says how many rows a row stands for
---@field compared? kperf.Table[] the two that it is the difference of

---@class kperf.Schema
---@field size integer
---@field stored string[] with the hidden ones
---@field names string[]
---@field known table<string, "stored"|"derived"> by name
---@field columns table<string, kperf.native.Column>
---@field traits kperf.Traits
---@field readers table<string, fun(row: integer): any>
---@field views table<string, kperf.Column>
---@field row_class? table

local M = {}

local NO_TRAITS = { computed = {}, defaults = {} }
local NUMBERS = { int32 = true, int64 = true, uint64 = true, double = true }

--- The name under which a computed column keeps an input, so that it outlasts a `select`.
---@param computed string
---@param input string
---@return string
function M.hidden_name(computed, input)
  return "\1" .. computed .. "\1" .. input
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
  if check.c_string(value, what) == "" or value:byte() == 1 then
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
    local stored, derived = native.names(t)
    schema.stored, schema.names, schema.known = stored, {}, {}
    schema.columns, schema.readers, schema.views = {}, {}, {}
    schema.traits = NO_TRAITS
    for _, name in ipairs(derived) do
      schema.known[name] = "derived"
    end
    for _, name in ipairs(stored) do
      if name:byte() ~= 1 then
        table.insert(schema.names, name)
        schema.known[name] = "stored"
      end
    end
    schema.size = native.size(t)
  end
  return schema
end

--- Gives `t`, a new Table with the very columns of another, that one's names and traits.
---@param t kperf.Table
---@param model kperf.Schema
---@return kperf.Table t
function M.adopt(t, model)
  return debug.setfenv(t, {
    size = native.size(t),
    stored = model.stored,
    names = model.names,
    known = model.known,
    traits = model.traits,
    columns = {},
    readers = {},
    views = {},
  })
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
  local counted = M.of(t).traits.counted
  if counted == nil then
    counted = not M.of(t).known.period
  end
  return counted and M.has_number(t, "count") and "count" or nil
end

--- The column that rows weigh by unless told; nil if each weighs 1.
---@param t kperf.Table
---@return string?
function M.weights(t)
  -- The `dur` of an aggregation's row is its interval's.
  if M.of(t).traits.defaults.count and M.counts(t) then
    return "count"
  end
  return M.has_number(t, "period") and "period" or M.has_number(t, "dur") and "dur" or M.counts(t)
end

--- Gives `result`, a new Table, the traits of `source`.
---@param result kperf.Table
---@param source kperf.Table
---@return kperf.Table result
function M.inherit(result, source)
  M.of(result).traits = M.of(source).traits
  return result
end

--- Gives `result`, a new Table, the traits of `sources` for the columns that it has.
---@param result kperf.Table
---@param sources kperf.Table[]
---@param except? string a column that is new
---@return kperf.Traits traits its own, for the caller to complete
function M.merge_traits(result, sources, except)
  local schema = M.of(result)
  ---@type kperf.Traits
  local traits = { computed = {}, defaults = {} }
  for _, source in ipairs(sources) do
    local old = M.of(source)
    for name in pairs(old.known) do
      if schema.known[name] and name ~= except then
        traits.computed[name] = traits.computed[name] or old.traits.computed[name]
        traits.defaults[name] = traits.defaults[name] or old.traits.defaults[name]
      end
    end
    if old.known.count and traits.counted == nil and except ~= "count" then
      traits.counted = M.counts(source) ~= nil
    end
  end
  -- Rows that came without their inputs would drop out of a sum unseen.
  for _, source in ipairs(sources) do
    local old = M.of(source)
    for name in pairs(traits.computed) do
      if old.size > 0 and old.known[name] and not old.traits.computed[name] then
        traits.computed[name] = nil
      end
    end
  end
  schema.traits = traits
  return traits
end

--- Columns of `t` as `assemble` takes them.
---@param t kperf.Table
---@param names? string[] all stored ones by default, with the hidden
---@return kperf.native.Part[]
function M.parts(t, names)
  local parts = {}
  for i, name in ipairs(names or M.of(t).stored) do
    parts[i] = { name = name, from = t }
  end
  return parts
end

--- A Table of `parts` with the statistics of `t`.
---@param t kperf.Table
---@param parts kperf.native.Part[]
---@return kperf.Table
function M.assemble(t, parts)
  return native.assemble(parts, (native.stats(t)))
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
