--- Counts events and metrics of a program or a machine.
local check = require("kperf.check")
local errors = require("kperf.errors")
local kperf = require("kperf")

local DEFAULT_EVENTS =
  "task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses"
local PER = { "cpu", "core", "cluster", "socket", "node", "thread", "process", "cgroup" }

local own = {
  event = { list = true, help = "Events in perf's syntax; may be repeated." },
  interval = { type = "string", help = "Print at this interval, as in 100ms; a bare number is ms." },
  ["repeat"] = {
    short = "r",
    type = "integer",
    metavar = "N",
    help = "Run N times; give 95% confidence intervals.",
  },
  backend = { choices = { "perf", "bpf" }, help = "How to count (default: chosen for the target)." },
  csv = { default = false, help = "Print CSV." },
  separator = { short = "x", metavar = "TEXT", help = "Print CSV with this field separator." },
  json = { short = "j", default = false, help = "Print a JSON object a line." },
}
for _, key in ipairs(PER) do
  own["per_" .. key] = { default = false, help = ("The same as --per %s."):format(key) }
end
local tool = kperf.tool.new({
  about = "Counts events, and prints them with the metrics that follow from them.",
  examples = [[
   kperf-lua stat -- make
   kperf-lua stat -e '{cycles,instructions}' -r 10 -- ./benchmark
   kperf-lua stat -M ipc -I 100ms --per thread -p 1234 -o ipc.csv]],
  shared = "event metrics load per interval only output",
  options = own,
})
local options = tool.options
if options.load[1] then
  kperf.directory({ load = options.load })
end
for _, key in ipairs(PER) do
  options.per[#options.per + 1] = options["per_" .. key] and key or nil
end

local runs, interval = options["repeat"], options.interval
local separator = options.separator == "\\t" and "\t" or options.separator or options.csv and "," or nil
interval = tonumber(interval) and interval .. "ms" or interval
if runs and (runs < 1 or not kperf.command) then
  errors.raise("usage", "-r needs a count of at least 1, and a command", "as in: stat -r 5 -- make")
elseif runs and interval then
  errors.raise("usage", "-r and -I cannot be combined", "leave one of them out")
elseif options.json and separator or separator == "" then
  errors.raise("usage", "choose one format", "give --json, --csv, or -x with a separator")
elseif interval then
  local is_duration, length = pcall(kperf.ns, interval)
  if not is_duration or length < 1e6 then
    check.refuse("-I", is_duration and "at least 1ms" or "a duration", interval, "write it as in -I 100ms")
  end
end

---@param target? kperf.Process
---@return kperf.Source
---@return kperf.CountPrinter
local function open(target)
  local uses_defaults = #options.event + #options.metrics == 0
  return kperf.tool.count({
    target = target,
    events = uses_defaults and DEFAULT_EVENTS or options.event,
    metrics = options.metrics,
    per = (tool:per()),
    every = interval,
    backend = options.backend,
  }, { json = options.json, separator = separator, quiet = uses_defaults })
end

local function print_intervals()
  local source, printer = open()
  tool:record(source)
  printer:intervals(source:peek():head(0))
  for batch in source:batches() do
    printer:intervals(tool:filter(tool:keep(batch)), batch)
  end
  tool:save()
end

--- Shows the runs that ended by themselves, or else the first.
local function repeat_command()
  local tables, failure, printer = {}, nil, nil
  for number = 1, runs do
    local process = kperf.launch(kperf.command)
    local source
    source, printer = open(not kperf.tool.has_target() and process or nil)
    tool:check_only(source:peek())
    local status = process:wait()
    local rows = source:stop():collect():with("run", function()
      return number
    end)
    process:close()
    if not kperf.running() then
      tables[1] = tables[1] or rows
      break
    end
    tables[number], failure = rows, status ~= 0 and status or failure
  end
  local rows = kperf.concat(tables)
  tool:save(rows)
  assert(printer):totals(tool:filter(rows))
  if failure then
    os.exit(failure)
  end
end

local function print_totals()
  local was_repeated = tool.recording and kperf.count({ paused = true }):peek():has("run")
  local source, printer = open()
  if was_repeated then
    local rows = tool.recording:table("count")
    tool:save(rows)
    printer:totals(tool:filter(rows))
  else
    printer:totals((tool:collect(source)))
  end
end

if interval then
  print_intervals()
elseif runs then
  repeat_command()
else
  print_totals()
end
