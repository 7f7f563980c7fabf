--- Rows and columns as Lua values, read straight from a Table's memory.
local check = require("kperf.check")
local errors = require("kperf.errors")
local ffi = require("ffi")
local native = require("kperf.native.table")
local schema = require("kperf.internal.table.schema")

--- A column's values, indexed from 1 to `#column`. A missing one is nil.
---@class kperf.Column: userdata
---@field [integer] any

--- A row's values, by the names of its columns. It stays valid.
---@class kperf.Row
---@field copy fun(self: kperf.Row): table<string, any> the values as a plain table
---@field [string] any

local M = {}

--- Set by init.lua, since the layout of a row is built on this module.
---@type fun(t: kperf.Table, number: integer): string
M.format_row = nil

local POINTERS = {
  boolean = ffi.typeof("const bool *"),
  int32 = ffi.typeof("const int32_t *"),
  int64 = ffi.typeof("const int64_t *"),
  uint64 = ffi.typeof("const uint64_t *"),
  double = ffi.typeof("const double *"),
  address = ffi.typeof("const uint64_t *"),
  text = ffi.typeof("const uint32_t *"),
  stack = ffi.typeof("const uint32_t *"),
}

local MOST_ROWS_AHEAD = 4096

--- Reads strings or stacks, of which each is fetched from C once. A loop that is compiled on a turn
--- that fetches stays ten times slower for good. So fetching puts compiling off, and is kept rare by
--- looking further ahead each time.
---@param t kperf.Table
---@param name string
---@param ids ffi.cdata*
---@param fetch fun(t: kperf.Table, name: string, row: integer): any
---@return fun(row: integer): any
local function new_id_reader(t, name, ids, fetch)
  local by_id, ahead = {}, 1
  local function fetch_from(first)
    for row = first, math.min(first + ahead - 1, #t) do
      by_id[ids[row - 1]] = by_id[ids[row - 1]] or fetch(t, name, row)
    end
    ahead = math.min(16 * ahead, MOST_ROWS_AHEAD)
    return by_id[ids[first - 1]]
  end
  jit.off(fetch_from)
  return function(row)
    return by_id[ids[row - 1]] or fetch_from(row)
  end
end

--- A function from a row's number to its value. It checks nothing, and is valid only while
--- something else keeps `t` alive.
---@param t kperf.Table
---@param name string
---@return fun(row: integer): any
local function new_reader(t, name)
  local column = schema.column(t, name)
  local array, flags = native.arrays(t, name)
  local values = ffi.cast(POINTERS[column.type], array)
  local read
  if column.type == "text" or column.type == "stack" then
    local fetch = column.type == "text" and native.text or require("kperf.native.stack").at
    read = new_id_reader(t, name, values, fetch)
  elseif column.type == "int64" or column.type == "uint64" then
    function read(row)
      return tonumber(values[row - 1])
    end
  else
    function read(row)
      return values[row - 1]
    end
  end
  if not flags then
    return read
  end
  local missing = ffi.cast("const uint8_t *", flags)
  return function(row)
    if missing[row - 1] == 0 then
      return read(row)
    end
    return nil
  end
end

---@param t kperf.Table
---@param name any
---@return fun(row: integer): any
local function reader(t, name)
  local readers = schema.of(t).readers
  if not readers[name] then
    readers[schema.require(t, name)] = new_reader(t, name)
  end
  return readers[name]
end

function M.refuse_change()
  errors.raise(
    "usage",
    "a Table cannot be changed",
    "t:with(name, fn) gives a new one; row:copy() is a plain table"
  )
end

---@param t kperf.Table
---@param name string
---@return kperf.Column
function M.column(t, name)
  local views = schema.of(t).views
  if views[name] then
    return views[name]
  end
  local read, size = reader(t, name), #t
  local column = newproxy(true)
  local class = getmetatable(column)
  function class.__index(_, row)
    if type(row) == "number" and row >= 1 and row <= size and row % 1 == 0 then
      return read(row)
    end
    check.refuse(('an index of column "%s"'):format(name), ("a row from 1 to %d"):format(size), row)
  end
  function class.__len()
    return size
  end
  function class.__tostring()
    return ('column "%s" of %d rows'):format(name, size)
  end
  class.__newindex, class.__metatable, class.table = M.refuse_change, "kperf.Column", t
  views[name] = column
  return column --[[@as kperf.Column]]
end

-- A row is { [0] = its number }: the cheapest table there is, and one that has no length.

---@param t kperf.Table
---@return table metatable
local function row_class(t)
  local own = schema.of(t)
  local readers, size = own.readers, own.size
  local class = { __newindex = M.refuse_change, __metatable = "kperf.Row" }

  local function number_of(row)
    local number = row[0]
    -- A script can set it, and a wrong number would read wild memory.
    if number >= 1 and number <= size then
      return number
    end
    M.refuse_change()
  end

  local function copy(row)
    if getmetatable(row) ~= "kperf.Row" then
      check.refuse("the object of :copy()", "a row", row, "call a method with a colon")
    end
    local values = {}
    for _, name in ipairs(schema.exported_names(t)) do
      values[name] = row[name]
    end
    return values
  end

  function class.__index(row, name)
    local read = readers[name]
    if read then
      return read(number_of(row))
    elseif name == "copy" and not own.known.copy then
      return copy
    end
    return reader(t, name)(number_of(row))
  end

  function class.__tostring(row)
    return M.format_row(t, number_of(row))
  end

  own.row_class = class
  return class
end

---@param t kperf.Table
---@param number number
---@return kperf.Row?
function M.row(t, number)
  local own = schema.of(t)
  if number >= 1 and number <= own.size and number % 1 == 0 then
    return setmetatable({ [0] = number }, own.row_class or row_class(t))
  end
end

---@param t kperf.Table
---@return fun(): kperf.Row?
function M.rows(t)
  local own = schema.of(t)
  local class, size, number = own.row_class or row_class(t), own.size, 0
  return function()
    if number < size then
      number = number + 1
      return setmetatable({ [0] = number }, class)
    end
  end
end

return M
