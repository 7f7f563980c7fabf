--- Compares a function's slowest calls with the rest.
local heap = require("kperf.heap")
local hotspots = require("kperf.spe.hotspots")
local kperf = require("kperf")
local requests = require("kperf.trace.requests")
local slow = require("kperf.slow")

local ENOUGH_SAMPLES = 20

local tool = kperf.tool.new({
  about = "Times each call of a function, and shows what the slowest do that the others do not,\non and off the CPU.",
  examples = [[
   kperf-lua slow ./server:handle --over p99 -p 1234 -d 30s
   kperf-lua slow handle --over 5ms -o slow.svg -- ./server
   kperf-lua slow --from usdt:./db:db:query__start --to usdt:./db:db:query__done -p 1234
   kperf-lua slow handle --field 'url=bpf.ustr(e.arg1)' --result status=e.ret --by url -p 1234
   kperf-lua slow --over p90 -i saved.db]],
  shared = "by heap heap_period hz runtimes only top output source symbols",
  options = requests.with_options({
    call = { position = 1, metavar = "FILE:FUNCTION", help = "The function whose calls are timed." },
    by = { help = "What to group the calls by (default: their fields); may be repeated." },
    over = {
      default = "p99",
      metavar = "LIMIT",
      help = "What is slow: a percentile, or a duration such as 5ms.",
    },
    hz = { default = 3999, help = "Samples a second of each running thread." },
    spe = {
      default = false,
      help = "Also sample loads and stores, and compare those of the slow calls with the rest.",
    },
    only = { help = "Compare only such calls; * matches any text. May be repeated." },
    top = { default = 10, help = "How many calls and causes to print." },
    output = { help = "Save the slow calls' profile, or in a .db all that was traced; may be repeated." },
  }),
})
local options = tool.options

if not (tool.recording or options.call or options.from and options.to) then
  local remedy = "name a function, as in ./server:handle, or give --from and --to"
  require("kperf.errors").raise("usage", "slow was not told what to time", remedy)
end
if not options.spe then
  tool:refuse("heap heap_period", "without --spe")
end
local over = slow.check_over(options.over, "--over")

local span_options = requests.span_options(tool)
span_options.paused = true
local source = kperf.trace.spans(span_options)
local fields = requests.field_names(source)
local keys = options.by[1] and options.by or fields
-- A mistake in these should show before the run, not after it.
source:peek():head(0):group(keys)
tool:check_only(source:peek())
local clock = require("kperf.wall_clock").open({
  hz = not tool.recording and options.hz or nil,
  runtimes = tool:runtimes(),
  goroutines = source:peek():has("goroutine") and (source:stats().go_program or true),
  symbols = options.symbols,
})
local memory = options.spe and kperf.spe({ loads = true, stores = true, symbols = options.symbols })
local allocations = memory and heap.beside(tool)
-- A .db is written as the rows come, so that it outlasts a kill. Accesses get their allocations only at the end.
local is_streamed = {}
for _, path in ipairs(not (tool.recording or memory) and options.output or {}) do
  if kperf.tool.format(path) == ".db" and not is_streamed[path] then
    is_streamed[path] = true
    for _, each in ipairs({ source, clock.sample, clock.offcpu, clock.goroutines }) do
      each:record(path)
    end
  end
end
local spans = source:start():collect()
local accesses = memory and allocations and allocations.join(memory:collect()) or nil
local report = slow.explain(tool:filter(spans), clock:collect(), over)
tool:save(function(path, save_options)
  if not is_streamed[path] then
    clock:save(path, report.during_slow, { spans = spans, spe = accesses }, save_options)
  end
end)

---@param duration number
---@return string
local function time(duration)
  return kperf.tool.amount(duration, "ns")
end

local calls, stats = #report.slow + #report.fast, source:stats()
print(
  ("%s of %s, %d lost"):format(
    kperf.tool.counted(calls, "call"),
    kperf.printable(stats.span or "a span"),
    stats.lost
  )
)
if (stats.abandoned or 0) > 0 then
  print(("%d more never returned, as after an exception"):format(stats.abandoned))
end
if calls > 0 then
  print(
    ("%d slow, over %s%s"):format(
      #report.slow,
      time(report.threshold),
      over:find("^p") and " (" .. over .. ")" or ""
    )
  )
end
local percentile = tonumber(over:match("^p(.*)"))
local least_calls = percentile and math.ceil(100 / (100 - percentile) - 1e-6)
if calls > 0 and least_calls and calls < least_calls then
  local remedy = calls > 1 and ("give --over p%d"):format(100 - math.ceil(100 / calls)) or "give a duration"
  print(
    ("It takes %d calls for one to be over %s: trace for longer, or %s."):format(least_calls, over, remedy)
  )
elseif calls > 0 and #report.slow == 0 then
  print(("The slowest took %s."):format(time(report.fast:sort("-dur")[1].dur)))
elseif #report.slow > 0 then
  print("\nThe slowest:")
  local shown = { "dur", "time", "pid", "tid", "comm", "unfinished", unpack(fields) }
  if report.slow:has("goroutine") then
    table.insert(shown, 5, "goroutine")
  end
  report.slow:select(shown):head(options.top):print()
  if keys[1] then
    print(("\nBy %s:"):format(table.concat(keys, ", ")))
    slow.group(report, keys):head(options.top):print()
  end
  print("\nThe time of a mean call:")
  report.states:print()
  print("\nWhere the slow calls spend more:")
  report.causes:where({ extra = { min = 1 } }):head(options.top):print()
  local samples = #report.during_slow:where({ state = "running" })
  if report.states[1].state == "running" and samples < ENOUGH_SAMPLES then
    local text =
      "\nToo few samples (%d) fell in the slow calls to name a function: raise --hz, or trace for longer."
    print(text:format(samples))
  end
  if accesses then
    local of_fast, of_slow = accesses:during(report.fast), accesses:during(report.slow)
    print(
      ("\nLoads and stores: %d in the fast calls (a), %d in the slow ones (b)"):format(#of_fast, #of_slow)
    )
    hotspots.print_changes(of_fast, of_slow, options.top)
  end
end
