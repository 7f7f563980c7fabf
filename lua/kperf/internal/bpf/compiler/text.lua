--- Strings in probes. One that is not a constant lies in a buffer of whole words, filled up with zeros,
--- so strings are compared and copied a word at a time.
local ffi = require("ffi")
local layout = require("kperf.internal.bpf.layout")
local values = require("kperf.internal.bpf.compiler.values")

local M = {}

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
local function as_word(bytes)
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
  return value.buffer and b:load(value.buffer, offset) or as_word(value.value:sub(offset + 1, offset + 8))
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
  -- One branch for the whole string spares the verifier a path for each word.
  local difference = b:op("xor", word_at(b, left, 0), word_at(b, right, 0))
  for at = 8, size - 1, 8 do
    difference = b:op("or", difference, b:op("xor", word_at(b, left, at), word_at(b, right, at)))
  end
  return b:branch("eq", difference, 0)
end

--- Counts the bytes that are not 0, eight at a time.
---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@return kperf.bpf.Value
function M.length(b, value)
  local low_bits, ones = as_word(("\127"):rep(8)), as_word(("\1"):rep(8))
  ---@type kperf.bpf.Operand
  local length = 0
  for at = 0, value.size - 1, 8 do
    local word = word_at(b, value, at)
    local top_bits = b:op("or", b:op("add", b:op("and", word, low_bits), low_bits), word)
    local flags = b:op("and", b:op("rsh", top_bits, 7), ones)
    length = b:op("add", b:op("rsh", b:op("mul", flags, ones), 56), length)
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
      local unlike = b:op("xor", bytes_at(b, value, start + at), as_word(wanted))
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

return M
