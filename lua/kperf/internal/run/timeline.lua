--- The clock of a recording. It stands still while any task can run, and then leaps to the next
--- time that one waits for.
local Latch = require("kperf.internal.run.latch")
local scheduler = require("kperf.internal.run.scheduler")

--- What timers and sources tell the time by: the machine's clock, or a Timeline.
---@class kperf.Time
---@field now fun(self: kperf.Time): number
---@field wait fun(self: kperf.Time, latches: kperf.Latch[], deadline?: number)

--- The stretch of time that stored rows cover.
---@class kperf.Extent
---@field first fun(): number
---@field last fun(): number
---@field reaches fun(time: number): boolean whether a row ends at that time or later

---@class kperf.Timeline: kperf.Time
---@field ended kperf.Latch set when it has passed the last row
---@field position number rows that end by this time have happened; infinite before and after all
---@field followers table<{ pump: function }, true> pumped now and then as it moves
---@field package pumped number
---@field package extent kperf.Extent
---@field package duration? number
---@field package waiters { time: number, due: kperf.Latch }[]
---@field package polls integer since it last moved
local Timeline = {}
Timeline.__index = Timeline

-- A loop that polls and never waits must come to an end too.
local POLLS_TO_A_STEP = 100
local POLL_STEP_NS = 10e6
local PUMP_EVERY_NS = 250e6

---@param extent kperf.Extent
---@param duration? number it ends this long after its start, at the latest
---@return kperf.Timeline
function Timeline.new(extent, duration)
  return setmetatable({
    ended = Latch.new(),
    position = -math.huge,
    followers = {},
    pumped = -math.huge,
    extent = extent,
    duration = duration,
    waiters = {},
    polls = 0,
  }, Timeline)
end

--- The time after which nothing happens, whatever is stored.
---@return number
function Timeline:limit()
  return self.duration and self.extent.first() + self.duration or math.huge
end

---@return number
function Timeline:now()
  if self.position == -math.huge then
    return self.extent.first()
  end
  return self.position == math.huge and self.extent.last() or self.position
end

--- Moves on to `time`, or to the end if that comes first.
---@param time number
function Timeline:move(time)
  if time <= self.position or self.ended.is_set then
    return
  end
  local limit = self:limit()
  local goes_on = time < limit and self.extent.reaches(time)
  self.position = goes_on and time or limit < math.huge and self.extent.reaches(limit) and limit or math.huge
  self.polls = 0
  if not goes_on then
    self.ended:set()
  elseif time > self.pumped + PUMP_EVERY_NS then
    self.pumped = time
    for follower in pairs(self.followers) do
      follower:pump()
    end
  end
  for _, waiter in ipairs({ unpack(self.waiters) }) do
    if waiter.time <= self.position or not goes_on then
      waiter.due:set()
    end
  end
end

--- For a script that asks whether the end has come.
function Timeline:poll()
  self.polls = self.polls + 1
  if self.polls > POLLS_TO_A_STEP and not self.ended.is_set then
    self:move(self:now() + POLL_STEP_NS)
  end
end

---@param timeline kperf.Timeline
local function leap(timeline)
  local earliest
  for _, waiter in ipairs(timeline.waiters) do
    earliest = math.min(earliest or math.huge, waiter.time)
  end
  if earliest then
    timeline:move(earliest)
  end
end

--- Waits until one of `latches` is set, `deadline` has come, or the recording has ended.
---@param latches kperf.Latch[]
---@param deadline? number
function Timeline:wait(latches, deadline)
  local waiter = { time = deadline or math.huge, due = Latch.new() }
  if waiter.time <= self.position or self.ended.is_set then
    waiter.due:set()
  end
  local function leave()
    for i = #self.waiters, 1, -1 do
      if self.waiters[i] == waiter then
        table.remove(self.waiters, i)
      end
    end
  end
  local function keep_moving()
    leap(self)
    if self.waiters[1] then
      scheduler.when_settled(self, keep_moving)
    end
  end
  scheduler.wait({ waiter.due, unpack(latches) }, nil, function()
    table.insert(self.waiters, waiter)
    scheduler.when_settled(self, keep_moving)
    return leave
  end)
end

return Timeline
