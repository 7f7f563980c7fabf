--- Turns a metric's formula into a function of counts.
---
--- A formula has numbers, names, `+ - * /`, `<`, `>`, `min(a, b)`, `max(a, b)` and `a if c else b`.
--- An event whose spec is no plain name goes in brackets: `[task-clock]`. `seconds` is the time
--- counted. Division by zero gives NaN. perf's `&`, `|`, `^` (on truth values) and `d_ratio(a, b)` are
--- parsed into those.
local errors = require("kperf.errors")

local NAN = 0 / 0
local MAX_DEPTH = 180

--- Intel's longest formulas have 30 kB. Operands are counted with names written out.
local MAX_BYTES = 256 * 1024
local MAX_OPERANDS = 50000

--- Trees are walked by recursion, and each term of a sum makes its tree higher.
local MAX_HEIGHT = 4000

--- A number, an event, or an operator with its operands in the list part.
---@class kperf.FormulaNode
---@field height? integer of an operator
---@field number? number
---@field event? string
---@field operator? string
---@field [integer] kperf.FormulaNode

--- Gives a number or another formula for a name. A name for which it gives nil is an event's.
---@alias kperf.FormulaNames fun(name: string): number|string|nil

local OPERATORS = {
  ["+"] = function(a, b)
    return a + b
  end,
  ["-"] = function(a, b)
    return a - b
  end,
  ["*"] = function(a, b)
    return a * b
  end,
  ["/"] = function(a, b)
    return b ~= 0 and a / b or NAN
  end,
  ["<"] = function(a, b)
    return a < b and 1 or a >= b and 0 or NAN
  end,
  [">"] = function(a, b)
    return a > b and 1 or a <= b and 0 or NAN
  end,
  min = function(a, b)
    return a < b and a or a >= b and b or NAN
  end,
  max = function(a, b)
    return a > b and a or a <= b and b or NAN
  end,
  ["if"] = function(condition, a, b)
    return condition ~= condition and NAN or condition ~= 0 and a or b
  end,
}

local PRECEDENCE =
  { ["|"] = 1, ["^"] = 2, ["&"] = 3, ["<"] = 4, [">"] = 4, ["+"] = 5, ["-"] = 5, ["*"] = 6, ["/"] = 6 }
local FUNCTIONS = { min = "min", max = "max", d_ratio = "/" }
local FALSE, TRUE = { number = 0 }, { number = 1 }
local TOKENS = { "^%[[^][]*%]", "^[%d.]+[eE][+-]?%d+", "^[%d.]+", "^[%a_][%w_.]*", "^%S" }

---@param text string
---@return string[]
local function tokenize(text)
  local tokens = {}
  local position = text:find("%S")
  while position do
    for _, pattern in ipairs(TOKENS) do
      local token = text:match(pattern, position)
      if token then
        tokens[#tokens + 1] = token
        position = text:find("%S", position + #token)
        break
      end
    end
  end
  return tokens
end

---@param text string
---@param names kperf.FormulaNames
---@param depth integer
---@param tally { operands: integer } of the whole formula
---@return kperf.FormulaNode
local function parse(text, names, depth, tally)
  local function fail(problem)
    errors.raise("format", ('the formula "%s" %s'):format(text:sub(1, 200), problem))
  end

  if #text > MAX_BYTES then
    fail("is too long")
  end
  local tokens, next_token = tokenize(text), 1
  local expression

  local function accept(token)
    local found = tokens[next_token] == token
    next_token = next_token + (found and 1 or 0)
    return found
  end

  local function expect(token)
    if not accept(token) then
      local found = tokens[next_token]
      fail(
        ("needs %s %s"):format(token or "an operator", found and 'before "' .. found .. '"' or "at its end")
      )
    end
  end

  ---@param node kperf.FormulaNode
  ---@return kperf.FormulaNode
  local function operation(node)
    -- A choice that is already made must not ask for the events of its other side.
    if node.operator == "if" and node[1].number then
      return node[1].number ~= 0 and node[2] or node[3]
    elseif (node.operator == "<" or node.operator == ">") and node[1].number and node[2].number then
      return { number = OPERATORS[node.operator](node[1].number, node[2].number) }
    end
    for _, child in ipairs(node) do
      node.height = math.max(node.height or 0, (child.height or 0) + 1)
    end
    if node.height >= MAX_HEIGHT then
      fail("is too long")
    end
    return node
  end

  ---@param left kperf.FormulaNode
  ---@param operator string
  ---@param right kperf.FormulaNode
  ---@return kperf.FormulaNode
  local function combine(left, operator, right)
    local function choice(condition, yes, no)
      return operation({ condition, yes, no, operator = "if" })
    end
    if operator == "|" then
      return choice(left, TRUE, choice(right, TRUE, FALSE))
    elseif operator == "&" then
      return choice(left, choice(right, TRUE, FALSE), FALSE)
    elseif operator == "^" then
      local a, b = choice(left, TRUE, FALSE), choice(right, TRUE, FALSE)
      return a.number and b.number and (a == b and FALSE or TRUE)
        or choice(operation({ a, b, operator = "-" }), TRUE, FALSE)
    end
    return operation({ left, right, operator = operator })
  end

  ---@param rule fun(): kperf.FormulaNode
  ---@return kperf.FormulaNode
  local function descend(rule)
    depth = depth + 1
    if depth > MAX_DEPTH then
      fail("is nested too deeply, or refers to itself")
    end
    local node = rule()
    depth = depth - 1
    return node
  end

  local function operand()
    local token = tokens[next_token] or ""
    tally.operands = tally.operands + 1
    if token == "" then
      fail("ends too early")
    elseif tally.operands > MAX_OPERANDS then
      fail("is too long")
    end
    next_token = next_token + 1
    if token == "(" then
      local inner = descend(expression)
      expect(")")
      return inner
    elseif token == "-" then
      return operation({ { number = 0 }, descend(operand), operator = "-" })
    elseif FUNCTIONS[token] and accept("(") then
      local first = descend(expression)
      expect(",")
      local second = descend(expression)
      expect(")")
      return operation({ first, second, operator = FUNCTIONS[token] })
    elseif token:find("^[%d.]") then
      return { number = tonumber(token) or fail("has a bad number, " .. token) }
    elseif token:find("^%[.") then
      return { event = token:sub(2, -2) }
    elseif not token:find("^[%a_]") then
      fail(('has a stray "%s"'):format(token))
    end
    local meaning = names(token)
    if type(meaning) == "string" then
      return parse(meaning, names, depth + 1, tally)
    end
    return meaning and { number = meaning }
      or token == "seconds" and { operator = token }
      or { event = token }
  end

  local function binary(above)
    local left = operand()
    while (PRECEDENCE[tokens[next_token]] or 0) > above do
      local operator = tokens[next_token]
      next_token = next_token + 1
      left = combine(left, operator, binary(PRECEDENCE[operator]))
    end
    return left
  end

  function expression()
    local value = binary(0)
    if accept("if") then
      local condition = binary(0)
      expect("else")
      value = operation({ condition, value, descend(expression), operator = "if" })
    end
    return value
  end

  local tree = descend(expression)
  expect(nil)
  return tree
end

---@param node kperf.FormulaNode
---@param counts table<string, number>
---@return number
local function evaluate(node, counts)
  if node.number then
    return node.number
  elseif node.event then
    return counts[node.event] or NAN
  elseif node.operator == "seconds" then
    return (counts.dur or NAN) / 1e9
  end
  local third = node[3] and evaluate(node[3], counts)
  return OPERATORS[node.operator](evaluate(node[1], counts), evaluate(node[2], counts), third)
end

--- `node` as a formula, in brackets if it binds no tighter than `above`.
---@param node kperf.FormulaNode
---@param numbers table<string, integer> by event
---@param above integer
---@return string
local function unparse(node, numbers, above)
  local operator = node.operator
  if node.number then
    return (node.number < 0 and "(%.17g)" or "%.17g"):format(node.number)
  elseif node.event then
    return ("[%d]"):format(numbers[node.event])
  elseif operator == "seconds" then
    return "([1] / 1e9)"
  end
  local own = PRECEDENCE[operator]
  local first, second = unparse(node[1], numbers, own and own - 1 or 0), unparse(node[2], numbers, own or 0)
  if operator == "if" then
    return ("(%s if %s else %s)"):format(second, first, unparse(node[3], numbers, 0))
  elseif not own then
    return ("%s(%s, %s)"):format(operator, first, second)
  end
  return (own <= above and "(%s %s %s)" or "%s %s %s"):format(first, operator, second)
end

--- By the function that each was compiled to.
---@type table<function, kperf.FormulaNode>
local trees = setmetatable({}, { __mode = "k" })

local M = {}

---@param text string
---@param names kperf.FormulaNames
---@return string[] events in order of first use
---@return fun(counts: table<string, number>): number value takes counts by event, and `dur`
function M.compile(text, names)
  local tree = parse(text, names, 0, { operands = 0 })
  local events, seen = {}, {}
  local function collect(node)
    if node.event and not seen[node.event] then
      seen[node.event] = true
      events[#events + 1] = node.event
    end
    for _, child in ipairs(node) do
      collect(child)
    end
  end
  collect(tree)
  local function value(counts)
    return evaluate(tree, counts)
  end
  trees[value] = tree
  return events, value
end

--- A formula that stands alone, for a file: `[1]` is `dur`, and `[2]` the first of `events`.
---@param value function
---@param events string[]
---@return string? formula nil unless `value` came from `compile`
function M.portable(value, events)
  local numbers = {}
  for i, event in ipairs(events) do
    numbers[event] = i + 1
  end
  return trees[value] and unparse(trees[value], numbers, 0)
end

return M
