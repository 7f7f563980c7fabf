--- Reads the JSON in which Arm (telemetry specifications), Intel (perfmon) and Linux (pmu-events) publish
--- events and metrics.
local check = require("kperf.check")
local encoding = require("kperf.internal.directory.pmu_events.encoding")
local errors = require("kperf.errors")
local event_spec = require("kperf.internal.directory.event_spec")
local expression = require("kperf.internal.directory.pmu_events.expression")
local formulas = require("kperf.internal.directory.formula")
local intel = require("kperf.cpus.shared.intel")
local linux_files = require("kperf.internal.directory.pmu_events.files")
local machine = require("kperf.internal.directory.machine")
local pmu_events = require("kperf.internal.directory.pmu_events")

local M = {}

---@param unit any
---@return boolean
local function is_percent(unit)
  return type(unit) == "string" and unit:find("^percent") ~= nil
end

---@param name string
---@param formula string
---@param unit? string
---@param description? string
---@return kperf.MetricFacts
local function metric_facts(name, formula, unit, description)
  if is_percent(unit) then
    formula, unit = "(" .. formula .. ") / 100", "share"
  end
  return { name:lower(), formula, unit ~= "" and unit or nil, description }
end

---@param document table
---@return kperf.CpuFacts
local function read_arm(document)
  local events, tree = {}, { name = "cpu:topdown" }
  local others = { name = "cpu:published", about = "Metrics from a vendor's file" }
  for name, event in pairs(document.events) do
    events[name:lower()] = assert(tonumber(event.code), "an event has no code")
  end

  local methodology = document.methodologies and document.methodologies.topdown_methodology
  local decisions = methodology and methodology.decision_tree or { root_nodes = {}, metrics = {} }
  local parents = {}
  for _, name in ipairs(decisions.root_nodes) do
    parents[name] = false
  end
  for _, node in ipairs(decisions.metrics) do
    for _, child in ipairs(node.next_items) do
      parents[child] = node.name
    end
  end
  for _, name in ipairs(check.sorted_keys(document.metrics)) do
    local metric = document.metrics[name]
    local facts = metric_facts(name, metric.formula:lower(), metric.units, metric.title)
    facts.parent = parents[name] or nil
    facts.names = function()
      return nil
    end
    table.insert(parents[name] ~= nil and tree or others, facts)
  end
  return { events = events, categories = { tree, others } }
end

---@param document table
---@return kperf.CpuFacts
local function read_intel_events(document)
  local events = {}
  for _, event in ipairs(document.Events) do
    -- An uncore event names its unit, and is no raw code of the core's.
    events[event.EventName:lower()] = not event.Unit and encoding.spec(event, true) or nil
  end
  return { events = events }
end

--- Applies Intel's suffixes to a raw code: ":c1" is a counter mask, ":sup" the kernel alone.
---@param base string
---@param suffixes string
---@return string? spec nil if a suffix has no meaning to Linux
local function with_suffixes(base, suffixes)
  local digits, terms = base:match("^r(%x+)%f[/%z](.*)")
  local code, levels = digits and tonumber("0x" .. digits), ""
  local places = { u = { 8, 8 }, e = { 18, 1 }, i = { 23, 1 }, c = { 24, 8 } }
  for suffix in suffixes:gmatch("[^:]+") do
    local place, value = places[suffix:sub(1, 1)], tonumber(suffix:sub(2))
    if suffix == "sup" or suffix == "user" then
      levels = suffix == "sup" and "k" or "u"
    elseif code and suffix:find("^ocr_msr_val=") then
      terms = ("/config1=%s/"):format(suffix:match("=(.*)"))
    elseif code and place and value then
      local unit = 2 ^ place[1]
      code = code + (value - math.floor(code / unit) % 2 ^ place[2]) * unit
    else
      return nil
    end
  end
  return event_spec.modified(code and ("r%x%s"):format(code, terms) or base, levels)
end

---@param document table
---@param model kperf.CpuModel
---@return kperf.CpuFacts
local function read_intel_metrics(document, model)
  local constants = {
    hyperthreading_on = model.terms.smt_on,
    threads_per_core = model.terms.smt_on + 1,
    durationtimeinmilliseconds = "1000 * seconds",
    durationtimeinseconds = "seconds",
    system_tsc_freq = expression.TSC_FREQUENCY,
  }
  -- By that name, the formulas of the top-down method mean one CPU's ticks over the time counted.
  local of_topdown = setmetatable(
    { system_tsc_freq = expression.TSC_FREQUENCY .. " * seconds" },
    { __index = constants }
  )
  local events, tree = {}, { name = "cpu:topdown" }
  local others = { name = "cpu:published", about = "Metrics from a vendor's file" }
  for _, metric in ipairs(document.Metrics) do
    local meanings, known = {}, metric.Category == "TMA" and of_topdown or constants
    for _, constant in ipairs(metric.Constants or {}) do
      local name = constant.Name:lower()
      meanings[constant.Alias] = tonumber(name) or known[name] or "[" .. name:gsub("[][]", "") .. "]"
    end
    for _, event in ipairs(metric.Events) do
      local name = event.Name:lower():gsub(":perf_metrics", "")
      local base, suffixes = name:match("^([^:]*)(:.*)")
      events[name] = model.events[base] and with_suffixes(model.events[base], suffixes) or nil
      meanings[event.Alias] = "[" .. name .. "]"
    end
    local facts =
      metric_facts(metric.MetricName, metric.Formula, metric.UnitOfMeasure, metric.BriefDescription)
    facts.parent = metric.ParentCategory and metric.ParentCategory:lower()
    facts.names = function(word)
      return meanings[word] or known[word:lower()]
    end
    local is_root = metric.Category == "TMA" and metric.CountDomain == "Slots" and facts[3] == "share"
    table.insert((facts.parent or is_root) and tree or others, facts)
  end
  return { events = events, categories = { tree, others } }
end

---@param path string
---@return table
local function decode(path)
  local text = machine.read_file(path)
  if not text then
    local _, problem = io.open(path)
    local code = problem and problem:find("denied") and "permission" or "not_found"
    errors.raise(code, "cannot read " .. (problem or path .. ": it is a directory"), "name a JSON file")
  end
  local ok, document = pcall(require("cjson").decode, (assert(text):gsub("^\239\187\191", "")))
  if not ok then
    errors.raise("format", ("%s is not JSON: %s"):format(path, document))
  end
  return type(document) == "table" and document or {}
end

--- Adds what `read` gives to `model`, once all its formulas are known to compile.
---@param model kperf.CpuModel
---@param origin string the files, for a message
---@param read fun(): kperf.CpuFacts
local function add(model, origin, read)
  local ok, facts = pcall(function()
    local facts = read()
    for _, category in ipairs(facts.categories or {}) do
      for _, metric in ipairs(category) do
        formulas.compile(metric[2], assert(metric.names))
      end
    end
    return facts
  end)
  if not ok then
    local problem = errors.is(facts) and facts["cause"]
      or tostring(facts):gsub("^.-:%d+: attempt.*", "a field is amiss")
    errors.raise(
      "format",
      ("cannot load %s: %s"):format(origin, problem),
      "give Linux's pmu-events, one of Arm's telemetry specifications, or Intel's perfmon files"
    )
  end
  if facts.categories and #facts.categories[1] > 0 then
    model:forget_tree()
  end
  model:add(facts)
end

---@param model kperf.CpuModel
---@param path string
---@param document table
local function add_vendors(model, path, document)
  add(model, path, function()
    return document.Events and read_intel_events(document)
      or document.Metrics and read_intel_metrics(document, model)
      or document.events and document.metrics and read_arm(document)
      or error("it has neither Arm's events and metrics, nor Intel's, nor those of Linux's pmu-events", 0)
  end)
  if document.Metrics then
    model:add({ intel.first_level, intel.second_level, fixed = { r400 = true } })
  end
end

--- The architecture's files for those of `files` that refer to them, decoded.
---@param files { path: string, document: table }[]
---@return table[]
local function standard_documents(files)
  local documents, seen = {}, {}
  for _, file in ipairs(files) do
    local refers = false
    for _, entry in ipairs(file.document) do
      refers = refers or type(entry) == "table" and entry.ArchStdEvent ~= nil
    end
    for _, path in ipairs(refers and linux_files.standard_for(file.path) or {}) do
      documents[#documents + 1], seen[path] = not seen[path] and decode(path) or nil, true
    end
  end
  return documents
end

--- Adds the events and metrics of files and directories to `model`, in place of any of the same name.
---@param model kperf.CpuModel
---@param paths string[]
function M.load(model, paths)
  local vendors, linux, origins = {}, {}, {}
  for _, given in ipairs(paths) do
    local listed, before = linux_files.in_directory(given, model.name), #linux
    for _, path in ipairs(listed or { given }) do
      local file = { path = path, document = decode(path) }
      if pmu_events.recognizes(file.document) then
        table.insert(linux, file)
      elseif not listed or next(file.document) then
        -- Intel's metrics refer to the events of another file.
        table.insert(vendors, file.document.Events and 1 or #vendors + 1, file)
      end
    end
    origins[#origins + 1] = #linux > before and given or nil
  end
  for _, file in ipairs(vendors) do
    add_vendors(model, file.path, file.document)
  end
  if linux[1] then
    local documents, standard = {}, standard_documents(linux)
    for i, file in ipairs(linux) do
      documents[i] = file.document
    end
    add(model, table.concat(origins, ", "), function()
      return pmu_events.facts(documents, standard, model)
    end)
  end
end

return M
