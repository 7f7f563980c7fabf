--- Triggers: watch rows, and at a hit capture other sources and call the script.
local Capture = require("kperf.internal.trigger.capture")
local Gate = require("kperf.internal.trigger.gate")
local Latch = require("kperf.internal.run.latch")
local check_options = require("kperf.internal.trigger.options")
local errors = require("kperf.errors")
local handle = require("kperf.internal.handle")
local host = require("kperf.native.host")
local run = require("kperf.internal.run")
local scheduler = require("kperf.internal.run.scheduler")
local time = require("kperf.internal.table.time")

--- With several sources as `record`, the three Tables are tables of them by name.
---@class kperf.Hit
---@field number integer from 1
---@field row kperf.Row the one that met the condition
---@field since number when the condition began
---@field time number the end of `row`
---@field table? kperf.Table the rows from `time - keep` to `time + after`
---@field before? kperf.Table its part before `since`
---@field after? kperf.Table the rest

---@class kperf.Trigger
---@field package options table
---@field package watch kperf.Source
---@field package gate kperf.Gate
---@field package patience? number
---@field package hits integer
---@field package closed kperf.Latch
---@field package arrived kperf.Latch set while `unseen` has rows
---@field package unseen kperf.Table[]
---@field package warned? boolean of rows without times
---@field package fiber kperf.Fiber
local Trigger = {}
Trigger.__index = Trigger

local M = {}

local POLL_NS = 10e6
local SUMMED_POLL_NS = 100e6
local MOST_PATIENCE_NS = 300e6
-- Flight recorders lose nothing by it, and decoding their history takes about as long.
local RECORDERS_PATIENCE_NS = 50e6
-- Rows that came while `run` computed are judged afterwards, as they would be in a replay, but a
-- trigger never falls further behind than the flight recorders can make up for.
local MOST_BEHIND_NS = 500e6

local wrap = handle.class("trigger", { methods = { "wait", "close" } })

--- Tells the watched source that nothing is left to do but wait for its end.
---@param trigger kperf.Trigger
local function expect_end(trigger)
  if trigger.watch.traits.before_waiting then
    trigger.watch.traits.before_waiting()
  end
end

--- Waits until the trigger has ended: with its `watch`, at its `limit`, or by `close`.
---@return integer hits
function Trigger:wait()
  if self.fiber == scheduler.current() then
    errors.raise("usage", "a trigger cannot wait for itself", "call :close(), and return from its function")
  end
  expect_end(self)
  scheduler.wait({ self.fiber.done })
  return self.hits
end

--- Ends the trigger. A capture in progress is dropped; a `run` in progress goes on to its end.
function Trigger:close()
  self.closed:set()
end

--- Waits for `after`, and puts what was captured into `hit`.
---@param trigger kperf.Trigger
---@param hit kperf.Hit
local function capture_into(trigger, hit)
  local options, finish = trigger.options, hit.time + trigger.options.after
  local capture = Capture.begin(options.record, hit.time, options.before)
  local ended = trigger.watch.stored and trigger.watch.stored.timeline.ended or run.ended
  capture:wait(trigger.watch, finish, { trigger.closed, ended })
  local parts = { table = capture:finish(finish), before = {}, after = {} }
  for name, rows in pairs(parts.table) do
    parts.after[name] = time.is_timed(rows) and rows:where({ time = { min = hit.since } }) or rows
    parts.before[name] = rows:head(#rows - #parts.after[name])
  end
  for part, by_name in pairs(next(options.record) and parts or {}) do
    hit[part] = options.records_one and by_name.record or by_name
  end
end

---@param trigger kperf.Trigger
---@param hit kperf.Hit
local function call_script(trigger, hit)
  local waits, was_running = trigger.fiber.waits, not run.ended.is_set
  if trigger.options.run then
    trigger.options.run(hit)
  end
  local waited, stored = trigger.fiber.waits > waits, trigger.watch.stored
  if was_running and run.ended.is_set and not waited then
    trigger:close() -- the function called kperf.stop
  elseif not stored or stored.is_the_runs and waited then
    local busy_until = trigger.watch.time:now() - (waited and 0 or MOST_BEHIND_NS)
    trigger.gate.busy_until = math.max(trigger.gate.busy_until, busy_until)
  end
end

---@param trigger kperf.Trigger
---@param hit kperf.Hit
local function fire(trigger, hit)
  capture_into(trigger, hit)
  if trigger.closed.is_set then
    return
  end
  trigger.hits = hit.number
  call_script(trigger, hit)
  if trigger.hits == trigger.options.limit then
    trigger:close()
  end
end

---@param trigger kperf.Trigger
---@param rows kperf.Table
local function judge(trigger, rows)
  local timed, lasting = time.is_timed(rows), rows:has("dur")
  if not timed and trigger.watch.stored and not trigger.warned then
    trigger.warned = true
    local cause = "%s: the stored rows have no times, so the trigger takes them all as of one moment\n  %s"
    host.warn(cause:format(trigger.watch.name, "record with timestamps, or give a source that sums `every`"))
  end
  local now = not timed and trigger.watch.time:now()
  for row in (lasting and time.by_end(rows) or rows):rows() do
    local start = now or row.time
    local finish = start and start + (lasting and row.dur or 0)
    local since = start and trigger.gate:see(row, start, finish)
    if since then
      fire(trigger, { number = trigger.hits + 1, row = row, since = since, time = finish })
    end
    if trigger.closed.is_set then
      return
    end
  end
end

--- When to look for rows, unless they come by themselves first; nil once none are left.
---@param trigger kperf.Trigger
---@return number?
local function next_look(trigger)
  local watch = trigger.watch
  if watch.stored then
    local row, batch = watch.stored.replay:next_times()
    return row and watch.stored.is_the_runs and math.max(row, watch.time:now() + POLL_NS) or batch
  end
  local every, patience = watch.options.every, trigger.patience
  local step = watch.options.summed and SUMMED_POLL_NS or patience or every and 2 * every or POLL_NS
  return watch.time:now() + step
end

---@param trigger kperf.Trigger
local function watch_rows(trigger)
  local watch = trigger.watch
  local interrupted = host.interrupted()
  repeat
    watch.time:wait({ trigger.arrived, trigger.closed, watch.ended }, next_look(trigger))
    if not (trigger.arrived.is_set or watch.ended.is_set) then
      watch:gather()
    end
    while trigger.unseen[1] and not trigger.closed.is_set do
      judge(trigger, table.remove(trigger.unseen, 1))
    end
    trigger.arrived = Latch.new()
  until trigger.closed.is_set or watch.ended.is_set or watch.stored and host.interrupted() ~= interrupted
end

--- With nothing to start, a hit need not be known before `after` has passed, and rows are far
--- cheaper to judge several at a time.
---@param options table
---@return number? patience how long it can go without a look; nil if it must see each row at once
local function patience_of(options)
  for _, source in pairs(options.record) do
    if source.paused or source.options.paused then
      return nil
    end
  end
  local patience = math.min(options.after / 2, MOST_PATIENCE_NS)
  if next(options.record) then
    return math.max(patience, RECORDERS_PATIENCE_NS)
  end
  return patience > POLL_NS and patience or nil
end

---@param given kperf.TriggerOptions
---@return kperf.Trigger
function M.open(given)
  local options = check_options(given)
  local trigger = setmetatable({
    options = options,
    watch = options.watch,
    gate = Gate.new(options),
    patience = patience_of(options),
    hits = 0,
    closed = Latch.new(),
    arrived = Latch.new(),
    unseen = {},
  }, Trigger)
  local releases = {}
  for _, source in pairs(options.record) do
    table.insert(releases, source:backlog():hold_history())
  end
  local stop_taking = options.watch:backlog():take_into(function(rows)
    if #rows > 0 then
      table.insert(trigger.unseen, rows)
      trigger.arrived:set()
    end
  end, not trigger.patience)
  options.watch:end_with_run()
  if options.watch.ended.is_set then
    options.watch:gather()
  end
  local maker = (scheduler.current() or { done = Latch.new() }).done
  local function on_makers_end()
    expect_end(trigger)
  end
  maker:listen(on_makers_end)
  trigger.fiber = scheduler.new(function()
    watch_rows(trigger)
    maker:forget(on_makers_end)
    stop_taking()
    for _, release in ipairs(releases) do
      release()
    end
  end)
  scheduler.start(trigger.fiber)
  return wrap(trigger)
end

return M
