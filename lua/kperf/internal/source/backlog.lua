--- A driver over another, for a source whose rows go to more than its script: it shows each row
--- to its taps once, and holds the rows, or only the latest of them, until they are taken.
local native = require("kperf.native.table")
local time = require("kperf.internal.table.time")

--- Called with the rows that have arrived, which may be none.
---@alias kperf.Tap fun(rows: kperf.Table)

---@class kperf.Backlog: kperf.Driver
---@field keep? number it holds rows for this long after they end; else until they are taken
---@field taps table<kperf.Tap, true>
---@field pins table<any, number> it also holds the rows that end from any of these times on
---@field pulls integer how often it has taken from the driver
---@field package inner kperf.Driver
---@field package clock kperf.Time
---@field package summed? boolean the driver makes its rows at each read
---@field package memory number the most that `keep` may hold
---@field package held { rows: kperf.Table, arrived: number, bytes: number, number: integer, taken?: boolean }[]
---@field package bytes number
---@field package stopped? boolean
---@field package urgent integer the taps that must see rows at once
---@field package takers integer the taps that it holds no rows for
---@field package captors integer the triggers that capture its rows, whatever the script takes
---@field package closed? boolean
---@field package pulled number the driver's count of rows at the last pull
---@field package idle_until? number when `pull_if_any` pulls even if nothing has arrived
---@field package short_by number the most by which `memory` has left it short of `keep`
---@field package nothing? kperf.Table the columns
---@field package halted? number when it was paused or stopped
local Backlog = {}
Backlog.__index = Backlog

-- A trigger learns of a moment somewhat later, and then asks for the history before that moment.
local SLACK_NS = 1e9

-- A driver lets go of the files of programs that have exited only at a read.
local IDLE_PULL_NS = 1e9

---@param inner kperf.Driver
---@param clock kperf.Time
---@param options { keep?: number, memory: number, summed?: boolean }
---@return kperf.Backlog
function Backlog.new(inner, clock, options)
  return setmetatable({
    inner = inner,
    clock = clock,
    keep = options.keep,
    memory = options.memory,
    summed = options.summed,
    held = {},
    taps = {},
    pins = {},
    bytes = 0,
    pulled = 0,
    pulls = 0,
    takers = 0,
    captors = 0,
    urgent = 0,
    short_by = 0,
  }, Backlog)
end

---@param backlog kperf.Backlog
---@return number
local function present(backlog)
  return backlog.halted or backlog.clock:now()
end

---@param backlog kperf.Backlog
local function drop_old(backlog)
  local from = present(backlog) - backlog.keep - (backlog.keep > 0 and SLACK_NS or -1)
  for _, pin in pairs(backlog.pins) do
    from = math.min(from, pin)
  end
  local held, bounded = backlog.held, not next(backlog.pins)
  while held[1] and (held[1].arrived < from or bounded and held[2] and backlog.bytes > backlog.memory) do
    local oldest = table.remove(held, 1)
    backlog.bytes = backlog.bytes - oldest.bytes
    backlog.short_by = math.max(backlog.short_by, backlog.keep - (present(backlog) - oldest.arrived))
  end
end

--- Forgets the rows that it holds.
function Backlog:clear()
  self.held, self.bytes = {}, 0
end

--- Until the result is called, its history outlasts the script's takes and `close`.
---@return fun() release
function Backlog:hold_history()
  self.captors = self.captors + 1
  return function()
    self.captors = self.captors - 1
    if self.closed and self.captors == 0 then
      self:clear()
    end
  end
end

--- Takes what the driver has queued.
function Backlog:pull()
  local rows = self.inner:read(true)
  self.nothing, self.pulls = self.nothing or rows:head(0), self.pulls + 1
  for tap in pairs(self.taps) do
    tap(rows)
  end
  if #rows > 0 and (self.keep ~= 0 or next(self.pins)) then
    local bytes = select(2, native.stats(rows))
    table.insert(
      self.held,
      { rows = rows, arrived = self.keep and present(self) or math.huge, bytes = bytes, number = self.pulls }
    )
    self.bytes = self.bytes + bytes
  end
  if self.keep and self.held[1] then
    drop_old(self)
  end
end

--- As `pull`, but cheap while nothing arrives.
function Backlog:pull_if_any()
  local rows, now = self.inner:stats().rows, self.clock:now()
  if rows ~= self.pulled or self.summed or not self.nothing or now >= (self.idle_until or now) then
    self.pulled, self.idle_until = rows, now + IDLE_PULL_NS
    self:pull()
  elseif self.keep and self.held[1] then
    drop_old(self)
  end
end

--- Shows `tap` the rows that it holds and those to come, and unless it has a `keep`, holds no more.
---@param tap kperf.Tap
---@param urgent boolean whether it must see them at once
---@return fun() stop
function Backlog:take_into(tap, urgent)
  local function count_urgent(change)
    self.urgent = self.urgent + (urgent and change or 0)
    if self.inner.hurry and not self.stopped then
      self.inner:hurry(self.urgent > 0)
    end
  end
  count_urgent(1)
  local held = self:since()
  if held then
    tap(held)
  end
  local takes = not self.keep or self.takers > 0
  if takes then
    if not next(self.pins) then
      self:clear()
    end
    self.keep, self.takers = 0, self.takers + 1
  end
  self.taps[tap] = true
  return function()
    count_urgent(-1)
    self.taps[tap] = nil
    if takes then
      self.takers = self.takers - 1
      self.keep = self.takers > 0 and 0 or nil
      if not next(self.pins) then
        self:clear()
      end
    end
  end
end

--- The rows that it holds and that end at `from` or later.
---@param from? number
---@param after_pull? integer only those of later pulls, and also those that the script has had
---@return kperf.Table
function Backlog:since(from, after_pull)
  local list = {}
  for _, part in ipairs(self.held) do
    local wanted = after_pull and part.number > after_pull or not (after_pull or part.taken)
    if wanted and (not from or part.arrived >= from) then
      table.insert(list, part.rows)
    end
  end
  local rows = list[1] and time.join(list) or self.nothing
  return from and list[1] and time.is_timed(rows) and time.ending_from(rows, from) or rows
end

--- What the driver has queued, which no tap has seen.
---@return kperf.Table
function Backlog:unpulled()
  return self.inner:read(false)
end

function Backlog:pump()
  self.inner:pump()
  if self.keep and not self.summed then
    self:pull_if_any()
  end
end

---@param lag number
function Backlog:catch_up(lag)
  self.inner:catch_up(lag)
end

---@param take boolean
---@return kperf.Table
function Backlog:read(take)
  if self.summed and not take then
    local rows, cut_off = self:unpulled(), self.held[1] and self:since()
    return cut_off and #cut_off > 0 and time.join({ cut_off, rows }) or rows
  end
  self:pull()
  local rows = self:since(self.keep and present(self) - self.keep)
  if take and self.captors > 0 and (self.keep or next(self.pins)) then
    for _, part in ipairs(self.held) do
      part.taken = true
    end
  elseif take then
    self:clear()
  end
  return rows
end

---@param on boolean
---@param at? number
function Backlog:enable(on, at)
  self.inner:enable(on, at)
  if on then
    self.halted = nil
  elseif self.keep and not self.halted then
    -- The history of a paused recorder does not age.
    self.inner:catch_up(0)
    self.halted = at or self.clock:now()
    self:pull()
  end
end

---@param moment number
function Backlog:end_at(moment)
  if self.inner.end_at then
    self.inner:end_at(moment)
  end
end

function Backlog:stop()
  self.stopped = true
  self.inner:stop()
  self.halted = self.keep and present(self)
  if not self.summed or self.keep then
    self:pull()
  end
end

---@return table<string, number>
function Backlog:stats()
  local stats = self.inner:stats()
  if self.short_by > (stats.history_short_by or 0) then
    stats.history_short_by = self.short_by
  end
  return stats
end

function Backlog:close()
  self.stopped, self.closed = true, true
  if self.captors == 0 then
    self:clear()
  elseif self.summed then
    self:pull()
  end
  self.inner:close()
end

return Backlog
