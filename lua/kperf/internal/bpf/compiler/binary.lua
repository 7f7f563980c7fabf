--- Raw bytes, IP addresses and byte order. Bytes lie in a buffer as a string does, but have a `length` of
--- their own. An address has 16 bytes, with IPv4 mapped into IPv6 as in RFC 4291, 2.5.5.2.
local btf = require("kperf.internal.bpf.compiler.btf")
local ip = require("kperf.internal.bpf.ip")
local layout = require("kperf.internal.bpf.layout")
local memory = require("kperf.internal.bpf.compiler.memory")
local text = require("kperf.internal.bpf.compiler.text")
local values = require("kperf.internal.bpf.compiler.values")

local M = {}

local MAX_BYTES = 4096
local AF_INET, AF_INET6 = 2, 10
-- In struct sockaddr_in and struct sockaddr_in6.
local SIN_ADDR, SIN6_ADDR, SOCKADDR_IN6_SIZE = 4, 8, 28

---@param bits integer
---@return kperf.bpf.Builtin
local function swapper(bits)
  return function(b, value)
    local operand = values.integer(b, value or values.NIL, "the number in network order")
    local swapped = values.number(b:swap(operand, bits), true)
    swapped.is_id = bits == 16
    return swapped
  end
end
M.ntohs, M.ntohl = swapper(16), swapper(32)

---@type kperf.bpf.Builtin
function M.bytes(b, source, count)
  source = source or values.NIL
  local address = values.address(b, source, "the address of the bytes")
  local is_whole = not count and source.kind == "compound" and source.ctype.size > 0
  local length = is_whole and source.ctype.size
    or values.integer(b, count or values.NIL, "the number of bytes")
  local size = layout.TEXT_SIZE
  if type(length) == "table" then
    local wanted = values.class(count) == "number" and b:at_least_zero(length) or length
    b:when("gt", wanted, size, function()
      b:count_fault("cut_strings")
    end)
    length = b:clamp(wanted, size)
  else
    size = tonumber(length) --[[@as integer]]
    length = size
    if size < 1 or size > MAX_BYTES then
      b:refuse(("a probe cannot read %.0f bytes"):format(size), ("take 1 to %d"):format(MAX_BYTES))
    end
  end
  local buffer = text.buffer(size)
  b:zero(buffer, 0, buffer.size)
  memory.read(b, source.space, "", buffer, length, address)
  return { kind = "bytes", buffer = buffer, size = size, length = length }
end

---@param b kperf.bpf.Builder
---@param address kperf.bpf.Operand in network order, in its low 32 bits
---@return kperf.bpf.Value
local function ipv4(b, address)
  local buffer = text.buffer(ip.SIZE)
  b:store(buffer, 0, 0)
  b:store(buffer, 8, b:op("or", b:op("lsh", address, 32), 0xffff0000))
  return { kind = "ip", buffer = buffer, size = ip.SIZE }
end

---@param b kperf.bpf.Builder
---@param holder kperf.bpf.Value a pointer, a struct or an array
---@param offset integer
---@param size integer 4 or 16
---@return kperf.bpf.Value
local function read_ip(b, holder, offset, size)
  local address = b:op("add", values.address(b, holder, "the address"), offset)
  if size == 4 then
    return ipv4(b, memory.fetch(b, holder.space, address, 0, size))
  end
  local buffer = text.buffer(ip.SIZE)
  memory.read(b, holder.space, "", buffer, ip.SIZE, address)
  return { kind = "ip", buffer = buffer, size = ip.SIZE }
end

--- The address in a struct sockaddr; nil for another family.
---@param b kperf.bpf.Builder
---@param holder kperf.bpf.Value
---@return kperf.bpf.Value
local function of_socket_address(b, holder)
  local family, arms = memory.fetch(b, holder.space, holder.operand, holder.offset or 0, 2), {}
  for i, each in ipairs({ { AF_INET, SIN_ADDR, 4 }, { AF_INET6, SIN6_ADDR, ip.SIZE } }) do
    local _, other = b:branch("eq", family, each[1])
    local value = read_ip(b, holder, each[2], each[3])
    arms[i], b.block = { block = b.block, value }, other
  end
  table.insert(arms, { block = b.block, values.NIL })
  return values.fork(arms)
end

--- The address that a constant string spells.
---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@return kperf.bpf.Value
local function parsed(b, value)
  local buffer = text.buffer(ip.SIZE)
  text.store(b, buffer, 0, ip.SIZE, values.constant(b:attempt(ip.parse, value.value)))
  return { kind = "ip", buffer = buffer, size = ip.SIZE }
end

---@type kperf.bpf.Builtin
function M.ip(b, value)
  value = value or values.NIL
  local ctype = value.ctype and b:attempt(btf.resolve, value.ctype)
  local size = ctype and ctype.size or value.kind == "bytes" and value.length
  if value.kind == "ip" then
    return value
  elseif type(value.value) == "string" then
    return parsed(b, value)
  elseif values.is_integer(value) then
    return ipv4(b, values.integer(b, value, "the address"))
  elseif ctype and (ctype.name:find("sockaddr") or ctype.kind == "array" and size == SOCKADDR_IN6_SIZE) then
    return of_socket_address(b, value)
  elseif size ~= 4 and size ~= ip.SIZE then
    b:refuse(
      ("bpf.ip cannot tell an address from %s"):format(
        ctype and "`" .. ctype.name .. "`" or values.describe(value)
      ),
      "give it a number, a struct sockaddr, something of 4 or 16 bytes, or bpf.bytes(p, 16)"
    )
  elseif ctype then
    return read_ip(b, value, 0, size --[[@as integer]])
  end
  return size == 4 and ipv4(b, b:load(value.buffer, 0)) or { kind = "ip", buffer = value.buffer, size = size }
end

--- Compares bytes or an address with another of its kind, or with a string.
---@param b kperf.bpf.Builder
---@param left kperf.bpf.Value
---@param right kperf.bpf.Value
---@return kperf.bpf.Block? yes
---@return kperf.bpf.Block? no
function M.equal(b, left, right)
  if left.kind == "ip" and right.kind ~= "ip" and type(right.value) ~= "string" then
    values.refuse(b, right, "what an IP address is compared with", "another, or a constant string")
  elseif left.kind == "ip" then
    return b:branch("eq", text.difference(b, left, assert(M.ip(b, right)), ip.SIZE), 0)
  end
  local length = right.buffer and text.length(b, right).operand or #right.value
  local difference = text.difference(b, left, right, math.max(text.size(left), text.size(right)))
  return b:branch("eq", b:op("or", difference, b:op("xor", left.length, length)), 0)
end

return M
