--- Recordings as targets.
local Timeline = require("kperf.internal.run.timeline")
local check = require("kperf.check")
local errors = require("kperf.errors")
local extents = require("kperf.internal.recording.extent")
local formats = require("kperf.internal.formats")
local handle = require("kperf.internal.handle")
local internal = require("kperf.internal.table.internal")
local origin = require("kperf.internal.export.origin")
local replay = require("kperf.internal.source.replay")
local run = require("kperf.internal.run")
local uv = require("luv")

---@class kperf.OpenOptions
---@field symbols? string a directory with binaries and debug files, searched by build id, path and name
---@field midr? integer|string for SPE records whose file does not say which CPU made them

--- What each format's module opens.
---@class kperf.Reader
---@field info fun(self: kperf.Reader): table<string, any>
---@field names fun(self: kperf.Reader): string[]
---@field cursor fun(self: kperf.Reader, name: string, options: table): kperf.Cursor
---@field table? fun(self: kperf.Reader, name: string): kperf.Table exactly as it was saved
---@field close fun(self: kperf.Reader)

--- A stored run. Sources on it read its rows.
---@class kperf.Recording
---@field path string
---@field recording kperf.Recording itself, which tells it from a live target
---@field is_stream boolean it comes through a pipe
---@field extent kperf.RecordedExtent
---@field package reader? kperf.Reader until it is closed
---@field package timeline? kperf.Timeline if it is the command line's
local Recording = {}
Recording.__index = Recording

local M = {}

local wrap =
  handle.class("recording", { methods = { "info", "names", "table", "wall", "close" }, fields = { "path" } })

local OPTIONS = {
  symbols = check.c_string,
  midr = function(value, what)
    return type(value) == "string" and value or check.integer(0)(value, what)
  end,
}

---@param recording kperf.Recording
---@return kperf.Reader
local function open_reader(recording)
  if not recording.reader then
    errors.raise("usage", ("the recording %s is closed"):format(recording.path), "open it again")
  end
  return recording.reader
end

--- What the file says of itself, and of the machine that it was made on.
---@return table<string, any>
function Recording:info()
  return open_reader(self):info()
end

--- The names of the sources that it holds.
---@return string[]
function Recording:names()
  return open_reader(self):names()
end

--- A time of one of its rows as seconds since 1970.
---@param time number
---@return number
function Recording:wall(time)
  local offset = self:info().wall_offset
  if not offset then
    local cause = ("%s does not say when it was made"):format(self.path)
    errors.raise("not_found", cause, "with perf, record with -k monotonic")
  end
  return (check.number(time, "the argument of :wall()") + offset) / 1e9
end

---@param recording kperf.Recording
---@param name string
local function check_stored(recording, name)
  local names = recording:names()
  for _, stored in ipairs(names) do
    if stored == name then
      return
    end
  end
  local remedy = names[1]
    and ("it holds %s; a source reads the rows of its `name`"):format(table.concat(names, ", "))
  errors.raise(
    "not_found",
    ('%s holds no rows named "%s"'):format(recording.path, name),
    remedy or "it is empty"
  )
end

---@param name string
---@param options table
---@return kperf.Cursor
function Recording:cursor(name, options)
  check_stored(self, name)
  local reader = open_reader(self)
  local cursor = reader:cursor(name, options)
  -- A perf.data has one topology for all its sources.
  local facts = self:decodes() and cursor.traits.facts
  if facts then
    facts.nodes = reader:info().nodes
  end
  return cursor
end

--- Whether its rows are decoded and named as they are read, rather than stored so.
---@return boolean
function Recording:decodes()
  return open_reader(self).table == nil
end

--- All the stored rows of a source.
---@param name? string needed if it holds several
---@return kperf.Table
function Recording:table(name)
  local reader = open_reader(self)
  local names = reader:names()
  if name == nil and names[2] then
    errors.raise("usage", self.path .. " holds several Tables", "name one: " .. table.concat(names, ", "))
  end
  name = check.string(name or names[1] or "rows", "the argument of :table()")
  check_stored(self, name)
  if reader.table then
    return internal.with_stats(reader:table(name), { recording = self.path, source = name })
  end
  local source = replay.open({ target = self, name = name, memory = math.huge, apart = true }, {})
  local rows = source:read()
  source:close()
  return rows
end

--- Closes the file. Tables that were read from it stay valid.
function Recording:close()
  if self.reader then
    self.reader:close()
    self.reader = nil
  end
end

--- The clock that a new source on it follows, unless that is to have one of its own.
---@return kperf.Timeline?
function Recording:running_timeline()
  return not run.ended.is_set and self.timeline or nil
end

--- For a script that asks whether the run has ended.
function Recording:update()
  assert(self.timeline):poll()
end

---@param path any
---@param options any
---@return kperf.Recording
local function new(path, options)
  check.c_string(path, "the path of a recording")
  options = check.options(options, OPTIONS, "kperf.open")
  local kind = path ~= "-" and (uv.fs_stat(path) or {}).type
  local reader = formats.open(path, options)
  local recording = setmetatable(
    { path = path, reader = reader, is_stream = kind ~= "file" and kind ~= "directory" },
    Recording
  )
  recording.recording = recording
  origin.remember(path, reader:info())
  return recording
end

---@param path string
---@param options? kperf.OpenOptions
---@return kperf.Recording
function M.open(path, options)
  return wrap(new(path, options))
end

--- Opens the command line's recording, whose clock and end become those of the run.
---@param path string
---@param duration? number how much of it is to be read
---@return kperf.Recording
function M.open_for_run(path, duration)
  local recording = new(path)
  recording.extent = extents.new(recording)
  recording.timeline = Timeline.new(recording.extent, duration)
  recording.timeline.ended:listen(run.stop)
  run.time = recording.timeline
  return recording
end

return M
