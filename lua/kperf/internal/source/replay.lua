--- Sources of stored rows. They hand a row out when their clock passes its end.
local Timeline = require("kperf.internal.run.timeline")
local host = require("kperf.native.host")
local in_memory = require("kperf.internal.source.in_memory")
local selection = require("kperf.internal.source.selection")
local sources = require("kperf.internal.source")
local tables = require("kperf.internal.table")
local time = require("kperf.internal.table.time")

--- Reads one stored source from its start.
---@class kperf.Cursor
---@field next fun(self: kperf.Cursor, rows: number): kperf.Table? about that many, in order of their ends
---@field load? fun(self: kperf.Cursor, rows: integer): boolean reads more for `next` to add; false at the end
---@field peek? fun(self: kperf.Cursor, rows: integer): kperf.Table loads, and gives what `next` will begin with
---@field stats fun(self: kperf.Cursor): table<string, any>
---@field progress fun(self: kperf.Cursor): number? the share that was read
---@field close fun(self: kperf.Cursor)
---@field traits? kperf.SourceTraits
---@field batch_rows? integer how many rows make a good batch, if not the usual number

--- Rows that were read ahead of the clock.
---@class kperf.ReadAhead
---@field rows kperf.Table
---@field ends kperf.Column|number[]
---@field used integer

---@class kperf.Replay: kperf.Driver
---@field first_time? number of its rows, once some were read
---@field last_time? number the latest end that was read
---@field exhausted? boolean the cursor has given all
---@field closed? boolean
---@field skimmed? boolean rows were queued without a look at their times
---@field package cursor kperf.Cursor
---@field package timeline kperf.Timeline
---@field package from number earlier rows happened before it was opened
---@field package on boolean
---@field package narrow? fun(rows: kperf.Table): kperf.Table leaves what the source would have captured live
---@field package drops_much? any whether that may leave so little that it had better get a batch at a time
---@field package needs_times boolean `keep` counts back from the last row's time
---@field package failure? any
---@field package ahead kperf.ReadAhead[]
---@field package queued kperf.Table[]
---@field package nothing? kperf.Table the columns
---@field package rows integer
---@field package shown number when progress was last shown
---@field package interrupted? number
local Replay = {}
Replay.__index = Replay

local M = {}

local BATCH_ROWS = 16384
local WHOLE_ROWS = 2 ^ 21
local PROGRESS_NS = 250e6
-- A trigger asks for the rows of a moment that the clock has just passed.
local PUMP_LAG_NS = 1e9

---@param replay kperf.Replay
local function show_progress(replay)
  local now = host.now()
  if now > replay.shown + PROGRESS_NS then
    local share = replay.cursor:progress()
    local text = ("read %d rows"):format(replay.cursor:stats().rows)
    host.status(share and ("%s, %.0f%%"):format(text, 100 * share) or text)
    replay.shown = now
  end
end

--- The cursor's next rows; nil at its end, or after Ctrl-C.
---@param replay kperf.Replay
---@param count number
---@param whole? boolean all the rest is wanted, and joining several Tables would take twice the memory
---@return kperf.Table?
local function next_rows(replay, count, whole)
  local is_cut_short = replay.nothing
    and not (replay.exhausted or replay.closed)
    and host.interrupted() ~= replay.interrupted
    and (replay.cursor:progress() or 0) < 1
  if is_cut_short then
    host.warn("the recording was not read to its end, since the run was interrupted")
    replay.exhausted = true
  end
  if replay.exhausted or replay.closed then
    return nil
  end
  local cursor = replay.cursor
  local ok, rows = pcall(function()
    local load = whole and not replay.drops_much and cursor.load
    while load and host.interrupted() == replay.interrupted and load(cursor, count) do
      show_progress(replay)
    end
    local read = cursor:next(count)
    return read and replay.narrow and replay.narrow(read) or read
  end)
  if not (ok and rows) then
    -- The clock reads ahead outside any task, so a failure waits for the script's next read.
    replay.exhausted, replay.failure = true, not ok and rows or nil
    host.status(nil)
    return nil
  end
  replay.nothing = replay.nothing or rows:head(0)
  show_progress(replay)
  return rows
end

---@param replay kperf.Replay
---@return boolean any
local function read_ahead(replay)
  local rows
  repeat
    rows = next_rows(replay, replay.cursor.batch_rows or BATCH_ROWS)
  until not rows or #rows > 0
  if not rows then
    return false
  end
  rows = time.by_end(rows)
  local ends = time.ends(rows)
  if ends[#rows] == -math.huge then
    -- Rows without times follow one another a batch at a time.
    local turn = (replay.last_time or 0) + 1
    replay.first_time = replay.first_time or 0
    ends = setmetatable({}, {
      __index = function()
        return turn
      end,
    })
  end
  replay.first_time = replay.first_time or rows:group({}, { first = "min(time)" })[1].first
  replay.last_time = math.max(replay.last_time or -math.huge, ends[#rows])
  table.insert(replay.ahead, { rows = rows, ends = ends, used = 0 })
  return true
end

--- Finds out the columns. Rows that were taken for that would have to be joined to the rest.
---@param replay kperf.Replay
local function learn_columns(replay)
  local cursor = replay.cursor
  if not cursor.peek then
    read_ahead(replay)
    return
  end
  local ok, rows = pcall(function()
    local first = cursor:peek(BATCH_ROWS):head(0)
    return replay.narrow and replay.narrow(first) or first
  end)
  replay.nothing, replay.failure, replay.exhausted = ok and rows or nil, not ok and rows or nil, not ok
end

--- Whether a row ends at `moment` or later.
---@param moment number
---@return boolean
function Replay:reaches(moment)
  while not self.last_time or self.last_time < moment do
    if not read_ahead(self) then
      return false
    end
  end
  return true
end

--- When the next row ends, and when a good batch of them has; nothing if there are no more.
---@return number? row
---@return number? batch
function Replay:next_times()
  if self.ahead[1] or read_ahead(self) then
    local batch = self.ahead[1]
    local last = math.min(batch.used + (self.cursor.batch_rows or BATCH_ROWS), #batch.rows)
    return batch.ends[batch.used + 1], batch.ends[last]
  end
end

---@param batch kperf.ReadAhead
---@param moment number
---@return integer count of its rows that end by then
local function count_ended(batch, moment)
  local low, high = batch.used, #batch.rows
  while low < high do
    local middle = math.ceil((low + high) / 2)
    if batch.ends[middle] <= moment then
      low = middle
    else
      high = middle - 1
    end
  end
  return low
end

---@param replay kperf.Replay
---@param rows kperf.Table
local function queue(replay, rows)
  replay.rows = replay.rows + #rows
  table.insert(replay.queued, rows)
end

--- Queues the rows that end by `moment`, or drops them while it is paused.
---@param replay kperf.Replay
---@param moment number
local function advance(replay, moment)
  local whole = moment == math.huge and replay.from == -math.huge and not replay.needs_times
  while replay.ahead[1] or not whole and moment > -math.huge and read_ahead(replay) do
    local batch = replay.ahead[1]
    local first = math.max(batch.used, count_ended(batch, replay.from))
    batch.used = count_ended(batch, moment)
    if replay.on and batch.used > first then
      queue(replay, time.slice(batch.rows, first, batch.used - first))
    end
    if batch.used < #batch.rows then
      return
    end
    table.remove(replay.ahead, 1)
  end
  while whole and replay.on and not (replay.exhausted or replay.closed) do
    local rows = next_rows(replay, WHOLE_ROWS, true)
    if rows and #rows > 0 then
      queue(replay, rows)
      replay.skimmed = true
    end
  end
end

function Replay:pump()
  advance(self, self.timeline.position - PUMP_LAG_NS)
end

function Replay:catch_up()
  advance(self, self.timeline.position)
end

---@param take boolean
---@return kperf.Table
function Replay:read(take)
  if not (self.nothing or self.exhausted or self.closed) then
    learn_columns(self)
  end
  if self.failure then
    error(self.failure, 0)
  end
  local rows = self.queued[1] and time.join(self.queued) or self.nothing
  self.queued = not take and self.queued[1] and { rows } or {}
  return rows --[[@as kperf.Table]]
end

---@param on boolean
---@param at? number
function Replay:enable(on, at)
  advance(self, at or self.timeline.position)
  self.on = on
end

Replay.stop = Replay.catch_up

---@return table<string, number>
function Replay:stats()
  local stats = self.cursor:stats()
  stats.rows = self.rows
  return stats
end

function Replay:close()
  self.cursor:close()
  self.ahead, self.queued, self.closed = {}, {}, true
end

--- A source of the rows of `cursor`, on a clock of its own unless it is given one.
---@param cursor kperf.Cursor
---@param options table as options.lua checked them
---@param shared? kperf.Timeline
---@return kperf.Source
---@return kperf.Replay
local function new_source(cursor, options, shared)
  local replay = setmetatable({
    cursor = cursor,
    from = shared and shared.position or -math.huge,
    on = not options.paused,
    narrow = options.narrow,
    drops_much = options.drops_much,
    needs_times = options.keep ~= nil,
    ahead = {},
    queued = {},
    rows = 0,
    shown = host.now(),
    interrupted = host.interrupted(),
  }, Replay)
  replay.timeline = shared
    or Timeline.new({
      first = function()
        return replay:reaches(-math.huge) and replay.first_time or 0
      end,
      last = function()
        return replay.last_time or 0
      end,
      reaches = function(moment)
        return replay:reaches(moment)
      end,
    })
  local stored = { replay = replay, timeline = replay.timeline, is_the_runs = shared ~= nil }
  return sources.new(replay, options, cursor.traits or {}, stored), replay
end

--- Opens the stored rows that have the source's name.
---@param options table checked, with a recording as target; `apart` from the run's clock
---@param request kperf.Replaying
---@return kperf.Source
function M.open(options, request)
  local recording = options.target.recording --[[@as kperf.Recording]]
  local shared = not options.apart and recording:running_timeline() or nil
  local name = selection.name(recording, options, request)
  local cursor
  cursor, options.narrow = selection.open(recording, name, options, request)
  local source, replay = new_source(cursor, options, shared)
  if shared then
    recording.extent:follow(name, replay)
  end
  return source
end

--- A source of a Table's rows.
---@param t kperf.Table
---@param keep? number
---@return kperf.Source
function M.of_table(t, keep)
  local cursor = in_memory.cursor(t)
  cursor.traits.facts = nil
  local name = tables.source_stats(t).source or "rows"
  return (new_source(cursor, { name = name, keep = keep, memory = math.huge }))
end

return M
