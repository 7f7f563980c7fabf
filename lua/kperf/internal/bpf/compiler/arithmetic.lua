--- Lua's arithmetic on 64-bit integers. As in LuaJIT, a uint64_t makes the other operand one too.
local values = require("kperf.internal.bpf.compiler.values")

local M = {}

---@type table<string, fun(left: any, right: any): any>
local FOLDS = {
  ["+"] = function(left, right)
    return left + right
  end,
  ["-"] = function(left, right)
    return left - right
  end,
  ["*"] = function(left, right)
    return left * right
  end,
  ["/"] = function(left, right)
    return left / right
  end,
  ["%"] = function(left, right)
    return left % right
  end,
  ["^"] = function(left, right)
    return left ^ right
  end,
}

local OPS = { ["+"] = "add", ["-"] = "sub", ["*"] = "mul", ["/"] = "div", ["%"] = "mod" }

--- Abandons the firing if it is 0.
---@param b kperf.bpf.Builder
---@param divisor kperf.bpf.Value
---@return kperf.bpf.Operand
local function nonzero(b, divisor)
  local operand = values.integer(b, divisor, "the divisor")
  if type(operand) == "table" then
    b:exit_when("eq", operand, 0, "zero_divisions")
    return operand
  elseif operand == 0 then
    b:exit_when("eq", 0, 0, "zero_divisions")
    return 1
  end
  return operand
end

--- BPF divides only unsigned numbers. For a negative n, floor(n / d) is ~(~n / d).
---@param b kperf.bpf.Builder
---@param left kperf.bpf.Value
---@param right kperf.bpf.Value
---@return kperf.bpf.Value
function M.floor_divide(b, left, right)
  local dividend, divisor = values.integer(b, left, "the dividend"), nonzero(b, right)
  if not values.is_natural(right) then
    local sign = b:op("arsh", divisor, 63)
    dividend, divisor = b:with_sign(dividend, sign), b:with_sign(divisor, sign)
  elseif values.is_natural(left) then
    return values.number(b:op("div", dividend, divisor), true)
  end
  local sign = b:op("arsh", dividend, 63)
  return values.number(b:op("xor", b:op("div", b:op("xor", dividend, sign), divisor), sign))
end

---@param b kperf.bpf.Builder
---@param left kperf.bpf.Value
---@param right kperf.bpf.Value
---@return kperf.bpf.Value
local function floor_modulo(b, left, right)
  local dividend, divisor = left.operand or left.value, right.operand or right.value
  if type(divisor) == "number" and math.frexp(divisor) == 0.5 and divisor <= 2 ^ 53 then
    return values.number(b:op("and", dividend, divisor - 1), true)
  elseif values.is_natural(left) and values.is_natural(right) then
    return values.number(b:op("mod", dividend, nonzero(b, right)), true)
  end
  local whole = b:op("mul", M.floor_divide(b, left, right).operand, divisor)
  return values.number(b:op("sub", dividend, whole), values.is_natural(right))
end

---@param b kperf.bpf.Builder
---@param sign string such as "+"
---@param left kperf.bpf.Value
---@param right kperf.bpf.Value
---@return kperf.bpf.Value
function M.apply(b, sign, left, right)
  if
    left.kind == "constant"
    and right.kind == "constant"
    and values.is_integer(left)
    and values.is_integer(right)
  then
    return values.constant(FOLDS[sign](values.alike(left.value, right.value)))
  elseif sign == "^" then
    b:refuse("a probe cannot work out `^`", "multiply, or shift with bit.lshift")
  end
  local role = ("an operand of `%s`"):format(sign)
  local first, second = values.integer(b, left, role), values.integer(b, right, role)
  local divides = sign == "/" or sign == "%"
  local result
  if values.class(left) == "uint64" or values.class(right) == "uint64" then
    result = values.uint64(b:op(OPS[sign], first, divides and nonzero(b, right) or second))
  elseif divides then
    return sign == "%" and floor_modulo(b, left, right) or { kind = "quotient", left, right }
  else
    result = values.number(b:op(OPS[sign], first, second))
  end
  if sign == "+" or sign == "-" then
    result.unit = left.unit or right.unit
    result.shown = left.shown == "address" and right.shown ~= "address" and "address" or nil
  end
  return result
end

---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@return kperf.bpf.Value
function M.negate(b, value)
  if value.kind == "constant" and values.is_integer(value) then
    return values.constant(-value.value)
  end
  return M.apply(b, "-", values.constant(0), value)
end

return M
