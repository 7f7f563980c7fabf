--- Addresses are `uint64_t` cdata, since a Lua number cannot tell kernel addresses apart.
local bit = require("bit")
local check = require("kperf.check")
local ffi = require("ffi")

local uint64, int64 = ffi.typeof("uint64_t"), ffi.typeof("int64_t")

---@alias kperf.Address ffi.cdata*

local M = {}

--- The bindings make their addresses with this too.
---@param high integer
---@param low integer
---@return kperf.Address
function M.from_halves(high, low)
  return uint64(high) * 2 ^ 32 + low
end

--- The address that a string such as "0xffffffff81000000" stands for; nil for anything else.
---@param text any
---@return kperf.Address?
function M.parse(text)
  local digits = type(text) == "string" and text:match("^%s*0[xX]0*(%x+)%s*$")
  if digits and #digits <= 16 then
    return M.from_halves(tonumber("0" .. digits:sub(1, -9), 16), tonumber(digits:sub(-8), 16))
  end
end

---@param value any
---@return boolean
function M.is_64_bit(value)
  return ffi.istype(uint64, value) or ffi.istype(int64, value)
end

---@param address kperf.Address|integer
---@return string text such as "0xffffffff81000000"
function M.hex(address)
  if not (M.is_64_bit(address) or type(address) == "number" and address % 1 == 0) then
    check.refuse("the argument of kperf.hex", "an address or a whole number", address)
  end
  -- A negative number converts to an unsigned one only by way of a signed one.
  local bits = type(address) == "number" and address < 0 and int64(address) or uint64(address)
  local digits = bit.tohex(bits --[[@as integer]], 16)
  return "0x" .. digits:match("^0*(.+)$")
end

return M
