--- The verbs and options that all sources share, over a driver that fills the rows.
local Latch = require("kperf.run.latch")
local check = require("kperf.check")
local clock = require("kperf.run.clock")
local default_target = require("kperf.target.default")
local errors = require("kperf.errors")
local handle = require("kperf.handle")
local host = require("kperf.native.host")
local live = require("kperf.source.live")
local run = require("kperf.run")
local scheduler = require("kperf.run.scheduler")
local targets = require("kperf.target")
local units = require("kperf.units")

---@class kperf.SourceOptions
---@field target? kperf.Target|kperf.Process the command line's by default
---@field name? string its kind by default, such as "sample"
---@field paused? boolean open it without starting it
---@field memory? string|integer the most that it may hold undecoded: "256MiB" by default

--- Gives the warning for a total that is above zero.
---@alias kperf.LossWarning fun(stats: table<string, any>): string?

--- What a kind of source says of itself, beside its driver.
---@class kperf.SourceTraits
---@field facts? table<string, string?> added to the stats of the source and its Tables
---@field warnings? table<string, kperf.LossWarning> by the name of a total; each is given once
---@field noun? string what the line of progress calls its rows; without one, it is left out

--- Whatever produces rows. Each row is taken once. It ends with its target or the run.
---@class kperf.Source
---@field name string
---@field package driver? kperf.Driver until it is closed
---@field package traits kperf.SourceTraits
---@field package target kperf.Target
---@field package ended kperf.Latch
---@field package on_end fun()
---@field package totals table<string, number> as last seen
---@field package totals_taken table<string, number> at the last take
---@field package warned table<string, boolean>
---@field package collected? kperf.Table
---@field package stopped? boolean by the script
local Source = {}
Source.__index = Source

local M = {}

local DEFAULT_MEMORY = 256 * 2 ^ 20
local DEFAULT_BATCH_NS = 100e6
-- A record gets its time a moment before it reaches its ring.
local BATCH_LAG_NS = 5e6

local wrap = handle.class("source", {
  methods = { "collect", "read", "peek", "batches", "start", "pause", "stop", "reset", "close", "stats" },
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
---@param since table<string, number>
---@return table<string, any>
local function stats_since(source, since)
  local stats = {}
  for name, total in pairs(source.totals) do
    stats[name] = total - (since[name] or 0)
  end
  for name, fact in pairs(source.traits.facts or {}) do
    stats[name] = fact
  end
  return stats
end

---@param source kperf.Source
---@param time number?
local function end_at(source, time)
  if time and source.driver.end_at then
    source.driver:end_at(time)
  end
end

--- Refreshes the totals, and warns of each kind of loss the first time that it shows.
---@param source kperf.Source
local function review(source)
  source.totals = open_driver(source):stats()
  local warnings = source.traits.warnings or {}
  for _, name in ipairs(check.sorted_keys(warnings)) do
    local text = not source.warned[name]
      and (source.totals[name] or 0) > 0
      and warnings[name](stats_since(source, {}))
    if text then
      source.warned[name] = true
      host.warn(source.name .. ": " .. text)
    end
  end
end

---@param source kperf.Source
---@param take boolean
---@param lag number
---@return kperf.Table
local function queued_rows(source, take, lag)
  local driver = open_driver(source)
  if not source.ended.is_set then
    end_at(source, run.end_time())
    driver:catch_up(lag)
  end
  local rows = driver:read(take)
  review(source)
  local stats = stats_since(source, source.totals_taken)
  stats.rows = nil
  if take then
    source.totals_taken = source.totals
  end
  return require("kperf.table.internal").with_stats(rows, stats)
end

--- Waits for `duration` or the source's end, closes it, and gives the rows that were not yet
--- taken, in order of time. Called again, it gives the same Table.
---@param duration? string
---@return kperf.Table
function Source:collect(duration)
  local deadline = duration ~= nil and clock.now() + units.duration(duration, "the argument of :collect()")
  if not self.collected and not self.ended.is_set then
    end_at(self, deadline or nil)
    scheduler.wait({ self.ended }, deadline or nil)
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
  return queued_rows(self, true, 0)
end

--- Gives the rows that are queued, without taking them.
---@return kperf.Table
function Source:peek()
  return queued_rows(self, false, 0)
end

--- Iterates over what `read` gives until the source ends: once each `interval`, even if that is no
--- rows; without one, about ten times a second while there are rows.
---@param interval? string
---@return fun(): kperf.Table?
function Source:batches(interval)
  open_driver(self)
  local step = interval == nil and DEFAULT_BATCH_NS
    or math.max(units.duration(interval, "the argument of :batches()"), 1)
  local origin, finished = clock.now(), false
  return function()
    while not finished do
      local tick = math.floor((clock.now() - origin) / step) + 1
      scheduler.wait({ self.ended }, origin + tick * step)
      finished = self.ended.is_set
      local rows = self.driver and queued_rows(self, true, BATCH_LAG_NS)
      if rows and (#rows > 0 or interval and not finished) then
        return rows
      end
    end
  end
end

--- Starts a source that is paused. After its end this does nothing.
---@return kperf.Source self
function Source:start()
  local driver = open_driver(self)
  if not self.ended.is_set then
    driver:enable(true)
  elseif self.stopped then
    local cause = ('the source "%s" was stopped, which is final'):format(self.name)
    errors.raise("usage", cause, "use `pause` to be able to start it again")
  end
  return self
end

--- Makes no rows until `start`.
---@return kperf.Source self
function Source:pause()
  local driver = open_driver(self)
  if not self.ended.is_set then
    driver:enable(false)
  end
  return self
end

--- Ends the source for good, and keeps its rows.
---@return kperf.Source self
function Source:stop()
  self.stopped = true
  self.on_end()
  return self
end

--- Drops the rows that are queued.
---@return kperf.Source self
function Source:reset()
  self:read()
  return self
end

--- Ends the source, and frees it and its queued rows.
function Source:close()
  self.on_end()
  if self.driver then
    self.driver:close()
    self.driver = nil
  end
end

--- Totals since it was opened: `rows`, `lost`, and more for each kind. They outlast `close`.
---@return table<string, any>
function Source:stats()
  if not self.ended.is_set then
    end_at(self, run.end_time())
    self.driver:catch_up(0)
    review(self)
  end
  return stats_since(self, {})
end

function Source:pump()
  if not self.ended.is_set then
    end_at(self, run.end_time())
    self.driver:pump()
  end
end

---@return string? text for the line of progress
function Source:progress()
  if self.traits.noun then
    local totals = self.driver:stats()
    return ("%d %s, %d lost"):format(totals.rows, self.traits.noun, totals.lost)
  end
end

---@param source kperf.Source
local function finish(source)
  live.remove(source)
  run.disown(source)
  run.ended:forget(source.on_end)
  source.target.ended:forget(source.on_end)
  end_at(source, run.end_time())
  source.driver:stop()
  review(source)
  source.ended:set()
end

--- Checks the options of a kind of source, with those that all take.
---@param given any
---@param own table<string, kperf.Check>
---@param kind string such as "sample"
---@return table options with `target` (the object behind its handle), `name` and `memory` filled in
function M.options(given, own, kind)
  local checks =
    { target = targets.check_target, name = check.string, paused = check.boolean, memory = units.size }
  for name, rule in pairs(own) do
    checks[name] = rule
  end
  local options = check.options(given, checks, "kperf." .. kind)
  options.target = options.target or default_target.get("kperf." .. kind)
  options.name = options.name or kind
  options.memory = options.memory or DEFAULT_MEMORY
  return options
end

--- Makes a source of a driver that is open, and running unless `options.paused`.
---@param driver kperf.Driver
---@param options table from `M.options`
---@param traits kperf.SourceTraits
---@return kperf.Source
function M.new(driver, options, traits)
  local source = setmetatable({
    name = options.name,
    target = options.target,
    driver = driver,
    traits = traits,
    ended = Latch.new(),
    totals = {},
    totals_taken = {},
    warned = {},
  }, Source)
  local finishing = false
  function source.on_end()
    if not finishing then
      finishing = true
      finish(source)
    end
  end
  live.add(source)
  run.own(source)
  run.ended:listen(source.on_end)
  if not finishing then
    source.target.ended:listen(source.on_end)
  end
  return wrap(source)
end

return M
