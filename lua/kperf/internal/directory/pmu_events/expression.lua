--- Rewrites perf's `MetricExpr` (util/expr.l) as a formula. What it asks of the machine, such as
--- `#num_packages`, becomes a number. What cannot be had becomes an event whose name begins with `#`.
local encoding = require("kperf.internal.directory.pmu_events.encoding")
local event_spec = require("kperf.internal.directory.event_spec")
local files = require("kperf.internal.directory.pmu_events.files")
local machine = require("kperf.internal.directory.machine")
local native = require("kperf.native.events")

--- What the names of one metric's expression mean.
---@class kperf.ExpressionScope
---@field pmu? string the metric's own
---@field smt_on integer
---@field find_event fun(name: string, pmu?: string): string?, string? its name in the model, and its spec
---@field is_metric fun(name: string): boolean
---@field events table<string, string> gets the specs of the events that have terms or modifiers

local M = {}

--- In hertz. Both events count only while the target runs, and on as many CPUs.
M.TSC_FREQUENCY = "(1e9 * [msr/tsc/] / [task-clock])"

local KEYWORDS = { ["if"] = true, ["else"] = true, min = true, max = true, d_ratio = true }

local LITERALS = {
  num_cpus_online = function()
    return machine.count_cpus(machine.read("/sys/devices/system/cpu/online") or "")
  end,
  num_cpus = function()
    return machine.count_cpus(machine.read("/sys/devices/system/cpu/present") or "")
  end,
  num_cores = function()
    return machine.count_distinct("thread_siblings_list")
  end,
  num_dies = function()
    return math.max(machine.count_distinct("die_cpus_list"), machine.count_distinct("physical_package_id"))
  end,
  num_packages = function()
    return machine.count_distinct("physical_package_id")
  end,
  slots = function()
    local pmu = native.pmus("cpu")[1]
    return pmu and tonumber(machine.read(("/sys/bus/event_source/devices/%s/caps/slots"):format(pmu))) or 0
  end,
}

---@param name string
---@param scope kperf.ExpressionScope
---@return string
local function literal(name, scope)
  if name == "smt_on" then
    return tostring(scope.smt_on)
  elseif name == "core_wide" then
    -- The formulas for one thread of a core hold for any target.
    return tostring(1 - scope.smt_on)
  elseif name == "has_pmem" then
    return require("luv").fs_stat(native.root() .. "/sys/firmware/acpi/tables/NFIT") and "1" or "0"
  elseif name == "system_tsc_freq" then
    return M.TSC_FREQUENCY
  end
  local count = LITERALS[name] and LITERALS[name]() or 0
  return count > 0 and tostring(count) or ("[#%s]"):format(name)
end

--- An event, as NAME:MODIFIERS, NAME@TERMS@MODIFIERS or PMU@NAME,TERMS@MODIFIERS.
---@param word string without escapes
---@param scope kperf.ExpressionScope
---@return string name
---@return string? spec nil if the name is left to the kernel
local function event_of(word, scope)
  local pmu, body, letters = word:match("^(.-)@(.*)@:?(%a*)$")
  if not pmu then
    body, letters = word:match("^([^:]*):?(.*)")
  elseif select(2, scope.find_event(pmu:lower(), scope.pmu)) then
    pmu, body = nil, pmu .. "," .. body
  end
  local first, terms = body:lower():match("^([^,]*),?(.*)")
  if letters:find("R") then
    return "#retire latency of " .. first
  end
  local is_cores = not pmu or pmu == "cpu" or pmu:find("^armv%d")
  local name, spec = scope.find_event(first, is_cores and scope.pmu or pmu)
  if name and spec and terms == "" and letters == "" and (is_cores or encoding.is_core(pmu)) then
    return name, spec
  elseif spec then
    spec = encoding.with_terms(spec, terms)
    -- It may name one instance of the event's PMU.
    spec = (is_cores or encoding.is_core(pmu)) and spec or pmu .. (spec:match("/.*") or ("/%s/"):format(spec))
  elseif pmu and pmu:find("^armv%d") then
    -- That PMU's name differs between machines.
    local code = tonumber(body:match("^event=(%w+)$"))
    spec = code and ("r%x"):format(code) or ("cpu/%s/"):format(body)
  else
    return event_spec.modified(
      pmu and ("%s/%s/"):format(pmu, body) or first == "tsc" and "msr/tsc/" or first,
      letters
    )
  end
  name = pmu and ("%s/%s/"):format(pmu, body) or encoding.with_terms(first, terms)
  return event_spec.modified(name, letters):lower(), event_spec.modified(spec, letters)
end

--- The functions that ask about the machine, of one argument each.
---@type table<string, fun(argument: string, scope: kperf.ExpressionScope): boolean|integer>
local QUERIES = {
  strcmp_cpuid_str = files.is_this_cpu,
  has_event = function(argument, scope)
    local name, spec = event_of(argument, scope)
    return spec ~= nil or (pcall(native.parse, name))
  end,
  source_count = function(argument, scope)
    local name, spec = event_of(argument, scope)
    return math.max(#native.pmus((spec or name):match("^(.-)/") or "cpu"), 1)
  end,
}

--- The name that begins at `position`, in which a backslash escapes any character.
---@param text string
---@param position integer
---@return string word
---@return integer next_position
local function read_word(text, position)
  local last = position
  repeat
    last = text:match("^[%w_.:@?]*()", last)
    local is_escape = text:sub(last, last) == "\\"
    last = last + (is_escape and 2 or 0)
  until not is_escape
  return text:sub(position, last - 1):gsub("\\(.)", "%1"), last
end

---@param word string
---@param scope kperf.ExpressionScope
---@return string
local function operand(word, scope)
  if KEYWORDS[word] or scope.is_metric(word:lower()) then
    return word:lower()
  elseif word == "duration_time" then
    return "seconds"
  end
  local name, spec = event_of(word, scope)
  scope.events[name] = spec
  return "[" .. name .. "]"
end

---@param text string
---@param scope kperf.ExpressionScope
---@return string formula
function M.translate(text, scope)
  local parts, position = {}, 1
  while position <= #text do
    local part = text:match("^[%d.]+[eE][+-]?%d+", position)
      or text:match("^#[%w_]+", position)
      or text:match("^[^%a_\\]", position)
    if part then
      position = position + #part
      part = part:find("^#.") and literal(part:sub(2):lower(), scope) or part
    else
      part, position = read_word(text, position)
      local argument, after = text:match("^%s*%(%s*([^()]-)%s*%)()", position)
      if QUERIES[part] and argument then
        local answer = QUERIES[part](argument:gsub("\\(.)", "%1"), scope)
        part, position = tostring(answer == true and 1 or answer or 0), after
      else
        part = operand(part, scope)
      end
    end
    parts[#parts + 1] = part
  end
  return table.concat(parts)
end

return M
