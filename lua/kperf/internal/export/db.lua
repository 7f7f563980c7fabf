--- Tables as a .db file, all at once or as they arrive.
local check = require("kperf.check")
local cleanup = require("kperf.internal.cleanup")
local errors = require("kperf.errors")
local export = require("kperf.internal.export")
local format = require("kperf.internal.db.format")
local host = require("kperf.native.host")
local layout = require("kperf.internal.db.layout")
local native = require("kperf.native.database")
local native_table = require("kperf.native.table")
local origin = require("kperf.internal.export.origin")
local schema = require("kperf.internal.table.schema")
local statement = require("kperf.internal.db.statement")
local trace_views = require("kperf.internal.db.trace_views")
local views = require("kperf.internal.db.views")
local uv = require("luv")

---@class kperf.WrittenSource: kperf.GrowingSource
---@field last_end number of its rows so far

---@class kperf.DbFile: kperf.Stream
---@field package path string
---@field package database? kperf.Database until it is closed
---@field package writer kperf.RowWriter
---@field package sources kperf.WrittenSource[]
---@field package views string[]
local File = {}
File.__index = File

local M = {}

local run = statement.run

---@param path string
---@param draft? kperf.Output the file that is to be at `path`
---@return kperf.Database
local function connect(path, draft)
  local action = ('cannot save "%s"'):format(path)
  local database = draft and native.open("draft", action, draft:descriptor())
    or native.open("write", action, path)
  -- Waiting for the disk twice a second would disturb what is measured. A killed host needs none.
  database:execute("PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY; PRAGMA journal_mode = OFF")
  -- WAL mode is entered and left without a rollback journal: a killed host would leave that behind,
  -- and only a reader that may write the file can get past one.
  if not draft then
    database:execute("PRAGMA journal_mode = WAL")
    uv.fs_unlink((uv.fs_realpath(path) or path) .. "-journal")
  end
  return database
end

---@param database kperf.Database
---@param insert string with a `?` for the name and one for the value
---@param values table<string, any> of which numbers and strings are kept
local function store_values(database, insert, values)
  for _, name in ipairs(check.sorted_keys(values)) do
    if type(values[name]) == "number" or type(values[name]) == "string" then
      run(database, insert, name, values[name])
    end
  end
end

---@param file kperf.DbFile
---@param name string
---@return kperf.WrittenSource?
local function find_source(file, name)
  if name:lower():find("^kperf_") or name:lower():find("^sqlite_") then
    local cause = ('cannot save "%s" in %s: the file keeps that name for itself'):format(name, file.path)
    errors.raise("usage", cause, "choose one that starts with neither kperf_ nor sqlite_")
  end
  for _, source in ipairs(file.sources) do
    if source.name == name then
      return source
    elseif source.name:lower() == name:lower() then
      local cause = ('cannot save both "%s" and "%s" in %s'):format(source.name, name, file.path)
      errors.raise("usage", cause, "SQL needs names that differ in more than case")
    end
  end
end

--- Makes all views anew. A source keeps its name if another view would have it too.
---@param file kperf.DbFile
local function write_views(file)
  local database, taken = assert(file.database), {}
  for _, name in ipairs(file.views) do
    database:execute("DROP VIEW " .. statement.quote(name))
  end
  file.views = {}
  local function add(name, select)
    if select and not taken[name:lower()] then
      taken[name:lower()] = true
      table.insert(file.views, name)
      database:execute(("CREATE VIEW %s AS %s"):format(statement.quote(name), select))
    end
  end
  for _, source in ipairs(file.sources) do
    add(source.name, views.source(source))
  end
  add("stack_frame", views.frames(file.sources))
  trace_views.add_all(file.sources, add)
end

---@param database kperf.Database
---@param source kperf.StoredSource
local function write_columns(database, source)
  for position, c in ipairs(source.columns) do
    -- stylua: ignore
    run(database, "REPLACE INTO kperf_column VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", source.id, position,
      c.name, c.type, c.unit, c.slot, c.hidden, c.aggregate, c.metric, c.formula, c.input_of,
      c.is_key, c.timing_of)
  end
end

--- Notes whether the rows of `t` keep the source in order of their ends.
---@param source kperf.WrittenSource
---@param t kperf.Table
local function check_order(source, t)
  if source.ordered and schema.has_number(t, "time") then
    local last = native.last_end(t, source.last_end)
    source.ordered, source.last_end = last ~= nil, last or source.last_end
  end
end

---@param file kperf.DbFile
---@param name string
---@param t kperf.Table
---@param stats table<string, any>
local function add_rows(file, name, t, stats)
  local database, source = assert(file.database), find_source(file, name)
  if not file.sources[1] then
    store_values(database, "INSERT OR IGNORE INTO kperf_info VALUES (?, ?)", origin.machine(t))
  end
  local columns, values = layout.columns_of(t)
  local changed = not source or layout.extend(database, source, columns, values)
  if not source then
    local id, counted = #file.sources + 1, schema.of(t).traits.counted
    source = {
      id = id,
      name = name,
      rows = 0,
      ordered = true,
      counted = counted,
      columns = {},
      slots = 0,
      last_end = -math.huge,
    }
    file.sources[id] = source
    layout.create(database, source, columns, values)
  end
  if changed then
    write_columns(database, source)
    write_views(file)
  end
  local insert, inserted = layout.insertion(source, values)
  file.writer:write(insert, inserted, t)
  trace_views.note_lives(database, source)
  check_order(source, t)
  source.rows = source.rows + #t
  -- stylua: ignore
  run(database, "REPLACE INTO kperf_source VALUES (?, ?, ?, ?, ?)",
    source.id, name, source.rows, source.ordered, source.counted)
  store_values(database, ("REPLACE INTO kperf_stat VALUES (%d, ?, ?)"):format(source.id), stats)
end

---@param path string
---@param database kperf.Database
---@return kperf.DbFile
local function new_file(path, database)
  return setmetatable(
    { path = path, database = database, writer = database:writer(), sources = {}, views = {} },
    File
  )
end

--- Drops whatever was not committed.
---@param file kperf.DbFile
local function disconnect(file)
  file.writer:close()
  assert(file.database):close()
  file.database = nil
end

--- Makes the changes of `change` as one. A failure ends the stream.
---@param file kperf.DbFile
---@param change fun()
local function transact(file, change)
  local database = assert(file.database)
  cleanup.on_error(function()
    database:execute("BEGIN")
    change()
    -- With the log folded in, the file is whole without it.
    database:execute("COMMIT; PRAGMA wal_checkpoint(PASSIVE)")
  end, function()
    disconnect(file)
  end)
end

--- Adds rows to the source `name`, and replaces its statistics. A failure ends the stream.
---@param name string
---@param t kperf.Table
---@param totals table<string, any>
function File:append(name, t, totals)
  if not self.database then
    errors.raise("usage", ('cannot add to "%s": it is closed'):format(self.path), "record to a new file")
  end
  find_source(self, schema.check_name(name, "the name of a recorded source"))
  transact(self, function()
    add_rows(self, name, t, totals)
    self.writer:settle(false)
  end)
end

function File:close()
  if self.database then
    transact(self, function()
      self.writer:settle(true)
    end)
    -- This fails while another program has the file open, which then does no harm.
    pcall(self.database.execute, self.database, "PRAGMA busy_timeout = 0; PRAGMA journal_mode = OFF")
    disconnect(self)
  end
end

---@param path string
---@param tables kperf.NamedTable[]
function M.save(path, tables)
  export.write(path, function(output)
    local database = connect(path, output)
    database:execute(
      ("BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d;"):format(
        format.APPLICATION_ID,
        format.VERSION
      )
    )
    database:execute(format.SCHEMA)
    run(database, "INSERT INTO kperf_info VALUES ('writer', ?)", "kperf-lua " .. host.version)
    local file = new_file(path, database)
    cleanup.after(function()
      for _, named in ipairs(tables) do
        add_rows(file, named.name, named.table, (native_table.stats(named.table)))
      end
      database:execute("COMMIT")
    end, function()
      disconnect(file)
    end)
    -- SQLite would apply an older file's log to the new one.
    for _, suffix in ipairs({ "-wal", "-shm", "-journal" }) do
      uv.fs_unlink(path .. suffix)
    end
  end)
end

---@param path string
---@return kperf.Stream
function M.stream(path)
  M.save(path, {})
  return new_file(path, connect(path))
end

return M
