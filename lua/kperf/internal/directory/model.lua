--- What is known of one CPU: its events, categories and metrics, put together from files of facts.
local check = require("kperf.check")
local cpus = require("kperf.internal.directory.cpus")
local formula = require("kperf.internal.directory.formula")
local machine = require("kperf.internal.directory.machine")
local native = require("kperf.native.events")

--- Name, formula, unit and description.
---@class kperf.MetricFacts
---@field [integer] string
---@field parent? string the node above it in the top-down tree
---@field see? string the category that explains it further
---@field names? kperf.FormulaNames its own names, in place of the CPU's

--- A category; its list part holds its metrics. A later one of the same name adds to it.
---@class kperf.CategoryFacts
---@field name string
---@field about? string
---@field events? string[]
---@field any? string[] events of which those that this machine has are taken
---@field [integer] kperf.MetricFacts

--- A file of kperf/cpus. Its list part holds the facts that it builds on, and overrides.
---@class kperf.CpuFacts
---@field [integer] kperf.CpuFacts
---@field matches? kperf.CpuMatch|kperf.CpuMatch[] the CPUs that it is for; those of its list part do not count
---@field aliases? string[] other names for it, such as those of products
---@field counters? integer general-purpose counters of a hardware thread
---@field fixed? table<string, boolean> specs that have a counter of their own
---@field scarce? fun(config: integer): boolean whether an event runs on the first four counters only
---@field events? table<string, integer|string> a raw code or a spec, by name
---@field terms? table<string, number|string> constants and parts of formulas, by name
---@field categories? kperf.CategoryFacts[]
---@field groups? table<string, string[]> perf's metric groups: the metrics of each

---@class kperf.Metric
---@field uid integer
---@field name string
---@field description string
---@field unit? string "share" for a fraction of 1
---@field category? string
---@field parent? string the node above it in the top-down tree
---@field see? string the category that explains it further
---@field formula? string
---@field events string[]
---@field value fun(counts: table<string, number>): number takes counts by event, and `dur` for a rate
---@field available boolean whether this machine can count its events

---@class kperf.ModelCategory
---@field name string
---@field about? string
---@field events string[]
---@field metrics string[]

---@class kperf.CpuModel
---@field name string
---@field counters integer
---@field fixed table<string, boolean>
---@field scarce? fun(config: integer): boolean
---@field counters_here? integer those that this machine lets a group have, once tried
---@field events table<string, string> specs, by name
---@field terms table<string, number|string>
---@field categories table<string, kperf.ModelCategory>
---@field groups table<string, string[]>
---@field category_names string[]
---@field metric_facts table<string, kperf.MetricFacts>
---@field metric_categories table<string, string>
---@field metric_names string[]
---@field advertised? table<number|string, boolean> the codes that an Arm PMU has, once read
local Model = {}
Model.__index = Model

local M = {}

---@param facts kperf.CategoryFacts
function Model:add_category(facts)
  local category = self.categories[facts.name]
  if not category then
    category = { name = facts.name, events = {}, metrics = {} }
    self.categories[facts.name] = category
    table.insert(self.category_names, facts.name)
  end
  category.about = facts.about or category.about
  category.events = facts.events and { unpack(facts.events) } or category.events
  for _, event in ipairs(facts.any or {}) do
    -- Failing to parse an unknown PMU's event would search every name for the nearest.
    if #native.pmus(event:match("[^/]*")) > 0 and pcall(native.parse, event) then
      table.insert(category.events, event)
    end
  end
  for _, metric in ipairs(facts) do
    local name = metric[1]
    if not self.metric_facts[name] then
      table.insert(self.metric_names, name)
      table.insert(category.metrics, name)
      self.metric_categories[name] = facts.name
    end
    self.metric_facts[name] = metric
  end
end

---@param facts kperf.CpuFacts
function Model:add(facts)
  for _, base in ipairs(facts) do
    self:add(base)
  end
  self.counters = facts.counters or self.counters
  self.scarce = facts.scarce or self.scarce
  for _, field in ipairs({ "fixed", "terms", "groups" }) do
    for key, value in pairs(facts[field] or {}) do
      self[field][key] = value
    end
  end
  for name, code in pairs(facts.events or {}) do
    self.events[name:lower()] = type(code) == "number" and ("r%x"):format(code) or tostring(code)
  end
  for _, category in ipairs(facts.categories or {}) do
    self:add_category(category)
  end
end

--- Whether this machine's PMU is known to lack an event of the model's. An Arm PMU opens any code
--- and counts 0, but sysfs names those of the architecture's common events that it has.
---@param name string
---@return boolean
function Model:lacks(name)
  local code = tonumber("0x" .. ((self.events[name] or ""):match("^r(%x+)$") or ""))
  local pmu = code and (code < 0x40 or code >= 0x4000 and code < 0x4040) and native.pmus("cpu")[1]
  if not pmu or not pmu:find("^arm") then
    return false
  end
  if not self.advertised then
    self.advertised = {}
    for _, alias in ipairs(native.aliases(pmu)) do
      local terms = machine.read(("/sys/bus/event_source/devices/%s/events/%s"):format(pmu, alias)) or ""
      self.advertised[tonumber(terms:match("^event=(%w+)$")) or alias] = true
    end
  end
  return not self.advertised[code]
end

--- Drops the top-down tree, to make way for another.
function Model:forget_tree()
  local tree, kept = self.categories["cpu:topdown"], {}
  for _, name in ipairs(tree.metrics) do
    self.metric_facts[name] = nil
  end
  for _, name in ipairs(self.metric_names) do
    kept[#kept + 1] = self.metric_facts[name] and name or nil
  end
  tree.metrics, self.metric_names = {}, kept
end

--- Compiles a metric. The result lacks `uid` and `available`.
---@param name string
---@return kperf.Metric?
function Model:metric(name)
  local facts = self.metric_facts[name]
  if not facts then
    return nil
  end
  local events, value = formula.compile(facts[2], facts.names or function(word)
    local other = not self.events[word] and self.metric_facts[word]
    return self.terms[word] or other and other[2] or nil
  end)
  return {
    name = name,
    formula = facts[2],
    unit = facts[3],
    description = facts[4] or "",
    category = self.metric_categories[name],
    parent = facts.parent,
    see = facts.see,
    events = events,
    value = value,
  }
end

---@type kperf.Check
function M.check_name(value, what)
  return cpus.find(check.string(value, what))
end

---@param name? string that of a file in kperf/cpus; this machine's CPU by default
---@param smt? boolean whether a core runs two threads; as on this machine by default
---@return kperf.CpuModel
function M.new(name, smt)
  local here = cpus.here()
  local model = setmetatable({
    name = name or here,
    fixed = {},
    events = {},
    terms = { smt_on = (smt or smt == nil and machine.has_smt()) and 1 or 0 },
    categories = {},
    groups = {},
    category_names = {},
    metric_facts = {},
    metric_categories = {},
    metric_names = {},
  }, Model)
  model:add(require("kperf.cpus.shared.portable"))
  model:add(cpus.facts(model.name))
  if model.name == here then
    model:add(require("kperf.internal.directory.uncore").facts(here))
  end
  return model
end

---@type table<string, kperf.CpuModel>
local by_root = {}

--- This machine's, which all callers share.
---@return kperf.CpuModel
function M.here()
  local root = native.root()
  by_root[root] = by_root[root] or M.new()
  return by_root[root]
end

return M
