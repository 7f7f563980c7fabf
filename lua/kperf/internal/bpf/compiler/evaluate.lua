--- The second pass: runs a function's bytecode on what is known of its values. What is constant is
--- worked out, calls are inlined and loops with constant bounds unrolled;
--- the rest becomes instructions.
local arithmetic = require("kperf.internal.bpf.compiler.arithmetic")
local bit = require("bit")
local compare = require("kperf.internal.bpf.compiler.compare")
local counting = require("kperf.internal.bpf.compiler.counting")
local decode = require("kperf.internal.bpf.compiler.decode")
local format = require("kperf.internal.bpf.compiler.format")
local frames = require("kperf.internal.bpf.compiler.frame")
local index = require("kperf.internal.bpf.compiler.index")
local library = require("kperf.internal.bpf.compiler.library")
local records = require("kperf.internal.bpf.compiler.records")
local values = require("kperf.internal.bpf.compiler.values")

local constant, NIL = values.constant, values.NIL

local M = {}

---@param b kperf.bpf.Builder
---@param ... kperf.bpf.Value values, or one fork
---@return kperf.bpf.Arm[]
local function arms_of(b, ...)
  local first = ...
  return first and first.kind == "fork" and first.arms or { { block = b.block, ... } }
end

--- The values of `count` slots, followed by the path's rest if `open`.
---@param path kperf.bpf.Path
---@param first integer
---@param count integer
---@param open? boolean
---@return kperf.bpf.Value[]
local function gather(path, first, count, open)
  local list = {}
  for i = 1, count do
    list[i] = path.slots[first + i - 1] or NIL
  end
  for i, value in ipairs(open and path.rest or {}) do
    list[count + i] = value
  end
  return list
end

---@param frame kperf.bpf.Frame
---@param callee kperf.bpf.Value
---@param arguments kperf.bpf.Value[]
---@return kperf.bpf.Arm[]
local function call(frame, callee, arguments)
  local b = frame.b
  local builtin = library.find(b, callee, arguments)
  if builtin then
    return arms_of(b, builtin(b, unpack(arguments)))
  end
  local at = b.at
  records.lend(arguments, 1)
  local arms = M.inline(b, callee, arguments, frame)
  records.lend(arguments, -1)
  b.at = at
  return arms
end

--- By instruction: gives the value for its first slot, or sends the path on itself and gives nothing.
---@alias kperf.bpf.Step fun(frame: kperf.bpf.Frame, i: kperf.bpf.Bytecode, path: kperf.bpf.Path): kperf.bpf.Value?
---@type table<string, kperf.bpf.Step>
local STEPS = {}

---@param ops string
---@param step kperf.bpf.Step
local function define(ops, step)
  for op in ops:gmatch("%S+") do
    STEPS[op] = step
  end
end

define("ISLT ISGE ISLE ISGT", function(frame, i, path)
  local strict = i.op == "ISLT" or i.op == "ISGE"
  local yes, no = compare.order(frame.b, strict and "lt" or "le", path.slots[i.a], path.slots[i.d])
  if i.op:find("G") then
    yes, no = no, yes
  end
  frame:decide(path, yes, no)
end)

define("ISEQV ISNEV ISEQS ISNES ISEQN ISNEN ISEQP ISNEP", function(frame, i, path)
  local yes, no = compare.equal(frame.b, path.slots[i.a], frame:operand(i.op:sub(5), i.d, path))
  if i.op:find("^ISNE") then
    yes, no = no, yes
  end
  frame:decide(path, yes, no)
end)

-- What a value is known to be once it has failed a test.
local FAILED = { boolean = values.FALSE, pointer = NIL }

define("IST ISF ISTC ISFC", function(frame, i, path)
  local value, is_result = path.slots[i.d], frame:yields_tested()
  local selects = is_result and i.op:find("^IST") ~= nil
  local yes, no = compare.truth(frame.b, value, selects)
  local slot = i.op:find("C$") and i.a or i.d
  if i.op:find("^ISF") then
    frame:decide(path, no, yes, is_result and { [slot] = FAILED[value.kind] or value } or nil)
  elseif selects and values.is_integer(value) then
    -- It may be `wanted and n or nil`, where a constant has chosen n.
    frame:decide(path, yes, no, { [slot] = values.with(value, { optional = true }) })
  else
    frame:decide(path, yes, no, is_result and { [slot] = value } or nil)
  end
end)

define("NOT", function(frame, i, path)
  local yes, no = compare.truth(frame.b, path.slots[i.d], false)
  return values.verdict(no, yes)
end)

define("MOV", function(_, i, path)
  return path.slots[i.d] or NIL
end)

define("UNM", function(frame, i, path)
  return arithmetic.negate(frame.b, path.slots[i.d])
end)

define("LEN", function(frame, i, path)
  return index.length(frame.b, path.slots[i.d])
end)

local SIGNS = { ADD = "+", SUB = "-", MUL = "*", DIV = "/", MOD = "%", POW = "^" }

define("ADDVN SUBVN MULVN DIVVN MODVN ADDVV SUBVV MULVV DIVVV MODVV POW", function(frame, i, path)
  local right = frame:operand(i.op:sub(5) == "N" and "N" or "V", i.c, path)
  return arithmetic.apply(frame.b, SIGNS[i.op:sub(1, 3)], path.slots[i.b], right)
end)

define("ADDNV SUBNV MULNV DIVNV MODNV", function(frame, i, path)
  return arithmetic.apply(frame.b, SIGNS[i.op:sub(1, 3)], frame:operand("N", i.c, path), path.slots[i.b])
end)

local BIT_OPERATORS = {
  BNOT = bit.bnot,
  BAND = bit.band,
  BOR = bit.bor,
  BXOR = bit.bxor,
  BSHL = bit.lshift,
  BSHR = bit.rshift,
  BSAR = bit.arshift,
}

define("BNOT BAND BOR BXOR BSHL BSHR BSAR", function(frame, i, path)
  local operands = i.op == "BNOT" and gather(path, i.d, 1)
    or { frame:operand("V", i.b, path), frame:operand("V", i.c, path) }
  frame:receive(path, i.a, 1, call(frame, constant(BIT_OPERATORS[i.op]), operands))
end)

define("CAT", function(frame, i, path)
  return format.concatenate(frame.b, gather(path, i.b, i.c - i.b + 1))
end)

local CONSTANT_LETTERS = { KSTR = "S", KCDATA = "S", KNUM = "N", KPRI = "P" }

define("KSTR KCDATA KNUM KPRI", function(frame, i, path)
  return frame:operand(CONSTANT_LETTERS[i.op], i.d, path)
end)

define("TDUP TNEW", function(frame, i)
  return records.new(i.op == "TDUP" and records.items(constant(frame.prototype.objects[i.d])) or {})
end)

define("KSHORT", function(_, i)
  return constant(i.d < 0x8000 and i.d or i.d - 0x10000)
end)

define("KNIL", function(frame, i, path)
  frame:receive(path, i.a, i.d - i.a + 1, arms_of(frame.b))
end)

define("UGET", function(frame, i)
  local closure = frame.closure
  return closure.upvalues and closure.upvalues[i.d + 1]
    or constant((select(2, debug.getupvalue(closure.value, i.d + 1))))
end)

define("GGET", function(frame, i)
  local owner, name = frame.closure.value, frame.prototype.objects[i.d]
  local value = index.get(frame.b, constant(getfenv(owner)), constant(name))
  if value.value == nil then
    frame.b:refuse(("there is no variable `%s` here"):format(name), "define it before the call of bpf.on")
  end
  return value
end)

define("USETV USETS USETN USETP GSET", function(frame, i)
  local name = i.op == "GSET" and frame.prototype.objects[i.d] or frame.prototype.captures[i.a + 1].name
  frame.b:refuse(
    ("a probe cannot assign to `%s`, which is outside its function"):format(name),
    "count with bpf.count, and keep values in a bpf.map or a bpf.per_thread"
  )
end)

define("TSETV TSETS TSETB", function(frame, i, path)
  records.assign(frame.b, path, i.b, frame:operand(i.op:sub(5), i.c, path), frame:operand("V", i.a, path))
  frame:go(path)
end)

define("TSETM", function(frame, i, path)
  -- The first index is in the low half of a double.
  local first = frame.prototype.numbers[i.d] % 2 ^ 32
  for nth, item in ipairs(gather(path, i.a, 0, true)) do
    records.assign(frame.b, path, i.a - 1, constant(first + nth - 1), item)
  end
  frame:receive(path, i.a, 0, arms_of(frame.b))
end)

define("FNEW", function(frame, i, path)
  local prototype = frame.prototype.objects[i.d]
  local closure = { kind = "closure", prototype = prototype, upvalues = {}, value = frame.closure.value }
  for nth, capture in ipairs(prototype.captures) do
    if not capture.is_local then
      closure.upvalues[nth] = STEPS.UGET(frame, { d = capture.index } --[[@as any]], path)
    elseif not capture.is_fixed then
      frame.b:refuse(
        ("this function uses `%s`, which is assigned to after it is declared"):format(capture.name),
        "pass it as an argument, and return its new value"
      )
    else
      local itself = capture.index == i.a and closure
      closure.upvalues[nth] = itself or path.slots[capture.index] or NIL
      records.share(closure.upvalues[nth])
    end
  end
  return closure
end)

define("TGETV TGETS TGETB", function(frame, i, path)
  local name = decode.variable(frame.prototype, frame.pc, i.b)
  return index.get(frame.b, path.slots[i.b], frame:operand(i.op:sub(5), i.c, path), name)
end)

define("CALL CALLM CALLT CALLMT", function(frame, i, path)
  local open = i.op:find("M") ~= nil
  local arms = call(frame, path.slots[i.a], gather(path, i.a + 2, open and i.c or i.c - 1, open))
  if i.op:find("T") then
    for _, arm in ipairs(arms) do
      table.insert(frame.returns, arm)
    end
  else
    frame:receive(path, i.a, i.b - 1, arms)
  end
end)

define("VARG", function(frame, i, path)
  frame:receive(path, i.a, i.b - 1, arms_of(frame.b, unpack(frame.varargs)))
end)

define("RET RET0 RET1 RETM", function(frame, i, path)
  local open = i.op == "RETM"
  local arm = gather(path, i.a, open and i.d or i.d - 1, open) --[[@as kperf.bpf.Arm]]
  arm.block = path.block
  table.insert(frame.returns, arm)
end)

define("FORI FORL", counting.step)

define("ITERC", function(frame, i, path)
  frame:receive(path, i.a, i.b - 1, call(frame, path.slots[i.a - 3], gather(path, i.a - 2, 2)))
end)

define("ITERL", function(frame, i, path)
  local key = path.slots[i.a]
  if key.kind ~= "constant" then
    frame.b:refuse("a `for ... in` of a probe needs constant keys", "write it as a `while`")
  end
  path.slots[i.a - 1] = key
  frame:go(path, key.value ~= nil and i.target or nil)
end)

define("JMP UCLO", function(frame, i, path)
  frame:jump(path, i.target)
end)

define("LOOP", function(frame, _, path)
  frame:go(path)
end)

--- Compiles a call of a Lua function into the current block.
---@param b kperf.bpf.Builder
---@param closure kperf.bpf.Value
---@param arguments kperf.bpf.Value[]
---@param parent? kperf.bpf.Frame
---@return kperf.bpf.Arm[] returns
function M.inline(b, closure, arguments, parent)
  local prototype = closure.prototype or assert(decode.prototype(closure.value))
  local frame = frames.new(b, closure, prototype, arguments, parent)
  b.at = { source = prototype.source, line = prototype.line, caller = parent and b.at }
  frame:run(function(instruction, path)
    if not STEPS[instruction.op] then
      b:refuse(
        ("a probe cannot use LuaJIT's instruction %s"):format(instruction.op),
        "keep to the syntax of Lua 5.1"
      )
    end
    local value = STEPS[instruction.op](frame, instruction, path)
    if value then
      frame:receive(path, instruction.a, 1, arms_of(b, value))
    end
  end)
  return frame.returns
end

return M
