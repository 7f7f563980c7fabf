--- The files of kperf/cpus, built-in and packaged, and which of them is for this machine.
local check = require("kperf.check")
local errors = require("kperf.errors")
local formulas = require("kperf.internal.directory.formula")
local machine = require("kperf.internal.directory.machine")
local native = require("kperf.native.events")
local packages = require("kperf.internal.packages")

--- A value, a list of values, or a range that includes its bounds.
---@alias kperf.CpuValues integer|string|(integer|string)[]|{ min?: integer, max?: integer }

--- Fits a CPU if each field that it has does.
---@class kperf.CpuMatch
---@field vendor? kperf.CpuValues x86: "GenuineIntel", "AuthenticAMD"
---@field family? kperf.CpuValues x86
---@field model? kperf.CpuValues x86
---@field stepping? kperf.CpuValues x86
---@field implementer? kperf.CpuValues Arm
---@field part? kperf.CpuValues Arm
---@field revision? kperf.CpuValues Arm: 0x12 for r1p2

local M = {}

---@type kperf.Check
local function check_values(value, what)
  if type(value) == "table" and value[1] == nil then
    return check.options(value, { min = check.number, max = check.number }, what)
  end
  return check.list_of(function(one)
    return type(one) == "string" and one or check.integer(0)(one, what)
  end)(value, what)
end

local MATCH_FIELDS = {}
for name in ("vendor family model stepping implementer part revision"):gmatch("%S+") do
  MATCH_FIELDS[name] = check_values
end

--- The `matches` of a file, as a list in which every field is a list or a range.
---@param facts kperf.CpuFacts
---@return table<string, table>[]
local function matches_of(facts)
  local given = facts.matches
  local matches = {}
  for i, match in ipairs(given and (given[1] and given or { given }) or {}) do
    matches[i] = check.options(match, MATCH_FIELDS, "matches")
  end
  return matches
end

---@param item kperf.Check
---@return kperf.Check
local function map_of(item)
  return function(map, what)
    for name, value in pairs(check.table(map, what)) do
      item(value, ('"%s" in %s'):format(check.string(name, "a key of " .. what), what))
    end
    return map
  end
end

---@type kperf.Check
local function number_or_string(value, what)
  return type(value) == "number" and value or check.string(value, what)
end

--- Checks the named fields of a table that also has a list part.
---@param facts any
---@param checks table<string, kperf.Check>
---@param what string
local function check_fields(facts, checks, what)
  local named = {}
  for key, value in pairs(check.table(facts, "a " .. what)) do
    named[key] = type(key) ~= "number" and value or nil
  end
  check.options(named, checks, what)
end

---@param category table
local function check_category(category)
  local names = check.list_of(check.string)
  local fields = { name = check.string, about = check.string, events = check.table, any = check.table }
  check_fields(category, fields, "category")
  names(category.events or {}, "the events of a category")
  if not check.string(category.name, "a category's name"):find("^cpu:[^%u]+$") then
    check.refuse("a category's name", 'in lower case, and begin with "cpu:"', category.name)
  end
  for _, metric in ipairs(category) do
    check_fields(metric, { parent = check.string, see = check.string }, "metric")
    if check.string(metric[1], "a metric's name"):find("%u") then
      check.refuse("a metric's name", "in lower case", metric[1])
    end
    local text = check.string(metric[2], ('the formula of "%s"'):format(metric[1]))
    formulas.compile(text, function() end)
  end
end

local FIELDS = {
  matches = check.table,
  aliases = check.list_of(check.string),
  counters = check.integer(1),
  fixed = map_of(check.boolean),
  scarce = check.func,
  events = map_of(number_or_string),
  terms = map_of(number_or_string),
  categories = function(categories, what)
    for _, category in ipairs(check.list_of(check.table)(categories, what)) do
      check_category(category)
    end
    return categories
  end,
}

---@param facts any
local function check_facts(facts)
  check_fields(facts, FIELDS, "CPU")
  matches_of(facts)
  for _, base in ipairs(facts) do
    check_facts(base)
  end
end

---@return string[]
function M.names()
  return packages.list("cpus")
end

--- The table that a CPU's file returns. A mistake in a package's raises an error that names the file.
---@param name string one of `names`
---@return kperf.CpuFacts
function M.facts(name)
  local facts, path = packages.load("cpus", name), packages.path("cpus", name)
  if path then
    local ok, problem = pcall(check_facts, facts)
    if not ok then
      local failure = errors.is(problem) and problem or { cause = tostring(problem) }
      errors.raise("format", ("%s: %s"):format(path, failure["cause"]), failure["remedy"])
    end
  end
  return facts
end

--- The file that a name or an alias means, whatever its letter case and punctuation.
---@param typed string
---@return string
function M.find(typed)
  local function plain(name)
    return (name:lower():gsub("[^%w]", ""))
  end
  local known = M.names()
  for _, name in ipairs(known) do
    if plain(name) == plain(typed) then
      return name
    end
  end
  for _, name in ipairs(M.names()) do
    local is_sound, facts = pcall(M.facts, name)
    for _, alias in ipairs(check.list_of(check.string)(is_sound and facts.aliases or {}, "aliases")) do
      if plain(alias) == plain(typed) then
        return name
      end
      table.insert(known, alias)
    end
  end
  return errors.unknown("CPU", typed, known, "not_found") --[[@as string]]
end

---@param values table a list or a range
---@param value? integer|string
---@return boolean
local function includes(values, value)
  for _, wanted in ipairs(values) do
    if wanted == value then
      return true
    end
  end
  return not values[1]
    and type(value) == "number"
    and value >= (values.min or 0)
    and value <= (values.max or math.huge)
end

--- Whether a file is for each of these kinds of core.
---@param facts kperf.CpuFacts
---@param cores kperf.CpuIdentity[]
---@return boolean
local function is_for(facts, cores)
  local matches = matches_of(facts)
  for _, core in ipairs(cores) do
    local any = false
    for _, match in ipairs(matches) do
      local all = true
      for field, values in pairs(match) do
        all = all and includes(values, core[field])
      end
      any = any or all
    end
    if not any then
      return false
    end
  end
  return #cores > 0
end

--- The makers of the built-in CPUs, by how their names start. Running a file to read its `matches`
--- takes about 0.1 ms, which those of another maker are spared.
local MAKERS = {
  alderlake = { "GenuineIntel" },
  ampereone = { 0xc0 },
  ampereonex = { 0xc0 },
  graniterapids = { "GenuineIntel" },
  icelake = { "GenuineIntel" },
  kunpeng = { 0x48 },
  neoverse = { 0x41, 0x6d },
  sapphirerapids = { "GenuineIntel" },
  skylake = { "GenuineIntel" },
  zen = { "AuthenticAMD" },
}

---@param name string of a built-in file
---@param core? kperf.CpuIdentity
---@return boolean
local function may_be_for(name, core)
  local makers = MAKERS[name:match("^%a+")]
  return core ~= nil and (not makers or includes(makers, core.vendor or core.implementer))
end

--- Packages come first, so that one can improve on a built-in file. A broken one is passed over:
--- saving a result asks for the CPU's name too.
---@return string
local function identify()
  local cores = machine.cores()
  for _, name in ipairs(M.names()) do
    if packages.path("cpus", name) then
      local ok, facts = pcall(M.facts, name)
      if not ok then
        require("kperf.native.host").warn(('the CPU "%s" is left out: %s'):format(name, tostring(facts)))
      elseif is_for(facts, cores) then
        return name
      end
    end
  end
  for _, name in ipairs(M.names()) do
    if not packages.path("cpus", name) and may_be_for(name, cores[1]) and is_for(M.facts(name), cores) then
      return name
    end
  end
  return "generic"
end

---@type table<string, string>
local by_root = {}

--- The name of this machine's file: "generic" if none is for all of its cores. The files are read
--- only now, so a run that needs no metric and saves nothing reads none.
---@return string
function M.here()
  local root = native.root()
  by_root[root] = by_root[root] or identify()
  return by_root[root]
end

return M
