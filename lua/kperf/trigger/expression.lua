--- Conditions on counters as people type them: "ipc < 0.7", "instructions:u / cycles drops 30%",
--- "page-faults > 500 and memory.rss > 1GiB".
local conditions = require("kperf.conditions")
local directory = require("kperf.internal.directory")
local errors = require("kperf.errors")
local formula = require("kperf.internal.directory.formula")
local units = require("kperf.internal.units")

--- What to count, and the condition on its rows.
---@class kperf.Expression
---@field events string[]
---@field metrics string[]
---@field when kperf.Condition
---@field values { text: string, of: fun(row: kperf.Row): number }[] the left side of each comparison

local M = {}

local HOW = "write as in 'ipc < 0.7', 'instructions:u / cycles drops 30%' or 'page-faults > 500 and ipc < 1'"

local COMPARISONS = {
  ["<"] = function(a, b)
    return a < b
  end,
  ["<="] = function(a, b)
    return a <= b
  end,
  [">"] = function(a, b)
    return a > b
  end,
  [">="] = function(a, b)
    return a >= b
  end,
}

---@param text string
---@param word string
---@return string[]
local function split(text, word)
  local parts = {}
  ---@type integer?
  local position = 1
  repeat
    local first, last = text:lower():find("%s" .. word .. "%s", position)
    table.insert(parts, text:sub(assert(position), (first or 0) - 1):match("^%s*(.-)%s*$"))
    position = last and last + 1
  until not position
  return parts
end

--- A number as typed: plain, a percentage, a duration or a size.
---@param text string
---@return number?
local function quantity(text)
  local percent = tonumber(text:match("^(.-)%%$"))
  local is_duration, duration = pcall(units.duration, text, "")
  local is_size, size = pcall(units.size, text, "")
  -- "5k" faults are 5,000, and "5m" is neither minutes nor mebibytes for sure.
  local bare_prefix = text:lower():match("%d%s*([kmgt])$")
  return tonumber(text)
    or percent and percent / 100
    or not bare_prefix and (is_duration and duration or is_size and size)
    or nil
end

--- Puts each event's spec in the brackets of a formula. A `-` inside a name is part of it.
---@param text string
---@return string
local function as_formula(text)
  local pieces, position = {}, 1
  while position <= #text do
    local name = text:match("^[%a_][%w_]*/[^/%s]*/%a*%f[^%w_%-:.]", position)
      or text:match("^[%a_][%w_]*/[^/%s]*/", position)
      or text:match("^[%a_][%w_.:%-]*", position)
    local other = not name and (text:match("^[%d.]+[eE][+-]?%d+", position) or text:match("^%b[]", position))
    local piece = name or other or text:sub(position, position)
    local is_word = name == "seconds" or name == "min" or name == "max"
    table.insert(pieces, name and not is_word and "[" .. name .. "]" or piece)
    position = position + #piece
  end
  return table.concat(pieces)
end

---@param text string one side of a comparison
---@param expression kperf.Expression gets the names that it needs
---@param seen table<string, true>
---@return fun(row: kperf.Row): number
local function compile_side(text, expression, seen)
  local constant = quantity(text)
  if constant then
    return function()
      return constant
    end
  end
  local ok, names, value = pcall(formula.compile, as_formula(text), function() end)
  if not ok then
    errors.raise("usage", ('cannot understand "%s" in the condition'):format(text), HOW)
  end
  for _, name in ipairs(names) do
    local is_metric = directory.open():metric(name)
    table.insert(seen[name] and {} or is_metric and expression.metrics or expression.events, name)
    seen[name] = true
  end
  return value
end

--- Raises if `dur` is compared with a number that has no unit of time. Zero needs none.
---@param side string
---@param other string
local function require_duration(side, other)
  if side == "dur" and (quantity(other) or 0) ~= 0 and not pcall(units.duration, other, "") then
    local cause = ('"dur" is a length of time, and "%s" has no unit of time'):format(other)
    errors.raise("usage", cause, "add ns, us, ms or s, as in 'dur > 50ms'")
  end
end

---@param text string
---@param expression kperf.Expression
---@param seen table<string, true>
---@return kperf.Condition
local function compile_comparison(text, expression, seen)
  local left, operator, right = text:match("^(.-)%s*([<>]=?)%s*(.+)$")
  if not left then
    left, operator, right = text:match("^(.-)%s+(%a+[sS])%s+([%d.]+%s*%%)$")
    operator = operator and operator:lower()
  end
  local against_usual = operator == "drops" and conditions.drop or operator == "rises" and conditions.rise
  if not (COMPARISONS[operator] or against_usual) or left == "" or right:find("[<>=]") then
    errors.raise("usage", ('"%s" is not one comparison'):format(text), HOW)
  end
  local value = compile_side(left, expression, seen)
  table.insert(expression.values, { text = left, of = value })
  if against_usual then
    return against_usual(value, right)
  end
  require_duration(left, right)
  require_duration(right, left)
  local compare, bound = COMPARISONS[operator], compile_side(right, expression, seen)
  return function(row)
    return compare(value(row), bound(row))
  end
end

--- `and` binds more tightly than `or`.
---@param text string
---@return kperf.Expression
function M.compile(text)
  text = text:gsub("\194\160", " "):gsub("≤", "<="):gsub("≥", ">=")
  local expression, seen, alternatives = { events = {}, metrics = {}, values = {} }, {}, {}
  for i, alternative in ipairs(split(text, "or")) do
    local parts = {}
    for j, comparison in ipairs(split(alternative, "and")) do
      parts[j] = compile_comparison(comparison, expression, seen)
    end
    alternatives[i] = conditions.all(parts)
  end
  if not next(seen) then
    errors.raise("usage", ('the condition "%s" names no event or metric'):format(text), HOW)
  end
  expression.when = conditions.any(alternatives)
  return expression
end

return M
