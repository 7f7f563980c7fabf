--- Samples: where a target is, each time that an event has happened often enough.
local branches = require("kperf.native.branches")
local check = require("kperf.check")
local errors = require("kperf.errors")
local host = require("kperf.native.host")
local interrupts = require("kperf.internal.source.interrupts")
local native = require("kperf.native.sample")
local registry = require("kperf.internal.source.registry")
local units = require("kperf.internal.units")
local warnings = require("kperf.internal.source.sample_warnings")

---@class kperf.SampleOptions: kperf.SourceOptions
---@field event? string in any of perf's event specs; `cycles` by default, else `cpu-clock`
---@field hz? integer samples a second of each running thread: 999 by default
---@field period? integer|string events from one sample to the next, or a duration for a clock
---@field stack? boolean|"fp"|"dwarf"|"scripts" true is "dwarf": whole stacks, with or without frame pointers.
--- So is "scripts", but of a [recording](recordings.md) it may keep only the innermost frame of Python, Lua or Java
---@field backend? "perf"|"bpf" an event on each thread, or one on each CPU; the better one by default
---@field read? string|table events, as for `kperf.count`, whose change each row carries
---@field fields? string|string[] more columns: "addr", "phys_addr", "latency", "source", "branches"
---@field branch_filter? string which [branches](branches.md) to record, as for `perf record -j`: "any_call,u"
---@field columns? string|string[] of a recording: give only `time` and those of these stored columns that it has
---@field symbols? string a directory with more debug files
---@field ring? string|integer the size of each CPU's buffer; by default it follows from the rate

local M = {}

local FIELDS = { "addr", "phys_addr", "latency", "source", "branches" }

---@type kperf.Check
local function check_field(value, what)
  local name = check.string(value, what):lower()
  for _, field in ipairs(FIELDS) do
    if field == name then
      return name
    end
  end
  errors.unknown("field", value, FIELDS)
end

---@type kperf.Check
local function string_or_table(value, what)
  return type(value) == "table" and value or check.c_string(value, what)
end

---@type kperf.Check
local function check_columns(value, what)
  local columns = { time = true }
  for _, name in ipairs(check.list_of(check.string)(value, what)) do
    columns[name] = true
  end
  return columns
end

local OPTIONS = {
  columns = check_columns,
  event = check.c_string,
  hz = check.integer(1),
  period = function(value, what)
    return type(value) == "string" and value or check.integer(1)(value, what)
  end,
  stack = check.one_of({ true, false, "fp", "dwarf", "scripts" }),
  backend = check.one_of({ "perf", "bpf" }),
  read = string_or_table,
  fields = check.words_of(check_field),
  branch_filter = function(value, what)
    return (branches.filter(table.concat(check.list_of(check.c_string)(value, what), ",")))
  end,
  symbols = check.c_string,
  ring = units.size,
}

--- Turns a period that is a duration into nanoseconds, and picks the event.
---@param options table
local function settle_event(options)
  if options.hz and options.period then
    errors.raise("usage", "kperf.sample cannot have both hz and period", "give one of them")
  end
  local timed = type(options.period) == "string"
  if timed then
    options.period = math.max(units.duration(options.period, 'option "period" of kperf.sample'), 1)
  end
  if not options.event then
    options.event = not timed and native.has_cycles() and "cycles" or "cpu-clock"
    options.label = options.event
    return
  end
  local event = require("kperf.internal.directory.plan").one(options.event, 'option "event" of kperf.sample')
  if timed and event.unit ~= "ns" then
    local cause = ('the period is a duration, but "%s" is no clock'):format(event.name)
    errors.raise("usage", cause, "give a number of events, or use cpu-clock")
  end
  options.event, options.label = event.spec, event.name
end

---@param read string|table
---@return { event: string, column: string }[]
local function counters_for(read)
  local counters = {}
  for i, column in ipairs(require("kperf.internal.directory.plan").resolve({ events = read }).columns) do
    if not column.spec then
      local cause = ('cannot read "%s" at each sample: a script defines it'):format(column.name)
      errors.raise("unsupported", cause, "count it beside the samples, with kperf.count")
    end
    counters[i] = { event = column.spec, column = column.name }
  end
  return counters
end

---@param options table
---@return kperf.Driver
---@return kperf.SourceTraits
local function capture(options)
  if options.columns then
    errors.raise("usage", 'option "columns" of kperf.sample is for recordings', "leave it out")
  end
  settle_event(options)
  options.stack = (options.stack == true or options.stack == "scripts") and "dwarf" or options.stack or nil
  if options.runtimes == false and (options.stack == "fp" or options.backend == "perf") then
    registry.refuse_runtimes('with stack = "fp" or backend = "perf", which give native frames alone')
  end
  options.counters = options.read and counters_for(options.read) or {}
  local fields = {}
  for _, name in ipairs(options.fields or {}) do
    fields[name] = true
  end
  if fields.branches or options.branch_filter then
    options.branch_filter, options.branch_sample_type = branches.filter(options.branch_filter or "any")
    fields.branches = true
  end
  options.fields = fields

  local call = options.event:match("^syscalls:sys_%l+_([%w_]+)")
  options.syscall = call and require("kperf.native.syscalls")[call]

  local driver, outcome = native.open(options.target.native, options)
  interrupts.warn_of_event(options.name, options.event, options.target)
  if outcome.user_only then
    host.warn(
      "time in the kernel is not sampled, for want of privilege\n"
        .. "  run as root or with CAP_PERFMON, or set kernel.perf_event_paranoid to 1"
    )
  end
  if outcome.without_inheriting then
    host.warn(
      "with `read`, this kernel samples only the threads that exist now\n"
        .. "  Linux 6.12 follows later ones; or sample a cgroup or CPUs"
    )
  end
  local read = {}
  for i, counter in ipairs(options.counters) do
    read[i] = counter.column
  end
  return driver,
    {
      noun = "samples",
      facts = {
        event = options.label,
        stack = options.stack,
        branch_filter = options.branch_filter,
        backend = (outcome.on_cpus or options.backend == "bpf") and "bpf" or "perf",
        unwinder = options.stack == "dwarf" and (outcome.walks and "kernel" or "host") or nil,
        read = read[1] and table.concat(read, " "),
        mode = outcome.user_only and "user" or nil,
      },
      warnings = warnings,
    }
end

---@param options table
---@return kperf.Replaying
local function replay(options)
  local needs = { fields = options.fields, read = {} }
  if options.branch_filter then
    needs.fields = { "branches", unpack(options.fields or {}) }
  end
  for i, counter in ipairs(options.read and counters_for(options.read) or {}) do
    needs.read[i] = counter.column
  end
  return { needs = needs }
end

--- Opens a source of samples.
---@type fun(options?: kperf.SampleOptions): kperf.Source
M.open = registry.register("sample", {
  options = OPTIONS,
  settings = { "branch_filter", "hz", "period", "ring", "symbols", "backend" },
  defaults = { branch_filter = "any", hz = 999 },
  driver = capture,
  replay = replay,
  stand_in = "spe",
  has_nodes = true,
})

return M
