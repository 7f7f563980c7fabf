--- Makes a CPU's facts of the entries of Linux's pmu-events files. All the files are taken together,
--- since a metric names the events and metrics of any other.
---
--- On a hybrid CPU the same name means one thing on each kind of core, so there a name ends in its
--- PMU's: `tma_retiring@cpu_atom`.
local encoding = require("kperf.internal.directory.pmu_events.encoding")
local expression = require("kperf.internal.directory.pmu_events.expression")
local machine = require("kperf.internal.directory.machine")
local native = require("kperf.native.events")

--- Where the kernel's names for the fields of Intel's register of slots lead.
-- stylua: ignore
local SLOT_FIELDS = {
  ["topdown-retiring"] = 0x8000, ["topdown-bad-spec"] = 0x8100, ["topdown-fe-bound"] = 0x8200,
  ["topdown-be-bound"] = 0x8300, ["topdown-heavy-ops"] = 0x8400, ["topdown-br-mispredict"] = 0x8500,
  ["topdown-fetch-lat"] = 0x8600, ["topdown-mem-bound"] = 0x8700,
}

---@param name string
---@param pmu? string
---@return string
local function qualified(name, pmu)
  return pmu and encoding.is_core(pmu) and name:lower() .. "@" .. pmu or name:lower()
end

--- The entries of some files, with every value a string.
---@param documents table[]
---@return table<string, string>[]
local function entries_of(documents)
  local entries = {}
  for _, document in ipairs(documents) do
    for _, given in ipairs(document) do
      local entry = {}
      for key, value in pairs(type(given) == "table" and given or {}) do
        entry[key] = (type(value) == "string" and value ~= "" or type(value) == "number") and tostring(value)
          or nil
      end
      table.insert(entries, entry)
    end
  end
  return entries
end

--- Fills in what an entry takes from the architecture's of the same name.
---@param entry table<string, string>
---@param standard table<string, table>
local function complete(entry, standard)
  local name = entry.ArchStdEvent
  local base = name and standard[name:lower()]
  for key, value in pairs(base or {}) do
    entry[key] = entry[key] or value
  end
  -- Without those files an event is left to sysfs, which names the architecture's. Metrics are in lower case.
  if name and not base and not name:find("%u") then
    error(
      ('"%s" is defined in arch/arm64/sbsa.json, which is neither given nor in a directory above'):format(
        name
      ),
      0
    )
  end
end

--- Whether the entry is for the version of its PMU that this machine has, if it has one.
---@param entry table<string, string>
---@return boolean
local function is_compatible(entry)
  local pmus = entry.Compat and native.pmus(encoding.pmu(entry.Unit) or "cpu") or {}
  for _, pmu in ipairs(pmus) do
    local identifier = machine.read(("/sys/bus/event_source/devices/%s/identifier"):format(pmu))
    if identifier and native.matches(entry.Compat, identifier) then
      return true
    end
  end
  return #pmus == 0
end

--- Sets the events, and what the files say of the counters.
---@param facts kperf.CpuFacts
---@param entries table<string, string>[]
local function add_events(facts, entries)
  local events, is_x86, is_arm = assert(facts.events), false, false
  for _, entry in ipairs(entries) do
    is_x86, is_arm = is_x86 or entry.UMask ~= nil, is_arm or entry.ArchStdEvent ~= nil
  end
  is_x86 = is_x86 or not is_arm and (machine.cores()[1] or {}).vendor ~= nil

  local low, by_bare_name = {}, {}
  for _, entry in ipairs(entries) do
    local pmu = encoding.pmu(entry.Unit)
    local counters = encoding.is_core(pmu) and tonumber(entry.CountersNumGeneric)
    facts.counters = counters and math.max(math.min(counters, facts.counters or 64), 1) or facts.counters
    if entry.EventName then
      local name, spec = entry.EventName:lower(), encoding.spec(entry, is_x86)
      events[qualified(name, pmu)] = spec
      if encoding.is_core(pmu) then
        low[encoding.code(entry, is_x86) % 65536] = entry.Counter == "0,1,2,3" or nil
        -- The bare name is an event of one kind of core, or one that all encode alike.
        local anywhere = pmu and spec:match("^[^/]*/([^,]*)/$")
        local earlier = by_bare_name[name]
        events[name] = not earlier and spec or earlier == anywhere and anywhere or not pmu and spec or nil
        by_bare_name[name] = anywhere or true
      end
      for field, code in pairs(name == "topdown.slots" and SLOT_FIELDS or {}) do
        events[qualified(field, pmu)] = (pmu and pmu .. "/r%x/" or "r%x"):format(code)
      end
    end
  end
  if next(low) then
    facts.scarce = function(code)
      return low[code] == true
    end
  end
end

--- The factor and unit of a `ScaleUnit` such as "1e3per_1k_instr". Percentages become shares.
---@param text string
---@return number
---@return string?
local function scale_of(text)
  local number = text:match("^[%d.]+[eE][+-]?%d+") or text:match("^[%d.]*")
  local scale, unit = tonumber(number) or 1, text:sub(#number + 1):match("^%s*(.*)")
  if unit:find("^%%") or unit:find("^percent") then
    return scale / 100, "share"
  end
  return scale, unit ~= "" and unit or nil
end

--- Where a metric is in the top-down tree. Intel and AMD put a node in the group PARENT_group; the
--- others give only levels, so the parent is the built-in tree's.
---@param entry table<string, string>
---@param is_metric fun(name: string): boolean
---@param model kperf.CpuModel
---@return boolean is_node
---@return string? parent
local function place_of(entry, is_metric, model)
  local name, groups = entry.MetricName:lower(), ";" .. (entry.MetricGroup or ""):lower() .. ";"
  local level = tonumber(groups:match(";topdownl(%d);") or groups:match(";pipelinel(%d);"))
  if not level or level == 1 then
    return level == 1 and not name:find("^tma_info")
  end
  for parent in groups:gmatch("([^;]+)_group%f[;]") do
    if is_metric(parent) then
      return true, parent
    end
  end
  local parent = (model.metric_facts[name] or {}).parent
  return parent ~= nil and is_metric(parent), parent
end

---@param facts kperf.CpuFacts
---@param entries table<string, string>[]
---@param standard table<string, table>
---@param model kperf.CpuModel
local function add_metrics(facts, entries, standard, model)
  local events, groups, formulas, metrics = assert(facts.events), assert(facts.groups), {}, {}
  for _, entry in ipairs(entries) do
    if entry.MetricName and entry.MetricExpr then
      formulas[qualified(entry.MetricName, encoding.pmu(entry.Unit))] = true
      table.insert(metrics, entry)
    end
  end
  local function find_event(name, pmu)
    for _, key in ipairs({ qualified(name, pmu), name }) do
      local spec = events[key] or model.events[key]
      if spec then
        return key, spec
      end
    end
    local base = standard[name]
    return name, base and base.EventName and encoding.spec(base, false) or nil
  end

  local tree, others = unpack(facts.categories)
  for _, entry in ipairs(metrics) do
    local pmu = encoding.pmu(entry.Unit)
    local name = qualified(entry.MetricName, pmu)
    local function find_metric(word)
      local key = formulas[qualified(word, pmu)] and qualified(word, pmu) or word
      return key ~= name and formulas[key] or nil
    end
    local function is_metric(word)
      return find_metric(word) ~= nil
    end
    formulas[name] = expression.translate(entry.MetricExpr, {
      pmu = pmu,
      smt_on = model.terms.smt_on --[[@as integer]],
      find_event = find_event,
      is_metric = is_metric,
      events = events --[[@as table<string, string>]],
    })
    local is_node, parent = place_of(entry, is_metric, model)
    local scale, unit = scale_of(entry.ScaleUnit or is_node and "100%" or "")
    table.insert(is_node and tree or others, {
      name,
      scale == 1 and formulas[name] or ("%.15g * (%s)"):format(scale, formulas[name]),
      unit,
      entry.BriefDescription,
      parent = is_node and parent and qualified(parent, pmu) or nil,
      -- A metric that another names stands for its value before scaling.
      names = function(word)
        return formulas[qualified(word, pmu)] or formulas[word]
      end,
    })
    for group in (entry.MetricGroup or ""):lower():gmatch("[^;]+") do
      groups[group] = groups[group] or {}
      table.insert(groups[group], name)
    end
  end
end

local M = {}

--- Whether a decoded file has events or metrics in this form.
---@param document table
---@return boolean
function M.recognizes(document)
  for _, entry in ipairs(entries_of({ document })) do
    if entry.EventName or entry.MetricExpr or entry.ArchStdEvent or entry.CountersNumGeneric then
      return true
    end
  end
  return false
end

--- The first category of the result is the top-down tree.
---@param documents table[] decoded files
---@param standard_documents table[] more of them, which only define what `ArchStdEvent` names
---@param model kperf.CpuModel
---@return kperf.CpuFacts
function M.facts(documents, standard_documents, model)
  local given, entries, standard = entries_of(documents), {}, {}
  for _, source in ipairs({ entries_of(standard_documents), given }) do
    for _, entry in ipairs(source) do
      local name = not entry.ArchStdEvent and not entry.Unit and (entry.EventName or entry.MetricName)
      if name then
        standard[name:lower()] = entry
      end
    end
  end
  for _, entry in ipairs(given) do
    complete(entry, standard)
    entries[#entries + 1] = is_compatible(entry) and entry or nil
  end
  local others = { name = "cpu:published", about = "Metrics from a vendor's file" }
  local facts = { events = {}, groups = {}, categories = { { name = "cpu:topdown" }, others } }
  add_events(facts, entries)
  add_metrics(facts, entries, standard, model)
  return facts
end

return M
