--- Takes the rows of a trigger's `record` sources around the time of a hit.
local Latch = require("kperf.internal.run.latch")
local times = require("kperf.internal.table.time")

---@class kperf.Capture
---@field package sources table<string, kperf.Source> by name
---@field package time number
---@field package before? number how far back it reaches, unless as far as each source keeps
---@field package started kperf.Source[] those that were paused
---@field package cuts table<kperf.Source, integer> for one that sums, its last pull before the hit
local Capture = {}
Capture.__index = Capture

-- A flight recorder drops what is a second older than it keeps, whether or not a hit wants it.
local GATHER_EVERY_NS = 500e6

--- How many captures each source was started for, and how to give its rows back to the script.
---@type table<kperf.Source, { count: integer, give_back: fun() }>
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
  if not source:is_open() then
    return
  end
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
  local capture =
    setmetatable({ sources = sources, time = time, before = before, started = {}, cuts = {} }, Capture)
  for _, source in pairs(sources) do
    if not source.ended.is_set and (source.paused or users[source]) then
      -- A row at the very time of the hit belongs to it.
      source:switch(true, time - 1)
      table.insert(capture.started, source)
    end
  end
  for _, source in ipairs(capture.started) do
    -- What a source records only for hits is theirs.
    users[source] = users[source] or { count = 0, give_back = source.held:take_into(function() end, false) }
    users[source].count = users[source].count + 1
  end
  for _, source in pairs(sources) do
    if source.options.summed and not (users[source] and users[source].count == 1) then
      gather(source, time)
    end
    capture.cuts[source] = source.options.summed and source.held.pulls
    source.held.pins[capture] = start_of(capture, source)
  end
  return capture
end

---@param capture kperf.Capture
---@param watch kperf.Source
---@return kperf.Source? any that has not ended
local function still_running(capture, watch)
  for _, source in pairs(capture.sources) do
    if not source.ended.is_set then
      return source
    end
  end
  return not watch.ended.is_set and watch or nil
end

--- Waits on the clock of `watch` until `finish`, one of `latches` is set, or all sources have ended.
---@param watch kperf.Source
---@param finish number
---@param latches kperf.Latch[]
function Capture:wait(watch, finish, latches)
  local clock, due, running = watch.time, self.time, still_running(self, watch)
  while due < finish and running and not Latch.any_set(latches) do
    for _, source in pairs(self.sources) do
      if not source.options.summed then
        gather(source, due)
      end
    end
    due = math.min(math.max(due, clock:now()) + GATHER_EVERY_NS, finish)
    repeat
      clock:wait({ running.ended, unpack(latches) }, due)
      running = still_running(self, watch)
    until not running or clock:now() >= due or Latch.any_set(latches)
  end
end

--- Pauses what it started, and gives the rows that start by `finish`.
---@param finish number
---@return table<string, kperf.Table> by name
function Capture:finish(finish)
  for _, source in ipairs(self.started) do
    users[source].count = users[source].count - 1
    if users[source].count == 0 and source:is_open() then
      source:switch(false, finish)
    end
  end
  local tables = {}
  for name, source in pairs(self.sources) do
    gather(source, finish)
    local from = start_of(self, source)
    local rows = source.held:since(from, self.cuts[source] or 0)
    if times.is_timed(rows) then
      rows = rows:where({ time = { min = from, max = finish } }):sort("time")
    end
    tables[name] = source:label(rows, true)
  end
  for _, source in pairs(self.sources) do
    source.held.pins[self] = nil
    if users[source] and users[source].count == 0 then
      users[source].give_back()
      users[source] = nil
    end
  end
  return tables
end

return Capture
