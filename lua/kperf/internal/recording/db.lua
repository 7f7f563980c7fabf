--- Reads a .db file, as it was when it was opened.
local cleanup = require("kperf.internal.cleanup")
local errors = require("kperf.errors")
local format = require("kperf.internal.db.format")
local metrics = require("kperf.internal.db.metrics")
local native = require("kperf.native.database")
local native_table = require("kperf.native.table")
local schema = require("kperf.internal.table.schema")
local statement = require("kperf.internal.db.statement")
local uv = require("luv")
local views = require("kperf.internal.db.views")

---@class kperf.DbReader: kperf.Reader
---@field package path string
---@field package database kperf.Database
---@field package sources kperf.StoredSource[]
local Reader = {}
Reader.__index = Reader

---@class kperf.DbCursor: kperf.Cursor
---@field package path string
---@field package source kperf.StoredSource
---@field package rows kperf.RowReader
---@field package parts kperf.native.Part[]
---@field package totals table<string, any>
---@field package count integer of the rows read
---@field package finished? boolean
---@field package holds_rows? boolean whether `next` has yet to give what was read
local Cursor = {}
Cursor.__index = Cursor

local M = {}

local run = statement.run

local MAX_COLUMNS = 8192

--- The Lua type of each field of a row; a "?" allows nil, and a flag is stored as 0 or 1.
local SOURCE_FIELDS = { id = "number", name = "string", rows = "number", ordered = "flag", counted = "flag?" }
local COLUMN_FIELDS = {
  name = "string",
  type = "string",
  unit = "string?",
  slot = "number",
  hidden = "flag",
  aggregate = "string?",
  metric = "string?",
  formula = "string?",
  input_of = "string?",
  is_key = "flag?",
  timing_of = "string?",
}
local OF_THREADS = { cpu = true, pid = true, tid = true, comm = true }
local AGGREGATES = { sum = true, min = true, max = true, mean = true }

---@param path string
---@param problem string
local function damaged(path, problem)
  errors.raise(
    "format",
    ('cannot read "%s": it is damaged (%s)'):format(path, problem),
    "copy it again, with its -wal file if it has one; sqlite3 may still read its views"
  )
end

---@param path string
---@param rows kperf.Table
---@param fields table<string, string>
---@return table[]
local function records(path, rows, fields)
  local list = {}
  for row in rows:rows() do
    local record = row:copy()
    for name, wanted in pairs(fields) do
      local value, kind = record[name], wanted:match("%a+")
      if kind == "flag" and type(value) == "number" then
        record[name] = value ~= 0
      elseif type(value) ~= kind and not (value == nil and wanted:find("?", 1, true)) then
        damaged(path, ("a bad %s in its list of contents"):format(name))
      end
    end
    table.insert(list, record)
  end
  return list
end

--- A generated column could make gigabytes of nothing. SQLite finds a column whatever its case, but
--- names the result as the file does.
---@param path string
---@param database kperf.Database
---@param name string of an SQL table
---@return table<string, true> columns
local function check_plain(path, database, name)
  local columns = {}
  for column in run(database, ("PRAGMA table_xinfo(%s)"):format(statement.quote(name))):rows() do
    if column.hidden ~= 0 then
      damaged(path, name .. " has a generated column")
    elseif column.name ~= column.name:lower() then
      damaged(path, name .. " has a renamed column")
    end
    columns[column.name] = true
  end
  return columns
end

--- The rows of kperf_info or kperf_stat, by name.
---@param reader kperf.DbReader
---@param from string
---@return table<string, string|number>
local function values_in(reader, from)
  local values = {}
  local select = "SELECT CAST(name AS TEXT) AS name, value FROM %s AND typeof(value) %s ('text', 'blob')"
  for _, test in ipairs({ "IN", "NOT IN" }) do
    for row in run(reader.database, select:format(from, test)):rows() do
      if not row.name then
        damaged(reader.path, "a value without a name")
      end
      values[row.name] = row.value or (0 / 0)
    end
  end
  return values
end

---@param cursor kperf.DbCursor
---@param rows number
---@param wants_all boolean
local function load(cursor, rows, wants_all)
  rows = math.max(math.floor(rows), 1)
  local source, loaded = cursor.source, cursor.rows:load(rows, wants_all)
  cursor.count, cursor.finished = cursor.count + loaded, loaded < rows
  if cursor.count > source.rows or cursor.finished and cursor.count < source.rows then
    damaged(cursor.path, ('"%s" has %d of its %d rows'):format(source.name, cursor.count, source.rows))
  end
  cursor.holds_rows = cursor.holds_rows or loaded > 0 or cursor.count == 0
end

---@param cursor kperf.DbCursor
---@param take boolean
---@return kperf.Table
local function read(cursor, take)
  local t, parts = cursor.rows:read(take), {}
  for i, part in ipairs(cursor.parts) do
    parts[i] = { name = part.name, from = t, column = part.column, rules = part.rules }
  end
  return native_table.assemble(parts, {})
end

---@param rows integer
---@return boolean
function Cursor:load(rows)
  if not self.finished then
    load(self, rows, true)
  end
  return not self.finished
end

---@param rows number
---@return kperf.Table?
function Cursor:next(rows)
  if not self.finished then
    load(self, rows, rows >= self.source.rows)
  end
  if not self.holds_rows then
    return nil
  end
  self.holds_rows = false
  return read(self, true)
end

---@param rows integer
---@return kperf.Table
function Cursor:peek(rows)
  if not (self.finished or self.holds_rows) then
    load(self, rows, false)
  end
  return read(self, false)
end

---@return table<string, number>
function Cursor:stats()
  local stats = { lost = 0 }
  for name, value in pairs(self.totals) do
    stats[name] = type(value) == "number" and value or stats[name]
  end
  stats.rows = self.count
  return stats
end

---@return number
function Cursor:progress()
  return self.count >= self.source.rows and 1 or self.count / self.source.rows
end

function Cursor:close()
  self.rows:close()
end

--- SQL for when a row ends; nil if rows have no time.
---@param source kperf.StoredSource
---@return string?
local function end_time_of(source)
  local columns = format.by_name(source)
  local function number(column)
    return column and schema.is_number(column --[[@as any]]) and views.value(column)
  end
  return number(columns.time)
      and ("%s + coalesce(%s, 0)"):format(number(columns.time), number(columns.dur) or "0")
    or nil
end

--- The column `stack`, if the rows can be named without it.
---@param source kperf.StoredSource
---@return kperf.StoredColumn?
local function redundant_stacks(source)
  local columns = format.by_name(source)
  return columns.ip and columns.ip.type == "code" and columns.stack or nil
end

---@param reader kperf.DbReader
---@return boolean
local function has_scripts(reader)
  -- Where the table has no `lang`, as in the first files, the name means the outer one.
  local select =
    "SELECT 1 FROM (SELECT NULL AS lang) WHERE EXISTS (SELECT 1 FROM kperf_place WHERE lang NOTNULL)"
  return #run(reader.database, select) > 0
end

--- `source` without the stacks and the columns of threads that `options` have no use for.
---@param reader kperf.DbReader
---@param source kperf.StoredSource
---@param options table
---@return kperf.StoredSource
local function without_unused(reader, source, options)
  local unused_stacks = (options.stack == false or options.stack == "scripts" and not has_scripts(reader))
    and redundant_stacks(source)
  local kept = {}
  for _, column in ipairs(source.columns) do
    local is_unused = column == unused_stacks
      or options.columns and OF_THREADS[column.name] and not (column.hidden or options.columns[column.name])
    kept[#kept + 1] = not is_unused and column or nil
  end
  return setmetatable({ columns = kept }, { __index = source })
end

---@param reader kperf.DbReader
---@param name string
---@param by_end boolean
---@param options table
---@return kperf.DbCursor
local function open_cursor(reader, name, by_end, options)
  local source
  for _, each in ipairs(reader.sources) do
    source = each.name == name and each or source
  end
  if not source then
    errors.unknown("source", name, reader:names(), "not_found")
  end
  local present = check_plain(reader.path, reader.database, format.rows_table(source))
  source = without_unused(reader, source, options)
  -- The first files do not have a stack's script frame beside it.
  local stacks = options.stack == "scripts" and redundant_stacks(source)
  local cut = stacks and stacks.type == "stack" and present[format.slots(stacks)[2]] and stacks
  -- Columns that share a slot are read once.
  local slots, firsts, parts = {}, {}, {}
  for _, column in ipairs(source.columns) do
    if column.aggregate and not AGGREGATES[column.aggregate] then
      damaged(reader.path, ('"%s" has no known aggregate'):format(column.name))
    elseif not firsts[column.slot] then
      firsts[column.slot] = column
      local own = format.slots(column)
      table.insert(slots, column.type == "stack" and own[column == cut and 2 or 1] or table.concat(own, ", "))
      table.insert(parts, column)
    elseif firsts[column.slot].type ~= column.type then
      damaged(reader.path, ('"%s" has the values of another column'):format(column.name))
    end
  end
  local end_time = by_end and not source.ordered and end_time_of(source)
  local from = format.rows_table(source)
  local spans = "SELECT (SELECT min(id) FROM %s) IS 1 AND (SELECT max(id) FROM %s) IS ? AS all_ids"
  local is_numbered = not end_time
    and run(reader.database, spans:format(from, from), source.rows)[1].all_ids == 1
  local rows = reader.database:reader(
    ("SELECT %s FROM %s r %s ORDER BY %sid"):format(
      slots[1] and table.concat(slots, ", ") or "id",
      from,
      is_numbered and "WHERE id BETWEEN ? AND ?" or "",
      end_time and end_time .. ", " or ""
    ),
    is_numbered and source.rows or nil
  )
  local addr = format.column_of_type(source, "data", "addr")
  for _, column in ipairs(parts) do
    local kind = column == cut and "frame" or column.type
    if not rows:expect(format.slots(column)[1], kind, column.unit, addr and addr.slot == column.slot) then
      damaged(reader.path, ('"%s" is of no known type'):format(column.name))
    end
  end
  local totals, facts = values_in(reader, ("kperf_stat WHERE source = %d"):format(source.id)), {}
  for stat, value in pairs(totals) do
    facts[stat] = type(value) == "string" and value or nil
  end
  return setmetatable({
    traits = { facts = facts },
    path = reader.path,
    source = source,
    rows = rows,
    parts = metrics.parts(source),
    totals = totals,
    count = 0,
  }, Cursor)
end

--- The rows of a source, in order of their ends.
---@param name string
---@param options? table
---@return kperf.DbCursor
function Reader:cursor(name, options)
  return open_cursor(self, name, true, options or {})
end

--- A Table just as it was saved.
---@param name string
---@return kperf.Table
function Reader:table(name)
  local cursor = open_cursor(self, name, false, {})
  return cleanup.after(function()
    local t = assert(cursor:next(math.huge))
    return native_table.with_stats(t, cursor.totals)
  end, function()
    cursor:close()
  end)
end

---@return string[]
function Reader:names()
  local names = {}
  for i, source in ipairs(self.sources) do
    names[i] = source.name
  end
  return names
end

---@return table<string, any>
function Reader:info()
  local info = values_in(self, "kperf_info WHERE true")
  info.format = "db"
  return info
end

function Reader:close()
  self.database:close()
end

---@param path string
---@param database kperf.Database
---@return number bytes that its pages take
local function check_format(path, database)
  local version = run(database, "PRAGMA user_version")[1].user_version
  local pages = run(database, "PRAGMA page_count")[1].page_count
  if run(database, "PRAGMA application_id")[1].application_id ~= format.APPLICATION_ID then
    errors.raise(
      "format",
      ('cannot read "%s": it is %s'):format(
        path,
        pages == 0 and "empty" or "another program's SQLite database"
      ),
      "give a .db file that kperf-lua saved"
    )
  elseif version > format.VERSION then
    errors.raise(
      "format",
      ('cannot read "%s": its format is version %d, newer than the %d of this kperf-lua'):format(
        path,
        version,
        format.VERSION
      ),
      "upgrade kperf-lua, or query the file with sqlite3"
    )
  elseif version < 1 then
    damaged(path, "it has no format version")
  end
  -- SQLite would read zeros for the rest of a page, unless its log has that.
  local page_size, real_path = run(database, "PRAGMA page_size")[1].page_size, uv.fs_realpath(path) or path
  if (uv.fs_stat(path) or { size = 0 }).size % page_size ~= 0 and not uv.fs_stat(real_path .. "-wal") then
    damaged(path, "its end is missing")
  end
  for name in format.SCHEMA:gmatch("CREATE TABLE ([%w_]+)") do
    check_plain(path, database, name)
  end
  return pages * page_size
end

---@param path string
---@return kperf.DbReader
function M.open(path)
  local database = native.open("read", ('cannot read "%s"'):format(path), path)
  return cleanup.on_error(function()
    -- One transaction, so that a file which is still being recorded holds still.
    database:execute("BEGIN")
    local bytes = check_format(path, database)
    local sources = records(path, run(database, "SELECT * FROM kperf_source ORDER BY id"), SOURCE_FIELDS)
    for _, source in ipairs(sources) do
      local columns =
        run(database, "SELECT * FROM kperf_column WHERE source = ? ORDER BY position", source.id)
      if source.rows > bytes or #columns > MAX_COLUMNS then
        damaged(path, ('"%s" has too many rows or columns'):format(source.name))
      end
      source.columns = records(path, columns, COLUMN_FIELDS)
    end
    return setmetatable({ path = path, database = database, sources = sources }, Reader)
  end, function()
    database:close()
  end)
end

return M
