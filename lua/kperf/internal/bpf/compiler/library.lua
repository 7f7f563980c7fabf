--- The functions that a probe can call without inlining them: those of kperf.bpf, and some of Lua's.
local arithmetic = require("kperf.internal.bpf.compiler.arithmetic")
local bit = require("bit")
local bits = require("kperf.internal.bpf.compiler.bits")
local builtins = require("kperf.internal.bpf.compiler.builtins")
local compare = require("kperf.internal.bpf.compiler.compare")
local contract = require("kperf.internal.bpf.contract")
local decode = require("kperf.internal.bpf.compiler.decode")
local format = require("kperf.internal.bpf.compiler.format")
local intrinsics = require("kperf.internal.intrinsics")
local records = require("kperf.internal.bpf.compiler.records")
local text = require("kperf.internal.bpf.compiler.text")
local values = require("kperf.internal.bpf.compiler.values")

local constant = values.constant

local M = {}

--- What works on values that are known only at run time.
---@type table<function, kperf.bpf.Builtin>
local COMPILED = { [tostring] = format.tostring, [string.format] = format.format }

for name, builtin in pairs(bits) do
  COMPILED[bit[name]] = builtin
end

COMPILED[math.floor] = function(b, value)
  if value.kind == "quotient" then
    return arithmetic.floor_divide(b, value[1], value[2])
  end
  values.integer(b, value, "the argument of math.floor")
  return value
end

COMPILED[math.ceil] = function(b, value)
  if value.kind == "quotient" then
    return arithmetic.negate(b, arithmetic.floor_divide(b, arithmetic.negate(b, value[1]), value[2]))
  end
  values.integer(b, value, "the argument of math.ceil")
  return value
end

COMPILED[math.abs] = function(b, value)
  local operand = values.integer(b, value, "the argument of math.abs")
  if value.kind == "uint64" then
    return value
  end
  return { kind = "number", operand = b:with_sign(operand, b:op("arsh", operand, 63)), unit = value.unit }
end

for fn, test in pairs({ [math.min] = "lt", [math.max] = "gt" }) do
  COMPILED[fn] = function(b, ...)
    local result = { kind = "number", operand = {} }
    for _, value in ipairs({ ... }) do
      result.kind = values.class(value) == "uint64" and "uint64" or result.kind
      result.unit = result.unit or value.unit
    end
    for i, value in ipairs({ ... }) do
      local operand = values.integer(b, value, "an argument of math.min or math.max")
      local function take()
        b:move(result.operand, operand)
      end
      if i == 1 then
        take()
      else
        b:when(result.kind == "number" and "s" .. test or test, operand, result.operand, take)
      end
    end
    return result
  end
end

COMPILED[tonumber] = function(b, value, base)
  if base and values.class(base) ~= "nil" then
    b:refuse("in a probe, tonumber takes no base", "leave it out, or convert in the script")
  end
  local operand = values.integer(b, value, "the argument of tonumber")
  return value.kind == "uint64" and { kind = "number", operand = operand, shown = "uint" } or value
end

local TYPE_NAMES = {
  text = "string",
  bytes = "string",
  ip = "string",
  record = "table",
  closure = "function",
  builtin = "function",
  quotient = "number",
}

COMPILED[type] = function(b, value)
  if value.kind == "pointer" then
    local yes, no = compare.truth(b, value, true)
    return values.fork({ { block = yes, constant("cdata") }, { block = no, constant("nil") } })
  end
  return constant(
    TYPE_NAMES[value.kind] or (value.kind == "number" or value.kind == "boolean") and value.kind or "cdata"
  )
end

COMPILED[select] = function(b, which, ...)
  if which.value == "#" then
    return constant(select("#", ...))
  end
  return b:attempt(select, values.known(b, which, "number", "the first argument of select"), ...)
end

for fn, is_list in pairs({ [ipairs] = true, [pairs] = false }) do
  COMPILED[fn] = function(b, value)
    if value.kind ~= "record" then
      values.refuse(b, value, "what a `for ... in` goes through", "a table")
    end
    return records.iterate(value, is_list)
  end
end

--- The first argument of a string function, in a buffer.
---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@return kperf.bpf.Value
local function subject(b, value)
  if type(value.value) == "string" then
    return text.placed(b, value.value)
  elseif value.kind ~= "text" and value.kind ~= "bytes" then
    values.refuse(b, value, "the first argument of a string function", "a string")
  end
  return value
end

--- Whether it is a constant that counts from a string's start.
---@param position kperf.bpf.Operand
---@return boolean
local function is_fixed(position)
  return type(position) == "number" and position >= 0
end

local POSITION = "a position in a string"

COMPILED[string.len] = function(b, value)
  return text.length(b, subject(b, value))
end

COMPILED[string.sub] = function(b, value, first, last)
  value = subject(b, value)
  local from = values.integer(b, first or values.NIL, POSITION)
  local to = last and values.class(last) ~= "nil" and values.integer(b, last, POSITION) or -1
  if value.kind == "text" and is_fixed(from) and (is_fixed(to) or to == -1) then
    return text.part(
      b,
      value,
      math.max(from --[[@as integer]], 1),
      to == -1 and value.size or to --[[@as integer]]
    )
  end
  return text.slice(b, value, from, to)
end

COMPILED[string.byte] = function(b, value, nth, last)
  value, nth = subject(b, value), nth or constant(1)
  local at = values.integer(b, nth, POSITION)
  if last then
    b:refuse("in a probe, string.byte gives one byte", "call it for each")
  elseif not is_fixed(at) or type(value.length) == "table" then
    return text.byte(b, value, at, values.is_natural(nth))
  elseif at < 1 or at > value.size then
    return
  end
  local byte = values.number(b:load(value.buffer, at - 1, 1), true)
  if value.length then
    return byte
  end
  local yes, no = b:branch("ne", byte.operand, 0)
  return values.fork({ { block = yes, byte }, { block = no } })
end

--- The text that a pattern stands for, and whether it is tied to the string's start and to its end.
---@param b kperf.bpf.Builder
---@param pattern string
---@return string wanted
---@return boolean at_start
---@return boolean at_end
local function parse_pattern(b, pattern)
  local caret, rest = pattern:match("^(%^?)(.*)$")
  local unescaped = rest:gsub("%%%p", "_")
  local at_end = unescaped:sub(-1) == "$"
  if unescaped:find("[()%%.[*+?-]") then
    b:refuse(
      'a probe can match only plain text, as in "^/tmp/", "cache" or "%.log$"',
      "put % before punctuation that is meant as it is, or match it in the script"
    )
  end
  return rest:sub(1, at_end and -2 or -1):gsub("%%(%p)", "%1"), caret == "^", at_end
end

---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@param pattern kperf.bpf.Value?
---@param start kperf.bpf.Value?
---@param plain kperf.bpf.Value?
---@return string wanted
---@return kperf.bpf.Operand offset
---@return kperf.bpf.Block? yes
---@return kperf.bpf.Block? no
local function search(b, value, pattern, start, plain)
  if value.kind ~= "text" then
    b:refuse("a probe can search only a string that it has read, for a constant", "compare with == instead")
  end
  local wanted, at_start, at_end = values.known(b, pattern, "string", "the pattern"), false, false
  if start and values.known(b, start, "number", POSITION) ~= 1 or wanted:find("%z") then
    b:refuse("a probe searches a string from its start, and up to a zero byte", "search s:sub(i) instead")
  elseif not (plain and values.known(b, plain, "boolean", "the last argument of string.find")) then
    wanted, at_start, at_end = parse_pattern(b, wanted)
  end
  if at_start or wanted == "" and not at_end then
    return wanted, 0, compare.equal(b, at_end and value or text.part(b, value, 1, #wanted), constant(wanted))
  end
  return wanted, text.search(b, value, at_end and wanted .. "\0" or wanted)
end

COMPILED[string.find] = function(b, ...)
  local wanted, offset, yes, no = search(b, ...)
  local function place(distance)
    if type(offset) ~= "table" or not yes then
      return constant(distance)
    end
    b.block = yes
    return values.number(b:op("add", offset, distance), true)
  end
  return values.fork({ { block = yes, place(1), place(#wanted) }, { block = no, values.NIL } })
end

COMPILED[string.match] = function(b, value, pattern, start)
  local wanted, _, yes, no = search(b, value, pattern, start)
  return values.fork({ { block = yes, constant(wanted) }, { block = no, values.NIL } })
end

--- What has no effects, and so can be called by the compiler when all its arguments are constants.
---@type table<function, boolean>
local PURE = { [ipairs({})] = true }

---@type table<function, string>
local NAMES = {}

for name, value in pairs(_G) do
  if type(value) == "function" then
    NAMES[value] = name
  end
end
for _, fn in ipairs({ ipairs, pairs, next, select, tonumber, tostring, type, unpack, rawget }) do
  PURE[fn] = true
end
for _, module in ipairs({ "bit", "math", "string", "table", "os", "io" }) do
  for name, value in pairs(require(module)) do
    local is_pure = (module == "bit" or module == "math" or module == "string") and not name:find("^random")
    -- A script may have given a function a second name, as `table.unpack = unpack` does.
    NAMES[value], PURE[value] = module .. "." .. name, PURE[value] or is_pure
  end
end

---@param ... any
---@return kperf.bpf.Value ...
local function constants(...)
  local list = { ... }
  for i = 1, select("#", ...) do
    list[i] = constant(list[i])
  end
  return unpack(list)
end

---@param fn function
---@return kperf.bpf.Builtin
local function folded(fn)
  return function(b, ...)
    local arguments = { ... }
    for i, argument in ipairs(arguments) do
      records.share(argument)
      arguments[i] = argument.value
    end
    return constants(b:attempt(fn, values.alike(unpack(arguments, 1, select("#", ...)))))
  end
end

local REMEDIES = {
  print = "send rows to the script with a bpf.stream",
  ["io.write"] = "send rows to the script with a bpf.stream",
  error = "leave with `return`, and count the case with a bpf.count",
  assert = "leave with `return`, and count the case with a bpf.count",
  ["os.time"] = "bpf.now() gives the time",
  ["os.clock"] = "bpf.now() gives the time",
  ["math.random"] = "to take one firing in n, test `bpf.now() % n == 0` with a prime n",
}

--- Whether it is part of the API. The bundled tools and their sources are scripts like any other.
---@param fn function
---@return boolean
local function is_the_hosts(fn)
  local source = assert(decode.prototype(fn)).source
  return source:find("^@builtin/") ~= nil
    and not source:find("^@builtin/kperf/trace/")
    and not source:find("^@builtin/kperf/tools/")
end

--- What compiles this call; nil if the function is to be inlined.
---@param b kperf.bpf.Builder
---@param callee kperf.bpf.Value
---@param arguments kperf.bpf.Value[]
---@return kperf.bpf.Builtin?
function M.find(b, callee, arguments)
  local fn = callee.value
  if callee.kind == "builtin" or callee.kind == "closure" then
    return callee.call
  elseif callee.kind == "constant" and fn == nil then
    b:refuse("there is no such function", "check its spelling, and define it before the call of bpf.on")
  elseif type(fn) ~= "function" then
    values.refuse(b, callee, "what is called here", "a function")
  elseif contract.builtin_of(fn) then
    local name = contract.builtin_of(fn)
    return b.context.builtins and b.context.builtins[name] or builtins[name]
  elseif fn == intrinsics.now then
    return builtins.now
  end
  local all_known = true
  for _, argument in ipairs(arguments) do
    all_known = all_known and argument.kind == "constant"
  end
  local is_pure = PURE[fn] or fn == intrinsics.ns
  if is_pure and all_known then
    return folded(fn)
  elseif not COMPILED[fn] and (is_pure or not decode.prototype(fn) or is_the_hosts(fn)) then
    local name = NAMES[fn] or "this function"
    b:refuse(
      ("a probe cannot call %s%s"):format(name, is_pure and " but with constants" or ""),
      REMEDIES[name] or "call it in the script, before bpf.on or on the rows that come back"
    )
  end
  return COMPILED[fn]
end

return M
