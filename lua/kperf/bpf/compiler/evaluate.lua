--- The second pass: runs a function's bytecode on what is known of its values. What is constant is
--- worked out, calls are inlined and loops unrolled; the rest becomes instructions.
local arithmetic = require("kperf.bpf.compiler.arithmetic")
local compare = require("kperf.bpf.compiler.compare")
local decode = require("kperf.bpf.compiler.decode")
local index = require("kperf.bpf.compiler.index")
local library = require("kperf.bpf.compiler.library")
local liveness = require("kperf.bpf.compiler.liveness")
local merge = require("kperf.bpf.compiler.merge")
local values = require("kperf.bpf.compiler.values")

local constant, NIL = values.constant, values.NIL

--- One inlined call.
---@class kperf.bpf.Frame
---@field b kperf.bpf.Builder
---@field closure kperf.bpf.Value
---@field prototype kperf.bpf.Prototype
---@field varargs kperf.bpf.Value[]
---@field parent? kperf.bpf.Frame
---@field budget { steps: integer } shared by all frames
---@field pc integer
---@field waiting table<integer, kperf.bpf.Path[]> by the instruction that they run next
---@field returns kperf.bpf.Arm[]
local Frame = {}
Frame.__index = Frame

local M = {}

local MAX_STEPS = 200000

---@param path kperf.bpf.Path
---@param block kperf.bpf.Block
---@return kperf.bpf.Path
local function branch_off(path, block)
  local slots = {}
  for slot, value in pairs(path.slots) do
    slots[slot] = value
  end
  return { block = block, slots = slots }
end

---@param path kperf.bpf.Path
---@param pc? integer the next one unless given
function Frame:go(path, pc)
  pc = pc or self.pc + 1
  self.waiting[pc] = self.waiting[pc] or {}
  table.insert(self.waiting[pc], path)
end

---@param b kperf.bpf.Builder
---@param ... kperf.bpf.Value values, or one fork
---@return kperf.bpf.Arm[]
local function arms_of(b, ...)
  local first = ...
  return first and first.kind == "fork" and first.arms or { { block = b.block, ... } }
end

--- Puts results into `count` slots from `first` on, or keeps all of them if that is -1.
---@param path kperf.bpf.Path
---@param first integer
---@param count integer
---@param arms kperf.bpf.Arm[]
function Frame:receive(path, first, count, arms)
  for nth, arm in ipairs(arms) do
    local taken = nth == #arms and path or branch_off(path, arm.block)
    taken.block, taken.rest = arm.block, count < 0 and { unpack(arm) } or nil
    for i = 1, count do
      taken.slots[first + i - 1] = arm[i] or NIL
    end
    self:go(taken)
  end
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

--- A test is followed by the jump to take if it holds.
---@param path kperf.bpf.Path
---@param jumps? kperf.bpf.Block
---@param stays? kperf.bpf.Block
---@param copy? kperf.bpf.Value goes to the instruction's first slot when it jumps
function Frame:decide(path, jumps, stays, copy)
  local code = self.prototype.code
  if stays then
    self:go(branch_off(path, stays), self.pc + 2)
  end
  if jumps then
    path.block = jumps
    if copy then
      path.slots[code[self.pc].a] = copy
    end
    self:jump(path, code[self.pc + 1].target)
  end
end

---@param path kperf.bpf.Path
---@param target integer
function Frame:jump(path, target)
  if target <= self.pc then
    self:refuse_loop()
  end
  self:go(path, target)
end

function Frame:refuse_loop()
  self.b:refuse(
    "a probe cannot loop with `while`, `repeat` or `goto`",
    "write `for i = 1, 16 do`, with constant bounds, and leave it with `break`"
  )
end

--- Whether the test at `pc` is the `or` of `a and b or c`, where b is wanted for its value.
---@return boolean
function Frame:selects()
  local code = self.prototype.code
  local test, target = code[self.pc], code[self.pc + 1].target
  local is_kept = liveness.of(self.prototype)[target][test.d]
    or decode.variable(self.prototype, self.pc, test.d)
  if test.op == "IST" and is_kept then
    for pc = self.pc + 2, target - 1 do
      local _, writes = liveness.effect(self.prototype, pc)
      if writes[test.d] then
        return true
      end
    end
  end
  return test.op == "ISTC" or test.op == "IST" and target == self.pc + 2
end

---@param callee kperf.bpf.Value
---@param arguments kperf.bpf.Value[]
---@return kperf.bpf.Arm[]
function Frame:call(callee, arguments)
  local b = self.b
  local builtin = library.find(b, callee, arguments)
  if builtin then
    return arms_of(b, builtin(b, unpack(arguments)))
  end
  local at = b.at
  local arms = M.inline(b, callee, arguments, self)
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

local PRIMITIVES = { [0] = NIL, values.FALSE, values.TRUE }

--- An operand, by the letter that the instruction's name has for it.
---@param letter string
---@param number integer
---@param path kperf.bpf.Path
---@return kperf.bpf.Value
function Frame:operand(letter, number, path)
  if letter == "V" then
    return path.slots[number] or NIL
  elseif letter == "P" then
    return PRIMITIVES[number]
  elseif letter == "B" then
    return constant(number)
  end
  return constant(self.prototype[letter == "N" and "numbers" or "objects"][number])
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

local FAILED = { boolean = values.FALSE, pointer = NIL }

define("IST ISF ISTC ISFC", function(frame, i, path)
  local value, selects = path.slots[i.d], frame:selects()
  local yes, no = compare.truth(frame.b, value, selects)
  if i.op:find("^ISF") then
    frame:decide(path, no, yes, i.op == "ISFC" and (FAILED[value.kind] or value) or nil)
  elseif selects and values.is_integer(value) then
    -- It may be `wanted and n or nil`, where a constant has chosen n.
    path.slots[i.op == "IST" and i.d or i.a] = values.with(value, { optional = true })
    frame:decide(path, yes, no)
  else
    frame:decide(path, yes, no, i.op == "ISTC" and value or nil)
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
    "build it before bpf.on, use local variables, or keep the values in a bpf.map"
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
  local arms = frame:call(path.slots[i.a], gather(path, i.a + 2, open and i.c or i.c - 1, open))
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
  frame:receive(path, i.a, i.b - 1, frame:call(path.slots[i.a - 3], gather(path, i.a - 2, 2)))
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

--- Runs the earliest instruction that paths wait at, for all of them. So paths meet again as soon as
--- they can, and one that has left a loop waits for the loop's end.
---@return boolean ran
function Frame:advance()
  local b, pc = self.b, math.huge
  for waited_at in pairs(self.waiting) do
    pc = math.min(pc, waited_at)
  end
  local paths, instruction = self.waiting[pc], self.prototype.code[pc]
  if not paths then
    return false
  end
  self.waiting[pc], self.pc = nil, pc --[[@as integer]]
  if b.at.line ~= instruction.line then
    b.at = { source = b.at.source, line = instruction.line, caller = b.at.caller }
  end
  for _, path in ipairs(merge.paths(b, paths, liveness.of(self.prototype)[pc])) do
    self.budget.steps = self.budget.steps - 1
    if self.budget.steps < 0 then
      b:refuse("this probe takes too many steps", "shorten its loops, which are unrolled")
    end
    b.block = path.block
    local value = STEPS[instruction.op](self, instruction, path)
    if value then
      self:receive(path, instruction.a, 1, arms_of(b, value))
    end
  end
  return true
end

--- Compiles a call of a Lua function into the current block.
---@param b kperf.bpf.Builder
---@param closure kperf.bpf.Value
---@param arguments kperf.bpf.Value[]
---@param parent? kperf.bpf.Frame
---@return kperf.bpf.Arm[] returns
function M.inline(b, closure, arguments, parent)
  local prototype = closure.prototype or assert(decode.prototype(closure.value))
  local outer = parent
  while outer do
    if outer.prototype == prototype then
      b:refuse("a function in a probe cannot call itself", "write it as a `for` with constant bounds")
    end
    outer = outer.parent
  end
  local frame = setmetatable({
    b = b,
    closure = closure,
    prototype = prototype,
    varargs = { unpack(arguments, prototype.parameters + 1) },
    parent = parent,
    budget = parent and parent.budget or { steps = MAX_STEPS },
    waiting = {},
    returns = {},
  }, Frame)
  local path = { block = b.block, slots = {} }
  for i = 1, prototype.parameters do
    path.slots[i - 1] = arguments[i] or NIL
  end
  b.at = { source = prototype.source, line = prototype.line, caller = parent and b.at }
  frame:go(path, 1)
  repeat
  until not frame:advance()
  return frame.returns
end

return M
