--- LuaJIT's `bit` library. It works on 32 bits and gives signed results, unless it is given a uint64_t.
local values = require("kperf.internal.bpf.compiler.values")

---@type table<string, kperf.bpf.Builtin>
local M = {}

local ROLE = "an argument of a `bit` function"

---@param b kperf.bpf.Builder
---@param operand kperf.bpf.Operand
---@param is_wide boolean
---@return kperf.bpf.Value
local function result(b, operand, is_wide)
  return is_wide and values.uint64(operand) or values.number(b:narrow(operand, 32, true))
end

for name, op in pairs({ band = "and", bor = "or", bxor = "xor" }) do
  M[name] = function(b, first, ...)
    local operand, is_wide, is_small = nil, false, false
    for _, value in ipairs({ first or values.NIL, ... }) do
      local other = values.integer(b, value, ROLE)
      operand = operand and b:op(op, operand, other) or other
      is_wide = is_wide or values.class(value) == "uint64"
      is_small = is_small or op == "and" and type(other) == "number" and other >= 0 and other < 2 ^ 31
    end
    return is_small and not is_wide and values.number(operand, true) or result(b, operand, is_wide)
  end
end

function M.bnot(b, value)
  return result(b, b:op("xor", values.integer(b, value, ROLE), -1), value.kind == "uint64")
end

function M.tobit(b, value)
  return result(b, values.integer(b, value, ROLE), false)
end

function M.bswap(b, value)
  local is_wide = value.kind == "uint64"
  return result(b, b:swap(values.integer(b, value, ROLE), is_wide and 64 or 32), is_wide)
end

--- By function: the operation, and for a rotation the one that brings back what that pushes out.
local SHIFTS = {
  lshift = { "lsh" },
  rshift = { "rsh" },
  arshift = { "arsh" },
  rol = { "lsh", "rsh" },
  ror = { "rsh", "lsh" },
}

for name, ops in pairs(SHIFTS) do
  M[name] = function(b, value, count)
    value = value or values.NIL
    local is_wide = values.class(value) == "uint64"
    local bits = is_wide and 64 or 32
    local function within(distance)
      return type(distance) == "table" and b:op("and", distance, bits - 1) or tonumber(distance % bits)
    end
    local distance = within(values.integer(b, count or values.NIL, ROLE))
    local operand = b:narrow(b:move({}, values.integer(b, value, ROLE)), bits, name == "arshift")
    local shifted = b:op(ops[1], operand, distance)
    if ops[2] then
      shifted = b:op("or", shifted, b:op(ops[2], operand, within(b:op("sub", bits, distance))))
    end
    return result(b, shifted, is_wide)
  end
end

return M
