--- `..`, `tostring` and `string.format` at run time. Each operand becomes a piece of text, and the pieces
--- are copied one behind the other. Digits are worked out eight at a time, without a branch.
local text = require("kperf.internal.bpf.compiler.text")
local values = require("kperf.internal.bpf.compiler.values")

--- A string, or the end of one.
---@class kperf.bpf.Piece
---@field text kperf.bpf.Value
---@field start? kperf.bpf.Operand the offset of its first byte, within bounds that the verifier knows
---@field size? integer the most that it can have from there

local M = {}

local ONES = text.word(("\1"):rep(8))

--- The digits of a number below 10^8, a byte each and the first lowest. Each step halves every lane,
--- and divides by multiplying.
---@param b kperf.bpf.Builder
---@param number kperf.bpf.Operand
---@return kperf.bpf.Operand
local function eight_digits(b, number)
  for _, step in ipairs({
    { divisor = 10000, factor = 109951163, shift = 40, lane = "\255\255\0\0\0\0\0\0" },
    { divisor = 100, factor = 10486, shift = 20, lane = "\127\0\0\0" },
    { divisor = 10, factor = 103, shift = 10, lane = "\15\0" },
  }) do
    local mask = text.word(step.lane:rep(8 / #step.lane))
    local high = b:op("and", b:op("rsh", b:op("mul", number, step.factor), step.shift), mask)
    local low = b:op("sub", number, b:op("mul", high, step.divisor))
    number = b:op("or", b:op("lsh", low, 4 * #step.lane), high)
  end
  return number
end

--- The same for the hexadecimal digits of a number below 2^32.
---@param b kperf.bpf.Builder
---@param number kperf.bpf.Operand
---@return kperf.bpf.Operand
local function eight_nibbles(b, number)
  for _, lane in ipairs({ "\255\255\0\0", "\255\0", "\15" }) do
    number = b:op("and", b:op("or", b:op("lsh", number, 4 * #lane), number), text.word(lane:rep(8 / #lane)))
  end
  return b:swap(number, 64)
end

--- The digits of an unsigned number, less its leading zeros.
---@param b kperf.bpf.Builder
---@param number kperf.bpf.Operand
---@param letter? string the digit for ten, in hexadecimal
---@return kperf.bpf.Piece
local function digits(b, number, letter)
  local words
  if letter then
    words = { eight_nibbles(b, b:op("rsh", number, 32)), eight_nibbles(b, b:narrow(number, 32)) }
  else
    local upper = b:op("div", number, 1e8)
    local top = b:op("div", upper, 1e8)
    words = { top, b:op("sub", upper, b:op("mul", top, 1e8)), b:op("sub", number, b:op("mul", upper, 1e8)) }
    for i, chunk in ipairs(words) do
      words[i] = eight_digits(b, chunk)
    end
  end
  local buffer, zeros = text.buffer(8 * #words + 1), nil
  for i = #words, 1, -1 do
    local word = words[i]
    local characters = b:op("add", word, ONES * 48)
    if letter then
      local are_letters = b:op("and", b:op("rsh", b:op("add", word, ONES * 6), 4), ONES)
      characters = b:op("add", b:op("mul", are_letters, letter:byte() - 58), characters)
    end
    b:store(buffer, 8 * (i - 1), characters)
    -- The last digit stays, even if it is 0.
    word = zeros and word or b:op("or", word, 2 ^ 56)
    local below = b:op("and", b:op("sub", word, 1), b:op("xor", word, -1))
    local own = b:op("rsh", b:op("mul", b:op("and", b:op("rsh", below, 7), ONES), ONES), 56)
    zeros = zeros and b:op("add", b:op("mul", b:op("rsh", own, 3), zeros), own) or own
  end
  -- A zero byte ends them.
  b:store(buffer, 8 * #words, 0)
  local all = { kind = "text", buffer = buffer, size = 8 * #words }
  return { text = all, start = b:op("and", zeros, 31), size = letter and 16 or 20 }
end

---@param b kperf.bpf.Builder
---@param word kperf.bpf.Operand
---@param size integer
---@return kperf.bpf.Piece
local function short(b, word, size)
  local buffer = text.buffer(size)
  b:store(buffer, 0, word)
  return { text = { kind = "text", buffer = buffer, size = size } }
end

---@param b kperf.bpf.Builder
---@param operand kperf.bpf.Operand
---@param is_natural boolean
---@return kperf.bpf.Piece[] pieces its sign, if it may have one, and its digits
local function decimal(b, operand, is_natural)
  if is_natural then
    return { digits(b, operand) }
  end
  local sign = b:op("arsh", operand, 63)
  return { short(b, b:op("and", sign, ("-"):byte()), 1), digits(b, b:with_sign(operand, sign)) }
end

---@param known string
---@return kperf.bpf.Piece
local function literal(known)
  return { text = values.constant(known) }
end

---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@param role string
---@return kperf.bpf.Piece[]
local function pieces_of(b, value, role)
  if value.kind == "constant" and (type(value.value) == "string" or type(value.value) == "number") then
    return { literal(tostring(value.value)) }
  elseif value.kind == "text" then
    return { { text = value } }
  elseif not values.is_integer(value) then
    values.refuse(b, value, role, "a string or a number")
  end
  local operand = value.operand or b:move({}, value.value)
  return decimal(b, operand, values.class(value) == "uint64" or values.is_natural(value))
end

---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@return kperf.bpf.Piece[]
local function as_tostring(b, value)
  if value.kind == "constant" then
    return { literal(tostring(value.value)) }
  elseif value.kind == "boolean" then
    local yes, no = text.word("true"), text.word("false")
    return { short(b, b:op("add", b:op("mul", value.operand, yes - no), no), 5) }
  end
  local pieces = pieces_of(b, value, "what is made a string")
  pieces[#pieces + 1] = value.kind == "uint64" and literal("ULL") or nil
  return pieces
end

---@param list kperf.bpf.Piece[]
---@param pieces kperf.bpf.Piece[]
local function extend(list, pieces)
  for _, piece in ipairs(pieces) do
    local last = list[#list]
    if last and not (last.start or piece.start or last.text.buffer or piece.text.buffer) then
      list[#list] = literal(last.text.value .. piece.text.value)
    elseif piece.text.value ~= "" or not last then
      list[#list + 1] = piece
    end
  end
end

---@param piece kperf.bpf.Piece
---@return integer
local function size_of(piece)
  return piece.size or text.size(piece.text)
end

--- Copies a piece to `offset` in `buffer`, and gives its length.
---@param b kperf.bpf.Builder
---@param buffer kperf.bpf.Storage
---@param offset kperf.bpf.Operand
---@param piece kperf.bpf.Piece
---@return kperf.bpf.Operand
local function copy(b, buffer, offset, piece)
  local source = piece.text.buffer
  if not source then
    source = text.buffer(text.size(piece.text) + 1)
    text.store(b, source, 0, source.size, piece.text)
  end
  local to, from =
    b:op("add", b:address(buffer, 0), offset), b:op("add", b:address(source, 0), piece.start or 0)
  return b:op("sub", b:call("probe_read_kernel_str", to, size_of(piece) + 1, from), 1)
end

-- Up to here, a string is measured faster than a helper is called.
local MAX_MEASURED = 32

---@param b kperf.bpf.Builder
---@param pieces kperf.bpf.Piece[]
---@return kperf.bpf.Value
local function join(b, pieces)
  local first, most, widest = pieces[1], 0, 0
  if #pieces == 1 and not first.start then
    return first.text
  end
  for _, piece in ipairs(pieces) do
    if not piece.text.buffer and piece.text.value:find("%z") then
      b:refuse("this joins a string that has a zero byte", "a probe's strings end at the first")
    end
    most, widest = most + size_of(piece), math.max(widest, size_of(piece))
  end
  local size = math.min(most, math.max(text.MAX_JOINED, text.buffer(widest).size))
  -- A piece is copied whole, even where it begins at the limit.
  local buffer = text.buffer(math.min(most, size + widest) + 1)
  local is_placed = not first.start and (not first.text.buffer or size_of(first) <= MAX_MEASURED)
  text.store(
    b,
    buffer,
    0,
    size < most and size or buffer.size --[[@as integer]],
    is_placed and first.text or values.constant("")
  )
  ---@type kperf.bpf.Operand
  local length = 0
  local reach = 0
  for nth, piece in ipairs(pieces) do
    if nth == 1 and is_placed then
      length = piece.text.buffer and text.length(b, piece.text).operand or size_of(piece)
    else
      local offset = type(length) == "table" and b:clamp(length, math.min(reach, size)) or length
      length = b:op("add", copy(b, buffer, offset, piece), length)
    end
    reach = reach + size_of(piece)
  end
  if size < most then
    b:when("gt", length, size, function()
      b:count_fault("cut_strings")
    end)
  end
  return { kind = "text", buffer = buffer, size = size }
end

---@param b kperf.bpf.Builder
---@param operands kperf.bpf.Value[]
---@return kperf.bpf.Value
function M.concatenate(b, operands)
  local pieces = {}
  for _, operand in ipairs(operands) do
    extend(pieces, pieces_of(b, operand, "an operand of `..`"))
  end
  return join(b, pieces)
end

---@type kperf.bpf.Builtin
function M.tostring(b, value)
  return join(b, as_tostring(b, value))
end

--- Fills `pieces` up to `width` bytes.
---@param b kperf.bpf.Builder
---@param pieces kperf.bpf.Piece[]
---@param flag string "-", "0" or none
---@param width integer
local function pad(b, pieces, flag, width)
  ---@type kperf.bpf.Operand
  local length = 0
  for _, piece in ipairs(pieces) do
    local own = piece.start and b:op("sub", piece.text.size, piece.start)
      or piece.text.buffer and text.length(b, piece.text).operand
      or size_of(piece)
    length = b:op("add", own, length)
  end
  local filling = literal((flag == "0" and "0" or " "):rep(width))
  filling.start = b:clamp(length, width)
  table.insert(pieces, flag == "-" and #pieces + 1 or flag == "0" and #pieces or 1, filling)
end

---@param b kperf.bpf.Builder
---@param directive string such as "%5d"
---@param value kperf.bpf.Value
---@return kperf.bpf.Piece[]
local function convert(b, directive, value)
  if value.kind == "constant" then
    return { literal(b:attempt(string.format, directive, value.value)) }
  end
  local flag, width, precision, letter = directive:match("^%%([-0]?)(%d?%d?)(%.?%d*)([diuxXs])$")
  if not letter or letter ~= "s" and precision ~= "" or letter == "s" and flag == "0" or width:find("^0") then
    b:refuse(
      ('a probe cannot format a variable with "%s"'):format(directive),
      "it has %d, %u, %x, %X and %s, with a width, the flag - or 0, and a precision for %s"
    )
  end
  local role = ("the argument for %s"):format(directive)
  local pieces
  if letter == "s" and precision ~= "" then
    pieces = { { text = text.part(b, join(b, as_tostring(b, value)), 1, tonumber(precision:sub(2)) or 0) } }
  elseif letter == "s" then
    pieces = as_tostring(b, value)
  elseif letter:lower() == "x" then
    pieces = { digits(b, values.address(b, value, role), letter == "x" and "a" or "A") }
  else
    pieces = decimal(b, values.integer(b, value, role), letter == "u" or values.is_natural(value))
  end
  if width ~= "" then
    pad(b, pieces, flag, tonumber(width) --[[@as integer]])
  end
  return pieces
end

---@type kperf.bpf.Builtin
function M.format(b, template, ...)
  local rest, arguments, pieces = values.known(b, template, "string", "the format"), { ... }, {}
  while true do
    local before, directive, after = rest:match("^([^%%]*)(%%[-+ #%d.]*.?)(.*)$")
    extend(pieces, { literal(before or rest) })
    if not directive then
      return join(b, pieces)
    elseif directive ~= "%%" and not arguments[1] then
      b:refuse(('this format has no argument for "%s"'):format(directive), "give one for each")
    end
    extend(
      pieces,
      directive == "%%" and { literal("%") } or convert(b, directive, table.remove(arguments, 1))
    )
    rest = after
  end
end

return M
