--- `source:record`: streams a source's rows to a file as they arrive.
local check = require("kperf.check")
local clock = require("kperf.run.clock")
local errors = require("kperf.errors")
local export = require("kperf.export")
local time = require("kperf.table.time")
local uv = require("luv")

---@class kperf.Recorder
---@field package source kperf.Source
---@field package file kperf.RecordedFile
---@field package waiting kperf.Table[]
---@field package rows integer written or waiting
---@field package tap kperf.Tap
---@field package stop_ticking fun()
local Recorder = {}
Recorder.__index = Recorder

---@class kperf.RecordedFile
---@field key string
---@field writer table
---@field names table<string, true> of the sources that have written to it
---@field users integer
---@field failed? boolean its writer has raised an error, and takes no more

local FLUSH_NS = 400e6

--- Those being written, by their full paths.
---@type table<string, kperf.RecordedFile>
local files = {}

--- Those whose sources have all ended: their names, and the file's inode.
---@type table<string, { names: table<string, true>, inode: integer? }>
local finished = {}

---@param path string
---@return integer?
local function inode_of(path)
  return (uv.fs_stat(path) or {}).ino
end

--- Starts the file anew, with the rows of the sources that have ended, unless `name` is one of them.
---@param path string
---@param key string
---@param name string
---@return kperf.RecordedFile
local function start_file(path, key, name)
  local last = finished[key]
  local goes_on = last and not last.names[name] and last.inode and last.inode == inode_of(path)
  local tables = {}
  if goes_on then
    local earlier = require("kperf.recording").open(path)
    for i, stored in ipairs(earlier:names()) do
      tables[i] = { name = stored, table = earlier:table(stored) }
    end
    earlier:close()
  end
  local file = { key = key, writer = export.stream(path), names = goes_on and last.names or {}, users = 0 }
  for _, stored in ipairs(tables) do
    local stats = stored.table:stats()
    stats.recording = nil
    file.writer:append(stored.name, stored.table, stats)
  end
  finished[key] = nil
  return file
end

---@param path string
---@param name string
---@return kperf.RecordedFile
local function join_file(path, name)
  local folder, base = path:match("^(.-)([^/]*)$")
  local key = (uv.fs_realpath(folder .. ".") or folder) .. "/" .. base
  local file = files[key] or start_file(path, key, name)
  if file.names[name] then
    local cause = ('a source named "%s" is already recorded in %s'):format(name, path)
    errors.raise("usage", cause, "give each source a `name` of its own")
  end
  files[key], file.names[name], file.users = file, true, file.users + 1
  return file
end

---@param recorder kperf.Recorder
local function write(recorder)
  local file = recorder.file
  if recorder.waiting[1] and not file.failed then
    local rows, stats = time.join(recorder.waiting), recorder.source:known_stats()
    recorder.waiting, stats.rows = {}, recorder.rows
    file.failed = true
    file.writer:append(recorder.source.name, rows, stats)
    file.failed = nil
  end
end

---@param recorder kperf.Recorder
local function leave_file(recorder)
  local file = recorder.file
  file.users = file.users - 1
  if file.users == 0 then
    files[file.key] = nil
    file.writer:close()
    finished[file.key] = { names = file.names, inode = inode_of(file.key) }
  end
end

---@param source kperf.Source
---@param path any
---@return kperf.Recorder
function Recorder.new(source, path)
  local backlog = source:backlog()
  check.c_string(path, "the argument of :record()")
  if not source.options.summed then
    source:gather()
  end
  local earlier = backlog:since() or backlog:unpulled():head(0)
  if path:lower():find("%.data$") and not (earlier:has("ip") or earlier:has("stack")) then
    local cause = ('cannot record "%s" to %s: its rows have no `ip` or `stack`'):format(source.name, path)
    errors.raise("usage", cause, "record it to a .db")
  end
  local file = join_file(path, source.name)
  local recorder = setmetatable({ source = source, file = file, waiting = {}, rows = 0 }, Recorder)
  local function tap(rows)
    if #rows > 0 or not recorder.waiting[1] then
      recorder.rows = recorder.rows + #rows
      table.insert(recorder.waiting, rows)
    end
  end
  local function flush()
    if not source.options.summed then
      source:gather()
    end
    write(recorder)
  end
  tap(earlier)
  local ok, err = pcall(write, recorder)
  if not ok then
    leave_file(recorder)
    error(err, 0)
  end
  recorder.tap, backlog.taps[tap] = tap, true
  recorder.stop_ticking = clock.repeating(FLUSH_NS, flush)
  return recorder
end

--- Writes the last rows of a source that has stopped.
function Recorder:close()
  self.stop_ticking()
  local backlog = self.source:backlog()
  backlog.taps[self.tap] = nil
  if self.source.options.summed then
    self.tap(backlog:unpulled())
  end
  write(self)
  leave_file(self)
end

return Recorder
