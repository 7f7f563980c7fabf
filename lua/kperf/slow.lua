--- What the slowest calls do that the others do not, on and off the CPU.
local build = require("kperf.internal.table.build")
local check = require("kperf.check")
local errors = require("kperf.errors")
local host = require("kperf.native.host")
local internal = require("kperf.internal.table.internal")
local kperf = require("kperf")
local query = require("kperf.native.query")
local schema = require("kperf.internal.table.schema")
local units = require("kperf.internal.units")

---@class kperf.SlowReport
---@field threshold number? in ns; nil without any call
---@field slow kperf.Table the spans that took longer than that, slowest first
---@field fast kperf.Table the others
---@field during_slow kperf.Table the profile's rows inside the slow ones
---@field during_fast kperf.Table
---@field states kperf.Table `state`, and the mean time that a `slow` and a `fast` call spends in it
---@field causes kperf.Table the same by `func` and `state`, with the largest `extra` first

local M = {}

local MOST_CALLERS = 3
local GROUP_COLUMNS = " calls count longest mean slow slow_time total "

--- Code that is seldom the user's to change: by module, by function and by source file.
local FOREIGN = {
  module = {
    "^%[kernel",
    "^%[vdso",
    "^ld%-",
    "^libc[.-]",
    "^libm[.-]",
    "^libpthread",
    "^libstdc%+%+",
    "^libc%+%+",
    "^libgcc_s",
  },
  func = {
    "^%[",
    "@plt$",
    "^<?std::",
    "^<?core::",
    "^<?alloc::",
    "^runtime[./]",
    "^sync%.",
    "^time%.Sleep$",
    "^syscall%.",
    "^internal/",
  },
  file = { "^/usr/include/" },
}

--- Checks a limit, which is a percentile such as "p99" or a duration, and gives it back.
---@type kperf.Check
function M.check_over(value, what)
  local percentile = tonumber(check.string(value, what):match("^%s*[pP]([%d.]+)%s*$"))
  if percentile and percentile < 100 then
    return "p" .. percentile
  end
  return pcall(units.duration, value, what) and value
    or check.refuse(what, 'a percentile below 100 such as "p99", or a duration such as "5ms"', value)
end

---@param frame { func: string, module: string, file?: string, kernel: boolean }
---@return boolean
local function is_own(frame)
  for field, patterns in pairs(FOREIGN) do
    for _, pattern in ipairs(patterns) do
      if
        (frame[field] --[[@as string?]] or ""):find(pattern)
      then
        return false
      end
    end
  end
  return not frame.kernel
end

--- The name of the cause that a frame makes, if no frame inside it has made one.
---@param frame { func: string, module: string, file?: string, kernel: boolean }
---@return string?
local function cause_of(frame)
  return frame.module == "[uprobes]" and "[the probe itself]" or is_own(frame) and frame.func or nil
end

--- What the innermost function of the program's own was in, and its nearest callers.
---@param stack kperf.Stack?
---@return string? inside
---@return string? callers
local function read_stack(stack)
  local own, inside = {}, nil
  for _, frame in ipairs(stack and stack:frames() or {}) do
    if frame.module == "[uprobes]" and #own == 0 then
      return
    elseif is_own(frame) then
      table.insert(own, frame.func)
    elseif #own == 0 and not frame.func:find("^%[") then
      inside = frame.func
    end
  end
  return own[1] and inside, own[2] and table.concat(own, " < ", 2, math.min(#own, 1 + MOST_CALLERS))
end

---@param causes table a list, and its items by key
---@param func string
---@param state string
---@return table cause
---@return boolean is_new
local function cause_like(causes, func, state)
  local key = func .. "\0" .. state
  local is_new = not causes[key]
  if is_new then
    causes[key] = { func = func, state = state, slow = 0, fast = 0, seen = 0 }
    table.insert(causes, causes[key])
  end
  return causes[key], is_new
end

--- Adds one side's mean time a call to each of the causes. The time that calls ran is known
--- exactly, as what their waits leave, so the samples only share it out.
---@param causes table
---@param side "slow"|"fast"
---@param rows kperf.Table
---@param calls kperf.Table
local function tally(causes, side, rows, calls)
  local sampled = rows:where({ state = "running" }):sum("dur")
  local ran = math.max(calls:sum("dur") - (rows:sum("dur") - sampled), 0)
  if sampled == 0 and ran > 0 then
    cause_like(causes, "[not sampled]", "running")[side] = ran / #calls
  end
  -- The heaviest comes first, and so describes its cause.
  local has_reasons = rows:has("reason")
  local stacks = rows:top({ "stack", "state", "waker_comm", has_reasons and "reason" or nil })
  for row in build.add(stacks, "cause", query.innermost(stacks, "cause", cause_of)):rows() do
    local cause, is_new = cause_like(causes, row.cause or "[unknown]", row.state)
    if is_new then
      cause.waker, cause.inside, cause.callers = row.waker_comm, read_stack(row.stack)
    end
    cause.reason = cause.reason or has_reasons and row.reason or nil
    cause[side] = cause[side] + row.weight * (row.state == "running" and ran / sampled or 1) / #calls
    cause.seen = cause.seen + (side == "slow" and row.count or 0)
  end
end

local NS = { slow = "ns", fast = "ns", extra = "ns", percent = "%" }

---@param report kperf.SlowReport
---@return kperf.Table
local function find_causes(report)
  local causes, all_extra = {}, 0
  tally(causes, "slow", report.during_slow, report.slow)
  tally(causes, "fast", report.during_fast, report.fast)
  local rows = {}
  for i, cause in ipairs(causes) do
    cause.extra = cause.slow - cause.fast
    all_extra, rows[i] = all_extra + math.max(cause.extra, 0), cause
  end
  for _, cause in ipairs(rows) do
    cause.percent = all_extra > 0 and 100 * math.max(cause.extra, 0) / all_extra or 0
  end
  local names = { "func", "state", "slow", "fast", "extra", "percent", "seen", "inside", "waker", "callers" }
  if report.during_slow:has("reason") then
    table.insert(names, 3, "reason")
  end
  return internal.with_units(kperf.table(rows, names), NS):sort("-extra", "func")
end

--- Splits calls at a limit, and compares where the two kinds spend their time. A call inside
--- another counts as part of that one.
---
--- A cause's `func` is the innermost function outside the kernel and the language's own libraries.
--- `percent` is its share of the extra time, and `seen` the slow calls' samples or waits that it
--- rests on. `inside` (what it had called), `waker` and `callers`
--- are those of its heaviest stack, as is the `reason` of a parked goroutine.
---@param spans kperf.Table from `kperf.trace.spans`
---@param profile kperf.Table from `kperf.wall_clock`, over the same time
---@param over? string "p99" by default
---@return kperf.SlowReport
function M.explain(spans, profile, over)
  schema.check_table(spans, "the first argument of slow.explain")
  if not schema.check_table(profile, "the second argument of slow.explain"):has("state") then
    errors.raise("usage", "slow.explain needs a wall-clock profile", "kperf.wall_clock gives one")
  end
  over = M.check_over(over or "p99", "the third argument of slow.explain")
  local calls = spans:stats().nests == "calls" and spans:where({ depth = 0 }) or spans
  local partial = calls:has("partial") and #calls:where({ partial = true }) or 0
  if partial > 0 then
    local text = "%d of %d calls were timed only until a tail call\n  build with -fno-optimize-sibling-calls"
    host.warn(text:format(partial, #calls))
  end
  local report = {}
  if #calls > 0 then
    report.threshold = over:find("^p") and calls:group({}, { limit = over .. "(dur)" })[1].limit
      or kperf.ns(over)
  end
  local limit = math.floor(report.threshold or 0)
  report.slow, report.fast =
    calls:where({ dur = { min = limit + 1 } }):sort("-dur"), calls:where({ dur = { max = limit } })
  report.during_slow, report.during_fast = profile:during(report.slow), profile:during(report.fast)
  report.causes = find_causes(report)
  local sums = { slow = "sum(slow)", fast = "sum(fast)", extra = "sum(extra)" }
  report.states = report.causes:group("state", sums):select("state", "slow", "fast", "extra"):sort("-extra")
  return report
end

--- A query without its constants, so that those of one shape fall together.
---@param row kperf.Row
---@return string?
local function shape_of_sql(row)
  return row.sql
    and (row.sql:gsub("'[^']*'?", "?"):gsub("%?+", "?"):gsub("%-?%f[%w_$][%d.]+", "?"):gsub("%s+", " "))
end

--- Groups the calls of a report, with the most time in slow calls first. The columns are `calls`, `slow`
--- (how many of them), `slow_time`, `mean`, `longest` and the keys. In a key named `sql`, constants become `?`.
---@param report kperf.SlowReport
---@param keys string[]
---@return kperf.Table
function M.group(report, keys)
  -- A key that has the name of one of these columns goes by another.
  local names, selection = {}, { "dur" }
  for i, key in ipairs(keys) do
    names[i] = GROUP_COLUMNS:find(" " .. key .. " ", 1, true) and key .. "_field" or key
    selection[names[i]] = key ~= "dur" and key or nil
  end
  keys = names
  local of_calls = { total = "sum(dur)", longest = "max(dur)" }
  local function side(calls, is_slow)
    local groups = calls:select(selection):group(keys, of_calls)
    return groups
      :with("slow", function(row)
        return is_slow and row.count or 0
      end)
      :with("slow_time", function(row)
        return is_slow and row.total or 0
      end, { unit = "ns" })
  end
  local groups = kperf.concat({ side(report.slow, true), side(report.fast, false) })
  if groups:has("sql") and schema.column(groups, "sql").type == "text" then
    groups = groups:with("sql", shape_of_sql)
  end
  groups = groups:with("calls", function(row)
    return row.count
  end)
  local sums = { calls = "sum(calls)", slow = "sum(slow)", slow_time = "sum(slow_time)" }
  sums.total, sums.longest = "sum(total)", "max(longest)"
  return groups
    :group(keys, sums)
    :with("mean", function(row)
      return math.floor(row.total / row.calls + 0.5)
    end, { unit = "ns" })
    :sort("-slow_time", "-total")
    :select("calls", "slow", "slow_time", "mean", "longest", unpack(keys))
end

return M
