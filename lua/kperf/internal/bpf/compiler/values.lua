--- What the compiler knows of a Lua value: all of it, or its type and where it will be.
local contract = require("kperf.internal.bpf.contract")
local ffi = require("ffi")

--- | kind | is | has |
--- | --- | --- | --- |
--- | constant | any Lua value | `value` |
--- | number, uint64 | a signed or an unsigned integer | `operand` |
--- | boolean | 0 or 1 | `operand` |
--- | pointer | an address, or nil if that is 0 | `operand`, `ctype` of what is there, `space` |
--- | compound | a struct or an array in memory | the same, and `offset` |
--- | quotient | a division that awaits `math.floor` | its two items |
--- | text | a string, filled up with zeros | `buffer`; `size`, the most that it can be |
--- | bytes, ip | raw bytes; an IP address | the same, and for bytes `length` |
--- | record | a table that the probe has built | `items`, `identity` |
--- | stack | | `parts`; `buffer` unless it is the current one |
--- | event | the probe's argument | `fields` |
--- | closure | a function made in the probe | `prototype`, `upvalues` |
--- | builtin | a method | `call` |
--- | fork | one of several, each on a path of its own | `arms` |
---@class kperf.bpf.Value
---@field kind string
---@field value? any
---@field operand? any
---@field natural? boolean it is never negative
---@field shown? kperf.bpf.Kind the kind of column that suits it, if not the usual one
---@field unit? string
---@field is_id? boolean it names something, and is no amount
---@field owner? table the top of the loop that writes its place at each turn
---@field items? table<any, kperf.bpf.Value>
---@field identity? kperf.bpf.Identity
---@field element? kperf.bpf.Value what any index gives, in a record that stands for an array of C
---@field length? kperf.bpf.Operand
---@field enum? kperf.bpf.CType whose names it can be compared with
---@field optional? boolean it is nil or false on another path, so testing it makes sense
---@field ctype? kperf.bpf.CType
---@field space? kperf.bpf.Space
---@field offset? integer
---@field buffer? kperf.bpf.Storage
---@field size? integer
---@field room? integer
---@field parts? kperf.bpf.Kind
---@field unwound? boolean
---@field keeper? kperf.bpf.Object the map that has kept a stack, whose token is then `operand`
---@field fields? kperf.bpf.Fields
---@field prototype? kperf.bpf.Prototype
---@field upvalues? kperf.bpf.Value[]
---@field call? kperf.bpf.Builtin
---@field arms? kperf.bpf.Arm[]
---@field [integer] kperf.bpf.Value

--- A path, and the values that it has as items.
---@class kperf.bpf.Arm
---@field block kperf.bpf.Block
---@field [integer] kperf.bpf.Value

--- Compiles a call. It gives the results, or one fork.
---@alias kperf.bpf.Builtin fun(b: kperf.bpf.Builder, ...: kperf.bpf.Value): kperf.bpf.Value?, kperf.bpf.Value?

local M = {}

---@param value any
---@return kperf.bpf.Value
function M.constant(value)
  return { kind = "constant", value = value }
end

M.NIL, M.TRUE, M.FALSE = M.constant(nil), M.constant(true), M.constant(false)

---@param operand kperf.bpf.Operand
---@param natural? boolean
---@return kperf.bpf.Value
function M.number(operand, natural)
  return { kind = "number", operand = operand, natural = natural }
end

---@param operand kperf.bpf.Operand
---@return kperf.bpf.Value
function M.uint64(operand)
  return { kind = "uint64", operand = operand }
end

---@param arms table[] as kperf.bpf.Arm; those with no block are left out
---@return kperf.bpf.Value
function M.fork(arms)
  local reached = {}
  for _, arm in ipairs(arms) do
    reached[#reached + 1] = arm.block and arm or nil
  end
  return { kind = "fork", arms = reached }
end

--- True on one path and false on the other.
---@param yes? kperf.bpf.Block
---@param no? kperf.bpf.Block
---@return kperf.bpf.Value
function M.verdict(yes, no)
  return M.fork({ { block = yes, M.TRUE }, { block = no, M.FALSE } })
end

---@param value kperf.bpf.Value
---@param changes table
---@return kperf.bpf.Value
function M.with(value, changes)
  for key, item in pairs(value) do
    if changes[key] == nil then
      changes[key] = item
    end
  end
  return changes
end

local CONSTANT_CLASSES = { string = "text", ["function"] = "closure" }

--- Its kind, where a constant counts as what it would be at run time; else its Lua type.
---@param value kperf.bpf.Value
---@return string
function M.class(value)
  if value.kind ~= "constant" then
    return value.kind
  elseif type(value.value) == "cdata" and ffi.istype("uint64_t", value.value) then
    return "uint64"
  end
  return CONSTANT_CLASSES[type(value.value)] or type(value.value)
end

---@param value kperf.bpf.Value
---@return boolean
function M.is_integer(value)
  local class = M.class(value)
  return class == "number" or class == "uint64"
end

---@param value kperf.bpf.Value
---@return boolean
function M.is_falsy(value)
  return value.kind == "constant" and not value.value
end

---@param value kperf.bpf.Value
---@return boolean
function M.is_natural(value)
  return value.natural or type(value.value) == "number" and value.value >= 0
end

--- Whether it is a constant that a register can hold.
---@param number number
---@return boolean
function M.is_whole(number)
  return number % 1 == 0 and number >= -2 ^ 63 and number < 2 ^ 63
end

--- The constants, ready for one operation. Beside a uint64_t, LuaJIT's interpreter takes every
--- negative number for 2^63.
---@param ... any
---@return any ...
function M.alike(...)
  local list, is_wide = { ... }, false
  for i = 1, select("#", ...) do
    is_wide = is_wide or type(list[i]) == "cdata"
  end
  for i = 1, is_wide and select("#", ...) or 0 do
    list[i] = type(list[i]) == "number" and list[i] < 0 and ffi.cast("int64_t", list[i]) or list[i]
  end
  return unpack(list, 1, select("#", ...))
end

local DESCRIPTIONS = {
  ["nil"] = "nil",
  uint64 = "a uint64_t",
  text = "a string",
  compound = "a struct or array",
  record = "a table",
  bytes = "raw bytes",
  ip = "an IP address",
  quotient = "the result of `/`",
  event = "the probe's argument",
  closure = "a function",
  builtin = "a function",
}

---@param value kperf.bpf.Value
---@return string
function M.describe(value)
  local object = contract.object_of(value.value)
  return object and "a bpf." .. object.kind or DESCRIPTIONS[M.class(value)] or "a " .. M.class(value)
end

local REMEDIES = {
  ["nil"] = "test it first, as in `if x then`, or give it a default, as in `(x or 0)`",
  quotient = "a probe has only whole numbers: write math.floor(a / b)",
  pointer = 'bpf.cast("uint64_t", p) gives its address, and bpf.str(p) the string there',
  boolean = "`x and 1 or 0` makes a number of it",
  record = "take one of its fields",
  bytes = "take one with :byte(i), or give them a key or field of their own",
  ip = "give it a key or field of its own",
  compound = "take one of its fields or items",
  event = "take one of its fields",
  cdata = "use a Lua number or a uint64_t",
}

--- Refuses a value of the wrong type.
---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@param role string such as "an operand of `+`"
---@param wanted string such as "a number"
function M.refuse(b, value, role, wanted)
  local class = M.class(value)
  local cause = ("%s %s %s"):format(role, class == "nil" and "may be" or "is", M.describe(value))
  b:refuse(("%s, where a probe needs %s"):format(cause, wanted), REMEDIES[class] or ("give it " .. wanted))
end

--- The register or constant that holds a number or a uint64_t. Anything else is refused.
---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@param role string
---@return kperf.bpf.Operand
function M.integer(b, value, role)
  if not M.is_integer(value) then
    M.refuse(b, value, role, "a number")
  elseif type(value.value) == "number" and not M.is_whole(value.value) then
    b:refuse(
      ("%s is %.14g, and a probe has only whole numbers of 64 bits"):format(role, value.value),
      "scale by whole numbers, as in math.floor(x * 3 / 2)"
    )
  end
  return value.operand or value.value
end

--- The register or constant that holds a pointer, an integer, or the address of a struct or array.
---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@param role string
---@return kperf.bpf.Operand
function M.address(b, value, role)
  if value.kind == "pointer" or value.kind == "compound" then
    return b:op("add", value.operand, value.offset or 0)
  elseif not M.is_integer(value) then
    M.refuse(b, value, role, "an address")
  end
  return M.integer(b, value, role)
end

--- The Lua value of what must be known when the probe is compiled.
---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value?
---@param lua_type string
---@param role string
---@return any
function M.known(b, value, lua_type, role)
  value = value or M.NIL
  if type(value.value) ~= lua_type then
    b:refuse(
      ("%s must be a constant %s, not %s"):format(role, lua_type, M.describe(value)),
      "write it out, or work it out before bpf.on"
    )
  end
  return value.value
end

return M
