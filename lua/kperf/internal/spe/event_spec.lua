--- Makes one event, as in `arm_spe/load_filter=1/u`, of a script's options.
local errors = require("kperf.errors")

local M = {}

--- An option, its term, and the `op` that it keeps.
local KINDS = {
  { "loads", "load_filter", "load" },
  { "stores", "store_filter", "store" },
  { "branches", "branch_filter", "branch" },
}

---@param event string
---@return string pmu
---@return string[] terms
---@return string modifiers
local function split(event)
  event = event:match("^%s*(.-)%s*$")
  local pmu, list, modifiers = event:match("^([^/]*)/(.*)/(.*)$")
  if not pmu and event:find("/") then
    errors.raise(
      "usage",
      ('the event "%s" lacks its closing slash'):format(event),
      ('write "%s/"'):format(event)
    )
  elseif not pmu then
    pmu, modifiers = event:match("^([^:]*):?(.*)$")
  end
  if not pmu:lower():find("^%s*arm_spe") then
    local remedy = 'write it as "arm_spe/load_filter=1/", or use kperf.sample'
    errors.raise("usage", ('"%s" is not an SPE event'):format(event), remedy)
  end
  local terms = {}
  for term in (list or ""):gmatch("[^,%s][^,]*") do
    local key = term:match("^([^=]-)%s*=?%s*$")
    if key then
      local cause = ('the term "%s" of "%s" has no value'):format(key, event)
      errors.raise("usage", cause, ("write %s=1, or another number"):format(key))
    end
    table.insert(terms, term)
  end
  return pmu:match("^(.-)%s*$"), terms, modifiers
end

--- Kinds that are true are kept. If none is, those that are not false are.
---@param options kperf.SpeOptions
---@param terms string[]
local function add_filters(options, terms)
  local any_true = options.loads or options.stores or options.branches
  if not any_true and options.loads == nil and options.stores == nil and options.branches == nil then
    return
  end
  local count = #terms
  for _, kind in ipairs(KINDS) do
    local wanted = options[kind[1]]
    if wanted or wanted == nil and not any_true then
      table.insert(terms, kind[2] .. "=1")
    end
  end
  if #terms == count then
    errors.raise("usage", "kperf.spe has loads, stores and branches all false", "leave them out to have all")
  end
end

--- The options' terms follow those of `options.event`, and so count over them.
---@param options kperf.SpeOptions
---@return string
function M.event(options)
  -- Without jitter, a loop whose length divides the period is always caught at the same operation.
  local pmu, terms, modifiers = split(options.event or "arm_spe/jitter=1/")
  add_filters(options, terms)
  for _, name in ipairs({ "min_latency", "period" }) do
    table.insert(terms, options[name] and ("%s=%d"):format(name, options[name]))
  end
  table.insert(terms, options.physical and "pa_enable=1" or nil)
  return ("%s/%s/%s"):format(pmu, table.concat(terms, ","), modifiers)
end

--- What the filters of an event keep, as conditions on rows that were recorded without them.
---@param event string
---@return table? conditions for `t:where`; nil if it keeps all
function M.conditions(event)
  local _, terms, modifiers = split(event)
  local values, conditions = {}, {}
  for _, term in ipairs(terms) do
    local key, value = term:lower():match("^(.-)%s*=(.*)$")
    values[key] = tonumber(value)
  end
  for _, kind in ipairs(KINDS) do
    if (values[kind[2]] or 0) > 0 then
      conditions.op = conditions.op or {}
      table.insert(conditions.op, kind[3])
    end
  end
  conditions.latency = (values.min_latency or 0) > 0 and { min = values.min_latency } or nil
  local user, kernel = modifiers:find("[uU]"), modifiers:find("[kK]")
  conditions.el = user and not kernel and 0 or kernel and not user and { min = 1 } or nil
  return next(conditions) and conditions or nil
end

--- The terms of an event that choose operations, and that `conditions` cannot stand in for.
---@param event string
---@return string[]
function M.capture_terms(event)
  local terms = {}
  for _, term in ipairs((select(2, split(event)))) do
    term = term:lower():gsub("%s", "")
    local key, value = term:match("^(.-)=(.*)$")
    local chooses = key == "period" or key == "event_filter" or key == "inv_event_filter"
    terms[#terms + 1] = chooses and tonumber(value) ~= 0 and term or nil
  end
  return terms
end

return M
