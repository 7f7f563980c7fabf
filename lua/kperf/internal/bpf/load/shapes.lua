--- The C types of an object's BTF, and values of them as Lua values and as columns.
local address = require("kperf.internal.address")
local bit = require("bit")
local check = require("kperf.check")
local errors = require("kperf.errors")
local ffi = require("ffi")

---@class kperf.bpf.Shape
---@field kind "signed"|"unsigned"|"bool"|"address"|"name"|"text"|"list"|"record"
---@field size integer
---@field names? table<integer, string> of an enum
---@field members? kperf.bpf.Member[] an array's are named by number, from 1

---@class kperf.bpf.Member
---@field name string|integer
---@field offset integer
---@field shape kperf.bpf.Shape
---@field shift? integer of a bit field, within the `shape.size` bytes at `offset`
---@field bits? integer

local M = {}

local MAX_DEPTH, MAX_ITEMS = 32, 65536
local NUMBER_SIZES = { [1] = true, [2] = true, [4] = true, [8] = true }

---@param item kperf.bpf.Shape
---@param count integer
---@return kperf.bpf.Shape
local function list_of(item, count)
  local members = {}
  for i = 1, math.min(count, MAX_ITEMS) do
    members[i] = { name = i, offset = (i - 1) * item.size, shape = item }
  end
  return { kind = "list", size = item.size * count, members = members }
end

--- What is assumed where BTF says nothing.
---@param size integer
---@return kperf.bpf.Shape
function M.of_size(size)
  return NUMBER_SIZES[size] and { kind = "unsigned", size = size } or list_of(M.of_size(1), size)
end

---@param types kperf.native.Types
---@param record kperf.native.BtfType
---@param depth integer
---@return kperf.bpf.Member[]
local function members_of(types, record, depth)
  local members = {}
  for _, part in ipairs(record) do
    local shape = M.of(types, part.type, depth + 1)
    local member = { name = part.name, offset = math.floor(part.bit_offset / 8), shape = shape }
    if part.bits > 0 then
      member.offset = math.max(math.min(member.offset, record.size - shape.size), 0)
      member.shift, member.bits = part.bit_offset - 8 * member.offset, part.bits
    end
    for _, inner in ipairs(part.name == "" and shape.members or {}) do
      table.insert(members, setmetatable({ offset = member.offset + inner.offset }, { __index = inner }))
    end
    members[#members + 1] = part.name ~= "" and member or nil
  end
  return members
end

---@param types kperf.native.Types
---@param id integer
---@param depth? integer
---@return kperf.bpf.Shape
function M.of(types, id, depth)
  depth = depth or 0
  local described = types.describe(id)
  local kind, size = described.kind, described.size
  if depth > MAX_DEPTH then
    errors.raise("format", "the object's types are nested too deeply", "compile it again")
  elseif kind == "typedef" or kind == "qualifier" then
    return M.of(types, described.type, depth + 1)
  elseif kind == "struct" or kind == "union" then
    return { kind = "record", size = size, members = members_of(types, described, depth) }
  elseif kind == "array" then
    local item = M.of(types, described.type, depth + 1)
    local is_text = item.size == 1 and item.kind == "signed"
    return is_text and { kind = "text", size = size } or list_of(item, described.count)
  elseif kind == "pointer" then
    return { kind = "address", size = 8 }
  elseif kind == "enum" and NUMBER_SIZES[size] then
    local names = {}
    for _, constant in ipairs(described) do
      names[constant.value] = names[constant.value] or constant.name
    end
    return { kind = "name", size = size, names = names }
  elseif kind == "int" and NUMBER_SIZES[size] then
    local is_signed = described.signed or described.name == "char"
    return { kind = described.name == "_Bool" and "bool" or is_signed and "signed" or "unsigned", size = size }
  end
  return M.of_size(size)
end

local word = ffi.new("uint64_t[1]")

--- The value of a number's bits, which lie `member.shift` from the low end of `raw`.
---@param member kperf.bpf.Member|{ shape: kperf.bpf.Shape }
---@param raw ffi.cdata*|number
---@return any
function M.number(member, raw)
  local kind, bits = member.shape.kind, member.bits or (8 * member.shape.size)
  local high = bit.lshift(ffi.cast("uint64_t", raw) --[[@as integer]], 64 - bits - (member.shift or 0))
  local is_signed = kind == "signed" or kind == "name" and not member.bits
  local value = is_signed and bit.arshift(ffi.cast("int64_t", high) --[[@as integer]], 64 - bits)
    or bit.rshift(high, 64 - bits)
  if kind == "bool" then
    return value ~= 0
  elseif kind == "name" then
    return member.shape.names[tonumber(value)] or tostring(tonumber(value))
  end
  return (kind == "address" or value > 2 ^ 53 or is_signed and value < -2 ^ 53) and value or tonumber(value)
end

--- A member of what lies at `offset` of `bytes`. A struct or an array is a table.
---@param member kperf.bpf.Member|{ shape: kperf.bpf.Shape }
---@param bytes string
---@param offset integer from 0
---@return any
function M.decode(member, bytes, offset)
  local shape = member.shape
  offset = offset + (member.offset or 0)
  if shape.members then
    local value = {}
    for _, inner in ipairs(shape.members) do
      value[inner.name] = M.decode(inner, bytes, offset)
    end
    return value
  end
  local own = bytes:sub(offset + 1, offset + shape.size)
  if shape.kind == "text" then
    return own:match("^%Z*")
  end
  word[0] = 0
  ffi.copy(word, own, #own)
  return M.number(member, word[0])
end

---@param member kperf.bpf.Member|{ shape: kperf.bpf.Shape }
---@param value any
---@param what string
---@return ffi.cdata* bits
local function to_bits(member, value, what)
  local shape = member.shape
  for number, name in pairs(shape.names or {}) do
    value = value == name and number or value
  end
  value = type(value) == "boolean" and (value and 1 or 0) or value
  local bits = member.bits or (8 * shape.size)
  local fits = address.is_64_bit(value) and bits == 64
    or (type(value) == "number" or address.is_64_bit(value))
      and value % 1 == 0
      and tonumber(value) >= -2 ^ (bits - 1)
      and tonumber(value) < 2 ^ (shape.kind == "signed" and bits - 1 or bits)
  if not fits then
    check.refuse(what, ("a whole number that fits %d bits"):format(bits), value)
  end
  return ffi.cast("uint64_t", type(value) == "number" and value < 0 and ffi.cast("int64_t", value) or value)
end

---@param member kperf.bpf.Member|{ shape: kperf.bpf.Shape }
---@param value any
---@param into ffi.cdata* zeroed bytes
---@param size integer of those
---@param what string
local function store(member, value, into, size, what)
  local shape, offset = member.shape, member.offset or 0
  if offset + shape.size > size then
    errors.raise("format", ("%s lies outside its type"):format(what), "compile the object again")
  elseif shape.members then
    local by_name, names = {}, {}
    for i, inner in ipairs(shape.members) do
      by_name[inner.name], names[i] = inner, tostring(inner.name)
    end
    for name, part in pairs(check.table(value, what)) do
      if not by_name[name] then
        errors.unknown("member of " .. what, name, names)
      end
      store(by_name[name], part, into + offset, shape.size, ('"%s" of %s'):format(name, what))
    end
  elseif shape.kind == "text" then
    if #check.string(value, what) > shape.size then
      check.refuse(what, ("at most %d bytes long"):format(shape.size), value)
    end
    ffi.copy(into + offset, value, #value)
  else
    local spare = 64 - (member.bits or 64)
    local bits = bit.lshift(to_bits(member, value, what) --[[@as integer]], spare)
    ffi.copy(word, into + offset, shape.size)
    word[0] = bit.bor(word[0], bit.rshift(bits, spare - (member.shift or 0)))
    ffi.copy(into + offset, word, shape.size)
  end
end

--- Members that are not given are zero.
---@param shape kperf.bpf.Shape
---@param value any
---@param what string
---@return string
function M.encode(shape, value, what)
  local bytes = ffi.new("char[?]", shape.size)
  store({ shape = shape }, value, bytes, shape.size, what)
  return ffi.string(bytes, shape.size)
end

--- Appends the numbers and strings of a type as members, with names such as "addr.port" or "slots.3".
---@param member kperf.bpf.Member its name is left out of those of a struct's members if it is ""
---@param into kperf.bpf.Member[]
---@return kperf.bpf.Member[] into
function M.flatten(member, into)
  for _, inner in ipairs(member.shape.members or {}) do
    local name = member.name == "" and tostring(inner.name) or member.name .. "." .. inner.name
    M.flatten(setmetatable({ name = name, offset = member.offset + inner.offset }, { __index = inner }), into)
  end
  into[#into + 1] = not member.shape.members and member or nil
  return into
end

return M
