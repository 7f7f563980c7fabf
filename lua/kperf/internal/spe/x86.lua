--- What stands in for SPE on x86: Intel's PEBS and AMD's IBS, whose samples have the same columns.
local cleanup = require("kperf.internal.cleanup")
local errors = require("kperf.errors")
local events = require("kperf.native.events")
local host = require("kperf.native.host")
local native = require("kperf.native.sample")
local sample_warnings = require("kperf.internal.source.sample_warnings")
local tables = require("kperf.internal.table")

local M = {}

--- Loads that hit L1 take less, and would drown the rest. It is perf's default too.
local DEFAULT_LOAD_LATENCY = 30
--- PEBS counts only the loads or stores that qualify, so far fewer lie between samples. A prime avoids
--- falling into step with a loop.
local PEBS_PERIOD = 4001
local IBS_PERIOD = 65536

local WARNINGS = {
  lost = sample_warnings.lost,
  lost_mappings = sample_warnings.lost_mappings,
  throttled = sample_warnings.throttled,
}

---@param pmu string
---@param alias string
---@return boolean
local function has_event(pmu, alias)
  for _, name in ipairs(events.aliases(pmu)) do
    if name == alias then
      return true
    end
  end
  return false
end

--- The PMU that can sample loads and stores, if there is one. Of a hybrid CPU's, it is the big cores'.
---@return string?
function M.pmu()
  for _, pmu in ipairs({ "cpu", "cpu_core" }) do
    if has_event(pmu, "mem-loads") then
      return pmu
    end
  end
  return events.pmus("ibs_op")[1]
end

---@param pmu string
---@param options table
---@param ops table<string, true>
---@return table<string, string> specs by label
local function choose_events(pmu, options, ops)
  if pmu == "ibs_op" then
    -- The kernel hands precise cycles to IBS: see forward_event_to_ibs.
    return { ibs_op = "cycles:pp" }
  end
  local latency = math.min(math.max(options.min_latency or DEFAULT_LOAD_LATENCY, 3), 65535)
  return {
    ["mem-loads"] = ops.load and ("%s/mem-loads,ldlat=%d/pp"):format(pmu, latency) or nil,
    ["mem-stores"] = ops.store and has_event(pmu, "mem-stores") and pmu .. "/mem-stores/pp" or nil,
  }
end

---@param drivers kperf.Driver[]
---@param where table
---@return kperf.Driver
local function joined(drivers, where)
  local driver = {}
  for _, verb in ipairs({ "pump", "catch_up", "enable", "end_at", "hurry", "stop", "close" }) do
    driver[verb] = drivers[1][verb]
      and function(_, ...)
        for _, each in ipairs(drivers) do
          each[verb](each, ...)
        end
      end
  end
  function driver.read(_, take)
    local parts = {}
    for i, each in ipairs(drivers) do
      parts[i] = each:read(take):where(where)
    end
    return parts[2] and tables.concat(parts):sort("time") or parts[1]
  end
  function driver.stats()
    local totals = {}
    for _, each in ipairs(drivers) do
      for name, value in pairs(each:stats()) do
        totals[name] = type(value) == "number" and (totals[name] or 0) + value or value
      end
    end
    return totals
  end
  return driver
end

--- Starts to sample what the options of `kperf.spe` ask for.
---@param pmu string
---@param options table
---@return kperf.Driver
---@return kperf.SourceTraits
function M.capture(pmu, options)
  for _, name in ipairs({ "branches", "snapshot", "columns" }) do
    if options[name] then
      errors.raise("unsupported", ('option "%s" of kperf.spe needs Arm SPE'):format(name), "leave it out")
    end
  end
  local any = options.loads or options.stores
  local ops = {
    load = (options.loads or not any and options.loads == nil) or nil,
    store = (options.stores or not any and options.stores == nil) or nil,
  }
  local defaults = { period = pmu == "ibs_op" and IBS_PERIOD or PEBS_PERIOD }
  local period = options.period or defaults.period
  local request = {
    -- IBS ignores the low four bits, and the kernel refuses a period that has any.
    period = pmu == "ibs_op" and math.max(period - period % 16, 16) or period,
    fields = { addr = true, latency = true, source = true, phys_addr = options.physical or nil },
    counters = {},
    backend = "perf",
    symbols = options.symbols,
    ring = options.ring,
    memory = options.memory,
    keep = options.keep,
    paused = options.paused,
  }
  local specs, drivers, labels, user_only = choose_events(pmu, options, ops), {}, {}, false
  for _, label in ipairs({ "ibs_op", "mem-loads", "mem-stores" }) do
    if specs[label] then
      request.event, request.label = specs[label], label
      local driver, outcome = cleanup.on_error(function()
        return native.open(options.target.native, request)
      end, function()
        for _, earlier in ipairs(drivers) do
          earlier:close()
        end
      end)
      user_only = outcome.user_only
      table.insert(drivers, driver)
      table.insert(labels, label)
    end
  end
  if not drivers[1] then
    errors.raise("unsupported", "this CPU cannot sample the operations that were asked for", "ask for loads")
  elseif user_only then
    host.warn(
      "accesses in the kernel are not sampled, for want of privilege\n  run as root or with CAP_PERFMON"
    )
  end
  local where = { op = {}, latency = options.min_latency and { min = options.min_latency } or nil }
  for op in pairs(ops) do
    table.insert(where.op, op)
  end
  -- Files keep the rows as the samples that they are, which stand in for SPE records on replay.
  options.name = options.is_named and options.name or "sample"
  local facts = { event = table.concat(labels, ","), mode = user_only and "user" or nil }
  return joined(drivers, where),
    { noun = "memory samples", facts = facts, defaults = defaults, warnings = WARNINGS }
end

return M
