--- Prints counts as `stat` does, alike for a live source and for a recording.
local check = require("kperf.check")
local count = require("kperf.internal.count")
local directories = require("kperf.internal.directory")
local errors = require("kperf.errors")
local event_spec = require("kperf.internal.directory.event_spec")
local lines = require("kperf.internal.count.lines")
local report = require("kperf.internal.count.report")
local stored = require("kperf.internal.count.stored")

---@class kperf.CountStyle
---@field json? boolean a JSON object a line
---@field separator? string CSV, with this between the fields
---@field quiet? boolean the events are only a wish: one that cannot be counted, or was not, gets no warning

---@class kperf.CountPrinter
---@field package options kperf.CountOptions
---@field package style kperf.CountStyle
---@field package plan? kperf.Plan of a live source
---@field package refusals table<string, table> by column: the `cause`, and whether it was `shown`
---@field package keys string[]
---@field package show? fun(line: kperf.CountLine): string
---@field package origin? number
local Printer = {}
Printer.__index = Printer

local M = {}

local STYLE = { json = check.boolean, separator = check.string, quiet = check.boolean }

--- The stored columns that an event, a metric, a category of metrics or a pattern stands for.
---@param word string
---@param names string[] those that are stored
---@return string[]
local function columns_meant(word, names)
  local meant = {}
  local function add(pattern)
    for _, name in ipairs(names) do
      meant[#meant + 1] = event_spec.matches(pattern, name) and name or nil
    end
  end
  add(word)
  local directory = not meant[1] and directories.open()
  local category = directory and (directory:category(word) or directory:category("cpu:" .. word))
  for _, metric in ipairs(category and category.metrics or {}) do
    add(metric)
  end
  return meant[1] and meant or errors.unknown("column in the recording", word, names, "not_found") or {}
end

--- Hides the stored columns that were not asked for, other than the events of the metrics that were.
---@param plan kperf.Plan
---@param options kperf.CountOptions
local function hide_others(plan, options)
  local entries, names, wanted = {}, {}, {}
  for _, list in ipairs({ plan.columns, plan.metrics }) do
    for _, entry in ipairs(list) do
      entries[entry.name], names[#names + 1] = entry, not entry.hidden and entry.name or nil
    end
  end
  local function joined(words)
    return table.concat(check.list_of(check.string)(words or {}, "the events and metrics of tool.count"), ",")
  end
  for _, item in ipairs(event_spec.split(joined(options.events) .. "," .. joined(options.metrics))) do
    for _, word in ipairs(event_spec.members(item) or { item }) do
      for _, name in ipairs(columns_meant(word, names)) do
        for _, shown in ipairs({ name, unpack(entries[name].columns or {}) }) do
          wanted[shown] = true
        end
      end
    end
  end
  for name, entry in pairs(entries) do
    entry.hidden = entry.hidden or next(wanted) ~= nil and not wanted[name]
  end
end

--- A recording has its own events, and says which could not be counted.
---@param printer kperf.CountPrinter
---@param rows kperf.Table
---@return kperf.Plan
local function follow_recording(printer, rows)
  local options, stats = printer.options, rows:stats()
  if not stored.can_add_up(rows) then
    errors.raise("format", "these are not rows of counts", "record them with `stat -o FILE.db`")
  end
  printer.keys = printer.keys[1] and printer.keys or lines.keys(stored.per_of(rows))
  local next_cause = (stats.why_uncounted or ""):gmatch("[^\n]+")
  for name in (stats.uncounted or ""):gmatch("[^, ]%S*") do
    printer.refusals[name:gsub(",$", "")] =
      { cause = next_cause() or "it could not be counted when it was recorded" }
  end
  local plan = stored.plan(rows)
  if not printer.style.quiet then
    hide_others(plan, options)
  end
  return plan
end

--- Settles the layout by the first rows, and gives the heading.
---@param printer kperf.CountPrinter
---@param rows kperf.Table
---@param is_timed boolean
---@return string
local function lay_out(printer, rows, is_timed)
  local style = printer.style
  printer.plan = printer.plan or follow_recording(printer, rows)
  local format = style.json and report.json or style.separator and report.csv(style.separator) or report.text
  local heading, show =
    format({ keys = printer.keys, timed = is_timed, repeated = not is_timed and rows:has("run") })
  printer.show = show
  return heading
end

---@param printer kperf.CountPrinter
---@return boolean
local function is_text(printer)
  return not (printer.style.json or printer.style.separator)
end

---@param printer kperf.CountPrinter
---@param rows table[] one row, or the same one of each run
---@param time? number
local function print_lines(printer, rows, time)
  for _, line in ipairs(lines.of(rows, assert(printer.plan), printer.keys, printer.refusals)) do
    line.time = time
    -- Saying once that an event cannot be counted is enough for a reader.
    local refusal = is_text(printer) and printer.refusals[line.event]
    if not (refusal and refusal.shown) then
      io.write(printer.show(line))
    end
    if refusal then
      refusal.shown = true
    end
  end
end

--- Prints a batch of intervals, with times from the start of the first.
---@param rows kperf.Table
---@param all? kperf.Table the batch before it was filtered
function Printer:intervals(rows, all)
  all = all or rows
  if not self.show then
    io.write(lay_out(self, rows, true))
  end
  self.origin = self.origin or #all > 0 and all[1].time or nil
  for row in rows:rows() do
    print_lines(self, { row }, (row.time + row.dur - self.origin) / 1e9)
  end
  io.stdout:flush()
end

--- A thread has other ids in each run, so runs are matched by its name, and its place among
--- those of that name.
---@param rows kperf.Table
---@param keys string[]
---@return table[][] rows for each key, those of all runs
local function match_runs(rows, keys)
  local matched, by_key, namesakes, has_runs = {}, {}, {}, rows:has("run")
  for row in rows:rows() do
    local key = ""
    for _, name in ipairs(keys) do
      key = key .. (name ~= "pid" and name ~= "tid" and tostring(row[name]) or "") .. "\0"
    end
    local in_run = key .. (has_runs and row.run or "")
    namesakes[in_run] = (namesakes[in_run] or 0) + 1
    key = key .. namesakes[in_run]
    if not by_key[key] then
      by_key[key] = {}
      table.insert(matched, by_key[key])
    end
    table.insert(by_key[key], row)
  end
  return matched
end

--- Prints totals. Rows with a column `run` give the means of the runs, with confidence intervals.
---@param rows kperf.Table
function Printer:totals(rows)
  local heading = lay_out(self, rows, false)
  if is_text(self) then
    io.write(rows:has("run") and ("\n Means of %d runs:\n\n"):format(#rows:group("run")) or "\n")
  end
  io.write(heading)
  local matched = match_runs(rows, self.keys)
  for _, same in ipairs(matched) do
    print_lines(self, same)
  end
  if is_text(self) and matched[1] then
    local mean, ci95 = lines.mean(matched[1], "dur")
    local spread = ci95 == ci95 and (" +- %.6f (95%% confidence)"):format(ci95 / 1e9) or ""
    io.write(("\n%18.6f seconds elapsed%s\n\n"):format(mean / 1e9, spread))
  end
end

---@param options kperf.CountOptions
---@param style? kperf.CountStyle
---@return kperf.Source
---@return kperf.CountPrinter
function M.open(options, style)
  local printer =
    setmetatable({ options = options, style = check.options(style, STYLE, "tool.count") }, Printer)
  local source, plan, findings = count.open_with_plan(options, printer.style.quiet and is_text(printer))
  printer.plan, printer.refusals = plan, findings and findings.refusals or {}
  printer.keys = lines.keys(count.check_per(options.per or {}, "--per"))
  return source, printer
end

return M
