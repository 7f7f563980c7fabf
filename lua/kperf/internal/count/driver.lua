--- Adds the counters of scripts, and metrics, to the rows of the kernel's counters.
local Readings = require("kperf.internal.count.readings")
local errors = require("kperf.errors")
local internal = require("kperf.internal.table.internal")
local native = require("kperf.native.count")

local ROW_MAKER = "#rows"

---@class kperf.CountDriver: kperf.Driver
---@field package wanted kperf.Plan
---@field package options table
---@field package settled kperf.native.CountPlan
---@field package kernel kperf.Driver
---@field package readings? kperf.Readings if a script has counters in it
---@field package shape? fun(rows: kperf.Table): kperf.Table
---@field package hurries boolean
---@field package on_start? fun()
---@field package rows_seen integer of intervals
local Driver = {}
Driver.__index = Driver

---@param plan kperf.Plan
---@param options table
---@return kperf.native.CountPlan
---@return kperf.native.CountFindings
local function settle(plan, options)
  local counted = {}
  for _, group in ipairs(plan.groups) do
    for i, column in ipairs(group) do
      local grouping = i == 1 and "leads" or group.automatic and "joins_if_fit" or "joins"
      table.insert(counted, { column.name, column.spec, grouping })
    end
  end
  -- The kernel's counters make a row for each CPU, so there has to be one.
  if #counted == 0 and options.per[1] then
    counted[1] = { ROW_MAKER, "cpu-clock:u", "leads" }
  end
  return native.plan(options.target.native, counted, options.per, options)
end

--- Finds out what the kernel will count.
---@param plan kperf.Plan
---@param options table checked
---@return kperf.CountDriver driver yet to be opened
---@return kperf.native.CountFindings
function Driver.plan(plan, options)
  for _, column in ipairs(plan.columns) do
    for _, split in ipairs(column.read and not column.absent and options.per or {}) do
      if not (column.read_cpus and Readings.PLACES[split]) then
        local cause = ('"%s" is one value, and cannot be split per %s'):format(column.name, split)
        errors.raise("usage", cause, "count it in a source of its own, without `per`")
      end
    end
  end
  options.deferred = options.target.held
  local settled, findings = settle(plan, options)
  return setmetatable({ wanted = plan, options = options, settled = settled, rows_seen = 0 }, Driver),
    findings
end

---@return string backend
function Driver:open()
  self.readings = Readings.new(self.wanted.columns, self.options)
  self.kernel, self.options.backend = native.open(self.settled, self.options.backend)
  self:hurry(false)
  if self.options.deferred then
    -- Time and intervals begin with the command, whatever the script does until then.
    function self.on_start()
      self.options.deferred = false
      self:switch(not self.options.paused)
    end
    self.options.target.started:listen(self.on_start)
  end
  return self.options.backend
end

--- Gives each interval that has ended its readings.
---@package
function Driver:follow_intervals()
  if self.readings and self.options.every then
    local rows = self.kernel:stats().rows
    self.readings:cut(rows - self.rows_seen)
    self.rows_seen = rows
  end
end

function Driver:pump()
  self.kernel:pump()
  self:follow_intervals()
end

---@param lag number
function Driver:catch_up(lag)
  self.kernel:catch_up(lag)
  self:follow_intervals()
end

---@package
---@param on boolean
function Driver:switch(on)
  self.kernel:enable(on)
  if self.readings then
    self.readings:enable(on)
    self:catch_up(0)
  end
end

---@param on boolean
function Driver:enable(on)
  if on == not self.options.paused then
    return
  end
  self.options.paused = not on
  if not self.options.deferred then
    self:switch(on)
  elseif self.options.backend == "perf" then
    -- Events that wait for an exec cannot be told otherwise, and have counted nothing yet.
    local replacement = native.open((settle(self.wanted, self.options)), "perf")
    self.kernel:close()
    self.kernel = replacement
    self:hurry(self.hurries)
  end
end

function Driver:stop()
  if self.on_start then
    self.options.target.started:forget(self.on_start)
  end
  if self.readings then
    self.readings:enable(false)
  end
  self.kernel:stop()
  self:follow_intervals()
end

---@param take boolean
---@return kperf.Table
function Driver:read(take)
  local rows = self.kernel:read(take)
  if #self.wanted.groups == 0 and rows:has(ROW_MAKER) then
    rows = rows:select({ unpack(rows:names(), 1, #rows:names() - 1) })
  end
  if self.readings then
    rows = self.readings:add_to(rows, take)
  end
  if self.shape then
    return self.shape(rows)
  end

  -- The kernel's columns come by groups; this puts all in the order that they were asked for.
  local names, totals = rows:names(), { coverage = "min" }
  local keys = #names - #self.wanted.columns
  for i, column in ipairs(self.wanted.columns) do
    names[keys + i] = column.name
    totals[column.name] = column.class == "absolute" and "mean" or "sum"
  end
  rows = internal.with_defaults(rows:select(names), totals)
  for _, metric in ipairs(self.wanted.metrics) do
    local inputs = { "dur", unpack(metric.columns) }
    rows = internal.with_computed(rows, metric.name, {
      inputs = inputs,
      value = metric.value,
      unit = metric.unit,
      metric = metric.metric,
      formula = metric.formula,
    })
  end
  self.shape = internal.shaped_like(rows)
  return rows
end

--- A script's own counters are read as each interval ends, so with them it always hurries.
---@param on boolean
function Driver:hurry(on)
  self.hurries = on or self.readings ~= nil
  self.kernel:hurry(self.hurries)
end

---@return table<string, number>
function Driver:stats()
  return self.kernel:stats()
end

function Driver:close()
  self.kernel:close()
end

return Driver
