--- The verbs and options that all sources share, over a driver that fills the rows.
local Account = require("kperf.internal.source.account")
local Latch = require("kperf.internal.run.latch")
local clock = require("kperf.internal.run.clock")
local errors = require("kperf.errors")
local handle = require("kperf.internal.handle")
local live = require("kperf.internal.source.live")
local run = require("kperf.internal.run")
local scheduler = require("kperf.internal.run.scheduler")
local units = require("kperf.internal.units")

--- What a kind of source says of itself, beside its driver.
---@class kperf.SourceTraits
---@field facts? table<string, string?> added to the stats of the source and its Tables
---@field defaults? table<string, any> of its settings, if this driver's are not its kind's
---@field warnings? table<string, kperf.LossWarning> by the name of a total
---@field noun? string what the line of progress calls its rows; without one, it is left out
---@field keys? string[] the columns that tell its simultaneous rows apart
---@field sum? fun(rows: kperf.Table): kperf.Table adds up the stored rows of one read
---@field before_waiting? fun() is called when the script has nothing to do but wait for its end
---@field adopt? fun(source: kperf.Source) is given the source as soon as there is one

--- What a source of stored rows has beside.
---@class kperf.Stored
---@field replay kperf.Replay
---@field timeline kperf.Timeline
---@field is_the_runs boolean whether the script's timers follow that clock too

--- Whatever produces rows. Each row is taken once. It ends with its target or the run.
---@class kperf.Source
---@field name string
---@field options table as checked
---@field traits kperf.SourceTraits
---@field stored? kperf.Stored
---@field time kperf.Time
---@field ended kperf.Latch
---@field paused? boolean
---@field package driver? kperf.Driver until it is closed
---@field held? kperf.Backlog its driver, once it needs one; it outlasts `close`
---@field package target_ended kperf.Latch
---@field package account kperf.Account
---@field package recorders kperf.Recorder[]
---@field package reviewed number
---@field package finishing? boolean
---@field on_end fun() ends it
---@field package collected? kperf.Table
---@field package stopped? boolean by the script
local Source = {}
Source.__index = Source

local M = {}

local REVIEW_EVERY_NS = 200e6
local DEFAULT_BATCH_NS = 100e6
-- A record gets its time a moment before it reaches its ring.
local BATCH_LAG_NS = 5e6

local wrap = handle.class("source", {
  methods = {
    "collect",
    "read",
    "peek",
    "batches",
    "start",
    "pause",
    "stop",
    "reset",
    "close",
    "record",
    "stats",
  },
  fields = { "name" },
})

---@param source kperf.Source
---@return kperf.Driver
local function open_driver(source)
  if not source.driver then
    local remedy = source.collected and "`collect` closes a source; use `read` to go on with it"
      or "take its rows before closing it"
    errors.raise("usage", ('the source "%s" is closed'):format(source.name), remedy)
  end
  return source.driver
end

---@param source kperf.Source
---@param time number?
local function end_at(source, time)
  if time and source.driver.end_at then
    source.driver:end_at(time)
  end
end

--- Refreshes the totals, and warns of losses.
---@param source kperf.Source
local function review(source)
  source.account:update(open_driver(source):stats())
  -- A recording tells of its losses ahead of its rows, so their share is known only at the end.
  if not source.stored or source.finishing then
    source.account:warn_of_losses(source.finishing)
  end
end

---@param source kperf.Source
---@param lag number
local function catch_up(source, lag)
  local driver = open_driver(source)
  if not source.ended.is_set then
    end_at(source, run.end_time())
    driver:catch_up(lag)
  end
end

--- `rows` with the source's name, and what it has lost since the last read.
---@param rows kperf.Table
---@param take boolean
---@return kperf.Table
function Source:label(rows, take)
  if self.driver then
    review(self)
  end
  return self.account:label(rows, take)
end

--- Raises what has gone wrong with its recordings, once each.
---@param source kperf.Source
local function check_recordings(source)
  for _, recorder in ipairs(source.recorders) do
    recorder:check()
  end
end

---@param source kperf.Source
---@param take boolean
---@param lag number
---@return kperf.Table
local function queued_rows(source, take, lag)
  check_recordings(source)
  catch_up(source, lag)
  local rows, sum = source.driver:read(take), source.traits.sum
  return source:label(sum and #rows > 1 and sum(rows) or rows, take)
end

--- No timer moves the clock of a recording that the script opened, so all its rows are queued.
---@param source kperf.Source
local function queue_all_stored(source)
  if source.stored and not source.stored.is_the_runs and not source.ended.is_set then
    source.stored.timeline:move(math.huge)
  end
end

--- Has the wait for a recording's rows end with the run, as the wait for live ones would.
function Source:end_with_run()
  if self.stored and self.stored.is_the_runs and not (run.ended.is_set or self.ended.is_set) then
    run.ended:forget(self.on_end)
    run.ended:listen(self.on_end)
  end
end

--- What holds its rows for others than the script.
---@return kperf.Backlog
function Source:backlog()
  local driver = open_driver(self)
  self.held = self.held or require("kperf.internal.source.backlog").new(driver, self.time, self.options)
  self.driver = self.held
  return self.held
end

--- Brings its backlog up to date.
---@param lag? number
function Source:gather(lag)
  catch_up(self, lag or BATCH_LAG_NS)
  self:backlog():pull_if_any()
end

--- Waits for `duration` or the source's end, closes it, and gives the rows that were not yet
--- taken, in order of time. Called again, it gives the same Table.
---@param duration? string
---@return kperf.Table
function Source:collect(duration)
  duration = duration ~= nil and units.duration(duration, "the argument of :collect()") or nil
  if not self.collected and not self.ended.is_set then
    local deadline = duration and self.time:now() + duration
    local latches = { self.ended }
    for _, recorder in ipairs(self.recorders) do
      latches[#latches + 1] = recorder:trouble()
    end
    end_at(self, deadline)
    self:end_with_run()
    self.time:wait(latches, deadline)
    check_recordings(self)
  end
  if not self.collected then
    self:stop()
    self.collected = self:read()
    self:close()
  end
  return self.collected
end

--- Takes the rows that are queued, without waiting.
---@return kperf.Table
function Source:read()
  queue_all_stored(self)
  return queued_rows(self, true, 0)
end

--- Gives the rows that are queued, without taking them.
---@return kperf.Table
function Source:peek()
  queue_all_stored(self)
  return queued_rows(self, false, 0)
end

--- Iterates over what `read` gives until the source ends: once each `interval`, even if that is no
--- rows; without one, about ten times a second while there are rows, or as fast as a recording reads.
---@param interval? string
---@return fun(): kperf.Table?
function Source:batches(interval)
  open_driver(self)
  local step = interval == nil and DEFAULT_BATCH_NS
    or math.max(units.duration(interval, "the argument of :batches()"), 1)
  local origin, tick, finished = self.time:now(), 0, false
  self:end_with_run()
  return function()
    while not finished do
      tick = math.max(math.floor((self.time:now() - origin) / step), tick) + 1
      local due = origin + tick * step
      if self.stored and not interval then
        due = select(2, self.stored.replay:next_times())
      end
      self.time:wait({ self.ended }, due)
      check_recordings(self)
      finished = self.ended.is_set
      local rows = self.driver and queued_rows(self, true, BATCH_LAG_NS)
      if rows and (#rows > 0 or interval and not finished) then
        return rows
      end
    end
  end
end

--- Starts or pauses it. A recording's rows obey from `at` on.
---@param on boolean
---@param at? number
function Source:switch(on, at)
  local driver = open_driver(self)
  if not self.ended.is_set then
    driver:enable(on, at)
    self.paused = not on
  end
end

--- Starts a source that is paused. After its end this does nothing.
---@return kperf.Source self
function Source:start()
  self:switch(true)
  if self.stopped then
    local cause = ('the source "%s" was stopped, which is final'):format(self.name)
    errors.raise("usage", cause, "use `pause` to be able to start it again")
  end
  return self
end

--- Makes no rows until `start`.
---@return kperf.Source self
function Source:pause()
  self:switch(false)
  return self
end

--- Ends the source for good, and keeps its rows.
---@return kperf.Source self
function Source:stop()
  self.stopped = true
  self.on_end()
  check_recordings(self)
  return self
end

--- Drops the rows that are queued.
---@return kperf.Source self
function Source:reset()
  self:read()
  if self.held and not next(self.held.pins) then
    self.held:clear()
  end
  return self
end

--- Ends the source, and frees it and its queued rows.
function Source:close()
  self.on_end()
  if self.driver then
    self.driver:close()
    self.driver = nil
  end
  check_recordings(self)
end

--- Also streams its rows to a `.db` or `.data` file, twice a second or more, so that the file is
--- whole up to then whatever happens. Several sources can share a `.db`.
--- A [directory](fleet.md) gets a new Parquet file every 30 s.
--- If a write fails, the source goes on without the file, and the next call that takes its rows or
--- ends it raises the error, once.
---@param path string
---@return kperf.Source self
function Source:record(path)
  local recorder = require("kperf.internal.source.recorder").new(self, path)
  if self.ended.is_set then
    recorder:close()
    recorder:check()
  else
    table.insert(self.recorders, recorder)
    run.own(self)
    if self.stored then
      -- Only a wait moves a recording's clock, and the script need have none of its own.
      self:end_with_run()
      scheduler.start(scheduler.new(function()
        self.time:wait({ self.ended })
      end))
    end
  end
  return self
end

--- Its totals, without waiting for the rows of the last moments.
---@return table<string, any>
function Source:known_stats()
  review(self)
  return self.account:stats()
end

--- Totals since it was opened: `rows`, `lost`, and more for each kind. They outlast `close`.
---@return table<string, any>
function Source:stats()
  if not self.ended.is_set then
    catch_up(self, 0)
    review(self)
  end
  return self.account:stats()
end

---@return boolean
function Source:is_open()
  return self.driver ~= nil
end

function Source:pump()
  -- A flight recorder needs only a look now and then, for its warnings and to forget the past.
  local is_due = self.options.keep and clock.now() > self.reviewed + REVIEW_EVERY_NS
  if not self.ended.is_set and (is_due or not self.options.keep or self.options.every or self.stored) then
    end_at(self, run.end_time())
    self.driver:pump()
    if is_due then
      self.reviewed = clock.now()
      review(self)
    end
  end
end

---@return string? text for the line of progress
function Source:progress()
  if self.traits.noun and not self.options.keep then
    local totals = self.driver:stats()
    return ("%d %s, %d lost"):format(totals.rows, self.traits.noun, totals.lost)
  end
end

---@param source kperf.Source
local function finish(source)
  run.ended:forget(source.on_end)
  source.target_ended:forget(source.on_end)
  if source.stored then
    source.stored.timeline.followers[source] = nil
  else
    live.remove(source)
  end
  run.disown(source)
  end_at(source, run.end_time())
  source.driver:stop()
  review(source)
  source.ended:set()
  for _, recorder in ipairs(source.recorders) do
    recorder:close()
  end
end

--- The object behind a source's handle; nil for anything else.
---@param value any
---@return kperf.Source?
function M.unwrap(value)
  return handle.unwrap(value, "source")
end

--- Makes a source of a driver that is open, and running unless `options.paused`.
---@param driver kperf.Driver
---@param options table as options.lua checked them
---@param traits kperf.SourceTraits
---@param stored? kperf.Stored
---@return kperf.Source
function M.new(driver, options, traits, stored)
  local source = setmetatable({
    name = options.name,
    options = options,
    driver = driver,
    traits = traits,
    account = Account.new(options, traits, stored ~= nil),
    stored = stored,
    time = stored and stored.timeline or scheduler.live_time,
    target_ended = stored and stored.timeline.ended or options.target.ended,
    paused = options.paused,
    ended = Latch.new(),
    recorders = {},
    reviewed = 0,
  }, Source)
  if options.keep then
    source:backlog()
  end
  function source.on_end()
    if not source.finishing then
      source.finishing = true
      finish(source)
    end
  end
  if traits.adopt then
    traits.adopt(source)
  end
  if stored then
    stored.timeline.followers[source] = true
  else
    run.restart_duration()
    live.add(source)
    run.own(source)
    run.ended:listen(source.on_end)
  end
  if not source.finishing then
    source.target_ended:listen(source.on_end)
  end
  return wrap(source)
end

return M
