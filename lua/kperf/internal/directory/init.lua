--- The directory of what can be counted.
local catalog = require("kperf.internal.directory.catalog")
local check = require("kperf.check")
local errors = require("kperf.errors")
local handle = require("kperf.internal.handle")
local models = require("kperf.internal.directory.model")
local native = require("kperf.native.events")
local new_table = require("table.new")
local shared_registries = require("kperf.internal.directory.registry").shared

---@class kperf.DirectoryOptions
---@field cpu? string another CPU to describe, such as "neoverse-n1" or "graviton3"
---@field smt? boolean with `cpu`: whether its cores run two threads, on which some formulas depend
---@field load? string|string[] Linux's pmu-events, or Arm's or Intel's JSON. Without `cpu`, sources can count them

---@class kperf.Category
---@field uid integer
---@field name string
---@field description string
---@field counters string[]
---@field metrics string[]

--- A PMU, or whatever a script's counters belong to.
---@class kperf.Device
---@field uid integer
---@field name string
---@field cores integer
---@field cpus? string
---@field type? integer

--- Counters of which only `count` can run at once.
---@class kperf.CounterSet
---@field uid integer
---@field name string
---@field count integer

---@class kperf.CounterOptions
---@field name string
---@field category string|integer a name or a uid, as are `device` and `set`
---@field read kperf.CounterReader gives the running total, or with class "absolute" the level; it must not wait
---@field description? string
---@field unit? string
---@field multiplier? number of what `read` gives; 1 by default
---@field class? "delta"|"absolute" "delta" by default
---@field interpolation? "step"|"linear" by default "step" for a delta, else "linear"
---@field device? string|integer
---@field set? string|integer
---@field cores? integer it takes a uid for each; as many as its device has by default

---@class kperf.Counter: kperf.CounterOptions
---@field uid integer
---@field last_uid integer that of its last core
---@field read? kperf.CounterReader nil for an event of the kernel's
---@field type? integer as perf_event_open takes it
---@field config? integer the same; a `uint64_t` from 2^53 on
---@field available boolean whether this machine has it

---@class kperf.MetricOptions
---@field name string
---@field events string|string[] events or counters
---@field value fun(counts: table<string, number>): number takes counts by those names, and `dur`
---@field unit? string
---@field description? string
---@field category? string|integer
---@field parent? string

---@class kperf.Directory
---@field cpu string the CPU that it describes, such as "zen4"; "generic" for one that has no file
---@field package catalog kperf.Catalog
local Directory = {}
Directory.__index = Directory

--- A name that a list of events can carry.
---@type kperf.Check
local function check_name(value, what)
  if not check.string(value, what):find("^[%a_][%w_.:@-]*$") or value:find(":$") then
    local remedy = "use letters, digits and _ . - : @, and begin with a letter"
    check.refuse(what, "a name", value, remedy)
  end
  return value
end

---@type kperf.Check
local function check_key(value, what)
  return type(value) == "number" and value or check.string(value, what)
end

---@type kperf.Check
local function check_multiplier(value, what)
  if check.number(value, what) == 0 or value - value ~= 0 then
    check.refuse(what, "a finite number other than 0", value)
  end
  return value
end

local COUNTER_OPTIONS = {
  name = check_name,
  category = check_key,
  read = check.func,
  description = check.string,
  unit = check.string,
  multiplier = check_multiplier,
  class = check.one_of({ "delta", "absolute" }),
  interpolation = check.one_of({ "step", "linear" }),
  device = check_key,
  set = check_key,
  cores = check.integer(0, 8192),
}

local METRIC_OPTIONS = {
  name = check_name,
  events = check.list_of(check.c_string),
  value = check.func,
  unit = check.string,
  description = check.string,
  category = check_key,
  parent = check.string,
}

--- Checks the options of an `add_` method, for which a lone string is the name.
---@param given any
---@param checks table<string, kperf.Check>
---@param call string
---@param ... string the options that it needs, beside the name
---@return table
local function options_of(given, checks, call, ...)
  local options = check.options(type(given) == "string" and { name = given } or given, checks, call)
  for _, name in ipairs({ "name", ... }) do
    if options[name] == nil then
      errors.raise("usage", ('%s needs the option "%s"'):format(call, name))
    end
  end
  return options
end

--- Scripts get copies, so that nothing they do to one changes the directory.
---@param entry table?
---@return any
local function copy(entry)
  if not entry then
    return nil
  end
  local copied = {}
  for key, value in pairs(entry) do
    copied[key] = type(value) == "table" and copy(value) or value
  end
  return copied
end

local COLUMNS = {
  device = "uid name cores cpus type",
  category = "uid name description counters metrics",
  set = "uid name count",
  counter = "uid name category description unit multiplier class interpolation device set cores type config available",
  metric = "uid name category description unit parent events available",
}

--- The registry, with all that it could have in this category.
---@param directory kperf.Directory
---@param category? string|integer
---@return kperf.Registry
local function registry_for(directory, category)
  local name = type(category) == "string" and category:lower()
  if name == "core" or name == "tracepoint" or type(category) == "number" then
    directory.catalog:complete()
  end
  return directory.catalog.registry
end

---@param directory kperf.Directory
---@param kind kperf.EntryKind
---@return kperf.Table
local function table_of(directory, kind)
  if kind == "category" or kind == "counter" then
    directory.catalog:complete()
  end
  local names, rows = {}, {}
  for name in COLUMNS[kind]:gmatch("%S+") do
    names[#names + 1] = name
  end
  for i, entry in ipairs(directory.catalog.registry.entries[kind]) do
    local row = new_table(#names, 0)
    for position, name in ipairs(names) do
      local value = entry[name]
      if type(value) == "table" then
        value = kind == "category" and #value or table.concat(value, ",")
      end
      row[position] = type(value) == "cdata" and tonumber(value) or value
    end
    rows[i] = row
  end
  return require("kperf.internal.table").from_rows(rows, names)
end

--- The PMUs, and the devices that scripts added: `uid name cores cpus type`.
---@return kperf.Table
function Directory:devices()
  return table_of(self, "device")
end

--- `uid name description`, and the number of `counters` and `metrics` in each.
---@return kperf.Table
function Directory:categories()
  return table_of(self, "category")
end

--- `uid name count`.
---@return kperf.Table
function Directory:sets()
  return table_of(self, "set")
end

--- `uid name category description unit multiplier class interpolation device set cores type config available`.
---@return kperf.Table
function Directory:counters()
  return table_of(self, "counter")
end

--- `uid name category description unit parent events available`.
---@return kperf.Table
function Directory:metrics()
  return table_of(self, "metric")
end

--- Each of these five looks one entry up, and gives a copy of it or nil.
---@param key string|integer a name in any letter case, or a uid
---@return kperf.Device?
function Directory:device(key)
  return copy(self.catalog.registry:find("device", key))
end

---@param key string|integer
---@return kperf.Category?
function Directory:category(key)
  return copy(registry_for(self, key):find("category", key))
end

---@param key string|integer
---@return kperf.CounterSet?
function Directory:set(key)
  return copy(self.catalog.registry:find("set", key))
end

---@param key string|integer a name, CATEGORY:NAME, or the uid of any of its cores
---@return kperf.Counter?
function Directory:counter(key)
  self.catalog:complete()
  return copy(self.catalog.registry:find("counter", key))
end

---@param key string|integer
---@return kperf.Metric?
function Directory:metric(key)
  return copy(self.catalog.registry:find("metric", key))
end

--- Adds a category, whose name then stands for its counters in `events`, and its metrics in `metrics`.
---@param options string|{ name: string, description?: string }
---@return kperf.Category
function Directory:add_category(options)
  local category = options_of(options, { name = check_name, description = check.string }, "add_category")
  category.description, category.counters, category.metrics = category.description or "", {}, {}
  return copy(registry_for(self, category.name):add("category", category))
end

--- Adds a device for counters to belong to.
---@param options string|{ name: string, cores?: integer }
---@return kperf.Device
function Directory:add_device(options)
  local device = options_of(options, { name = check_name, cores = COUNTER_OPTIONS.cores }, "add_device")
  device.cores = device.cores or 0
  return copy(self.catalog.registry:add("device", device))
end

--- Adds a set: counters of which only `count` can run at once.
---@param options string|{ name: string, count?: integer }
---@return kperf.CounterSet
function Directory:add_set(options)
  local set = options_of(options, { name = check_name, count = check.integer(0) }, "add_set")
  set.count = set.count or 0
  return copy(self.catalog.registry:add("set", set))
end

--- Adds a counter that Lua reads, which sources then count beside the kernel's events.
---@param options kperf.CounterOptions
---@return kperf.Counter
function Directory:add_counter(options)
  local counter = options_of(options, COUNTER_OPTIONS, "add_counter", "category", "read")
  counter.available = true
  return copy(registry_for(self, counter.category):add_counter(counter))
end

--- Adds a metric. A result of `value` that is not a finite number becomes NaN.
---@param options kperf.MetricOptions
---@return kperf.Metric
function Directory:add_metric(options)
  local metric = options_of(options, METRIC_OPTIONS, "add_metric", "events", "value")
  local parent = self.catalog.registry:referred("metric", metric.parent)
  local value = metric.value
  metric.events = require("kperf.internal.directory.event_spec").split(table.concat(metric.events, ","))
  metric.description, metric.parent = metric.description or "", parent and parent.name
  function metric.value(counts)
    local result = value(counts)
    return type(result) == "number" and result - result == 0 and result or 0 / 0
  end
  return copy(self.catalog:add_metric(metric))
end

local wrap = handle.class("directory", {
  fields = { "cpu" },
  -- stylua: ignore
  methods = {
    "devices", "categories", "sets", "counters", "metrics",
    "device", "category", "set", "counter", "metric",
    "add_device", "add_category", "add_set", "add_counter", "add_metric",
  },
})

---@param model kperf.CpuModel
---@return kperf.Directory
local function describe(model)
  return setmetatable({ cpu = model.name, catalog = catalog.new(model) }, Directory)
end

--- This machine's directory and its handle, by the root of its sysfs.
---@type table<string, { directory: kperf.Directory, handle: kperf.Directory }>
local shared = {}

local OPTIONS = { cpu = models.check_name, smt = check.boolean, load = check.list_of(check.c_string) }

local M = {}

---@param options? kperf.DirectoryOptions
---@return kperf.Directory
function M.open(options)
  options = check.options(options, OPTIONS, "kperf.directory")
  local is_own = not options.cpu and options.smt == nil
  local model = is_own and models.here() or models.new(options.cpu, options.smt)
  if options.load then
    require("kperf.internal.directory.published").load(model, options.load --[[@as string[] ]])
  end
  if not is_own then
    return wrap(describe(model))
  end

  local root = native.root()
  if not shared[root] then
    local directory = describe(model)
    shared[root] = { directory = directory, handle = wrap(directory) }
    shared_registries[root] = directory.catalog.registry
  elseif options.load then
    shared[root].directory.catalog:add_model()
  end
  return shared[root].handle
end

return M
