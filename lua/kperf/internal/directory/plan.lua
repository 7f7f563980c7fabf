--- Turns the `events` and `metrics` that a user asks for into what to open.
local check = require("kperf.check")
local errors = require("kperf.errors")
local event_spec = require("kperf.internal.directory.event_spec")
local lookup = require("kperf.internal.directory.lookup")
local native = require("kperf.native.events")
local slots = require("kperf.internal.directory.slots")

--- perf's list, such as "cycles:u,{r11,r08}"; or a list of those, in which a nested list is a group
--- and a key names a column. Categories and patterns of tracepoints stand for their events.
---@alias kperf.Events string|table<integer|string, string|table<integer|string, string>>

--- Names, categories or patterns, as a list or with commas. A key names a column.
---@alias kperf.Metrics string|table<integer|string, string>

--- One column of counts. It has either `spec` or `read`.
---@class kperf.PlanColumn
---@field name string unique in the plan
---@field unit? string
---@field class "delta"|"absolute" a running total, of which rows hold the change; or a level
---@field spec? string for kp_event_parse; counts are to be multiplied by that event's scale
---@field read? fun(scope?: kperf.CounterScope): number? multiplied already; nil if there is no reading
---@field read_cpus? fun(): table<integer, number> beside `read`, of a level that each CPU has
---@field why_unread? string what it means if `read` has no reading
---@field absent? boolean an event that the PMU lacks: `read` never has a reading, under any `per`
---@field implied? boolean only a metric asked for it
---@field hidden? boolean it repeats another column's event in a second group, as "cycles#2"
---@field pmu? string the PMUs whose counters it competes for
---@field uncore? boolean
---@field code? integer the low 16 bits of a raw event
---@field topdown? "slots"|"field" its part in Intel's register of top-down metrics

--- Events to open together, the leader first.
---@class kperf.PlanGroup
---@field [integer] kperf.PlanColumn
---@field automatic? boolean made for metrics, or weak (`:W`): it is split if it does not fit

---@class kperf.PlanMetric
---@field name string
---@field unit? string
---@field metric string its name in the directory
---@field formula? string as kperf.Computed has it
---@field columns string[] the names of the columns that it needs, beside `dur`
---@field value fun(counts: table<string, number>): number takes a row, or counts by column and `dur`

---@class kperf.Plan
---@field columns kperf.PlanColumn[] in the order asked for; named entries follow the list, by name
---@field groups kperf.PlanGroup[] each column with a `spec` is in just one; a lone event too
---@field metrics kperf.PlanMetric[]

-- The columns that sources have of their own.
local RESERVED = {}
for name in ("time dur coverage cpu core cluster socket node tid pid comm cgroup"):gmatch("%S+") do
  RESERVED[name] = true
end

---@class kperf.Planner: kperf.Plan
---@field named table<string, kperf.PlanColumn|kperf.PlanMetric>
local Planner = {}
Planner.__index = Planner

--- Calls `visit(value, key)` for the list part, then for named entries.
---@param given any
---@param what string
---@param visit fun(value: any, key: string?)
local function each_entry(given, what, visit)
  if type(given) == "string" then
    given = { given }
  elseif type(given) ~= "table" then
    check.refuse(what, "a string or a list", given)
  end
  local keys = {}
  for key in pairs(given) do
    if type(key) ~= "string" and (type(key) ~= "number" or key % 1 ~= 0 or key < 1) then
      check.refuse("a key of " .. what, "a column's name", key)
    end
    keys[#keys + 1] = key
  end
  table.sort(keys, function(a, b)
    return type(a) == type(b) and a < b or type(a) == "number" and type(b) == "string"
  end)
  for _, key in ipairs(keys) do
    visit(given[key], type(key) == "string" and key or nil)
  end
end

---@param entry kperf.PlanColumn|kperf.PlanMetric
function Planner:claim_name(entry)
  if RESERVED[entry.name] or self.named[entry.name] or entry.name == "" then
    local remedy = 'give one a name of its own, as in { mine = "cycles" }'
    errors.raise("usage", ('two columns would be named "%s"'):format(entry.name), remedy)
  end
  self.named[entry.name] = entry
end

--- Adds a column. An event that is there already gets a name such as "cycles#2".
---@param column kperf.PlanColumn
---@param group? kperf.PlanGroup a new one by default
function Planner:add_column(column, group)
  local namesake = self.named[column.name]
  if namesake and (column.implied or namesake["spec"] == column.spec) then
    local number = 2
    while self.named[column.name .. "#" .. number] do
      number = number + 1
    end
    column.name, column.hidden = column.name .. "#" .. number, column.implied
  end
  self:claim_name(column)
  table.insert(self.columns, column)
  if column.spec then
    group = group or {}
    self.groups[#self.groups + 1] = #group == 0 and group or nil
    table.insert(group, column)
  end
end

--- Moves a lone event that the user asked for into `group`, to save counting it twice.
---@param column kperf.PlanColumn
---@param group kperf.PlanGroup
---@return kperf.PlanColumn?
function Planner:adopt(column, group)
  for i, lone in ipairs(self.groups) do
    if #lone == 1 and lone ~= group and not lone.automatic and lone[1].spec == column.spec then
      table.remove(self.groups, i)
      self.groups[#self.groups + 1] = #group == 0 and group or nil
      table.insert(group, lone[1])
      return lone[1]
    end
  end
end

--- Sees that events are counted, together where they can be, and gives their columns.
---@param wanted kperf.PlanColumn[]
---@return table<string, kperf.PlanColumn> columns by the names in `wanted`
function Planner:count_together(wanted)
  local grouping, model = require("kperf.internal.directory.grouping"), lookup.model()
  local found = {}
  for _, part in ipairs(grouping.divide(wanted, model)) do
    local group = grouping.best_home(self.groups, part, model) or { automatic = true }
    for _, column in ipairs(part) do
      local name = column.name
      local namesake = self.named[name] --[[@as kperf.PlanColumn?]]
      found[name] = column.read and namesake and namesake.read and namesake
        or column.spec and (grouping.twin(group, column) or self:adopt(column, group))
      if not found[name] then
        column.implied = column.implied or namesake ~= nil
        self:add_column(column, group)
        found[name] = column
      end
    end
  end
  return found
end

---@param names string[]
---@param letters string modifiers for each
---@param from_facts boolean
---@return kperf.PlanColumn[]
local function columns_for(names, letters, from_facts)
  local columns = {}
  for i, name in ipairs(names) do
    local column = lookup.column(name, from_facts)
    column.name = name
    column.spec = column.spec and event_spec.modified(column.spec, letters)
    columns[i] = column
  end
  return columns
end

--- The sets of columns that one item stands for; those of a set are best counted together.
---@param item string
---@return kperf.PlanColumn[][] sets
---@return boolean? is_category
local function expand(item)
  local base, letters = event_spec.modifiers(item)
  local category = lookup.category(base)
  local sets = {}
  if category then
    sets[1] = columns_for(category.events, letters, true)
    sets[2] = columns_for(category.readers, "", false)
    for _, name in ipairs(category.metrics) do
      local metric, is_scripts = lookup.metric(name)
      table.insert(sets, columns_for(assert(metric).events, letters, not is_scripts))
    end
    if #sets == 2 and #sets[1] + #sets[2] == 0 then
      local cause = ('this machine has no PMU for "%s"'):format(base)
      errors.raise("unsupported", cause, "`kperf-lua list` shows what it can count")
    end
    return sets, true
  elseif base:find(":") and base:find("[*?[]") and not base:find("/") then
    for i, name in ipairs(native.tracepoints(base)) do
      sets[i] = { lookup.column(event_spec.modified(name, letters)) }
    end
    if #sets == 0 then
      errors.raise("not_found", ('no tracepoint matches "%s"'):format(base), "`kperf-lua list` searches them")
    end
    return sets
  end
  return { { lookup.column(item) } }
end

---@param item string without commas
---@param key? string
---@param group? kperf.PlanGroup
function Planner:add_item(item, key, group)
  local sets, is_category = expand(item)
  local distinct, seen = {}, {}
  for _, set in ipairs(sets) do
    for _, column in ipairs(set) do
      distinct[#distinct + 1] = not seen[column.name] and column or nil
      seen[column.name] = true
    end
  end
  if key and #distinct > 1 then
    errors.raise("usage", ('"%s" is several events, so it cannot be the column "%s"'):format(item, key))
  elseif is_category and not group and not key then
    for _, set in ipairs(sets) do
      self:count_together(set)
    end
    return
  end
  for _, column in ipairs(distinct) do
    column.name = key or column.name
    local namesake = self.named[column.name]
    if group or not namesake or namesake["spec"] ~= column.spec then
      self:add_column(column, group)
    end
  end
end

---@param given any
---@param what string
---@param group? kperf.PlanGroup
function Planner:add_events(given, what, group)
  each_entry(given, what, function(value, key)
    if type(value) == "table" and not group and not key then
      return self:add_events(value, "a group in " .. what, {})
    end
    local items = event_spec.split(check.c_string(value, "an event in " .. what))
    if key and (#items ~= 1 or event_spec.members(items[1])) then
      check.refuse(('the column "%s" in %s'):format(key, what), "one event", value)
    end
    for _, item in ipairs(items) do
      local members = event_spec.members(item)
      local home = group or members and { automatic = item:find("}:?%a*W") and true }
      for _, member in ipairs(members or { item }) do
        self:add_item(member, key, home)
      end
    end
  end)
end

---@param name string
---@param letters string modifiers for its events
---@param column_name string
function Planner:add_metric(name, letters, column_name)
  local namesake = self.named[column_name]
  if namesake and namesake["metric"] == name then
    return
  end
  local metric, is_scripts = lookup.metric(name)
  if not metric then
    lookup.fail_without_metric(name)
  end
  ---@cast metric kperf.Metric
  local wanted = columns_for(metric.events, letters, not is_scripts)
  for _, column in ipairs(wanted) do
    column.implied = true
  end
  local planned = { name = column_name, unit = metric.unit, columns = {} }
  self:claim_name(planned)
  local found, events, value = self:count_together(wanted), metric.events, metric.value
  for i, event in ipairs(events) do
    planned.columns[i] = found[event].name
  end
  planned.metric, planned.formula = name, require("kperf.internal.directory.formula").portable(value, events)
  function planned.value(row)
    local counts = { dur = row.dur }
    for i, event in ipairs(events) do
      counts[event] = row[planned.columns[i]] or (0 / 0)
    end
    return value(counts)
  end
  table.insert(self.metrics, planned)
end

--- The metrics that a category, a group or a pattern stands for; nil for any other name.
---@param name string
---@return string[]?
local function metrics_in(name)
  local group = lookup.metric_group(name)
  local category = not group and lookup.category(name)
  if not group and not category and not name:find("[*?]") then
    return nil
  end
  local names = group or category and category.metrics or {}
  for _, known in ipairs((group or category) and {} or lookup.metric_names()) do
    names[#names + 1] = event_spec.matches(name, known) and known or nil
  end
  if group and #names == 0 then
    local cause = ('this machine can count none of the metrics of "%s"'):format(name)
    errors.raise("unsupported", cause, "ask for one by name to learn why; `kperf-lua list -u` has them")
  elseif #names == 0 then
    local remedy = category and "ask for it with `events`, or -e" or "`kperf-lua list` shows what there is"
    errors.raise("not_found", ('"%s" has no metrics here'):format(name), remedy)
  end
  return names
end

---@param given any
---@param what string
function Planner:add_metrics(given, what)
  each_entry(given, what, function(value, key)
    local items = event_spec.split(check.c_string(value, "a metric in " .. what))
    for _, item in ipairs(items) do
      local base, letters = event_spec.modifiers(item)
      local several = metrics_in(base)
      if key and (several or #items > 1) then
        check.refuse(('the column "%s" in %s'):format(key, what), "one metric", value)
      end
      for _, name in ipairs(several or { base }) do
        self:add_metric(name, letters, key or several and event_spec.modified(name, letters) or item)
      end
    end
  end)
end

local M = {}

--- Raises for a name that is unknown. Whether the kernel will count an event shows only on opening it.
---@param request { events?: kperf.Events, metrics?: kperf.Metrics }
---@return kperf.Plan
function M.resolve(request)
  local planner = setmetatable({ columns = {}, groups = {}, metrics = {}, named = {} }, Planner)
  planner:add_events(request.events or {}, '"events"')
  planner:add_metrics(request.metrics or {}, '"metrics"')
  local groups = slots.lead(planner.groups, function(spec, group)
    local leader = lookup.column(spec)
    leader.name, leader.implied = "topdown.slots", true
    planner:add_column(leader, group)
  end)
  return { columns = planner.columns, groups = groups, metrics = planner.metrics }
end

--- One of the kernel's events by any of its names, such as "cpu:fixed:instructions_retired".
---@param name any
---@param what string names the value in a message
---@return kperf.PlanColumn column with a `spec`
function M.one(name, what)
  local columns = M.resolve({ events = check.c_string(name, what) }).columns
  if #columns ~= 1 or not columns[1].spec then
    check.refuse(what, "one event of the kernel's", name)
  end
  return columns[1]
end

return M
