--- Which SQL column each column of a source goes in. A stream's Tables may bring new ones.
local build = require("kperf.internal.table.build")
local errors = require("kperf.errors")
local format = require("kperf.internal.db.format")
local native = require("kperf.native.database")
local native_table = require("kperf.native.table")
local schema = require("kperf.internal.table.schema")

---@class kperf.GrowingSource: kperf.StoredSource
---@field slots integer how many are taken

local M = {}

--- Each holds the values of those before it.
local WIDTHS = { int32 = 1, int64 = 2, double = 3 }

--- The columns of `t` that a file keeps, without their slots.
---@param t kperf.Table
---@return kperf.StoredColumn[] columns
---@return kperf.Table values has each of them, hidden or not, under its identity
function M.columns_of(t)
  local columns, parts = {}, {}
  for position, rules in ipairs(native_table.rules(t, true)) do
    local computed, is_timing = rules.computed or {}, rules.aggregate == "timing"
    local column = {
      name = rules.name,
      hidden = rules.hidden,
      is_key = rules.is_key,
      aggregate = not is_timing and rules.aggregate ~= "elapsed" and rules.aggregate or nil,
      metric = computed.metric,
      formula = computed.formula,
      input_of = not is_timing and rules.metric or nil,
      timing_of = is_timing and rules.metric or nil,
    }
    if not (rules.hidden and not rules.metric and format.DATA_TYPES[rules.name]) then
      table.insert(columns, column)
      table.insert(parts, { name = format.identity(column), from = t, position = position, rules = {} })
    end
  end
  local values = native_table.assemble(parts, {})
  for position, column in ipairs(columns) do
    column.type, column.filled = native.stored_type(values, parts[position].name)
    column.unit = native_table.describe(values, parts[position].name).unit
  end
  return columns, values
end

---@param database kperf.Database
---@param source kperf.GrowingSource
---@param column kperf.StoredColumn
local function give_slot(database, source, column)
  source.slots = source.slots + 1
  column.slot = source.slots
  for _, slot in ipairs(format.slots(column)) do
    database:execute(("ALTER TABLE %s ADD %s"):format(format.rows_table(source), slot))
  end
end

--- Makes a new source's table. A metric's input shares the slot of an equal column.
---@param database kperf.Database
---@param source kperf.GrowingSource
---@param columns kperf.StoredColumn[]
---@param t kperf.Table their values
function M.create(database, source, columns, t)
  local owners, slots = {}, { "id INTEGER PRIMARY KEY" }
  source.columns = columns
  for _, column in ipairs(source.columns) do
    local owner = (column.input_of or column.timing_of) and owners[column.name]
    if owner and native.same_numbers(t, format.identity(owner), format.identity(column)) then
      column.slot = owner.slot
    else
      source.slots = source.slots + 1
      column.slot, owners[column.name] = source.slots, column
      table.insert(slots, table.concat(format.slots(column), ", "))
    end
  end
  database:execute(("CREATE TABLE %s(%s)"):format(format.rows_table(source), table.concat(slots, ", ")))
end

--- Lets `old` take the values of `new`.
---@param database kperf.Database
---@param source kperf.GrowingSource
---@param old kperf.StoredColumn
---@param new kperf.StoredColumn of another type
local function widen(database, source, old, new)
  if not old.filled then
    old.type, old.unit = new.type, new.unit
    give_slot(database, source, old)
  elseif WIDTHS[old.type] and WIDTHS[new.type] then
    old.type = WIDTHS[new.type] > WIDTHS[old.type] and new.type or old.type
  else
    errors.raise(
      "usage",
      ('"%s" of "%s" has changed its type from %s to %s'):format(old.name, source.name, old.type, new.type),
      "a column holds one kind of value; record these rows under another name"
    )
  end
end

--- Gives a slot of its own to each column that differs in `t` from the one that it shares with.
---@param database kperf.Database
---@param source kperf.GrowingSource
---@param t kperf.Table
---@param present table<string, boolean>
local function unshare(database, source, t, present)
  local owners = {}
  for _, column in ipairs(source.columns) do
    local name, shared = format.identity(column), column.slot
    local owner = owners[shared] or name
    owners[shared] = owner
    if owner ~= name and (present[name] or present[owner]) then
      if not (present[name] and present[owner] and native.same_numbers(t, owner, name)) then
        give_slot(database, source, column)
        database:execute(("UPDATE %s SET c%d = c%d"):format(format.rows_table(source), column.slot, shared))
      end
    end
  end
end

--- Makes room in a source for further columns.
---@param database kperf.Database
---@param source kperf.GrowingSource
---@param columns kperf.StoredColumn[]
---@param t kperf.Table their values
---@return boolean changed
function M.extend(database, source, columns, t)
  local known, present, slots, retyped = {}, {}, source.slots, false
  for _, column in ipairs(source.columns) do
    known[format.identity(column)] = column
  end
  for _, new in ipairs(columns) do
    local name = format.identity(new)
    local old = known[name]
    if not old then
      give_slot(database, source, new)
      table.insert(source.columns, new)
    elseif new.filled then
      if new.type ~= old.type then
        widen(database, source, old, new)
        retyped = true
      end
      old.filled = true
    end
    present[name] = new.filled
  end
  unshare(database, source, t, present)
  return retyped or source.slots > slots
end

--- The INSERT for the rows of `t` up to its VALUES, and the columns that it takes.
---@param source kperf.StoredSource
---@param t kperf.Table as `columns_of` gives it
---@return string insert
---@return kperf.Table values
function M.insertion(source, t)
  local stored, slots, names, taken = {}, {}, {}, {}
  for _, name in ipairs(schema.of(t).names) do
    stored[name] = select(2, native.stored_type(t, name))
  end
  for _, column in ipairs(source.columns) do
    local name = format.identity(column)
    if stored[name] and not taken[column.slot] then
      taken[column.slot] = true
      table.insert(names, name)
      table.insert(slots, table.concat(format.slots(column), ", "))
    end
  end
  local insert = ("INSERT OR FAIL INTO %s(%s)"):format(
    format.rows_table(source),
    slots[1] and table.concat(slots, ", ") or "id"
  )
  return insert, names[1] and schema.assemble(t, schema.parts(t, names)) or build.column("id", {}, #t)
end

return M
