--- Counts events and metrics of a program or a machine.
local count = require("kperf.internal.count")
local default_target = require("kperf.internal.target.default")
local kperf = require("kperf")
local lines = require("kperf.internal.count.lines")
local report = require("kperf.internal.count.report")
local run = require("kperf.internal.run")

local DEFAULT_EVENTS =
  "task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses"

local SEE_HELP = "`kperf-lua stat --help` lists the options"

local declared = {
  "Counts events, and prints them with the metrics that follow from them.",
  [[
Examples:
   kperf-lua stat -- make
   kperf-lua stat -e '{cycles,instructions}' -r 10 -- ./benchmark
   kperf-lua stat -M ipc -I 100ms --per thread -p 1234 -o ipc.csv]],
  event = { short = "e", list = true, help = "Events, as perf spells them; may be repeated." },
  metrics = { short = "M", list = true, help = "Metrics or their categories; may be repeated." },
  interval = {
    short = "I",
    metavar = "TIME",
    help = "Print at this interval, as in 100ms; a bare number is ms.",
  },
  per = {
    list = true,
    metavar = "KEY",
    help = "Split by " .. table.concat(count.PER, ", ") .. "; may be repeated.",
  },
  ["repeat"] = {
    short = "r",
    type = "integer",
    metavar = "N",
    help = "Run N times; give 95% confidence intervals.",
  },
  backend = { choices = { "perf", "bpf" }, help = "The better one unless told." },
  csv = { default = false, help = "Print CSV." },
  separator = { short = "x", metavar = "TEXT", help = "Print CSV with this between fields." },
  json = { short = "j", default = false, help = "Print a JSON object a line." },
  output = { short = "o", list = true, metavar = "FILE", help = "Save the rows; may be repeated." },
}
for _, key in ipairs(count.PER) do
  declared["per_" .. key] = { default = false, help = ("The same as --per %s."):format(key) }
end
local options = kperf.options(declared)
for _, key in ipairs(count.PER) do
  options.per[#options.per + 1] = options["per_" .. key] and key or nil
end

---@param rule kperf.Check
---@param value any
---@param what string
---@return any
local function checked(rule, value, what)
  local accepted, result = pcall(rule, value, what)
  return accepted and result or run.refuse_command_line(result.cause, result.remedy or SEE_HELP)
end

local runs, interval = options["repeat"], options.interval
local separator = options.separator == "\\t" and "\t" or options.separator or options.csv and ","
if runs and (runs < 1 or not kperf.command) then
  run.refuse_command_line("-r needs a count of at least 1, and a command", "as in: stat -r 5 -- make")
elseif runs and interval then
  run.refuse_command_line("-r and -I cannot be combined", "leave one of them out")
elseif options.json and separator or separator == "" then
  run.refuse_command_line("choose one format", "give --json, --csv, or -x with a separator")
end
local outputs = require("kperf.internal.outputs").open(options.output)

local format = options.json and report.json or separator and report.csv(separator) or report.text
local is_text = format == report.text
local uses_defaults = #options.event + #options.metrics == 0
local per = checked(count.check_per, options.per, "--per")
if interval then
  interval = tonumber(interval) and interval .. "ms" or interval
  checked(count.check_every, interval, "-I")
end
local plan, refusals, keys, heading, show

local function lay_out()
  keys = lines.keys(per)
  heading, show = format({ keys = keys, timed = interval ~= nil, repeated = runs ~= nil })
end

--- A recording has its own events, and may not be split as was asked.
---@param rows kperf.Table its columns
local function follow_recording(rows)
  local stored = require("kperf.internal.count.stored")
  plan, refusals, per = stored.plan(rows), {}, stored.per_of(rows)
  if not stored.can_add_up(rows) then
    require("kperf.errors").raise(
      "format",
      "these are not rows of counts",
      "record them with `stat -o FILE.db`"
    )
  end
  for name in (rows:stats().uncounted or ""):gmatch("[^, ]%S*") do
    refusals[name:gsub(",$", "")] = { cause = "it could not be counted when it was recorded" }
  end
  if not uses_defaults then
    stored.hide_others(plan, options.event, options.metrics)
  end
end

---@param target? kperf.Process
---@return kperf.Source
local function open(target)
  local source, live_plan, findings = count.open_with_plan({
    target = target,
    events = uses_defaults and DEFAULT_EVENTS or options.event,
    metrics = options.metrics,
    per = per,
    every = interval,
    backend = options.backend,
  }, uses_defaults and is_text)
  outputs = runs and outputs or require("kperf.internal.outputs").open(options.output, source)
  if live_plan and findings then
    plan, refusals = live_plan, findings.refusals
  else
    follow_recording(source:peek())
  end
  lay_out()
  return source
end

---@param rows table[] one row, or the same one of each run
---@param time? number
local function print_lines(rows, time)
  for _, line in ipairs(lines.of(rows, plan, keys, refusals)) do
    line.time = time
    -- Saying once that an event cannot be counted is enough for a reader.
    local refusal = is_text and refusals[line.event]
    if not (refusal and refusal.shown) then
      io.write(show(line))
    end
    if refusal then
      refusal.shown = true
    end
  end
end

---@return kperf.Table[]
local function print_intervals()
  local source, kept, origin = open(), {}, nil
  io.write(heading)
  for batch in source:batches() do
    for row in batch:rows() do
      origin = origin or row.time
      print_lines({ row }, (row.time + row.dur - origin) / 1e9)
    end
    io.stdout:flush()
    kept[#kept + 1] = outputs.at_end[1] and batch or nil
  end
  return kept[1] and kept or { source:read() }
end

---@return kperf.Table[] tables one for each run that ended by itself, or else for the first
---@return integer? status that of the last run that failed
local function repeat_command()
  local tables, failure = {}, nil
  for number = 1, runs do
    local process = kperf.launch(kperf.command)
    local source = open(not default_target.exists() and process or nil)
    local status = process:wait()
    local rows = source:stop():collect():with("run", function()
      return number
    end)
    process:close()
    if not kperf.running() then
      return tables[1] and tables or { rows }, failure
    end
    tables[number], failure = rows, status ~= 0 and status or failure
  end
  return tables, failure
end

--- The runs of a recording that was made with -r; nil for any other target.
---@return kperf.Table[]?
local function stored_runs()
  local recording = not kperf.command and default_target.get("stat").recording
  if not recording or not kperf.count({ paused = true }):peek():has("run") then
    return nil
  end
  local rows, tables = recording:table("count"), {}
  for group in rows:group("run"):rows() do
    table.insert(tables, rows:where({ run = group.run }))
  end
  runs = #tables
  follow_recording(rows)
  lay_out()
  return tables
end

--- A thread has other ids in each run, so runs are matched by its name, and its place among
--- those of that name.
---@param tables kperf.Table[]
---@return table[][] rows for each key, those of all runs
local function match_rows(tables)
  local matched, by_key = {}, {}
  for _, rows in ipairs(tables) do
    local namesakes = {}
    for row in rows:rows() do
      local key = ""
      for _, name in ipairs(keys) do
        key = key .. (name ~= "pid" and name ~= "tid" and tostring(row[name]) or "") .. "\0"
      end
      namesakes[key] = (namesakes[key] or 0) + 1
      key = key .. namesakes[key]
      if not by_key[key] then
        by_key[key] = {}
        table.insert(matched, by_key[key])
      end
      table.insert(by_key[key], row)
    end
  end
  return matched
end

---@param tables kperf.Table[]
local function print_totals(tables)
  if is_text then
    io.write(runs and ("\n Means of %d runs:\n\n"):format(#tables) or "\n")
  end
  io.write(heading)
  local matched = match_rows(tables)
  for _, rows in ipairs(matched) do
    print_lines(rows)
  end
  if is_text and matched[1] then
    local mean, ci95 = lines.mean(matched[1], "dur")
    local spread = ci95 == ci95 and (" +- %.6f (95%% confidence)"):format(ci95 / 1e9) or ""
    io.write(("\n%18.6f seconds elapsed%s\n\n"):format(mean / 1e9, spread))
  end
end

local tables, failure
if interval then
  tables = print_intervals()
else
  if runs then
    tables, failure = repeat_command()
  end
  tables = tables or stored_runs() or { open():collect() }
  print_totals(tables)
end
outputs:save(kperf.concat(tables))
if failure then
  os.exit(failure)
end
