--- Checks what `kperf.trigger` is given, and turns Tables into sources.
local check = require("kperf.check")
local errors = require("kperf.errors")
local host = require("kperf.native.host")
local replay = require("kperf.internal.source.replay")
local schema = require("kperf.internal.table.schema")
local shape = require("kperf.internal.source.shape")
local sources = require("kperf.internal.source")
local units = require("kperf.internal.units")

--- Says whether a row meets the condition. `memory` is a table of its own for each key.
---@alias kperf.Condition fun(row: kperf.Row, memory?: table): any

---@class kperf.TriggerOptions
---@field watch kperf.Source|kperf.Table the trigger takes its rows; several triggers can share it
---@field when? kperf.Condition by default every row meets it
---@field hold? string for how long the condition must hold
---@field cooldown? string for how long a key has no hit, from the end of `after`
---@field edge? boolean after a hit, a key has no other until the condition has been false for it
---@field per? string|string[] the columns of a key; by default, what the source's rows are split by
---@field limit? integer the most hits
---@field limit_per_key? integer the most hits of one key
---@field record? kperf.Source|kperf.Table|table<string, kperf.Source|kperf.Table> what a hit captures
---@field before? string how far back it captures: by default, each source's `keep`, or all of a Table.
--- Without `record`, it captures `watch`
---@field after? string for how long it captures after the hit: "1s" if a source is paused, else none
---@field run? fun(hit: kperf.Hit) it may wait

local PAUSED_AFTER_NS = 1e9

---@param value any
---@return boolean
local function is_rows(value)
  return schema.is_table(value) or sources.unwrap(value) ~= nil
end

---@type kperf.Check
local function check_rows(value, what)
  if not is_rows(value) then
    check.refuse(what, "a source or a Table", value, "open one with kperf.count, kperf.sample or the like")
  elseif schema.is_table(value) and #value > 0 and not schema.has_number(value, "time") then
    errors.raise(
      "usage",
      what .. " has no `time`",
      "a trigger runs on the rows' own times: add them with t:with"
    )
  end
  return value
end

---@type kperf.Check
local function check_record(value, what)
  if type(value) ~= "table" or is_rows(value) then
    return check_rows(value, what)
  end
  local named = {}
  for key, item in pairs(value) do
    check_rows(item, ("%s in %s"):format(key, what))
    local name = type(key) == "string" and key or sources.unwrap(item) and item.name
    if not name or named[name] then
      errors.raise(
        "usage",
        "each item of " .. what .. " needs a name of its own",
        "write { cpu = a, io = b }"
      )
    end
    named[assert(name)] = item
  end
  return named
end

local OPTIONS = {
  watch = check_rows,
  when = check.func,
  hold = units.duration,
  cooldown = units.duration,
  edge = check.boolean,
  per = check.list_of(check.string),
  limit = check.integer(1),
  limit_per_key = check.integer(1),
  record = check_record,
  before = units.duration,
  after = units.duration,
  run = check.func,
}

---@param value any a source or a Table
---@param keep? number
---@return kperf.Source
local function as_source(value, keep)
  local source = schema.is_table(value) and replay.of_table(value, keep) or value
  return sources.unwrap(source) --[[@as kperf.Source]]
end

---@param options table
---@return string[]
local function key_columns(options)
  local watch = options.watch
  local per = options.per or (watch.options.per or {})[1] and watch.options.per
  return per and shape.columns(per) or watch.traits.keys or shape.keys(watch.traits.facts or {})
end

---@param name string
---@param source kperf.Source
---@param options table
local function check_recorded(name, source, options)
  source:backlog()
  if (source.stored == nil) ~= (options.watch.stored == nil) then
    local cause = ('a trigger cannot mix live rows and stored ones, as `watch` and "%s" are'):format(name)
    errors.raise("usage", cause, "open both on one target")
  elseif
    source.stored
    and source.stored.is_the_runs
    and not (options.watch.stored.is_the_runs or source.ended.is_set)
  then
    local cause = ('"%s" follows the clock of -i, and `watch` has a clock of its own'):format(name)
    errors.raise("usage", cause, "open both on one target, or record a Table")
  elseif (options.before or 0) > (source.options.keep or math.huge) then
    local cause = ('`before` is longer than what "%s" keeps'):format(name)
    errors.raise("usage", cause, "raise its `keep`, or leave `before` out")
  end
end

--- Gives the options with `watch` as a source, `record` as sources by name, and times in nanoseconds.
---@param given any
---@return table
return function(given)
  local options = check.options(given, OPTIONS, "kperf.trigger")
  if not options.watch then
    errors.raise(
      "usage",
      "kperf.trigger has nothing to watch",
      'give watch = kperf.count{ ..., every = "10ms" }'
    )
  end
  local watched = options.watch --[[@as any]]
  options.watch = as_source(watched)
  if options.before and not options.record and (schema.is_table(watched) or options.watch.options.keep) then
    options.record = watched
  end
  options.per = key_columns(options)
  options.hold, options.cooldown = options.hold or 0, options.cooldown or 0

  options.records_one = is_rows(options.record)
  local record = options.records_one and { record = options.record } or options.record or {}
  options.record = {}
  local has_history = false
  for name, item in pairs(record) do
    local source = as_source(item, options.before or math.huge)
    check_recorded(name, source, options)
    options.record[name] = source
    -- The trigger takes the rows that it watches, unless they are kept.
    has_history = has_history or source ~= options.watch or source.options.keep ~= nil
    options.after = options.after or source.paused and PAUSED_AFTER_NS or nil
  end
  if options.before and not has_history then
    host.warn(
      "a trigger's `before` finds no earlier rows to capture\n  give `watch` a `keep`, or `record` a source with one"
    )
  end
  options.after = options.after or 0
  return options
end
