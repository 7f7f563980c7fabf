--- The tables of a .db file. docs/storage.md describes them.
--- Files of every released version must stay readable: add to this, and raise VERSION only for what
--- an older reader would misread.
local schema = require("kperf.internal.table.schema")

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
  PRIMARY KEY (source, position)) WITHOUT ROWID;
CREATE TABLE kperf_text(id INTEGER PRIMARY KEY, text TEXT NOT NULL, bytes BLOB);
CREATE TABLE kperf_module(id INTEGER PRIMARY KEY, path INTEGER, build_id INTEGER);
CREATE TABLE kperf_place(
  id INTEGER PRIMARY KEY, module INTEGER, bias INTEGER, kernel INTEGER, follows_call INTEGER,
  truncated INTEGER);
CREATE TABLE kperf_code(
  id INTEGER PRIMARY KEY, place INTEGER, ip INTEGER, vaddr INTEGER, module INTEGER, func INTEGER,
  has_symbol INTEGER);
CREATE TABLE kperf_frame(
  code INTEGER, depth INTEGER, func INTEGER, file INTEGER, line INTEGER,
  PRIMARY KEY (code, depth)) WITHOUT ROWID;
CREATE TABLE kperf_stack(id INTEGER PRIMARY KEY, caller INTEGER, code INTEGER);
CREATE TABLE kperf_data(
  id INTEGER PRIMARY KEY, place INTEGER, module INTEGER, symbol INTEGER, start INTEGER, region INTEGER);
]]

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

--- The SQL columns that hold a column's values.
---@param column kperf.StoredColumn
---@return string[]
function M.slots(column)
  local slot = ("c%d"):format(column.slot)
  return { slot, column.type == "data" and slot .. "_data" or nil }
end

--- The name that a Table holds the column under.
---@param column kperf.StoredColumn
---@return string
function M.table_name(column)
  if column.input_of then
    return schema.hidden_name(column.input_of, column.name)
  end
  return column.hidden and "\1" .. column.name or column.name
end

--- The columns of a source by those names.
---@param source kperf.StoredSource
---@return table<string, kperf.StoredColumn>
function M.by_name(source)
  local columns = {}
  for _, column in ipairs(source.columns) do
    columns[M.table_name(column)] = column
  end
  return columns
end

return M
