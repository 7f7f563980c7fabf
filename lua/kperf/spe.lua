--- Arm's Statistical Profiling Extension: a row for each operation that the CPU samples.
local check = require("kperf.check")
local errors = require("kperf.errors")
local event_spec = require("kperf.internal.spe.event_spec")
local host = require("kperf.native.host")
local native = require("kperf.native.spe")
local presence = require("kperf.internal.spe.presence")
local registry = require("kperf.internal.source.registry")
local units = require("kperf.internal.units")
local warnings = require("kperf.internal.spe.warnings")
local x86 = require("kperf.internal.spe.x86")

---@class kperf.SpeOptions: kperf.SourceOptions
---@field event? string as perf spells it: "arm_spe", or "arm_spe_0/load_filter=1,min_latency=32/u"
---@field loads? boolean with any of these three true, only those kinds are kept
---@field stores? boolean
---@field branches? boolean
---@field min_latency? integer keep only the operations that took so many cycles
---@field period? integer operations from one sample to the next, before any filter: 65536 by default, or 4001 with PEBS
---@field physical? boolean fill `phys_addr`, which needs privilege
---@field snapshot? boolean let the CPUs overwrite their buffers, and copy them only when read
---@field ring? string|integer the size of each CPU's buffer: "4MiB" as root, else "256KiB"
---@field columns? string|string[] give only these and `time`
---@field symbols? string a directory with more debug files
---@field midr? integer|string of the CPU that made a recording which does not say

local M = {}

--- The column that each derived one follows from.
-- stylua: ignore
local STORED_AS = {
  node = "cpu",
  func = "ip", inline_func = "ip", module = "ip", file = "ip", line = "ip",
  data_symbol = "addr", data_region = "addr", cache_line = "addr",
}

--- These follow from `ip` and `addr` together.
local TYPED = { data_type = true, data_field = true, data_offset = true, data_untyped = true }

---@type kperf.Check
local function check_columns(value, what)
  local known, columns = native.column_names(), { time = true }
  for _, name in ipairs(check.list_of(check.string)(value, what)) do
    if TYPED[name] then
      columns.ip, columns.addr = true, true
    elseif known[STORED_AS[name] or name] then
      columns[STORED_AS[name] or name] = true
    else
      errors.unknown("SPE column", name, check.sorted_keys(known))
    end
  end
  return columns
end

local OPTIONS = {
  columns = check_columns,
  event = check.c_string,
  loads = check.boolean,
  stores = check.boolean,
  branches = check.boolean,
  min_latency = check.integer(0),
  period = check.integer(1),
  physical = check.boolean,
  snapshot = check.boolean,
  ring = units.size,
  symbols = check.c_string,
  midr = function(value, what)
    return type(value) == "string" and value or check.integer(0)(value, what)
  end,
}

--- Whether this machine has SPE. If it has neither that nor PEBS or IBS, `kperf.spe` raises
--- `unsupported` with the likely cause.
M.available = presence.available

---@param options table
---@return kperf.Driver
---@return kperf.SourceTraits
local function capture(options)
  local stand_in = not options.event and not options.midr and not presence.available() and x86.pmu()
  if stand_in then
    return x86.capture(stand_in, options)
  end
  options.event = event_spec.event(options)
  if options.midr then
    errors.raise(
      "usage",
      'option "midr" of kperf.spe is for recordings',
      "leave it out: this machine's CPUs are known"
    )
  end
  presence.require(options.event:match("^[^/]*"))
  local driver, outcome = native.open(options.target.native, options)
  if outcome.user_only then
    host.warn(
      "operations in the kernel are not sampled, for want of privilege\n"
        .. "  run as root or with CAP_PERFMON, or set kernel.perf_event_paranoid to 1"
    )
  end
  if outcome.cpus_without > 0 then
    host.warn(("%s does not cover %d of the target's CPUs"):format(options.event, outcome.cpus_without))
  end
  return driver,
    {
      noun = "SPE records",
      facts = {
        event = options.event,
        period = tostring(outcome.period),
        midr = outcome.midr,
        mode = outcome.user_only and "user" or nil,
      },
      warnings = warnings,
    }
end

--- The filters that the CPU would have applied are applied to the stored rows.
---@param options table
---@return kperf.Replaying
local function replay(options)
  local where = event_spec.conditions(event_spec.event(options))
  for name in pairs(options.columns and where or {}) do
    options.columns[name] = true
  end
  local terms = options.event and event_spec.capture_terms(options.event)
  options.event = nil
  return {
    where = where,
    terms = terms,
    physical = options.physical,
    stand_in_needs = "op",
  }
end

--- Opens a source of SPE records. A recording's memory samples, as of `perf mem record`, stand in for them.
---@type fun(options?: kperf.SpeOptions): kperf.Source
M.open = registry.register("spe", {
  options = OPTIONS,
  settings = { "period", "snapshot", "ring", "symbols", "midr" },
  defaults = { period = 65536 },
  driver = capture,
  replay = replay,
  stand_in = "sample",
  has_nodes = true,
})

return M
