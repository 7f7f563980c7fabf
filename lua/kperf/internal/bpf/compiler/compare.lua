--- Tests. Each ends the current block, and gives the one where it holds and the one where it does not;
--- one of them is nil if the answer is known.
local binary = require("kperf.internal.bpf.compiler.binary")
local btf = require("kperf.internal.bpf.compiler.btf")
local check = require("kperf.check")
local contract = require("kperf.internal.bpf.contract")
local errors = require("kperf.errors")
local text = require("kperf.internal.bpf.compiler.text")
local values = require("kperf.internal.bpf.compiler.values")

local M = {}

---@param b kperf.bpf.Builder
---@param holds any
---@return kperf.bpf.Block? yes
---@return kperf.bpf.Block? no
local function known(b, holds)
  return holds and b.block or nil, not holds and b.block or nil
end

---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@param selects boolean whether the value itself is wanted, as that of b in `a and b or c`
---@return kperf.bpf.Block? yes
---@return kperf.bpf.Block? no
function M.truth(b, value, selects)
  if value.kind == "boolean" or value.kind == "pointer" then
    return b:branch("ne", value.operand, 0)
  elseif (value.kind == "number" or value.kind == "uint64") and not (value.optional or selects) then
    b:refuse("this tests a number, and in Lua every number is true, even 0", "compare it, as in `x ~= 0`")
  end
  return known(b, not values.is_falsy(value))
end

--- As in LuaJIT's FFI, the name of an enum's constant stands for it beside a value of that enum.
---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@param other kperf.bpf.Value
---@return kperf.bpf.Value
local function enumerated(b, value, other)
  if not (other.enum and type(value.value) == "string") then
    return value
  end
  local constants = b:attempt(btf.resolve, other.enum).constants
  if not constants[value.value] then
    b:attempt(errors.unknown, "constant of " .. other.enum.name, value.value, check.sorted_keys(constants))
  end
  return values.constant(constants[value.value])
end

---@param value kperf.bpf.Value
---@return boolean
local function is_beyond_registers(value)
  return type(value.value) == "number" and not values.is_whole(value.value)
end

--- An untyped -1 is 4294967295 or 2^64 - 1, as the compiler of the probed code pleased.
---@param b kperf.bpf.Builder
local function refuse_sign(b)
  b:refuse(
    "this asks whether a uint64_t is negative, which it never is",
    'give it its type first, as in bpf.cast("int", x) or bpf.cast("long", x)'
  )
end

---@param b kperf.bpf.Builder
---@param test "lt"|"le"
---@param left kperf.bpf.Value
---@param right kperf.bpf.Value
---@return kperf.bpf.Block? yes
---@return kperf.bpf.Block? no
function M.order(b, test, left, right)
  left, right = enumerated(b, left, right), enumerated(b, right, left)
  local role, class = "an operand of a comparison", values.class(left)
  local comparable = values.is_integer(left) and values.is_integer(right)
  if class == "text" and values.class(right) == "text" then
    comparable = left.kind == "constant" and right.kind == "constant"
    if not comparable then
      b:refuse("a probe cannot tell which string comes first", "compare with == or ~=, or sort in the script")
    end
  end
  if comparable and left.kind == "constant" and right.kind == "constant" then
    local first, second = values.alike(left.value, right.value)
    return known(b, first < second or test == "le" and first == second)
  elseif class == "uint64" or values.class(right) == "uint64" then
    if test == "lt" and rawequal(right.value, 0) or test == "le" and rawequal(left.value, 0) then
      refuse_sign(b)
    end
    return b:branch(test, values.integer(b, left, role), values.integer(b, right, role))
  elseif comparable and (is_beyond_registers(left) or is_beyond_registers(right)) then
    local limit = left.value or right.value
    if not (math.abs(limit) < 2 ^ 63) then -- luacheck: ignore 581 (it may be NaN)
      return known(b, (left.value or 0) < (right.value or 0))
    end
    -- x < 1.5 is x < 2, and 1.5 < x is 1 < x.
    return b:branch("slt", left.operand or math.floor(limit), right.operand or math.ceil(limit))
  end
  return b:branch("s" .. test, values.integer(b, left, role), values.integer(b, right, role))
end

---@param b kperf.bpf.Builder
---@param pointer kperf.bpf.Value
---@param other kperf.bpf.Value
---@return kperf.bpf.Block? yes
---@return kperf.bpf.Block? no
local function equal_pointer(b, pointer, other)
  local class = values.class(other)
  if class == "nil" then
    return b:branch("eq", pointer.operand, 0)
  elseif class == "number" then
    b:refuse(
      "this compares a pointer with a number",
      'NULL is nil; bpf.cast("uint64_t", p) gives its address'
    )
  elseif class == "text" then
    b:refuse("this compares a pointer with a string", "read the string first: bpf.str(p) == ...")
  elseif class == "pointer" or class == "uint64" or class == "compound" then
    return b:branch("eq", pointer.operand, values.address(b, other, "an operand of `==`"))
  end
  return known(b, false)
end

local INCOMPARABLE = { quotient = true, stack = true, compound = true, cdata = true }
local BINARY = { bytes = true, ip = true }

---@param b kperf.bpf.Builder
---@param left kperf.bpf.Value
---@param right kperf.bpf.Value
---@return kperf.bpf.Block? yes
---@return kperf.bpf.Block? no
function M.equal(b, left, right)
  local uncalled = contract.builtin_of(left.value) or contract.builtin_of(right.value)
  if
    uncalled
    and type(left.value) ~= type(right.value)
    and values.class(left) ~= "nil"
    and values.class(right) ~= "nil"
  then
    b:refuse(
      ("this compares the function bpf.%s itself"):format(uncalled),
      ("call it: bpf.%s()"):format(uncalled)
    )
  end
  left, right = enumerated(b, left, right), enumerated(b, right, left)
  if left.identity and right.identity then
    return known(b, left.identity == right.identity)
  elseif left.kind == "constant" and right.kind == "constant" then
    local first, second = values.alike(left.value, right.value)
    return known(b, first == second)
  elseif left.kind == "constant" or right.kind == "pointer" or BINARY[right.kind] then
    left, right = right, left
  end
  local class, other = values.class(left), values.class(right)
  local role = "an operand of `==`"
  if class == "pointer" then
    return equal_pointer(b, left, right)
  elseif other ~= "nil" and (INCOMPARABLE[class] or INCOMPARABLE[other]) then
    values.refuse(b, INCOMPARABLE[class] and left or right, role, "a number, a string or a pointer")
  elseif values.is_integer(left) and values.is_integer(right) then
    if class == "number" and is_beyond_registers(right) then
      return known(b, false)
    elseif class == "uint64" and type(right.value) == "number" and right.value < 0 then
      refuse_sign(b)
    end
    return b:branch("eq", left.operand, values.integer(b, right, role))
  elseif class == "ip" and other ~= "nil" or class == "bytes" and (other == "bytes" or other == "text") then
    return binary.equal(b, left, right)
  elseif class == "text" and other == "text" then
    return text.equal(b, left, right)
  elseif class == "boolean" and other == "boolean" then
    return b:branch("eq", left.operand, right.operand or right.value and 1 or 0)
  elseif class == "uint64" and other == "text" then
    b:refuse("this compares a uint64_t with a string", "read the string at that address: bpf.str(p) == ...")
  end
  return known(b, left == right)
end

return M
