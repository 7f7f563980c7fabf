--- `source:record`: streams a source's rows to a file as they arrive. An older file is replaced only
--- at the first write, so that a run which fails to start leaves it as it was.
local Latch = require("kperf.internal.run.latch")
local check = require("kperf.check")
local clock = require("kperf.internal.run.clock")
local errors = require("kperf.errors")
local export = require("kperf.internal.export")
local formats = require("kperf.internal.formats")
local host = require("kperf.native.host")
local merged = require("kperf.internal.merged")
local run = require("kperf.internal.run")
local scheduler = require("kperf.internal.run.scheduler")
local time = require("kperf.internal.table.time")

---@class kperf.Recorder
---@field package source kperf.Source
---@field package file kperf.RecordedFile
---@field package waiting kperf.Table[]
---@field package rows integer written or waiting
---@field package tap kperf.Tap
---@field package stop_ticking fun()
---@field package told? boolean whether it has raised its file's failure
local Recorder = {}
Recorder.__index = Recorder

---@class kperf.RecordedFile
---@field key string
---@field planned kperf.PlannedStream
---@field writer? kperf.Stream from the first write on
---@field names table<string, true> of the sources that have written to it
---@field users integer
---@field identity? string as it was made
---@field failed kperf.Latch set when a write fails, after which it takes no more
---@field failure? any the error of that write
---@field told? boolean whether that has been raised

local FLUSH_NS = 400e6
local READ_BACK_ROWS = 2 ^ 21

--- Those being written, by their full paths.
---@type table<string, kperf.RecordedFile>
local files = {}

--- Those whose sources have all ended: their names, and the file's identity.
---@type table<string, { names: table<string, true>, identity: string? }>
local finished = {}

---@param file kperf.RecordedFile
local function raise_failure(file)
  file.told = true
  error(file.failure, 0)
end

--- Keeps the error for the verbs of the file's sources. If none raises it, the host does as it leaves.
---@param file kperf.RecordedFile
---@param err any
local function fail(file, err)
  file.failure = err
  if file.writer then
    pcall(file.writer.close, file.writer)
  end
  files[file.key] = nil
  file.failed:set()
  run.own({
    close = function()
      return file.told or raise_failure(file)
    end,
  })
  scheduler.when_settled(file, function()
    if not file.told and not scheduler.is_idle() then
      host.warn(("the recording in %s has ended early\n  %s"):format(file.key, err.cause or err))
    end
  end)
end

---@param file kperf.RecordedFile
---@return kperf.Stream
local function writer_of(file)
  if not file.writer then
    file.writer = file.planned.start()
    file.identity = export.identity(file.key)
  end
  return file.writer
end

---@param file kperf.RecordedFile
---@param name string
---@param rows kperf.Table
---@param stats table<string, any>
local function append(file, name, rows, stats)
  if not file.failure and (file.writer or not run.has_failed) then
    local ok, err = pcall(function()
      writer_of(file):append(name, rows, stats)
    end)
    if not ok then
      fail(file, err)
    end
  end
end

--- All that a finished recording holds.
---@param path string
---@return { name: string, table: kperf.Table, stats: table<string, any> }[]
local function read_back(path)
  local reader, list = formats.open(path, {}), {}
  for i, name in ipairs(reader:names()) do
    local cursor = reader:cursor(name, {})
    local parts = {}
    repeat
      local rows = cursor:next(READ_BACK_ROWS)
      table.insert(parts, rows)
    until not rows
    list[i] = { name = name, table = time.join(parts), stats = merged(cursor:stats(), cursor.traits.facts) }
    cursor:close()
  end
  reader:close()
  return list
end

--- Starts the file anew, with the rows of the sources that have ended, unless `name` is one of them.
---@param path string
---@param key string
---@param name string
---@return kperf.RecordedFile
local function start_file(path, key, name)
  local last = finished[key]
  local goes_on = last and not last.names[name] and last.identity and last.identity == export.identity(path)
  local tables = goes_on and read_back(path) or {}
  local file =
    { key = key, planned = export.plan_stream(path), names = goes_on and last.names or {}, users = 0 }
  file.failed = Latch.new()
  if not export.identity(path) then
    writer_of(file)
  end
  for _, stored in ipairs(tables) do
    append(file, stored.name, stored.table, stored.stats)
  end
  finished[key] = nil
  return file
end

---@param path string
---@param name string
---@return kperf.RecordedFile
local function join_file(path, name)
  local key = export.full_path(path)
  local file = files[key] or start_file(path, key, name)
  if file.names[name] then
    local cause = ('a source named "%s" is already recorded in %s'):format(name, path)
    errors.raise("usage", cause, "give each source a `name` of its own")
  end
  files[key], file.names[name], file.users = not file.failure and file or nil, true, file.users + 1
  return file
end

---@param recorder kperf.Recorder
local function write(recorder)
  local file = recorder.file
  if recorder.waiting[1] then
    local rows, stats = time.join(recorder.waiting), recorder.source:known_stats()
    recorder.waiting, stats.rows = {}, recorder.rows
    append(file, recorder.source.name, rows, stats)
  end
end

---@param recorder kperf.Recorder
local function leave_file(recorder)
  local file = recorder.file
  file.users = file.users - 1
  if file.users == 0 and not file.failure then
    files[file.key] = nil
    if not file.writer then
      file.planned.cancel()
      return
    end
    local ok, err = pcall(file.writer.close, file.writer)
    if not ok then
      fail(file, err)
      return
    end
    finished[file.key] = { names = file.names, identity = file.identity }
    if export.identity(file.key) ~= file.identity then
      local cause = file.key .. " was moved, removed or replaced while it was being recorded"
      host.warn(cause .. "\n  the rows went on to the first file, wherever that is now")
    end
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
  if formats.extension(path) == ".data" and not (earlier:has("ip") or earlier:has("stack")) then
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
  if file.writer then
    write(recorder)
  end
  recorder:check()
  recorder.tap, backlog.taps[tap] = tap, true
  recorder.stop_ticking = clock.repeating(FLUSH_NS, flush)
  return recorder
end

--- Raises the error of a write that failed, once.
function Recorder:check()
  if self.file.failure and not self.told then
    self.told = true
    raise_failure(self.file)
  end
end

--- What is set when `check` has something to raise; nil once it has.
---@return kperf.Latch?
function Recorder:trouble()
  return not self.told and self.file.failed or nil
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
