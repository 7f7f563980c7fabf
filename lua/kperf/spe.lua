--- Arm's Statistical Profiling Extension: a row for each operation that the CPU samples.
local check = require("kperf.check")
local errors = require("kperf.errors")
local host = require("kperf.native.host")
local native = require("kperf.native.spe")
local presence = require("kperf.internal.spe.presence")
local sources = require("kperf.internal.source")
local spelling = require("kperf.internal.spe.spelling")
local units = require("kperf.internal.units")

---@class kperf.SpeOptions: kperf.SourceOptions
---@field event? string as perf spells it: "arm_spe", or "arm_spe_0/load_filter=1,min_latency=32/u"
---@field loads? boolean with any of these three true, only those kinds are kept
---@field stores? boolean
---@field branches? boolean
---@field min_latency? integer keep only the operations that took so many cycles
---@field period? integer operations from one sample to the next, before any filter: 65536 by default
---@field physical? boolean fill `phys_addr`, which needs privilege
---@field snapshot? boolean let the CPUs overwrite their buffers, and copy them only when read
---@field ring? string|integer the size of each CPU's buffer: "4MiB" as root, else "256KiB"
---@field columns? string|string[] give only these and `time`
---@field symbols? string a folder with more debug files
---@field midr? integer|string of the CPU that made a recording which does not say

local M = {}

--- The column that each derived one follows from.
-- stylua: ignore
local STORED_AS = {
  func = "ip", inline_func = "ip", module = "ip", file = "ip", line = "ip",
  data_symbol = "addr", data_region = "addr", cache_line = "addr",
}

---@type kperf.Check
local function check_columns(value, what)
  local known, columns = native.column_names(), { time = true }
  for _, name in ipairs(check.list_of(check.string)(value, what)) do
    if not known[STORED_AS[name] or name] then
      errors.unknown("SPE column", name, check.sorted_keys(known))
    end
    columns[STORED_AS[name] or name] = true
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

--- Whether this machine has SPE. If not, `kperf.spe` raises `unsupported` with the likely cause.
M.available = presence.available

---@param given? kperf.SpeOptions
---@return kperf.Source
function M.open(given)
  local options = sources.options(given, OPTIONS, "spe")
  options.event = spelling.event(options)
  if options.target.recording then
    options.where = spelling.conditions(options.event)
    for name in pairs(options.columns and options.where or {}) do
      options.columns[name] = true
    end
    return require("kperf.internal.source.replay").open(options)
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
  return sources.new(driver, options, {
    noun = "SPE records",
    facts = {
      event = options.event,
      period = tostring(outcome.period),
      midr = outcome.midr,
      mode = outcome.user_only and "user" or nil,
    },
    warnings = require("kperf.internal.spe.warnings"),
  })
end

return M
