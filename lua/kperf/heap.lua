--- What the rows of `kperf.trace.heap` say of a program: who allocates, what is live, and what keeps growing.
local check = require("kperf.check")
local errors = require("kperf.errors")
local internal = require("kperf.internal.table.internal")
local kperf = require("kperf")
local lifetimes = require("kperf.internal.table.lifetimes")
local native = require("kperf.native.lifetimes")
local sources = require("kperf.internal.source")

local M = {}

local MOST_STEPS = 32

---@param source any
---@param call string
---@return kperf.Source
---@return kperf.HeapTraits
local function check_source(source, call)
  local inner = sources.unwrap(source)
  local traits = inner and inner.traits --[[@as kperf.HeapTraits]]
  if not (inner and (inner.stored or traits.live)) then
    errors.raise("usage", call .. " needs a heap source", "pass the result of kperf.trace.heap")
  end
  return assert(inner), traits
end

--- Rows for the blocks that are live now, which the source gives only once they end. Their `dur` lasts until
--- now. A recording has none.
---@param source kperf.Source of `kperf.trace.heap`
---@return kperf.Table
function M.live(source)
  local inner, traits = check_source(source, "heap.live")
  source:stats()
  return (inner.stored or inner.ended.is_set) and source:peek():head(0) or traits.live()
end

--- What `beside` gives.
---@class kperf.HeapCompanion
---@field source? kperf.Source the heap's, if there is one
---@field join fun(rows: kperf.Table): kperf.Table gives rows with the columns of `allocated_by`, if there is

--- For a tool with the shared options `heap` and `heap_period`: traces the heap beside its accesses if it was
--- told to, and reads a recording's heap if that has one.
---@param tool kperf.Tool
---@param keep? string how far back the accesses go, if not to the start
---@return kperf.HeapCompanion
function M.beside(tool, keep)
  local options, source, stored = tool.options, nil, nil
  if tool.recording then
    tool:refuse("heap heap_period", "on a recording, whose heap is read if it has one")
    for _, name in ipairs(tool.recording:names()) do
      stored = name == "heap" and tool.recording:table(name) or stored
    end
  elseif options.heap then
    source = kperf.trace.heap({ period = options.heap_period or 1, keep = keep, symbols = options.symbols })
  else
    tool:refuse("heap_period", "without --heap")
  end
  return {
    source = source,
    join = function(rows)
      local blocks = source and kperf.concat({ M.live(source), source:peek() }) or stored
      return blocks and rows:has("time") and rows:has("addr") and rows:allocated_by(blocks) or rows
    end,
  }
end

--- The blocks that were live at `time`.
---@param rows kperf.Table
---@param time number
---@return kperf.Table
function M.at(rows, time)
  return native.live_at(lifetimes.check(rows, "time dur", "the rows"), { check.number(time, "the time") })
end

--- The blocks that were live when their bytes were the most, and that time.
---@param rows kperf.Table
---@return kperf.Table blocks
---@return number? time nil without rows
function M.peak(rows)
  local time = native.peak(lifetimes.check(rows, "time dur bytes", "the rows"))
  return time and M.at(rows, time) or rows, time
end

--- Blocks by `keys`, with the most first: the `bytes` and `blocks` that they stand for, the `percent` of all
--- bytes, and the `count` of rows. The relative error of `bytes` is at most about 1 over the root of `count`.
---@param rows kperf.Table blocks, or results of this function
---@param keys string|string[] such as "func" or "stack"
---@param count? integer how many to give; all by default
---@return kperf.Table
function M.sites(rows, keys, count)
  lifetimes.check(rows, "bytes blocks", "the rows")
  local groups = rows:group(keys, { bytes = "sum(bytes)", blocks = "sum(blocks)" })
  local total = groups:sum("bytes")
  local names = type(keys) == "table" and { unpack(keys) } or { keys }
  for _, name in ipairs({ "bytes", "percent", "blocks", "count" }) do
    table.insert(names, name)
  end
  return groups
    :sort("-bytes", "-count")
    :head(count or #groups)
    :with("percent", function(row)
      return total > 0 and 100 * row.bytes / total or nil
    end, { unit = "%" })
    :with("blocks", function(row)
      return math.floor(row.blocks + 0.5)
    end)
    :select(names)
end

--- Up to 32 times, evenly apart. Those of a longer stretch are among those of a shorter one, or later.
---@param from number
---@param to number
---@return number[]
local function steps(from, to)
  local step, times = 2 ^ math.ceil(math.log(math.max((to - from) / MOST_STEPS, 1), 2)), {}
  for i = math.floor(from / step) + 1, math.floor(to / step) do
    table.insert(times, i * step)
  end
  return times
end

---@param rows kperf.Table
---@return number[] times from the first allocation to the last
local function steps_of(rows)
  local range = rows:group({}, { from = "min(time)", to = "max(time)" })[1]
  return range and range.from and steps(range.from, range.to) or {}
end

---@param rows kperf.Table
---@param keys string|string[]
---@param times number[]
---@return kperf.Table
local function growth_over(rows, keys, times)
  local names = type(keys) == "table" and { unpack(keys) } or { keys }
  local rising, sums = nil, { "start", "third", "two_thirds", "bytes" }
  for i, name in ipairs(sums) do
    local time = times[math.ceil(#times * i / #sums)] or 0
    local live = M.at(rows, time):group(names, { [name] = "sum(bytes)" }):select({ name, unpack(names) })
    rising = rising and rising:join(live, names) or live
  end
  local seconds = times[1] and (times[#times] - times[math.ceil(#times / #sums)]) / 1e9
  -- A level that only wanders rises three times running now and then, but not by as much each time.
  local grown = assert(rising)
    :where(function(row)
      local least = math.min(row.third - row.start, row.two_thirds - row.third, row.bytes - row.two_thirds)
      return least > 0 and least >= (row.bytes - row.start) / 10 and row.bytes >= 1.25 * row.start
    end)
    :with("per_second", function(row)
      return math.floor((row.bytes - row.start) / seconds)
    end, { unit = "bytes" })
  table.insert(names, "bytes")
  table.insert(names, "per_second")
  return grown:sort("-per_second"):select(names)
end

--- The keys whose live bytes rose in each of the last three quarters of the run, by a quarter or more in all:
--- their `bytes` near the last allocation, and the growth `per_second`.
---@param rows kperf.Table
---@param keys string|string[]
---@return kperf.Table
function M.growth(rows, keys)
  return growth_over(rows, keys, steps_of(lifetimes.check(rows, "time dur bytes", "the rows")))
end

--- What `summarize` gives. Its Tables are of blocks, for `sites`.
---@class kperf.HeapSummary
---@field allocated kperf.Table all blocks, summed by the keys
---@field unfreed kperf.Table those that were never freed
---@field peak kperf.Table those live at the peak
---@field growth kperf.Table as `growth` gives it

---@class kperf.HeapSummaryOptions
---@field by? string[] the keys; { "func" } by default
---@field each? fun(rows: kperf.Table): kperf.Table is given each batch, and gives the rows to count

--- Takes a source's rows until its end. It holds only the blocks that are live at the peak or at a few dozen
--- other times, so its memory follows what is live, and not what was ever allocated.
---@param source kperf.Source of `kperf.trace.heap`
---@param options? kperf.HeapSummaryOptions
---@return kperf.HeapSummary
function M.summarize(source, options)
  local inner, traits = check_source(source, "heap.summarize")
  options = check.options(options, { by = check.table, each = check.func }, "heap.summarize")
  local keys, sums = options.by or { "func" }, { bytes = "sum(bytes)", blocks = "sum(blocks)" }
  local nothing = source:peek():head(0)
  local allocated, unfreed, freed = nothing:group(keys, sums), { nothing }, { nothing }
  local from, to, held, limit, is_whole = math.huge, -math.huge, 0, 4096, not inner.stored
  for batch in source:batches() do
    local rows = options.each and options.each(batch) or batch
    local range = rows:group({}, { from = "min(time)", to = "max(time)" })[1]
    from, to = math.min(from, range and range.from or from), math.max(to, range and range.to or to)
    allocated = kperf.concat({ allocated, rows:group(keys, sums) }):group(keys, sums)
    table.insert(unfreed, rows:where({ freed = false }))
    table.insert(freed, rows:where({ freed = true }))
    -- The source knows when all blocks had their peak, which is not when some of them had theirs.
    held, is_whole = held + #rows, is_whole and #rows == #batch
    if is_whole and held > limit then
      local times = steps(from, to)
      table.insert(times, traits.peak())
      table.sort(times)
      freed = { native.live_at(kperf.concat(freed), times) }
      held, limit = #freed[1], math.max(limit, 2 * #freed[1])
    end
    unfreed[#unfreed] = #unfreed[#unfreed] > 0 and unfreed[#unfreed] or nil
  end
  local left = kperf.concat(unfreed)
  local kept = kperf.concat({ left, kperf.concat(freed) })
  return {
    allocated = internal.with_units(allocated, { bytes = "bytes" }),
    unfreed = left,
    peak = (M.peak(kept)),
    growth = growth_over(kept, keys, from <= to and steps(from, to) or {}),
  }
end

return M
