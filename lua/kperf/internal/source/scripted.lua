--- The driver of a source that is written in Lua.
local Account = require("kperf.internal.source.account")
local Latch = require("kperf.internal.run.latch")
local check = require("kperf.check")
local clock = require("kperf.internal.run.clock")
local default_target = require("kperf.internal.target.default")
local errors = require("kperf.errors")
local handle = require("kperf.internal.handle")
local internal = require("kperf.internal.table.internal")
local run = require("kperf.internal.run")
local schema = require("kperf.internal.table.schema")
local tables = require("kperf.internal.table")
local targets = require("kperf.internal.target")
local time = require("kperf.internal.table.time")
local units = require("kperf.internal.units")

--- What `kperf.register_source` is given.
---@class kperf.SourceSpec
---@field columns string[] those of its rows, after `time`
---@field open fun(options: table, feed: kperf.Feed): kperf.Producer? starts it; never called for a recording
---@field options? table<string, kperf.Check> its own, each with a check such as those of `kperf.check`
---@field units? table<string, string> by column, such as "ns" or "bytes"
---@field keys? string[] the columns that tell simultaneous rows apart, which triggers go by
---@field interval? string how often `poll` is called; default: "10ms"

--- What the `open` of a source may return. Neither function may wait.
---@class kperf.Producer
---@field poll? fun() called at each `interval` while the source runs, and once more as it ends
---@field switch? fun(is_on: boolean) called as the source is paused or started
---@field flush? fun() called after the last `poll`, for rows of what is unfinished
---@field close? fun() called once, as the source ends

--- Where a source that is written in Lua puts its rows.
---@class kperf.Feed
---@field pid? integer the first process of the source's target; nil without one
---@field target? kperf.Target the source's, to give to probes and other sources
---@field package model? kperf.Table without rows, but with the types of the latest Table
---@field package spec kperf.SourceSpec
---@field package names string[] the columns
---@field package known table<string, true>
---@field package pending table[] rows that are in no Table yet
---@field package queued kperf.Table[]
---@field package rows integer
---@field package lost integer
---@field package on boolean
---@field package deadline? number
---@field package has_ended? boolean
---@field package stopped? boolean
---@field package source? kperf.Source
---@field package producer kperf.Producer
---@field package stop_ticking fun()
local Feed = {}
Feed.__index = Feed

local M = {}

local DEFAULT_INTERVAL_NS = 10e6
-- Rows take far less memory in a Table.
local MOST_PENDING = 4096

local wrap = handle.class("feed", { methods = { "emit", "lose", "finish" }, fields = { "pid", "target" } })

---@param feed kperf.Feed
local function pack(feed)
  local pending = feed.pending
  if pending[1] then
    feed.pending = {}
    table.insert(feed.queued, tables.from_rows(pending, feed.names))
  end
end

---@param feed kperf.Feed
---@param rows kperf.Table
local function emit_table(feed, rows)
  if #rows == 0 or not feed.model then
    feed.model = rows:select(feed.names):head(0)
  end
  if feed.on and #rows > 0 then
    pack(feed)
    table.insert(feed.queued, rows:select(feed.names))
    feed.rows = feed.rows + #rows
  end
end

--- Adds a row, whose `time` is now by default, or all the rows of a Table. While the source is
--- paused and after its end, they are dropped.
---@param row table<string, any>|kperf.Table
function Feed:emit(row)
  if schema.is_table(row) then
    emit_table(self, row --[[@as kperf.Table]])
    return
  elseif not self.on then
    return
  end
  local copy = { time = clock.now() }
  for name, value in pairs(check.table(row, "the argument of :emit()")) do
    if not self.known[name] then
      errors.unknown("column", name, self.names)
    end
    copy[name] = value
  end
  if check.number(copy.time, "the `time` of a row") <= (self.deadline or math.huge) then
    table.insert(self.pending, copy)
    self.rows = self.rows + 1
    if #self.pending >= MOST_PENDING then
      pack(self)
    end
  end
end

--- Counts rows that it could not make, for `:stats().lost` and a warning.
---@param count integer
function Feed:lose(count)
  self.lost = self.lost + check.integer(0)(count, "the argument of :lose()")
end

--- Ends the source, which has no more rows.
function Feed:finish()
  clock.at(0, function()
    if self.source then
      self.source.on_end()
    end
  end)
end

--- An error in a source's function ends the script, as one in a timer does.
---@param fn? fun()
local function call(fn)
  if fn then
    local ok, err = pcall(fn)
    if not ok then
      run.fail(err)
    end
  end
end

---@param feed kperf.Feed
---@return kperf.Driver
local function new_driver(feed)
  local driver = { pump = function() end, catch_up = function() end, close = function() end }
  function driver.read(_, take)
    pack(feed)
    local rows = feed.queued[1] and time.join(feed.queued) or feed.model or tables.from_rows({}, feed.names)
    rows = #rows > 1 and rows:sort("time") or rows
    feed.queued = { not take and #rows > 0 and rows or nil }
    return feed.spec.units and internal.with_units(rows, feed.spec.units) or rows
  end
  function driver.enable(_, on)
    feed.on = on
    if feed.producer.switch and not feed.has_ended then
      feed.producer.switch(on)
    end
  end
  function driver.end_at(_, moment)
    feed.deadline = math.min(moment, feed.deadline or math.huge)
  end
  function driver.stop()
    feed.stop_ticking()
    call(feed.on and not feed.stopped and feed.producer.poll or nil)
    call(feed.on and not feed.stopped and feed.producer.flush or nil)
    feed.on, feed.has_ended = false, true
    call(feed.producer.close)
  end
  function driver.stats()
    return { rows = feed.rows, lost = feed.lost }
  end
  return driver
end

---@param stats table<string, any>
---@return string
local function lost(stats)
  return Account.describe_lost(stats, "rows")
end

---@type table<string, kperf.Check>
local SPEC = {
  columns = check.list_of(check.string),
  open = check.func,
  options = check.table,
  units = check.table,
  keys = check.list_of(check.string),
  interval = units.positive_duration,
}

---@param feed kperf.Feed
---@param options table the source's
local function start(feed, options)
  local own = {}
  for name in pairs(feed.spec.options or {}) do
    own[name] = options[name]
  end
  local producer = feed.spec.open(own, wrap(feed))
  if producer ~= nil and type(producer) ~= "table" then
    check.refuse("what `open` returns", "a table or nil", producer, "return { poll = function() ... end }")
  end
  feed.producer = check.options(
    producer,
    { poll = check.func, switch = check.func, flush = check.func, close = check.func },
    "producer"
  )
  feed.stop_ticking = clock.repeating(feed.spec.interval or DEFAULT_INTERVAL_NS --[[@as any]], function()
    local ok, err = pcall(function()
      if feed.on and feed.producer.poll then
        feed.producer.poll()
      end
      assert(feed.source):pump()
    end)
    if not ok then
      feed.stopped = true
      run.fail(err)
    end
  end)
end

--- The kind of source that `given` describes.
---@param name string
---@param given any a kperf.SourceSpec
---@return kperf.SourceKind
function M.kind(name, given)
  local spec = check.options(given, SPEC, "kperf.register_source")
  if not (spec.columns and spec.open) then
    errors.raise("usage", ('the source "%s" needs `columns` and `open`'):format(name), "give both")
  end
  local names, known = { "time" }, { time = true }
  for _, column in ipairs(spec.columns) do
    names[#names + 1] = not known[column] and column or nil
    known[column] = true
  end
  for _, list in ipairs({ spec.keys or {}, check.sorted_keys(spec.units or {}) }) do
    for _, column in ipairs(list) do
      if not known[column] then
        errors.unknown("column", column, names)
      end
    end
  end
  local own = check.sorted_keys(spec.options or {})
  for _, option in ipairs(own) do
    check.func(spec.options[option], ('the check of option "%s"'):format(option))
  end
  return {
    options = spec.options,
    settings = own,
    implied_target = function()
      return not default_target.exists() and { ended = Latch.new() } or nil
    end,
    driver = function(options)
      local feed =
        setmetatable({ spec = spec, names = names, known = known, pending = {}, queued = {} }, Feed)
      feed.rows, feed.lost, feed.on, feed.pid = 0, 0, not options.paused, options.target.pid
      feed.target = options.target.native and targets.wrap(options.target) or nil
      start(feed, options)
      if options.paused and feed.producer.switch then
        feed.producer.switch(false)
      end
      local function adopt(source)
        feed.source = source
      end
      return new_driver(feed), { noun = "rows", keys = spec.keys, warnings = { lost = lost }, adopt = adopt }
    end,
  }
end

return M
