--- The tables of a .db file. docs/storage.md describes them.
--- Files of every released version must stay readable: add to this, and raise VERSION only for what
--- an older reader would misread.

local M = {}

M.VERSION = 1

--- "kplu"
M.APPLICATION_ID = 0x6b706c75

M.SCHEMA = [[
CREATE TABLE kperf_info(name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE kperf_source(
  id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, rows INTEGER NOT NULL, ordered INTEGER NOT NULL,
  counted INTEGER);
CREATE TABLE kperf_stat(source INTEGER, name TEXT, value, PRIMARY KEY (source, name)) WITHOUT ROWID;
CREATE TABLE kperf_column(
  source INTEGER, position INTEGER, name TEXT NOT NULL, type TEXT NOT NULL, unit TEXT,
  slot INTEGER NOT NULL, hidden INTEGER NOT NULL, aggregate TEXT, metric TEXT, formula TEXT, input_of TEXT,
  is_key INTEGER, timing_of TEXT,
  PRIMARY KEY (source, position)) WITHOUT ROWID;
CREATE TABLE kperf_text(id INTEGER PRIMARY KEY, text TEXT NOT NULL, bytes BLOB);
CREATE TABLE kperf_module(id INTEGER PRIMARY KEY, path INTEGER, build_id INTEGER);
CREATE TABLE kperf_place(
  id INTEGER PRIMARY KEY, module INTEGER, bias INTEGER, kernel INTEGER, follows_call INTEGER,
  truncated INTEGER, lang TEXT);
CREATE TABLE kperf_code(
  id INTEGER PRIMARY KEY, place INTEGER, ip INTEGER, vaddr INTEGER, module INTEGER, func INTEGER,
  has_symbol INTEGER);
CREATE TABLE kperf_frame(
  code INTEGER, depth INTEGER, func INTEGER, file INTEGER, line INTEGER,
  PRIMARY KEY (code, depth)) WITHOUT ROWID;
CREATE TABLE kperf_stack(id INTEGER PRIMARY KEY, caller INTEGER, code INTEGER);
CREATE TABLE kperf_data(
  id INTEGER PRIMARY KEY, place INTEGER, module INTEGER, symbol INTEGER, start INTEGER, region INTEGER,
  type INTEGER, field INTEGER, offset INTEGER, untyped INTEGER);
]]

--- The columns that follow from a data address and an instruction together, by their names in
--- kperf_data. A loaded Table has them as hidden ones.
M.DATA_TYPES = { data_type = "type", data_field = "field", data_offset = "offset", data_untyped = "untyped" }

--- A row of kperf_column.
---@class kperf.StoredColumn
---@field name string
---@field type kperf.StoredType
---@field unit? string
---@field slot integer its values are in the SQL column c<slot>, which others may share
---@field hidden boolean scripts don't see it
---@field aggregate? string what `group` does with it unasked
---@field metric? string
---@field formula? string
---@field input_of? string the column that is worked out from this one
---@field is_key? boolean its value holds for each of the `count` rows that a row stands for
---@field timing_of? string the metric whose `dur` this column places in time
---@field filled? boolean while it is written: whether any row has a value

--- A row of kperf_source, with its columns.
---@class kperf.StoredSource
---@field id integer
---@field name string
---@field rows integer
---@field ordered boolean whether its rows are in order of their ends
---@field counted? boolean as in kperf.Traits
---@field columns kperf.StoredColumn[]

---@param source kperf.StoredSource
---@return string
function M.rows_table(source)
  return ("kperf_rows_%d"):format(source.id)
end

local SECOND_SLOTS = { data = "_data", stack = "_script" }

--- The SQL columns that hold a column's values.
---@param column kperf.StoredColumn
---@return string[]
function M.slots(column)
  local slot = ("c%d"):format(column.slot)
  return { slot, SECOND_SLOTS[column.type] and slot .. SECOND_SLOTS[column.type] }
end

--- What tells a column from the others of its source. Hidden ones may share their names.
---@param column kperf.StoredColumn
---@return string
function M.identity(column)
  return ("%s %q %q"):format(column.hidden, column.input_of or column.timing_of or "", column.name)
end

--- The column of a type that names are derived from, as kp_table_address_field chooses it.
---@param source kperf.StoredSource
---@param type kperf.StoredType
---@param usual_name string
---@return kperf.StoredColumn?
function M.column_of_type(source, type, usual_name)
  local found
  for _, column in ipairs(source.columns) do
    if column.type == type and not column.hidden and (not found or column.name == usual_name) then
      found = column
    end
  end
  return found
end

--- The visible columns of a source, or the hidden ones that belong to no metric.
---@param source kperf.StoredSource
---@param hidden? boolean
---@return table<string, kperf.StoredColumn>
function M.by_name(source, hidden)
  local columns = {}
  for _, column in ipairs(source.columns) do
    if column.hidden == (hidden or false) and not (column.input_of or column.timing_of) then
      columns[column.name] = column
    end
  end
  return columns
end

return M
