--- `bpf.count`, `bpf.stats` and `bpf.hist`.
local check = require("kperf.check")
local host = require("kperf.native.host")
local internal = require("kperf.internal.table.internal")
local layout = require("kperf.internal.bpf.layout")
local native = require("kperf.native.keyed")
local objects = require("kperf.internal.bpf.objects")
local outlet = require("kperf.internal.bpf.outlet")
local programs = require("kperf.native.program")
local schema = require("kperf.internal.table.schema")
local shape = require("kperf.internal.source.shape")
local stream = require("kperf.internal.bpf.stream")
local trace_ring = require("kperf.internal.trace.ring")
local units = require("kperf.internal.units")

---@class kperf.bpf.AggregationOptions: kperf.SourceOptions
---@field every? string make rows at this interval, with `time` and `dur`; else each read makes them
---@field unit? string of the values of `stats` and `hist`, such as "bytes"; differences of `bpf.now()` are "ns" anyway
---@field types? table<string, string> by key: "int", "uint", "address", "code", "data", "boolean",
--- "text", "text(BYTES)", "bytes(BYTES)" or "ip"
---@field max_keys? integer how many new keys the kernel has room for in a quarter of a second: 100,000
---@field ring? string|integer the size of the kernel's buffer for stacks that are unwound: "16MiB"
---@field symbols? string a directory with more debug files

--- A source with a row for each key, the most frequent first.
---@class kperf.bpf.Aggregation: kperf.Source
---@field add fun(self: kperf.bpf.Aggregation, ...: any) in a probe: takes the keys and, but for a count, a value

local M = {}

-- Of either sign: see KP_LAST_BUCKET in bpf/aggregate.h.
local BUCKETS = 2 * 488 + 1

local COLUMNS = {
  count = { "count" },
  stats = { "count", "sum", "min", "max", "mean" },
  hist = { "count", "sum", "min", "max", "mean", "p50", "p90", "p99", "buckets" },
}

--- What `t:group` does with them.
local MERGED_BY = { count = "sum", sum = "sum", min = "min", max = "max" }

---@param kind string
---@param rows kperf.Table
---@return kperf.Table
local function with_traits(kind, rows)
  if kind == "count" then
    return internal.with_defaults(rows, { count = "sum" })
  end
  return internal.with_computed(internal.with_defaults(rows, MERGED_BY), "mean", {
    inputs = { "sum", "count" },
    formula = "[1] / [2]",
    unit = schema.column(rows, "mean").unit,
    value = function(totals)
      return totals.sum / totals.count
    end,
  })
end

---@param warnings table<string, kperf.LossWarning>
---@param by_rows boolean
local function choose_warnings(warnings, by_rows)
  local of_rings = trace_ring.warnings()
  warnings.lost_mappings = of_rings.lost_mappings
  function warnings.lost(stats)
    local remedy = stats.lost_keys > 0
        and "its keys fill its `memory`: raise that, or take its rows more often"
      or by_rows and 'stacks came too fast: raise `ring`, or use bpf.stack("fp"), which the kernel adds up'
      or "new keys came too fast: raise `max_keys`"
    return ("%d additions found no room, and are left out\n  %s"):format(stats.lost, remedy)
  end
  function warnings.lost_stacks(stats)
    return ("%d additions have lost their stacks\n  raise `ring`"):format(stats.lost_stacks)
  end
end

--- The room of each of the kernel's two maps. It fills in their whole indexes at once, which takes milliseconds.
---@param kind "count"|"stats"|"hist"
---@param options table
---@param arranged kperf.bpf.Layout
---@return integer
local function entries_for(kind, options, arranged)
  -- A histogram has an entry for each bucket in use.
  local usual = objects.max_keys(options, arranged) * (kind == "hist" and 2 or 1)
    + layout.own_entries(arranged)
  local without_keys = (programs.possible_cpus() + 1) * (kind == "hist" and BUCKETS or 1)
  return #arranged.fields == 0 and math.min(usual, without_keys) or usual
end

---@param kind "count"|"stats"|"hist"
---@param arranged kperf.bpf.Layout
---@param target kperf.Target
---@param options table
---@return kperf.Driver
---@return kperf.bpf.Maps
local function open(kind, arranged, target, options)
  local columns = {}
  for i, field in ipairs(arranged.fields) do
    columns[i] = layout.column(field)
  end
  ---@type kperf.native.KeyedRequest
  local request = {
    kind = kind,
    columns = columns,
    symbols = options.symbols,
    unit = options.unit or arranged.value and arranged.value.unit,
    every = options.every,
    memory = options.memory,
    key_size = arranged.size,
    value_size = arranged.value_size,
  }
  if not arranged.by_rows then
    request.entries = entries_for(kind, options, arranged)
    local driver, control, first, second = native.aggregation(request, target.native)
    return driver, { control = control, buffers = { first, second } }
  end
  local fields = {}
  for i, field in ipairs({ unpack(arranged.fields) }) do
    fields[i] = setmetatable({ name = "key" .. i }, { __index = field })
  end
  fields[#fields + 1] = arranged.value
  local ring_options = { memory = options.memory, ring = options.ring, symbols = options.symbols }
  local rows, maps = stream.open_ring({ "time" }, fields, target, ring_options)
  return (native.aggregation(request, target.native, rows)), maps
end

---@param kind "count"|"stats"|"hist"
---@param keys any
---@param given any
---@return kperf.bpf.Aggregation
function M.new(kind, keys, given)
  local names = objects.check_names(keys, "bpf." .. kind, { "time", "dur", unpack(COLUMNS[kind]) })
  local own = {
    every = shape.check_every,
    unit = function(value, what)
      if kind == "count" then
        host.warn(what .. " has no effect, since a count has no values\n  leave it out, or use bpf.stats")
      end
      return #check.c_string(value, what) <= 15 and value
        or check.refuse(what, "at most 15 bytes long", value)
    end,
    types = objects.check_types(names, kind ~= "count"),
    max_keys = objects.check_max_keys,
    ring = units.size,
    symbols = check.c_string,
  }
  local function describe(options)
    local columns = options.every and { "time", "dur" } or {}
    for _, list in ipairs({ names, COLUMNS[kind] }) do
      for _, name in ipairs(list) do
        table.insert(columns, name)
      end
    end
    local traits = { keys = names, warnings = {} }
    return {
      verb = "add",
      names = names,
      columns = columns,
      traits = traits,
      open = function(arranged, target)
        choose_warnings(traits.warnings, arranged.by_rows)
        return open(kind, arranged, target, options)
      end,
      -- The percentiles of a histogram's rows cannot be merged.
      sum = kind ~= "hist" and not options.every and function(rows)
        return rows:group(names):sort("-count")
      end or nil,
      dress = function(rows)
        return with_traits(kind, rows)
      end,
    }
  end
  return outlet.open(kind, own, given, describe) --[[@as kperf.bpf.Aggregation]]
end

return M
