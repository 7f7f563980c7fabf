--- Sources of counts and metrics.
local Driver = require("kperf.internal.count.driver")
local check = require("kperf.check")
local errors = require("kperf.errors")
local host = require("kperf.native.host")
local interrupts = require("kperf.internal.source.interrupts")
local planner = require("kperf.internal.directory.plan")
local registry = require("kperf.internal.source.registry")
local shape = require("kperf.internal.source.shape")
local stored = require("kperf.internal.count.stored")

---@alias kperf.Per "cpu"|"core"|"cluster"|"socket"|"node"|"thread"|"process"|"cgroup"

---@class kperf.CountOptions: kperf.SourceOptions
---@field events? kperf.Events a column each; give these, `metrics` or both
---@field metrics? kperf.Metrics a column each, beside the events that they need
---@field per? kperf.Per|kperf.Per[] a row for each of these; one row for all by default
---@field every? string make rows at this interval, from "1ms" up; else each read makes them
---@field backend? "perf"|"bpf" the better one by default

local M = {}

---@type kperf.Check
local function left_to_the_planner(value)
  return value
end

--- Keys as a list, with commas, or both. One that is repeated counts once.
---@type kperf.Check
function M.check_per(value, what)
  local per, seen = {}, {}
  for _, key in ipairs(check.words_of(check.one_of(shape.PER))(value, what)) do
    per[#per + 1], seen[key] = not seen[key] and key or nil, true
  end
  return per
end

local OPTIONS = {
  events = left_to_the_planner,
  metrics = left_to_the_planner,
  per = M.check_per,
  every = shape.check_every,
  backend = check.one_of({ "perf", "bpf" }),
}

---@type table<string, kperf.LossWarning>
local WARNINGS = {
  lost = function(stats)
    if stats.backend == "bpf" then
      return "counts are too low: the kernel left a context switch unreported, or too many threads were "
        .. 'alive at once; try backend = "perf"'
    end
    return "threads exited faster than their counts could be taken: those are in the row without a tid"
  end,
  unscheduled = function()
    return "an event never got a hardware counter, and is NaN: count fewer events or for longer, "
      .. "or free the counter that kernel.nmi_watchdog holds"
  end,
  merged = function()
    return "some later threads or processes share a row without an id; the BPF backend tells them apart"
  end,
  uncertain = function(stats)
    local text = "%d threads started while it attached, and may be left out; the BPF backend misses none"
    return text:format(stats.uncertain)
  end,
}

--- Raises if nothing that was asked for can be counted.
---@param plan kperf.Plan
---@param refusals table
local function check_any_countable(plan, refusals)
  local first
  for _, column in ipairs(plan.columns) do
    if not refusals[column.name] then
      return
    end
    first = first or refusals[column.name]
  end
  if first then
    errors.raise(first.code, first.cause, first.remedy)
  end
end

--- One warning for each cause, with the columns that it leaves NaN.
---@param name string the source's
---@param plan kperf.Plan
---@param refusals table
---@param quiet? boolean
---@return string[] uncounted
---@return string? causes a line for each of them
local function warn_of_refusals(name, plan, refusals, quiet)
  local uncounted, whys, causes = {}, {}, {}
  for _, column in ipairs(plan.columns) do
    local refusal = not column.hidden and refusals[column.name]
    if refusal then
      local why = refusal.cause:match('^cannot count ".-": (.*)') or refusal.cause
      if not causes[why] then
        causes[why] = { why = why, remedy = refusal.remedy }
        table.insert(causes, causes[why])
      end
      table.insert(causes[why], '"' .. column.name .. '"')
      table.insert(uncounted, column.name)
      table.insert(whys, (why:gsub("\n", " ")))
    end
  end
  for _, cause in ipairs(quiet and {} or causes) do
    local text = ("%s: cannot count %s (NaN): %s"):format(name, table.concat(cause, ", "), cause.why)
    host.warn(cause.remedy and text .. "\n  " .. cause.remedy or text)
  end
  return uncounted, whys[1] and table.concat(whys, "\n")
end

-- What the latest `capture` planned and found, and whether its caller lays the columns out.
---@type { by_tool?: boolean, quiet?: boolean, plan?: kperf.Plan, findings?: kperf.native.CountFindings }
local opening = {}

--- The columns that `events` or `metrics` names outright. What a pattern or a category stands for
--- depends on the machine.
---@param given any
---@param planned { name: string }[]
---@return string[]
local function named_columns(given, planned)
  local names, columns = {}, {}
  for key, value in pairs(type(given) == "table" and given or { given }) do
    names[type(key) == "string" and key or value] = true
  end
  for _, column in ipairs(planned) do
    columns[#columns + 1] = names[column.name] and column.name or nil
  end
  return columns
end

--- With nothing to say what is wanted, the rows come as they are stored.
---@param options table
---@return kperf.Replaying
local function replay(options)
  options.per = options.per or {}
  if not (options.events or options.metrics or options.every or options.per[1]) then
    return {}
  end
  -- Another CPU's events are unknown here.
  local is_known, plan = pcall(planner.resolve, options)
  local needs = is_known
    and not opening.by_tool
    and {
      events = named_columns(options.events, plan.columns),
      metrics = named_columns(options.metrics, plan.metrics),
    }
  return { adapt = stored.adapt, needs = needs or nil }
end

---@param options table
---@return kperf.Driver
---@return kperf.SourceTraits
local function capture(options)
  options.per = options.per or {}
  local plan = planner.resolve(options)
  if #plan.columns + #plan.metrics == 0 then
    errors.raise("usage", "kperf.count has nothing to count", 'give events = { "task-clock" }, or metrics')
  end

  local driver, findings = Driver.plan(plan, options)
  check_any_countable(plan, findings.refusals)
  local backend = driver:open()
  local uncounted, why_uncounted = warn_of_refusals(options.name, plan, findings.refusals, opening.quiet)
  if findings.user_only then
    host.warn(
      options.name
        .. ": counting user mode only: kernel mode needs root, CAP_PERFMON or kernel.perf_event_paranoid=1"
    )
  end
  for _, column in ipairs(plan.columns) do
    interrupts.warn_of_event(options.name, column.spec or "", options.target)
  end
  if findings.split then
    host.warn(options.name .. ": a metric's events do not fit the counters at once, so they take turns")
  end
  local facts = {
    backend = backend,
    uncounted = #uncounted > 0 and table.concat(uncounted, ", ") or nil,
    why_uncounted = why_uncounted,
    mode = findings.user_only and "user" or nil,
  }
  opening.plan, opening.findings = plan, findings
  return driver, { facts = facts, warnings = WARNINGS }
end

local open = registry.register(
  "count",
  { options = OPTIONS, settings = { "backend" }, driver = capture, replay = replay }
)

--- As `open`, for tools that lay the columns out themselves.
---@param given kperf.CountOptions
---@param quiet? boolean the caller shows what cannot be counted
---@return kperf.Source
---@return kperf.Plan? plan nil for stored rows
---@return kperf.native.CountFindings?
function M.open_with_plan(given, quiet)
  opening = { by_tool = true, quiet = quiet }
  return open(given), opening.plan, opening.findings
end

---@param options kperf.CountOptions
---@return kperf.Source
function M.open(options)
  opening = {}
  return open(options)
end

return M
