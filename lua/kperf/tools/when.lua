--- Waits for a condition on counters or on the length of a call, and records the seconds around it.
local archives = require("kperf.trigger.archive")
local expressions = require("kperf.trigger.expression")
local heap = require("kperf.heap")
local hotspots = require("kperf.spe.hotspots")
local kperf = require("kperf")
local requests = require("kperf.trace.requests")
local report = require("kperf.trigger.report")

local tool = kperf.tool.new({
  about = [[Watches counters. Each time that the condition begins to hold, it prints what changed and saves a capture.
A condition compares events, metrics and arithmetic on them with <, <=, > or >=, or says that one
"drops 30%" or "rises 200%" from its usual level; join several with "and" and "or".
With --call, or --from and --to, it tests each call instead, whose length is "dur".]],
  examples = [[
   kperf-lua when 'ipc < 0.7' --hold 30ms --record spe --before 2s --after 1s -p 1234
   kperf-lua when 'page-faults / seconds > 50000' -o storm.html -- ./server
   kperf-lua when 'dur > 50ms' --call ./server:handle --record sample,offcpu -p 1234
   kperf-lua when 'ipc drops 30%' --per thread --record sample --record offcpu -p 1234]],
  shared = "heap heap_period load per runtimes only top output source symbols",
  options = requests.with_options({
    condition = { position = 1, required = true, help = "The condition, in quotes, as in 'ipc < 0.7'." },
    call = { metavar = "FILE:FUNCTION", help = "Test each call of this function." },
    every = { type = "duration", default = "10ms", help = "The interval that each test is on." },
    hold = { type = "duration", default = "0s", help = "For how long the condition must hold." },
    cooldown = {
      type = "duration",
      default = "1s",
      help = "The least time from one capture to the next hit.",
    },
    again = { default = false, help = "Hit after each cooldown while it holds, not once an incident." },
    per = { help = "Test each thread, process, cpu or cgroup apart." },
    limit = { type = "integer", metavar = "N", help = "End after this many hits." },
    record = {
      split = true,
      default = { "sample" },
      choices = {
        "sample",
        "spe",
        "files",
        "faults",
        "block",
        "offcpu",
        "syscalls",
        "locks",
        "sched",
        "tcp",
        "execs",
        "none",
      },
      help = "What to capture; may be repeated.",
    },
    before = {
      type = "duration",
      default = "2s",
      help = "The history to capture; with 0s, nothing runs until a hit.",
    },
    after = { type = "duration", default = "1s", help = "For how long to capture after the hit." },
    memory = { type = "size", help = "The most that each history may take (default: 64MiB)." },
    only = { help = "Test and show only such rows; * matches any text. May be repeated." },
    output = {
      list = false,
      help = "Captures are FILE with a number (hit.data, or hit.db), or Parquet files in DIR/.",
    },
    files = { type = "integer", default = 20, metavar = "N", help = "Keep only this many of its captures." },
    top = { default = 5, help = "How many changes to print." },
  }),
})
local options = tool.options
if options.load[1] then
  kperf.directory({ load = options.load })
end
local per, keys = tool:per()

local expression = expressions.compile(options.condition)
local has_calls = options.call or options.from or options.to
local stored_names = {}
for _, name in ipairs(tool.recording and tool.recording:names() or {}) do
  stored_names[name] = true
end
for _, name in ipairs(expression.events) do
  if name == "dur" and not (has_calls or stored_names.spans) then
    local remedy = "name a function with --call, or give --from and --to"
    require("kperf.errors").raise("usage", 'the condition has "dur", but no calls are timed', remedy)
  end
  has_calls = has_calls or name == "dur"
end
tool:refuse(
  has_calls and "every hold again per" or "field result",
  has_calls and "on calls, each of which is tested by itself" or "without --call, or --from and --to"
)
-- A recording of SPE alone has no counters, so the condition is on its own loads and stores.
local records = stored_names.spe
  and not has_calls
  and not stored_names.count
  and kperf.spe({ symbols = options.symbols }):collect()

-- The default interval gives way to that of a recording which cannot be added up to it.
if tool.recording and not records and not has_calls and not tool.given.every then
  local stored = kperf.count({ target = kperf.open(tool.recording.path) })
  local every = stored:stats().every
  stored:close()
  options.every = every and kperf.ns(options.every) % kperf.ns(every) ~= 0 and every or options.every
end

local keep = kperf.ns(options.before) > 0 and options.before or nil

---@param rows kperf.Table
---@return kperf.Table
local function intervals_of(rows)
  tool:refuse("per only memory", "on a recording without counters")
  local intervals = hotspots.intervals(rows, options.every)
  for _, name in ipairs({ expression.metrics[1] or "time", unpack(expression.events) }) do
    if not intervals:has(name) then
      local cause = ('"%s" needs counters, and %s has only SPE records'):format(name, tool.recording.path)
      require("kperf.errors").raise(
        "usage",
        cause,
        "test latency, l1d_miss, llc_miss or tlb_miss, as in 'latency rises 100%'"
      )
    end
  end
  return intervals
end

local watch = has_calls and requests.watch(tool, options.condition, expression)
  or records and intervals_of(records)
  or kperf.count({
    events = expression.events,
    metrics = expression.metrics,
    per = per,
    every = options.every,
    keep = keep,
  })

local PROBED = { locks = true, sched = true, tcp = true, execs = true }

local takes_stacks = false
local kinds, record, columns = {}, {}, { next(tool.only) and watch:peek():head(0) }
for _, kind in ipairs(options.record) do
  if kind ~= "none" and not record[kind] then
    local open = PROBED[kind] and require("kperf.trace." .. kind).open or kperf.trace[kind] or kperf[kind]
    local stack = (kind == "sample" or kind ~= "spe" and not PROBED[kind] and not tool.recording) or nil
    local runtimes
    if stack or kind == "locks" then
      takes_stacks, runtimes = true, tool:runtimes()
    end
    record[kind] = kind == "spe" and records
      or open({
        keep = keep,
        paused = not keep,
        memory = options.memory,
        stack = stack,
        runtimes = runtimes,
        symbols = (kind == "locks" or not PROBED[kind]) and options.symbols or nil,
      })
    table.insert(kinds, kind)
    columns[#columns + 1] = next(tool.only) and record[kind]:peek():head(0)
  end
end
if not kinds[1] then
  tool:refuse("after memory output files top symbols", "with --record none")
end
tool:refuse(takes_stacks and "" or "runtimes", "where no stacks are recorded")
if not record.spe then
  tool:refuse("heap", "without --record spe")
end
local span = kperf.ns(options.before) + kperf.ns(options.hold) + kperf.ns(options.after) + 1e9
local allocations = heap.beside(tool, ("%.0fns"):format(span))
tool:check_only(unpack(columns))
record.count = kinds[1] and keep and not has_calls and watch or nil
keys = has_calls and { "tid", unpack(requests.field_names(watch)) } or keys

local for_perf = #kinds == 1 and (kinds[1] == "sample" or kinds[1] == "spe")
local archive = kinds[1]
  and archives.open(options.output or for_perf and "hit.data" or "hit.db", options.files)

local is_shown = columns[1] and tool:row_filter(columns[1])

---@type kperf.Condition
local function is_met(row, memory)
  if is_shown and not is_shown(row) then
    return false
  end
  return expression.when(row, memory)
end

--- Saves first, since printing can block or fail. If saving fails, the hit is still told.
---@param hit kperf.Hit
local function tell(hit)
  ---@type table[]
  local parts = { hit.table, hit.before, hit.after }
  for _, part in ipairs(record.spe and parts or {}) do
    part.spe = allocations.join(part.spe)
  end
  if has_calls and kinds[1] then
    parts[1].spans = requests.row_as_table(watch, hit.row)
  end
  local is_saved, result = pcall(function()
    if archive and archive.directory then
      return archive:add_tables(hit.table, kinds)
    end
    return archive
      and archive:add(function(path)
        report.save(hit, kinds[1], path, { source = options.source or nil, derived = options.derived or nil })
      end)
  end)
  print(report.headline(hit, expression.values, keys))
  for _, kind in ipairs(kinds) do
    -- Without a history, the call was over before the capture began.
    local since = has_calls and keep and "during it" or nil
    -- Connections and commands belong to no one thread.
    local call = hit.table[kind]:has("tid") and hit.row
      or since and { time = hit.row.time, dur = hit.row.dur }
    local after = since and hit.table[kind]:during(call) or hit.after[kind]
    report.print_change(kind, tool:filter(hit.before[kind]), tool:filter(after), options.top, since)
  end
  if not is_saved then
    error(result, 0)
  elseif result then
    print("saved " .. result .. "\n")
  end
end

-- A call from before the recorders were ready would have an empty capture.
if has_calls then
  watch:start()
end
local hits = kperf
  .trigger({
    watch = watch,
    when = is_met,
    hold = options.hold,
    cooldown = options.cooldown,
    edge = not (options.again or has_calls),
    limit = options.limit,
    record = record,
    before = records and kinds[1] and options.before or nil,
    after = kinds[1] and options.after,
    run = tell,
  })
  :wait()
print(kperf.tool.counted(hits, "hit"))
