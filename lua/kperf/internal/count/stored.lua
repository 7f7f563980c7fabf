--- Adds a recording's counts up over keys and intervals, into the rows that a live source would give.
--- This module only says which rows become one; `t:group` adds them up.
local internal = require("kperf.internal.table.internal")
local schema = require("kperf.internal.table.schema")
local shape = require("kperf.internal.source.shape")
local tables = require("kperf.internal.table")
local time = require("kperf.internal.table.time")
local units = require("kperf.internal.units")

--- Which rows become one.
---@class kperf.Merging
---@field keys string[] the key columns that stay
---@field period fun(start: number): number the same for intervals that become one
---@field widen? fun(span: kperf.MergedSpan) for rows that are absent while their tasks sleep
---@field fills? boolean whether such a time gets a row of zeros
---@field reached? number the end of the last row

---@class kperf.MergedSpan
---@field period number
---@field time number
---@field finish number
---@field dur number the intervals' own, so less pauses

local M = {}

local KEYS = { "cpu", "core", "cluster", "socket", "node", "pid", "tid", "comm", "cgroup" }
local KEYS_OF = {
  cpu = { "cpu", "core", "socket", "node" },
  core = { "core", "socket", "node" },
  cluster = { "cluster", "socket" },
  socket = { "socket" },
  node = { "node" },
  thread = { "pid", "tid", "comm" },
  process = { "pid", "comm" },
  cgroup = { "cgroup" },
}

--- The `per` that gives the key columns of `rows`.
---@param rows kperf.Table
---@return kperf.Per[]
function M.per_of(rows)
  local per, covered = {}, {}
  for _, split in ipairs(shape.PER) do
    local column = shape.columns({ split })[1]
    if rows:has(column) and not covered[column] then
      table.insert(per, split)
      for _, key in ipairs(KEYS_OF[split]) do
        covered[key] = true
      end
    end
  end
  return per
end

--- The key columns of `per`, in the order of a live source; nil unless `rows` have them all.
---@param rows kperf.Table
---@param per kperf.Per[]
---@return string[]?
local function keys_of(rows, per)
  local wanted, keys = {}, {}
  for _, split in ipairs(per) do
    for _, key in ipairs(KEYS_OF[split]) do
      if not rows:has(key) then
        return nil
      end
      wanted[key] = true
    end
  end
  for _, key in ipairs(KEYS) do
    keys[#keys + 1] = wanted[key] and key or nil
  end
  return keys
end

--- The events and metrics of stored rows, in their order.
---@param rows kperf.Table
---@return kperf.Plan
function M.plan(rows)
  local traits, plan = schema.of(rows).traits, { columns = {}, groups = {}, metrics = {} }
  for _, name in ipairs(rows:names()) do
    local entry = { name = name, unit = rows:unit(name), hidden = name:find("#%d+$") ~= nil }
    if traits.computed[name] then
      entry.columns = { unpack(traits.computed[name].inputs, 2) }
      table.insert(plan.metrics, entry)
    elseif traits.defaults[name] and name ~= "coverage" then
      table.insert(plan.columns, entry)
    end
  end
  return plan
end

--- Whether the rows are those of `kperf.count`, with all that their metrics need.
---@param rows kperf.Table
---@return boolean
function M.can_add_up(rows)
  local traits = schema.of(rows).traits
  for _, computed in pairs(traits.computed) do
    for _, input in ipairs(computed.inputs) do
      if not rows:has(input) then
        return false
      end
    end
  end
  return traits.defaults.coverage ~= nil and rows:has("time") and rows:has("dur")
end

---@param rows kperf.Table
---@param merging kperf.Merging
---@return kperf.Table spans the `time` of each interval, with the `@start` and `@length` of its span
local function spans_of(rows, merging)
  local intervals = rows:select("time", "dur"):group("time", { dur = "max(dur)" })
  local list, spans = {}, {}
  for interval in intervals:rows() do
    local period, span = merging.period(interval.time), list[#list]
    if not span or span.period ~= period then
      span = { period = period, time = interval.time, dur = 0 }
      table.insert(list, span)
    end
    span.dur, span.finish, spans[interval.time] = span.dur + interval.dur, interval.time + interval.dur, span
  end
  for _, span in ipairs(merging.widen and list or {}) do
    merging.widen(span)
    span.dur = span.finish - span.time
  end
  local function field(name)
    return function(interval)
      return spans[interval.time][name]
    end
  end
  return intervals:select("time"):with("@start", field("time")):with("@length", field("dur"))
end

--- The latest name of each thread, or of each process, which is that of its first thread.
---@param rows kperf.Table
---@param id "tid"|"pid"
---@return kperf.Table names with `id` and `comm`
local function latest_names(rows, id)
  local ids, latest, list = rows:has("tid") and { "pid", "tid", "comm" } or { "pid", "comm" }, {}, {}
  for row in rows:select("time", unpack(ids)):group(ids, { last = "max(time)" }):sort("last"):rows() do
    local key, is_own = row[id], id == "tid" or #ids == 2 or row.tid == row.pid
    if key and not latest[key] then
      latest[key] = { [id] = key }
      table.insert(list, latest[key])
    end
    if key and (is_own or not latest[key].is_own) then
      latest[key].comm, latest[key].is_own = row.comm, is_own
    end
  end
  return tables.from_rows(list, { id, "comm" })
end

--- `sums`, which have no keys, with a row of zeros for each stretch between them.
---@param sums kperf.Table
---@param merging kperf.Merging
---@return kperf.Table
local function with_idle_rows(sums, merging)
  local idle = {}
  for row in sums:rows() do
    if merging.reached and row.time > merging.reached then
      local zeros = row:copy()
      for name, value in pairs(zeros) do
        zeros[name] = 0 * value -- what was not counted stays NaN
      end
      zeros.time, zeros.dur, zeros.coverage = merging.reached, row.time - merging.reached, 1
      table.insert(idle, zeros)
    end
    merging.reached = row.time + row.dur
  end
  return idle[1] and time.join({ sums, tables.from_rows(idle, sums:names()) }) or sums
end

---@param rows kperf.Table
---@param merging kperf.Merging
---@return kperf.Table
local function merge(rows, merging)
  local plan, by, summed, id = M.plan(rows), { "@start", "@length" }, { "time", "coverage" }, nil
  local columns = { "time", "dur", "coverage" }
  for _, key in ipairs(merging.keys) do
    table.insert(columns, key)
    if key ~= "comm" then
      table.insert(by, key)
      table.insert(summed, key)
    end
    id = (key == "pid" or key == "tid") and key or id
  end
  for _, column in ipairs(plan.columns) do
    table.insert(columns, column.name)
    table.insert(summed, column.name)
  end
  local sums = rows:select(summed):join(spans_of(rows, merging), "time"):group(by)
  sums = id and sums:join(latest_names(rows, id), id, { keep = true }) or sums
  local parts = schema.parts(sums, columns)
  parts[1] = { name = "time", from = sums, column = "@start", unit = "ns" }
  parts[2] = { name = "dur", from = sums, column = "@length", unit = "ns" }
  sums = schema.assemble(sums, parts)
  sums = merging.fills and with_idle_rows(sums, merging) or sums
  for _, metric in ipairs(plan.metrics) do
    sums = internal.with_computed(sums, metric.name, schema.of(rows).traits.computed[metric.name])
  end
  return sums
end

--- Merges intervals of `step` into those of `every`. Ticks come a little late, and a few not at all.
---@param merging kperf.Merging
---@param rows kperf.Table the first
---@param step number
---@param every number
---@param is_last fun(period: number): boolean
local function into_longer(merging, rows, step, every, is_last)
  local origin = rows[1].time
  local finish = origin
  function merging.period(start)
    return math.floor((start - origin + step / 2) / every)
  end
  merging.widen = rows:has("pid")
      and function(span)
        local start = origin + span.period * every
        span.time = math.min(span.time, math.max(start, finish))
        span.finish = is_last(span.period) and span.finish or math.max(span.finish, start + every)
        finish = span.finish
      end
    or nil
end

--- Has `cursor` give `first` and then its own rows, merged. Rows wait until their period is whole.
---@param cursor kperf.Cursor
---@param first kperf.Table
---@param merging? kperf.Merging
---@return fun(period: number): boolean is_last
local function read_on(cursor, first, merging)
  local read, last_period = cursor.next, nil
  cursor.peek = false ---@diagnostic disable-line: assign-type-mismatch -- nil would uncover its class's
  ---@type kperf.Table?
  local waiting = first
  function cursor.next(_, count)
    local more = read(cursor, count)
    local rows = waiting and more and time.join({ waiting, more }) or waiting or more
    waiting = nil
    if not rows or not merging or #rows == 0 then
      return rows
    end
    local open, whole = merging.period(rows[#rows].time), #rows
    while more and whole > 0 and merging.period(rows[whole].time) == open do
      whole = whole - 1
    end
    waiting, last_period = more and rows:tail(#rows - whole), not more and open
    return whole > 0 and merge(rows:head(whole), merging) or cursor:next(count)
  end
  return function(period)
    return period == last_period
  end
end

--- Makes a cursor of stored counts give the keys and intervals that `options` ask for, as far as
--- they follow from the stored ones, and says in its traits which it gives.
---@param cursor kperf.Cursor
---@param options table of kperf.count, checked
function M.adapt(cursor, options)
  local first, facts = assert(cursor:next(1)), assert(cursor.traits.facts)
  if #first == 0 or not M.can_add_up(first) then
    read_on(cursor, first)
    return
  end
  local stored_per = M.per_of(first)
  local stored_keys = assert(keys_of(first, stored_per))
  local keys = keys_of(first, options.per)
  local is_duration, step = pcall(units.duration, facts.every, "")
  local every = is_duration and options.every and options.every % step == 0 and options.every
  ---@type kperf.Merging
  local merging = { keys = keys or stored_keys, period = math.floor }
  merging.fills = first:has("pid") and #merging.keys == 0
  local is_longer = every and every > step
  local is_last = read_on(cursor, first, (is_longer or #merging.keys < #stored_keys) and merging or nil)
  if is_longer or not options.every then
    -- Merged rows cover the intervals in which no task ran.
    local stats = cursor.stats
    function cursor.stats()
      local totals = stats(cursor)
      totals.idle = nil
      return totals
    end
  end
  if is_longer then
    into_longer(merging, first, step, options.every, is_last)
  end

  local given = shape.facts({ per = keys and options.per or stored_per, every = every or nil })
  facts.keys, facts.every = given.keys, given.every or facts.every
  if not options.every and not options.keep then
    local all = { keys = merging.keys, widen = first:has("pid") and function() end or nil }
    function all.period()
      return 0
    end
    function cursor.traits.sum(rows)
      return merge(rows, all)
    end
  end
end

return M
