--- Tables as Parquet files in a directory that many runs and machines write to.
local clock = require("kperf.internal.run.clock")
local export = require("kperf.internal.export")
local native_table = require("kperf.native.table")
local origin = require("kperf.internal.export.origin")
local parquet = require("kperf.internal.export.parquet")
local time = require("kperf.internal.table.time")
local uv = require("luv")

--- The rows of one source that are in no file yet.
---@class kperf.UnwrittenRows
---@field parts kperf.Table[]
---@field count integer
---@field totals table<string, any>

---@class kperf.DirectoryStream: kperf.Stream
---@field package path string
---@field package unwritten table<string, kperf.UnwrittenRows> by name
---@field package written table<string, true> the names that have a file
---@field package stop_ticking fun()
---@field package failure? any of a write that no call was waiting for
local Stream = {}
Stream.__index = Stream

local M = {}

--- A stream starts new files this often, or sooner for so many rows.
local FILE_NS, FILE_ROWS = 30e9, 2 ^ 19

---@param name string
---@return string
local function plain(name)
  return (name:sub(1, 80):gsub("[^%w_-]", "_"))
end

--- Writes NAME.HOST.TIME.RANDOM.parquet. Containers share host names and pids, hence the last part.
---@param directory string
---@param name string
---@param t kperf.Table
---@param options? kperf.SaveOptions
---@return string path
function M.add(directory, name, t, options)
  local path = ("%s/%s.%s.%s.%02x%02x%02x%02x.parquet"):format(
    (directory:gsub("/+$", "")),
    plain(name),
    plain(origin.machine(t).hostname or "unknown"),
    os.date("!%Y%m%dT%H%M%SZ"),
    assert(uv.random(4)):byte(1, 4)
  )
  export.write(path, function(output)
    parquet.write(output, t, options or {})
  end)
  return path
end

---@param path string
---@param tables kperf.NamedTable[]
---@param options kperf.SaveOptions
function M.save(path, tables, options)
  for _, named in ipairs(tables) do
    M.add(path, named.name, named.table, options)
  end
end

--- A source that never had a row still leaves one file, with its columns.
---@param stream kperf.DirectoryStream
---@param name string
local function write_file(stream, name)
  local rows = stream.unwritten[name]
  stream.unwritten[name] = nil
  if rows.count > 0 or not stream.written[name] then
    M.add(stream.path, name, native_table.with_stats(time.join(rows.parts), rows.totals))
    stream.written[name] = true
  end
end

---@param stream kperf.DirectoryStream
local function write_files(stream)
  for name in pairs(stream.unwritten) do
    write_file(stream, name)
  end
end

---@param name string
---@param t kperf.Table
---@param totals table<string, any>
function Stream:append(name, t, totals)
  if self.failure then
    error(self.failure, 0)
  end
  local rows = self.unwritten[name] or { parts = {}, count = 0 }
  table.insert(rows.parts, t)
  self.unwritten[name], rows.count, rows.totals = rows, rows.count + #t, totals
  if rows.count >= FILE_ROWS then
    write_file(self, name)
  end
end

function Stream:close()
  self.stop_ticking()
  if self.failure then
    error(self.failure, 0)
  end
  write_files(self)
end

---@param path string
---@return kperf.Stream
function M.stream(path)
  export.check(path)
  local stream = setmetatable({ path = path, unwritten = {}, written = {} }, Stream)
  stream.stop_ticking = clock.repeating(FILE_NS, function()
    stream.failure = stream.failure or select(2, pcall(write_files, stream))
  end)
  return stream
end

return M
