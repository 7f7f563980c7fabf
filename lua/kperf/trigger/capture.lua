--- Takes the rows of a trigger's `record` sources around the time of a hit.
local Latch = require("kperf.run.latch")

---@class kperf.Capture
---@field package sources table<string, kperf.Source> by name
---@field package time number
---@field package before? number how far back it reaches, unless as far as each source keeps
---@field package started kperf.Source[] those that were paused
local Capture = {}
Capture.__index = Capture

-- A flight recorder drops what is a second older than it keeps, whether or not a hit wants it.
local GATHER_EVERY_NS = 500e6

--- How many captures each source was started for.
---@type table<kperf.Source, integer>
local users = setmetatable({}, { __mode = "k" })

---@param capture kperf.Capture
---@param source kperf.Source
---@return number
local function start_of(capture, source)
  return capture.time - (capture.before or source.options.keep or 0)
end

--- Up to when each live source has been gathered.
---@type table<kperf.Source, number>
local gathered = setmetatable({}, { __mode = "k" })

--- Sees that the source's backlog has the rows up to `time`, which has come.
---@param source kperf.Source
---@param time number
local function gather(source, time)
  if source.stored and not source.stored.is_the_runs then
    source.stored.timeline:move(time) -- no timer follows this clock
  end
  if time >= (gathered[source] or -math.huge) then
    gathered[source] = not source.stored and source.time:now() or nil
    source:gather(0)
  end
end

--- Starts the sources that are paused, before all else, and saves the history of the rest.
---@param sources table<string, kperf.Source>
---@param time number of the hit
---@param before? number
---@return kperf.Capture
function Capture.begin(sources, time, before)
  local capture = setmetatable({ sources = sources, time = time, before = before, started = {} }, Capture)
  for _, source in pairs(sources) do
    if source.paused or users[source] then
      -- A row at the very time of the hit belongs to it.
      source:switch(true, time - 1)
      users[source] = (users[source] or 0) + 1
      table.insert(capture.started, source)
    end
  end
  for _, source in pairs(sources) do
    local backlog = source:backlog()
    -- What a source records only for hits is theirs.
    backlog.keep = backlog.keep or users[source] and 0
    backlog.pins[capture] = start_of(capture, source)
  end
  return capture
end

--- Waits on `clock` until `finish`, or until one of `latches` is set.
---@param clock kperf.Time
---@param finish number
---@param latches kperf.Latch[]
function Capture:wait(clock, finish, latches)
  local due = self.time
  while due < finish and not Latch.any_set(latches) do
    for _, source in pairs(self.sources) do
      gather(source, due)
    end
    due = math.min(math.max(due, clock:now()) + GATHER_EVERY_NS, finish)
    clock:wait(latches, due)
  end
end

--- Pauses what it started, and gives the rows that start by `finish`.
---@param finish number
---@return table<string, kperf.Table> by name
function Capture:finish(finish)
  for _, source in ipairs(self.started) do
    users[source] = users[source] > 1 and users[source] - 1 or nil
    if not users[source] then
      source:switch(false, finish)
    end
  end
  local tables = {}
  for name, source in pairs(self.sources) do
    gather(source, finish)
    local backlog, from = source:backlog(), start_of(self, source)
    local rows = backlog:since(from)
    backlog.pins[self] = nil
    if #rows > 0 and rows:has("time") then
      rows = rows:where({ time = { min = from, max = finish } }):sort("time")
    end
    tables[name] = source:label(rows, true)
  end
  return tables
end

return Capture
