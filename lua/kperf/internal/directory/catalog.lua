--- Fills a registry with what a machine and its CPU can count.
local check = require("kperf.check")
local cpu_files = require("kperf.internal.directory.cpus")
local event_spec = require("kperf.internal.directory.event_spec")
local machine = require("kperf.internal.directory.machine")
local native = require("kperf.native.events")
local readers = require("kperf.internal.directory.readers")
local registry = require("kperf.internal.directory.registry")

local HARDWARE, SOFTWARE, TRACEPOINT, CACHE, RAW = 0, 1, 2, 3, 4
local GENERIC_CATEGORIES = { [HARDWARE] = "hardware", [SOFTWARE] = "software", [CACHE] = "cache" }

local DESCRIPTIONS = {
  cycles = "Cycles in which the core ran",
  instructions = "Instructions completed",
  branches = "Branches completed",
  ["branch-misses"] = "Branches predicted wrongly",
  ["cache-references"] = "Cache accesses: of the last level on x86, of L1 data on Arm",
  ["cache-misses"] = "Misses in that same cache",
  ["bus-cycles"] = "Cycles of the bus's clock",
  ["ref-cycles"] = "Cycles at a fixed rate, whatever the core's frequency",
  ["stalled-cycles-frontend"] = "Cycles in which no instruction arrived",
  ["stalled-cycles-backend"] = "Cycles in which no instruction could start",
  ["cpu-clock"] = "Time on a CPU's timer",
  ["task-clock"] = "CPU time",
  ["page-faults"] = "Page faults of any kind",
  ["minor-faults"] = "Page faults met from memory",
  ["major-faults"] = "Page faults that waited for I/O",
  ["context-switches"] = "Times that a task left its CPU",
  ["cpu-migrations"] = "Moves from one CPU to another",
  ["cgroup-switches"] = "Switches to a task of another cgroup",
  ["alignment-faults"] = "Unaligned accesses that the kernel completed",
  ["emulation-faults"] = "Instructions that the kernel emulated",
  dummy = "Counts nothing",
  ["bpf-output"] = "Carries the output of BPF programs",
}

local ABOUT = {
  hardware = "Events that Linux names alike on every CPU",
  software = "Events of the kernel's own",
  cache = "Cache events that Linux names alike on every CPU",
  core = "Events in the vendor's names",
  tracepoint = "The kernel's tracepoints",
  ["os:pressure"] = "Time lost to waiting, on the whole machine",
  ["os:memory"] = "The memory of the target's processes",
  ["os:io"] = "The I/O of the target's processes",
  ["os:frequency"] = "Clock rates",
  ["os:time"] = "Elapsed time",
}

---@class kperf.Catalog
---@field registry kperf.Registry
---@field model kperf.CpuModel
---@field is_here boolean the model is of this machine's CPU
---@field is_complete? boolean
---@field root string that of the machine's sysfs
---@field has_pmu table<string, boolean> by name or pattern
---@field specs table<table, string> what each counter's encoding came from
---@field tried table<string, boolean> whether a spec can be counted
local Catalog = {}
Catalog.__index = Catalog

--- The encoding of a spec, if this machine can tell it.
---@param spec string
---@return kperf.native.Event?
local function parse(spec)
  local parsed, event = pcall(native.parse, spec)
  return parsed and event or nil
end

--- Whether the kernel has an event. Of generic hardware events only opening one tells.
---@param spec string
---@param event kperf.native.Event?
---@return boolean
local function can_count(spec, event)
  local kind = event and event[1].type
  if kind ~= HARDWARE and kind ~= CACHE and kind ~= RAW then
    return event ~= nil
  elseif #native.pmus("cpu") == 0 or kind == RAW or native.root() ~= "" then
    return #native.pmus("cpu") > 0
  end
  local opened, refusal = pcall(native.try_open, event_spec.modified(spec, "u"))
  return opened or refusal ~= nil and refusal.code == "permission"
end

---@param name string an event in any spec, or a counter that Lua reads
---@return boolean
function Catalog:can_count(name)
  local counter = self.registry:find("counter", name)
  if not self.is_here or counter and counter.available ~= nil then
    return self.is_here and counter ~= nil and counter.available
  end
  local spec = self.model.events[name] or name
  if self.tried[spec] == nil then
    self.tried[spec] = not spec:find("^#") and can_count(spec, parse(spec))
  end
  return self.tried[spec]
end

---@param name string
---@param description? string
---@return kperf.Category
function Catalog:category(name, description)
  return self.registry:find("category", name)
    or self.registry:add(
      "category",
      { name = name, description = description or ABOUT[name] or "", counters = {}, metrics = {} }
    )
end

--- What the directory says of an event, with the encoding of `spec`.
---@param category string
---@param name string
---@param spec string
---@return table
function Catalog:encode(category, name, spec)
  local counter = { available = false }
  -- A vendor's files have thousands of events for devices, each of which may have dozens of instances.
  local pmu = category == "core" and not spec:find("^r%x+/") and spec:match("^(.-)/")
  if pmu and self.has_pmu[pmu] == nil then
    self.has_pmu[pmu] = #native.pmus(pmu) > 0
  end
  local event = (not pmu or pmu:find("^cpu") and self.has_pmu[pmu]) and parse(spec)
  if pmu and not pmu:find("^cpu") then
    counter.available = self.is_here and self.has_pmu[pmu]
  elseif event then
    counter.type, counter.config = spec:find("^r%x+$") and RAW or event[1].type, event[1].config
    counter.unit, counter.multiplier = event.unit, event.scale
    counter.class = event.snapshot and "absolute" or "delta"
    counter.device = self.registry:find("device", event[1].pmu) and event[1].pmu
    counter.set = self.registry:find("set", event[1].pmu) and event[1].pmu
    counter.available = self.is_here and not self.model:lacks(name) and can_count(spec, event)
  end
  return counter
end

--- Adds an event to a category. One that is there already keeps its uid, and takes the new encoding.
---@param category string
---@param name string
---@param spec string
---@param description? string
function Catalog:add_event(category, name, spec, description)
  local listed = self.registry:find("counter", self:category(category).name .. ":" .. name)
  if listed and (listed.read or self.specs[listed] == spec) then
    return
  end
  local counter = self:encode(category, name, spec)
  if listed then
    registry.renew_counter(listed, counter)
  else
    counter.name, counter.category, counter.description = name, category, description
    listed = self.registry:add_counter(counter)
  end
  self.specs[listed] = spec
end

function Catalog:add_devices()
  local online = machine.read("/sys/devices/system/cpu/online") or ""
  for _, pmu in ipairs(native.pmus("*")) do
    local directory = "/sys/bus/event_source/devices/" .. pmu
    local cpus = machine.read(directory .. "/cpumask") or machine.read(directory .. "/cpus") or online
    local kind = tonumber(machine.read(directory .. "/type"))
    self.registry:add("device", { name = pmu, cores = machine.count_cpus(cpus), cpus = cpus, type = kind })
  end
  for _, pmu in ipairs(native.pmus("cpu")) do
    self.registry:add("set", { name = pmu, count = self.model.counters })
  end
end

function Catalog:add_generic_events()
  for _, name in ipairs(native.generic()) do
    local event = parse(name)
    local category = event and GENERIC_CATEGORIES[event[1].type] or "hardware"
    self:add_event(category, name, name, DESCRIPTIONS[name])
  end
end

function Catalog:add_machines_events()
  for _, pmu in ipairs(native.pmus("*")) do
    for _, alias in ipairs(native.aliases(pmu)) do
      self:category("pmu:" .. pmu, "What sysfs names for this PMU")
      local name = ("%s/%s/"):format(pmu, alias)
      self:add_event("pmu:" .. pmu, name, name)
    end
  end
  for _, reader in ipairs(readers.counters) do
    self:category(tostring(reader.category))
    local counter = { available = reader.read({ pids = { require("luv").os_getpid() } }) ~= nil }
    for key, value in pairs(reader) do
      counter[key] = value
    end
    self.registry:add_counter(counter)
  end
end

--- Adds the vendor's names and the tracepoints, which are thousands. They wait until they are asked
--- for, since a plugin that adds a metric opens the directory in every run.
function Catalog:complete()
  if self.is_complete or not self.is_here or native.root() ~= self.root then
    return
  end
  self.is_complete = true
  if #native.pmus("cpu") > 0 and native.root() == "" then
    local names, descriptions, configs = native.vendor()
    for i, name in ipairs(names or {}) do
      if configs[name] and not self.registry:find("counter", "core:" .. name) then
        self:add_event("core", name, ("r%x"):format(configs[name]), descriptions[i])
      end
    end
  end

  -- Without the right to read tracefs the directory lacks them; `doctor` says why.
  local names, ids = native.tracepoint_ids()
  for i, name in ipairs(names) do
    if not self.registry:find("counter", "tracepoint:" .. name) then
      local category = self:category("tracepoint").name
      self.registry:add_counter({
        name = name,
        category = category,
        type = TRACEPOINT,
        config = ids[i],
        available = true,
      })
    end
  end
end

---@param metric kperf.Metric
---@return kperf.Metric
function Catalog:add_metric(metric)
  local category = self.registry:referred("category", metric.category)
  metric.category = category and category.name
  metric.available = true
  for _, event in ipairs(metric.events) do
    metric.available = metric.available and self:can_count(event)
  end
  self.registry:add("metric", metric)
  if category then
    table.insert(category.metrics, metric.name)
  end
  return metric
end

--- Adds what the model has. Called again after a vendor's file is loaded, it renews the events and metrics.
function Catalog:add_model()
  local model = self.model
  self.registry:forget_formulas()
  for _, name in ipairs(check.sorted_keys(model.events)) do
    self:add_event("core", name, model.events[name])
  end
  for _, name in ipairs(model.category_names) do
    local category = model.categories[name]
    self:category(name, category.about)
    for _, event in ipairs(category.events) do
      self:add_event(name, event, model.events[event] or event, DESCRIPTIONS[event])
    end
  end
  for _, name in ipairs(model.metric_names) do
    if not self.registry:find("metric", name) then
      self:add_metric(assert(model:metric(name)))
    end
  end
end

local M = {}

---@param model kperf.CpuModel
---@return kperf.Catalog
function M.new(model)
  local catalog = setmetatable({
    registry = registry.new(),
    model = model,
    is_here = model.name == cpu_files.here(),
    root = native.root(),
    has_pmu = {},
    specs = {},
    tried = {},
  }, Catalog)
  if catalog.is_here then
    catalog:add_devices()
  end
  catalog:add_generic_events()
  catalog:add_model()
  if catalog.is_here then
    catalog:add_machines_events()
  end
  return catalog
end

return M
