--- Which SQL column each column of a source goes in. A stream's Tables may bring new ones.
local build = require("kperf.internal.table.build")
local errors = require("kperf.errors")
local format = require("kperf.internal.db.format")
local native = require("kperf.native.database")
local schema = require("kperf.internal.table.schema")

---@class kperf.GrowingSource: kperf.StoredSource
---@field slots integer how many are taken

local M = {}

--- Each holds the values of those before it.
local WIDTHS = { int32 = 1, int64 = 2, double = 3 }

--- The columns of `t` that a file keeps, without their slots.
---@param t kperf.Table
---@return kperf.StoredColumn[]
local function columns_of(t)
  local own, columns = schema.of(t), {}
  local function add(column)
    local name = format.table_name(column)
    column.type, column.filled = native.stored_type(t, name)
    column.unit = require("kperf.native.table").describe(t, name).unit
    table.insert(columns, column)
  end
  for _, name in ipairs(own.stored) do
    local computed = own.traits.computed[name] or {}
    if name:byte() ~= 1 then
      local aggregate = own.traits.defaults[name]
      add({
        name = name,
        hidden = false,
        aggregate = aggregate,
        metric = computed.metric,
        formula = computed.formula,
      })
    elseif not name:find("\1", 2, true) then
      add({ name = name:sub(2), hidden = true })
    end
  end
  for _, name in ipairs(own.names) do
    for _, input in ipairs((own.traits.computed[name] or {}).inputs or {}) do
      add({ name = input, hidden = true, input_of = name, aggregate = own.traits.defaults[input] })
    end
  end
  return columns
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
---@param t kperf.Table
function M.create(database, source, t)
  local owners, slots = {}, { "id INTEGER PRIMARY KEY" }
  source.columns = columns_of(t)
  for _, column in ipairs(source.columns) do
    local owner = column.input_of and owners[column.name]
    if owner and native.same_numbers(t, format.table_name(owner), format.table_name(column)) then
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
    local name, shared = format.table_name(column), column.slot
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

--- Makes room in a source for the columns of `t`.
---@param database kperf.Database
---@param source kperf.GrowingSource
---@param t kperf.Table
---@return boolean changed
function M.extend(database, source, t)
  local known, present, slots, retyped = format.by_name(source), {}, source.slots, false
  for _, new in ipairs(columns_of(t)) do
    local name = format.table_name(new)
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

--- The INSERT for the rows of `t`, and the columns that it takes.
---@param source kperf.StoredSource
---@param t kperf.Table
---@return string insert
---@return kperf.Table values
function M.insertion(source, t)
  local stored, slots, names, taken = {}, {}, {}, {}
  for _, name in ipairs(schema.of(t).stored) do
    stored[name] = select(2, native.stored_type(t, name))
  end
  for _, column in ipairs(source.columns) do
    local name = format.table_name(column)
    if stored[name] and not taken[column.slot] then
      taken[column.slot] = true
      table.insert(names, name)
      table.insert(slots, table.concat(format.slots(column), ", "))
    end
  end
  if #names == 0 then
    local empty = build.column("id", {}, #t)
    return ("INSERT INTO %s(id) VALUES (?)"):format(format.rows_table(source)), empty
  end
  local list = table.concat(slots, ", ")
  return ("INSERT INTO %s(%s) VALUES (%s)"):format(
    format.rows_table(source),
    list,
    (list:gsub("[%w_]+", "?"))
  ),
    schema.assemble(t, schema.parts(t, names))
end

return M
