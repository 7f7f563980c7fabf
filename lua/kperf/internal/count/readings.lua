--- The counters that are Lua functions: reads them when rows are made, and gives their columns.
local check = require("kperf.check")
local events = require("kperf.native.events")
local host = require("kperf.native.host")
local internal = require("kperf.internal.table.internal")
local native = require("kperf.native.count")

local NAN = 0 / 0

---@class kperf.Reading
---@field column kperf.PlanColumn
---@field last number
---@field change number since the last row, while it was running
---@field levels? table<integer, number> the last of each CPU, if rows are split by CPUs
---@field rows (number|table<integer, number>)[] that are queued

---@class kperf.Readings
---@field package list kperf.Reading[]
---@field package scope kperf.CounterScope
---@field package running boolean
---@field package intervals boolean
---@field package cpus_at table<string, integer[]> by the values of a row's place columns
local Readings = {}
Readings.__index = Readings

--- The ways to split rows by CPUs, which are also the columns that say where a row's CPUs lie.
Readings.PLACES = { cpu = true, core = true, cluster = true, socket = true, node = true }

---@package
function Readings:update()
  for _, reading in ipairs(self.list) do
    local column = reading.column
    reading.levels = reading.levels and column.read_cpus()
    local value
    if reading.levels then
      value = select(2, next(reading.levels))
    else
      value = column.read(self.scope)
    end
    if value == nil and not column.absent then
      local why = column.why_unread or "its `read` returned nil"
      host.warn(('"%s" gave no reading, and is NaN there: %s'):format(column.name, why))
    end
    value = value == nil and NAN or check.number(value, ('the reading of "%s"'):format(column.name))
    if self.running then
      reading.change = reading.change + (value - reading.last)
    end
    reading.last = value
  end
end

--- Takes the first readings.
---@param columns kperf.PlanColumn[]
---@param options table of kperf.count, checked
---@return kperf.Readings? readings nil if all are the kernel's
function Readings.new(columns, options)
  local list = {}
  for _, column in ipairs(columns) do
    local levels = column.read_cpus and options.per[1] and {}
    list[#list + 1] = column.read and { column = column, last = NAN, change = 0, levels = levels, rows = {} }
      or nil
  end
  if #list == 0 then
    return nil
  end
  local pids, seen = {}, {}
  for _, pid in ipairs(native.roots(options.target.native)) do
    pids[#pids + 1] = not seen[pid] and pid or nil
    seen[pid] = true
  end
  local self = setmetatable({
    list = list,
    scope = { pids = pids[1] and pids },
    cpus_at = {},
    running = false,
    intervals = options.every ~= nil,
  }, Readings)
  self:update()
  self.running = not options.paused and not options.deferred
  return self
end

---@param on boolean
function Readings:enable(on)
  if on ~= self.running then
    self:update()
    self.running = on
  end
end

---@param reading kperf.Reading
---@param rows integer that share the change
---@return number|table<integer, number>
local function value_of(reading, rows)
  return reading.levels or reading.column.class == "absolute" and reading.last or reading.change / rows
end

--- Queues values for `rows` intervals. They are several if Lua was busy, and share the change.
---@param rows integer
function Readings:cut(rows)
  if rows == 0 then
    return
  elseif self.running then
    self:update()
  end
  for _, reading in ipairs(self.list) do
    for _ = 1, rows do
      table.insert(reading.rows, value_of(reading, rows))
    end
    reading.change = 0
  end
end

--- The mean level of the CPUs that a row stands for.
---@package
---@param levels table<integer, number>
---@param row table
---@param keys string[] its columns that are among PLACES
---@return number
function Readings:mean_at(levels, row, keys)
  local function name_of(place)
    local values = {}
    for i, key in ipairs(keys) do
      values[i] = place[key] or -1
    end
    return table.concat(values, " ")
  end
  if not next(self.cpus_at) then
    for cpu in pairs(levels) do
      local name = name_of(events.locate(cpu))
      self.cpus_at[name] = self.cpus_at[name] or {}
      table.insert(self.cpus_at[name], cpu)
    end
  end
  local sum, count = 0, 0
  for _, cpu in ipairs(self.cpus_at[name_of(row)] or {}) do
    sum, count = sum + (levels[cpu] or 0), count + (levels[cpu] and 1 or 0)
  end
  return sum / count
end

---@param rows kperf.Table the kernel's
---@param take boolean
---@return kperf.Table
function Readings:add_to(rows, take)
  if self.running and not self.intervals then
    self:update()
  end
  local units, keys = {}, {}
  for _, name in ipairs(rows:names()) do
    keys[#keys + 1] = Readings.PLACES[name] and name or nil
  end
  for _, reading in ipairs(self.list) do
    local values, index = self.intervals and reading.rows or { value_of(reading, 1) }, 0
    rows = rows:with(reading.column.name, function(row)
      index = index + 1
      local value = values[self.intervals and index or 1]
      return type(value) == "table" and self:mean_at(value, row, keys) or value or NAN
    end)
    units[reading.column.name] = reading.column.unit
    if take then
      reading.rows, reading.change = {}, self.intervals and reading.change or 0
    end
  end
  return internal.with_units(rows, units)
end

return Readings
