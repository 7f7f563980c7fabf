--- Finds what one name means: an event, a counter that Lua reads, a category or metrics.
--- A name that the kernel knows loads no facts of any CPU.
local errors = require("kperf.errors")
local event_spec = require("kperf.internal.directory.event_spec")
local native = require("kperf.native.events")
local slots = require("kperf.internal.directory.slots")

-- PMUs whose events never wait for a counter.
local UNLIMITED = { software = true, tracepoint = true, breakpoint = true, msr = true, power = true }

local NO_DEVICE = "virtual machines seldom have devices' PMUs, and elsewhere a driver may need loading; "
  .. "`kperf-lua list --kind device` shows those that are here"

local M = {}

---@return number?
local function no_reading()
  return nil
end

---@return kperf.CpuModel
function M.model()
  return require("kperf.internal.directory.model").here()
end

--- This machine's directory, if a script has opened it.
---@return kperf.Registry?
local function opened()
  return require("kperf.internal.directory.registry").shared[native.root()]
end

---@param kind kperf.EntryKind
---@param name string
---@return table?
local function registered(kind, name)
  local registry = opened()
  return registry and registry:find(kind, name)
end

---@param counter kperf.CounterOptions|kperf.Counter
---@param name string
---@return kperf.PlanColumn
local function read_column(counter, name)
  local readers = require("kperf.internal.directory.readers")
  local read, multiplier = assert(counter.read), counter.multiplier or 1
  return {
    name = name,
    unit = counter.unit,
    class = counter.class,
    read_cpus = readers.by_cpu[read],
    why_unread = readers.why_unread[counter.category],
    read = function(scope)
      local value = read(scope or {})
      if value ~= nil and type(value) ~= "number" then
        require("kperf.check").refuse(('what the counter "%s" reads'):format(name), "a number or nil", value)
      end
      return value and value * multiplier
    end,
  }
end

---@param text string
---@param name? string
---@return kperf.PlanColumn
local function event_column(text, name)
  local event = native.parse(text)
  local pmus, raw = {}, nil
  for i, encoding in ipairs(event) do
    pmus[i], raw = encoding.pmu, raw or encoding.type == 4 and encoding or nil
  end
  local first = event[1]
  return {
    name = name or event.name,
    spec = text,
    unit = event.unit,
    class = event.snapshot and "absolute" or "delta",
    pmu = not UNLIMITED[first.pmu] and table.concat(pmus, ",") or nil,
    uncore = first.uncore,
    code = tonumber(raw and raw.config % 65536),
    topdown = slots.role(event),
  }
end

--- An event by its name in the CPU's facts. One that the PMU lacks never has a reading.
---@param base string
---@param letters string modifiers
---@param name string
---@return kperf.PlanColumn
local function models_column(base, letters, name)
  local model = M.model()
  if base:find("^#") then
    local cause = ('a metric needs "%s", which cannot be had on this machine'):format(base)
    errors.raise(
      "unsupported",
      cause,
      "`kperf-lua list --kind metric --load ...` shows those that can be counted"
    )
  elseif not model:lacks(base) then
    local spec = model.events[base] or base
    local parsed, column = pcall(event_column, event_spec.modified(spec, letters), name)
    if parsed then
      return column
    end
    local pmu = errors.is(column) and column["code"] == "not_found" and spec:match("^([^/]+)/")
    if pmu and #native.pmus(pmu) == 0 then
      local cause = ('cannot count "%s": this machine has no PMU "%s"'):format(name, pmu)
      errors.raise("unsupported", cause, NO_DEVICE)
    end
    error(column, 0)
  end
  local warning = 'this PMU does not count "%s" (a virtual machine?), so it and its metrics are NaN'
  require("kperf.native.host").warn(warning:format(base))
  return { name = name, class = "delta", read = no_reading, absent = true }
end

--- Offers the nearest name, of the kernel's and ours together.
---@param name string
---@param failure kperf.Error the kernel's
local function fail_unknown(name, failure)
  local known = { (failure.remedy or ""):match('did you mean "(.-)"') }
  local model = M.model()
  for _, names in ipairs({
    model.events,
    model.categories,
    require("kperf.internal.directory.readers").by_name,
  }) do
    for candidate in pairs(names) do
      known[#known + 1] = candidate
    end
  end
  local registry = opened()
  for _, counter in ipairs(registry and registry.entries.counter or {}) do
    known[#known + 1] = counter.read and counter.name or nil
  end
  table.sort(known)
  local remedy = errors.suggest(name, known, "`kperf-lua list` shows what there is")
  if model.metric_facts[name:lower()] or registered("metric", name) then
    remedy = "it is a metric: ask for it with `metrics`, or -M"
  end
  errors.raise("not_found", failure.cause, remedy)
end

--- One event or counter.
---@param name string
---@param in_formula? boolean the name is from a CPU's facts, so these are asked first
---@return kperf.PlanColumn
function M.column(name, in_formula)
  if in_formula then
    return models_column(name, "", name)
  end
  local counter = registered("counter", name)
  if counter and counter.read then
    return read_column(counter, name)
  end
  local parsed, result = pcall(event_column, name)
  if parsed then
    return result
  end

  local base, letters = event_spec.modifiers(name)
  counter = require("kperf.internal.directory.readers").by_name[name:lower()]
  if M.model().events[base:lower()] then
    return models_column(base:lower(), letters, name)
  elseif counter then
    return read_column(counter, name)
  elseif errors.is(result) and result["code"] == "not_found" and not name:find("/") then
    fail_unknown(name, result --[[@as kperf.Error]])
  end
  error(result, 0)
end

--- The counters of a category that Lua reads.
---@param name string in lower case
---@return string[]
local function readers_in(name)
  local names = {}
  local registry = opened()
  for _, counter in
    ipairs(registry and registry.entries.counter or require("kperf.internal.directory.readers").counters)
  do
    if counter.read and counter.category:lower() == name then
      local is_shadowed = registry and registry:find("counter", counter.name) ~= counter
      table.insert(names, is_shadowed and name .. ":" .. counter.name or counter.name)
    end
  end
  return names
end

--- What a category holds; nil if `name` is not one that can be counted whole.
---@param name string
---@return { events: string[], readers: string[], metrics: string[] }?
function M.category(name)
  name = name:lower()
  local own = registered("category", name)
  local is_ours = name:find("^cpu:") or name:find("^os:")
  if not own and not is_ours then
    return nil
  end
  local cpus = M.model().categories[name]
  local category = {
    events = cpus and cpus.events or {},
    readers = readers_in(name),
    metrics = own and own.metrics or cpus and cpus.metrics or {},
  }
  if cpus or #category.readers > 0 or #category.metrics > 0 then
    return category
  elseif is_ours and not registered("counter", name) then
    local names = { "os:frequency", "os:io", "os:memory", "os:pressure", unpack(M.model().category_names) }
    local remedy = errors.suggest(name, names, "`kperf-lua list --kind category` shows what there is")
    errors.raise("not_found", ('this CPU (%s) has no category "%s"'):format(M.model().name, name), remedy)
  end
end

---@param name string
---@return kperf.Metric?
---@return boolean is_scripts
function M.metric(name)
  local own = registered("metric", name)
  if own then
    return own, own.formula == nil
  end
  return M.model():metric(name:lower()), false
end

--- The metrics that can be counted of one of perf's groups, such as "TopdownL1". A metric hides a group.
---@param name string
---@return string[]?
function M.metric_group(name)
  local group = opened() and not registered("metric", name) and M.model().groups[name:lower()]
  local names = {}
  for _, member in ipairs(group or {}) do
    names[#names + 1] = (registered("metric", member) or {}).available and member or nil
  end
  return group and names or nil
end

---@return string[]
function M.metric_names()
  local registry = opened()
  return registry and registry:names("metric") or M.model().metric_names
end

--- Raises the reason why there is no such metric.
---@param name string
function M.fail_without_metric(name)
  local cpu = M.model().name
  local pmus = require("kperf.internal.directory.uncore").pmus_for(name, cpu)
  local has_pmu = false
  for _, pmu in ipairs(pmus) do
    has_pmu = has_pmu or #native.pmus(pmu) > 0
  end
  if pmus[1] and not has_pmu then
    local cause = 'the metric "%s" needs a PMU that this machine lacks: %s'
    errors.raise("unsupported", cause:format(name, table.concat(pmus, " or ")), NO_DEVICE)
  end
  local remedy = errors.suggest(name, M.metric_names(), "`kperf-lua list --kind metric` shows what there is")
  errors.raise("not_found", ('this CPU (%s) has no metric "%s"'):format(cpu, name), remedy)
end

return M
