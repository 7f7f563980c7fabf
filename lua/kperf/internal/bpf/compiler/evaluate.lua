--- The second pass: runs a function's bytecode on what is known of its values. What is constant is
--- worked out, calls are inlined and loops unrolled; the rest becomes instructions.
local arithmetic = require("kperf.internal.bpf.compiler.arithmetic")
local compare = require("kperf.internal.bpf.compiler.compare")
local decode = require("kperf.internal.bpf.compiler.decode")
local frames = require("kperf.internal.bpf.compiler.frame")
local index = require("kperf.internal.bpf.compiler.index")
local library = require("kperf.internal.bpf.compiler.library")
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
  local arms = M.inline(b, callee, arguments, frame)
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

define("CAT", function(frame, i, path)
  local parts = {}
  for nth, part in ipairs(gather(path, i.b, i.c - i.b + 1)) do
    if part.kind ~= "constant" then
      frame.b:refuse("a probe cannot join strings", "give the parts as keys or fields of their own")
    elseif type(part.value) ~= "string" and type(part.value) ~= "number" then
      values.refuse(frame.b, part, "an operand of `..`", "a string")
    end
    parts[nth] = part.value
  end
  return constant(table.concat(parts))
end)

local CONSTANT_LETTERS = { KSTR = "S", KCDATA = "S", KNUM = "N", KPRI = "P" }

define("KSTR KCDATA KNUM KPRI", function(frame, i, path)
  return frame:operand(CONSTANT_LETTERS[i.op], i.d, path)
end)

define("TDUP", function(frame, i)
  local copy = {}
  for key, item in pairs(frame.prototype.objects[i.d]) do
    copy[key] = item
  end
  return constant(copy)
end)

define("TNEW", function()
  return constant({})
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

define("TSETV TSETS TSETB TSETM", function(frame)
  frame.b:refuse(
    "a probe cannot change a table, or build one of variables",
    "build it before bpf.on, use local variables, or keep the values in a bpf.map, with :set(key, value)"
  )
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

define("FORI FORL", function(frame, i, path)
  local bounds = gather(path, i.a, 3)
  for nth, bound in ipairs(bounds) do
    if type(bound.value) ~= "number" then
      frame.b:refuse(
        "the bounds of a `for` in a probe must be constant numbers",
        "loop up to the most that it can be, and leave early: `if i > n then break end`"
      )
    end
    bounds[nth] = bound.value
  end
  local at, last, step = unpack(bounds --[[@as number[] ]])
  at = i.op == "FORL" and at + step or at
  local inside = step >= 0 and at <= last or step < 0 and at >= last
  path.slots[i.a], path.slots[i.a + 3] = constant(at), constant(at)
  frame:go(path, inside == (i.op == "FORL") and i.target or nil)
end)

define("ITERC", function(frame, i, path)
  frame:receive(path, i.a, i.b - 1, call(frame, path.slots[i.a - 3], gather(path, i.a - 2, 2)))
end)

define("ITERL", function(frame, i, path)
  local key = path.slots[i.a]
  if key.kind ~= "constant" then
    frame:refuse_loop()
  end
  path.slots[i.a - 1] = key
  frame:go(path, key.value ~= nil and i.target or nil)
end)

define("JMP UCLO", function(frame, i, path)
  frame:jump(path, i.target)
end)

define("LOOP", function(frame)
  frame:refuse_loop()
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
    local value = STEPS[instruction.op](frame, instruction, path)
    if value then
      frame:receive(path, instruction.a, 1, arms_of(b, value))
    end
  end)
  return frame.returns
end

return M
