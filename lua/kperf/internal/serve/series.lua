--- Takes the rows of one source, and keeps what a scrape shows of them.
local address = require("kperf.internal.address")
local build = require("kperf.internal.table.build")
local check = require("kperf.check")
local clock = require("kperf.internal.run.clock")
local errors = require("kperf.errors")
local exposition = require("kperf.internal.serve.exposition")
local families = require("kperf.internal.serve.families")
local host = require("kperf.native.host")
local uv = require("luv")

---@alias kperf.SeriesOptions { prefix: string, max_series: integer, window: number, expire: number, each: function? }

---@class kperf.Series
---@field seen number when it last grew
---@field task? integer the thread or process that its labels name
---@field unserved any[] for each family, the state of what no scrape has seen yet
---@field [integer] any the state of each family

---@class kperf.SeriesSet
---@field name string
---@field source kperf.Source
---@field families kperf.Family[]
---@field where? table the rows that are served, as for `t:where`
---@field folded integer rows that went to the series for all others
---@field package keys string[]
---@field package task_key? "tid"|"pid"
---@field package label_names string[]
---@field package options kperf.SeriesOptions
---@field package series table<string, kperf.Series> by their labels
---@field package size integer without the series of all others
---@field package spare? string[] during an update, the labels of the series that may give way, the first last
---@field package recent { time: number, rows: kperf.Table }[]
---@field package has_gauges? boolean
---@field package has_rows? boolean
local Set = {}
Set.__index = Set

local M = {}

local MAX_LABELS = 16

---@param value any
---@return string
local function label_value(value)
  if type(value) == "cdata" then
    return address.hex(value)
  end
  return type(value) == "number" and exposition.number(value) or value == nil and "" or tostring(value)
end

---@param set kperf.SeriesSet
---@param row? kperf.Row nil for the series of all others
---@return string
local function labels_of(set, row)
  local labels = {}
  for i, key in ipairs(set.keys) do
    labels[i] = exposition.label(set.label_names[i], row and label_value(row[key]) or "(other)")
  end
  return table.concat(labels, ",")
end

---@param task? integer
---@return boolean
local function has_exited(task)
  return task ~= nil and not uv.fs_stat(("/proc/%d"):format(task))
end

--- The series that takes the rows for which there is no room.
---@param set kperf.SeriesSet
---@param now number
---@return kperf.Series
local function others(set, now)
  local labels = labels_of(set)
  set.series[labels] = set.series[labels] or { unserved = {} }
  set.series[labels].seen = now
  return set.series[labels]
end

--- Drops a series. What no scrape has seen of it goes to "(other)", so that a sum over all series
--- neither loses nor doubles a count.
---@param set kperf.SeriesSet
---@param labels string
---@param now number
local function retire(set, labels, now)
  for i, state in pairs(set.series[labels].unserved) do
    local rest = others(set, now)
    rest[i] = set.families[i].merge(rest[i], state)
  end
  set.series[labels], set.size = nil, set.size - 1
end

--- The labels of the series that may give way, the first to do so last: those of tasks that have
--- exited, and then those that have been idle for a window.
---@param set kperf.SeriesSet
---@param now number
---@return string[]
local function spare_series(set, now)
  local spare, order, of_others = {}, {}, labels_of(set)
  for labels, series in pairs(set.series) do
    local is_dead = has_exited(series.task)
    if labels ~= of_others and (is_dead or series.seen < now - set.options.window) then
      table.insert(spare, labels)
      order[labels] = is_dead and series.seen - now or series.seen
    end
  end
  table.sort(spare, function(a, b)
    return order[a] > order[b]
  end)
  return spare
end

--- Retires a series if one may give way, and tells whether it did.
---@param set kperf.SeriesSet
---@param now number
---@return boolean
local function make_room(set, now)
  -- An empty list is kept too: only the next update looks again.
  set.spare = set.spare or spare_series(set, now)
  while set.spare[1] do
    local labels = table.remove(set.spare)
    local series = set.series[labels]
    if series.seen < now or has_exited(series.task) then
      retire(set, labels, now)
      return true
    end
  end
  return false
end

---@param set kperf.SeriesSet
---@param row kperf.Row
---@return integer?
local function task_of(set, row)
  local id = set.task_key and row[set.task_key]
  return type(id) == "number" and id > 0 and id or nil
end

---@param set kperf.SeriesSet
---@param row kperf.Row
---@param now number
---@return kperf.Series
local function series_for(set, row, now)
  local labels = labels_of(set, row)
  if set.series[labels] then
    return set.series[labels]
  end
  local task, is_full = task_of(set, row), set.size >= set.options.max_series
  local is_dead = is_full and has_exited(task)
  if not is_full or not is_dead and make_room(set, now) then
    set.series[labels], set.size = { seen = now, task = task, unserved = {} }, set.size + 1
    return set.series[labels]
  end
  set.folded = set.folded + 1
  if not is_dead then
    host.warn(
      ('%s has over %d sets of labels, so the rest are served as "(other)"\n  %s'):format(
        set.name,
        set.options.max_series,
        "use fewer keys, or raise `max_series`"
      )
    )
  end
  return others(set, now)
end

---@param set kperf.SeriesSet
---@param now number
local function forget_old(set, now)
  while set.recent[2] and set.recent[1].time <= now - set.options.window do
    table.remove(set.recent, 1)
  end
  local of_others = labels_of(set)
  for labels, series in pairs(set.keys[1] and set.series or {}) do
    if series.seen < now - set.options.expire then
      set.series[labels], set.size = nil, set.size - (labels == of_others and 0 or 1)
    end
  end
end

--- Takes the rows that have come.
function Set:update()
  local now = clock.now()
  local rows = self.source:is_open() and self.source:read()
  if rows and self.options.each then
    self.options.each(rows)
  end
  rows = rows and self.where and rows:where(self.where) or rows
  if rows and self.has_gauges then
    table.insert(self.recent, { time = now, rows = rows })
  elseif not rows then
    self.recent = {}
  end
  forget_old(self, now)
  -- An aggregation learns its unit from the first probe that adds to it.
  if rows and #rows > 0 and not self.has_rows then
    self.families, self.has_rows = families.of(self.options.prefix, self.name, rows), true
  end
  for number = 1, rows and #rows or 0 do
    local row = assert(rows)[number]
    local series = series_for(self, row, now)
    series.seen = now
    for i, family in ipairs(self.families) do
      series[i] = family.add and family.add(series[i], row)
      series.unserved[i] = family.add and family.add(series.unserved[i], row)
    end
  end
  self.spare = nil
end

--- The latest rows grouped by their keys, by the labels of each.
---@param set kperf.SeriesSet
---@return table<string, kperf.Row>
local function latest_groups(set)
  local tables, groups = {}, {}
  for i, batch in ipairs(set.recent) do
    tables[i] = batch.rows
  end
  if tables[1] then
    for row in build.concat(tables):group(set.keys):rows() do
      groups[labels_of(set, row)] = row
    end
  end
  return groups
end

---@param lines string[]
function Set:write(lines)
  local order, latest = check.sorted_keys(self.series), latest_groups(self)
  for i, family in ipairs(self.families) do
    exposition.family(lines, family.name, family.kind, family.help)
    for _, labels in ipairs(order) do
      local state = self.series[labels][i]
        or family.column and latest[labels] and latest[labels][family.column]
      if state and state == state then
        family.write(lines, labels, state)
      end
    end
  end
  for _, series in pairs(self.series) do
    series.unserved = {}
  end
end

---@param name string
---@param source kperf.Source
---@param options kperf.SeriesOptions
---@return kperf.SeriesSet
function M.new(name, source, options)
  if not (source.options.summed or source.options.every) then
    errors.raise(
      "usage",
      ('cannot serve "%s": it is neither live counters nor an aggregation'):format(name),
      "serve kperf.count, bpf.count, bpf.stats or bpf.hist; stacks are served as profiles"
    )
  end
  local set = setmetatable({
    name = name,
    source = source,
    options = options,
    series = {},
    size = 0,
    folded = 0,
    recent = {},
    label_names = {},
  }, Set)
  set.families, set.keys = families.of(options.prefix, name, source:peek())
  for _, family in ipairs(set.families) do
    set.has_gauges = set.has_gauges or family.column ~= nil
  end
  local taken = {}
  for i, key in ipairs(set.keys) do
    local label = exposition.label_name(key)
    if taken[label] or i > MAX_LABELS then
      local problem = taken[label] and ('two of its keys would be the label "%s"'):format(label)
        or ("it has over %d keys"):format(MAX_LABELS)
      errors.raise("usage", ('cannot serve "%s": %s'):format(name, problem), "change its keys")
    end
    set.label_names[i], taken[label] = label, true
    set.task_key = (key == "tid" or key == "pid" and not set.task_key) and key or set.task_key
  end
  return set
end

return M
