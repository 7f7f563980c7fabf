--- Strings in probes. One that is not a constant lies in a buffer of whole words, filled up with zeros,
--- so strings are compared and copied a word at a time.
local ffi = require("ffi")
local layout = require("kperf.internal.bpf.layout")
local values = require("kperf.internal.bpf.compiler.values")

local M = {}

--- Where a string that is joined of others is cut, unless one of those alone can be longer.
M.MAX_JOINED = 1024

---@param size integer
---@return integer
local function in_words(size)
  return math.max(math.ceil(size / 8), 1) * 8
end

---@param size integer
---@return kperf.bpf.Storage
function M.buffer(size)
  return { size = in_words(size) }
end

--- The most bytes that it can have.
---@param value kperf.bpf.Value
---@return integer
function M.size(value)
  return value.size or #value.value
end

--- What a key should have for it and, if it is a script's own, for others like it.
---@param value kperf.bpf.Value
---@return integer
function M.room(value)
  return math.max(M.size(value), value.room or value.kind == "constant" and layout.LABEL_SIZE or 0)
end

---@param bytes string at most 8
---@return ffi.cdata*
function M.word(bytes)
  local word = ffi.new("int64_t[1]")
  ffi.copy(word, bytes, #bytes)
  return word[0]
end

---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@param offset integer
---@return kperf.bpf.Operand
local function word_at(b, value, offset)
  if offset >= M.size(value) then
    return 0
  end
  return value.buffer and b:load(value.buffer, offset) or M.word(value.value:sub(offset + 1, offset + 8))
end

--- Fills `size` bytes with a string that fits them.
---@param b kperf.bpf.Builder
---@param base kperf.bpf.Operand
---@param offset integer
---@param size integer
---@param value kperf.bpf.Value
function M.store(b, base, offset, size, value)
  for at = 0, size - 8, 8 do
    b:store(base, offset + at, word_at(b, value, at))
  end
end

--- A number that is 0 if their first `size` bytes are the same. One branch on it spares the verifier a path
--- for each word.
---@param b kperf.bpf.Builder
---@param left kperf.bpf.Value not a constant
---@param right kperf.bpf.Value
---@param size integer
---@return kperf.bpf.Operand
function M.difference(b, left, right, size)
  local difference = b:op("xor", word_at(b, left, 0), word_at(b, right, 0))
  for at = 8, size - 1, 8 do
    difference = b:op("or", difference, b:op("xor", word_at(b, left, at), word_at(b, right, at)))
  end
  return difference
end

---@param b kperf.bpf.Builder
---@param left kperf.bpf.Value not a constant
---@param right kperf.bpf.Value
---@return kperf.bpf.Block? yes
---@return kperf.bpf.Block? no
function M.equal(b, left, right)
  local size = math.max(M.size(left), M.size(right))
  if right.kind == "constant" then
    if #right.value > left.size or right.value:find("%z") then
      return nil, b.block
    end
    size = math.min(size, #right.value + 1)
  end
  return b:branch("eq", M.difference(b, left, right, size), 0)
end

--- A word with 1 in each byte where `word` has not 0.
---@param b kperf.bpf.Builder
---@param word kperf.bpf.Operand
---@return kperf.bpf.Operand
function M.nonzero_bytes(b, word)
  local low_bits = M.word(("\127"):rep(8))
  local top_bits = b:op("or", b:op("add", b:op("and", word, low_bits), low_bits), word)
  return b:op("and", b:op("rsh", top_bits, 7), M.word(("\1"):rep(8)))
end

--- Counts the bytes that are not 0, eight at a time.
---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@return kperf.bpf.Value
function M.length(b, value)
  local length = value.length or 0
  for at = 0, value.length and -1 or value.size - 1, 8 do
    local flags = M.nonzero_bytes(b, word_at(b, value, at))
    length = b:op("add", b:op("rsh", b:op("mul", flags, M.word(("\1"):rep(8))), 56), length)
  end
  return values.number(b:move({}, length), true)
end

--- Its eight bytes from any offset on.
---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@param offset integer
---@return kperf.bpf.Operand
local function bytes_at(b, value, offset)
  local shift = offset % 8
  local word = b:op("rsh", word_at(b, value, offset - shift), 8 * shift)
  return shift == 0 and word
    or b:op("or", word, b:op("lsh", word_at(b, value, offset - shift + 8), 64 - 8 * shift))
end

--- Looks for the first place of `bytes`, which may end with the zero byte that ends the string. It has
--- one branch, whatever the string's size.
---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value not a constant
---@param bytes string
---@return kperf.bpf.Operand offset
---@return kperf.bpf.Block? found
---@return kperf.bpf.Block? absent
function M.search(b, value, bytes)
  ---@type kperf.bpf.Operand, kperf.bpf.Operand
  local offset, is_absent = 0, 1
  for start = 0, value.size - #bytes:match("^%Z*") do
    ---@type kperf.bpf.Operand
    local difference = 0
    for at = 0, #bytes - 1, 8 do
      local wanted = bytes:sub(at + 1, at + 8)
      local unlike = b:op("xor", bytes_at(b, value, start + at), M.word(wanted))
      difference = b:op("or", b:op("lsh", unlike, 64 - 8 * #wanted), difference)
    end
    local differs = b:op("rsh", b:op("or", b:op("sub", 0, difference), difference), 63)
    is_absent = b:op("and", differs, is_absent)
    offset = b:op("add", is_absent, offset)
  end
  return offset, b:branch("eq", b:move({}, is_absent), 0)
end

--- Its bytes from `first` to `last`, which count from 1.
---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@param first integer
---@param last integer
---@return kperf.bpf.Value
function M.part(b, value, first, last)
  local size = math.min(last, value.size) - first + 1
  if size <= 0 then
    return values.constant("")
  end
  local buffer = M.buffer(size)
  for at = 0, size - 1, 8 do
    local word = bytes_at(b, value, first - 1 + at)
    b:store(buffer, at, size - at < 8 and b:narrow(word, 8 * (size - at)) or word)
  end
  return { kind = "text", buffer = buffer, size = size }
end

--- The offset of a position, which counts from 1, or from the end if it is negative.
---@param b kperf.bpf.Builder
---@param position kperf.bpf.Operand
---@param length kperf.bpf.Operand
---@return kperf.bpf.Operand
local function offset_of(b, position, length)
  local wrapped = b:op("and", b:op("arsh", position, 63), b:op("add", length, 1))
  return b:op("sub", b:op("add", wrapped, position), 1)
end

--- As `part`, for raw bytes too, and for any positions that `string.sub` takes.
---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@param first kperf.bpf.Operand
---@param last kperf.bpf.Operand
---@return kperf.bpf.Value
function M.slice(b, value, first, last)
  local length, buffer = M.length(b, value).operand, M.buffer(value.size)
  local start = b:at_least_zero(offset_of(b, first, length))
  local beyond = b:at_least_zero(b:op("sub", length, b:op("add", offset_of(b, last, length), 1)))
  local count = b:at_least_zero(b:op("sub", b:op("sub", length, beyond), start))
  b:zero(buffer, 0, buffer.size)
  local from = b:op("add", b:address(value.buffer, 0), b:clamp(start, value.size))
  b:call("probe_read_kernel", b:address(buffer, 0), b:clamp(count, value.size), from)
  return { kind = value.kind, buffer = buffer, size = value.size, length = value.length and count }
end

--- What `string.byte` gives for any position: a number, or nothing.
---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@param position kperf.bpf.Operand
---@param is_natural boolean whether that is known not to be negative
---@return kperf.bpf.Value
function M.byte(b, value, position, is_natural)
  local length = (value.length or not is_natural) and M.length(b, value).operand
  local offset = length and offset_of(b, position, length) or b:op("sub", position, 1)
  local absent = { (select(2, b:branch("lt", offset, length or value.size))) }
  local byte = b:load(b:op("add", b:address(value.buffer, 0), b:clamp(offset, value.size - 1)), 0, 1)
  absent[2] = not length and select(2, b:branch("ne", byte, 0)) or nil
  local present = b.block
  return values.fork({ { block = present, values.number(byte, true) }, { block = b:join(absent) } })
end

--- A constant string in a buffer.
---@param b kperf.bpf.Builder
---@param known string
---@return kperf.bpf.Value
function M.placed(b, known)
  local buffer, is_raw = M.buffer(#known), known:find("%z")
  M.store(b, buffer, 0, buffer.size, values.constant(known))
  return {
    kind = is_raw and "bytes" or "text",
    buffer = buffer,
    size = math.max(#known, 1),
    length = is_raw and #known,
  }
end

return M
