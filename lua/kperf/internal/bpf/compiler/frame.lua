--- Follows all the paths through one call of a function, side by side.
local decode = require("kperf.internal.bpf.compiler.decode")
local liveness = require("kperf.internal.bpf.compiler.liveness")
local loops = require("kperf.internal.bpf.compiler.loops")
local merge = require("kperf.internal.bpf.compiler.merge")
local values = require("kperf.internal.bpf.compiler.values")

local constant, NIL = values.constant, values.NIL

--- Paths that are to go on together. They wait at a loop's top just before its first instruction, or if they
--- have come around, just after its last.
---@class kperf.bpf.Waiting
---@field extent? kperf.bpf.Extent that loop
---@field [integer] kperf.bpf.Path

--- One inlined call.
---@class kperf.bpf.Frame
---@field b kperf.bpf.Builder
---@field closure kperf.bpf.Value
---@field prototype kperf.bpf.Prototype
---@field varargs kperf.bpf.Value[]
---@field parent? kperf.bpf.Frame
---@field budget { steps: integer } shared by all frames
---@field pc integer
---@field waiting table<number, kperf.bpf.Waiting> by the instruction that they run next
---@field paths kperf.bpf.Path[] all that are at `pc`
---@field extents kperf.bpf.Extents
---@field loops table<kperf.bpf.Extent, kperf.bpf.OpenLoop>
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

local JUST = 0.25

---@param path kperf.bpf.Path
---@param position number
---@param extent? kperf.bpf.Extent
function Frame:wait(path, position, extent)
  self.waiting[position] = self.waiting[position] or { extent = extent }
  table.insert(self.waiting[position], path)
end

---@param path kperf.bpf.Path
---@param pc? integer the next one by default
function Frame:go(path, pc)
  pc = pc or self.pc + 1
  local extent = self.extents.open[pc]
  self:wait(path, extent and pc - JUST or pc, extent)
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

--- A test is followed by the jump to take if it holds.
---@param path kperf.bpf.Path
---@param jumps? kperf.bpf.Block
---@param stays? kperf.bpf.Block
---@param taken? table<integer, kperf.bpf.Value> goes into the slots when it jumps
function Frame:decide(path, jumps, stays, taken)
  local code = self.prototype.code
  if stays then
    self:go(branch_off(path, stays), self.pc + 2)
  end
  if jumps then
    path.block = jumps
    for slot, value in pairs(taken or {}) do
      path.slots[slot] = value
    end
    self:jump(path, code[self.pc + 1].target)
  end
end

---@param path kperf.bpf.Path
---@param target integer
function Frame:jump(path, target)
  if target > self.pc then
    self:go(path, target)
  else
    local extent = self.extents.open[target]
    self:wait(path, extent.last + JUST, extent)
  end
end

--- Takes the paths at the top of a loop into its body.
---@param extent kperf.bpf.Extent
---@param is_entry boolean
function Frame:turn(extent, is_entry)
  if is_entry or not self.loops[extent] then
    loops.open(self, extent)
  end
  local b, loop = self.b, self.loops[extent]
  for _, path in ipairs(self.paths) do
    b.block = path.block
    if not is_entry then
      loops.count_turn(b, loop)
    end
    local inside = (is_entry and loops.enter or loops.arrive)(b, loop, path)
    if inside then
      self:wait(inside, extent.first)
    end
  end
end

--- Whether what is tested at `pc` is also a result, as `a` is in `x = a and b` and in `x = a or b`.
---@return boolean
function Frame:yields_tested()
  local code = self.prototype.code
  local test, target = code[self.pc], code[self.pc + 1].target
  local is_kept = liveness.of(self.prototype)[target][test.d]
    or decode.variable(self.prototype, self.pc, test.d)
  if is_kept then
    for pc = self.pc + 2, target - 1 do
      local _, writes = liveness.effect(self.prototype, pc)
      if writes[test.d] then
        return true
      end
    end
  end
  return test.op:find("C$") ~= nil or target == self.pc + 2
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

--- Runs the earliest instruction that paths wait at, for all of them, until none is left. So paths meet
--- again as soon as they can, and one that has left a loop waits for the loop's end.
---@param step fun(instruction: kperf.bpf.Bytecode, path: kperf.bpf.Path)
function Frame:run(step)
  local b, live = self.b, liveness.of(self.prototype)
  while next(self.waiting) do
    local position = math.huge
    for each in pairs(self.waiting) do
      position = math.min(position, each)
    end
    local paths, extent = self.waiting[position], self.waiting[position].extent
    self.pc, self.waiting[position] = extent and extent.first or position, nil
    local instruction = self.prototype.code[self.pc]
    if b.at.line ~= instruction.line then
      b.at = { source = b.at.source, line = instruction.line, caller = b.at.caller }
    end
    self.paths = merge.paths(b, paths, live[self.pc])
    if extent then
      self:turn(extent, position < extent.first)
    end
    for _, path in ipairs(extent and {} or self.paths) do
      self.budget.steps = self.budget.steps - 1
      if self.budget.steps < 0 then
        b:refuse(
          "this probe takes too many steps",
          "shorten its loops with constant bounds, which are unrolled"
        )
      end
      b.block = path.block
      step(instruction, path)
    end
  end
end

--- A frame whose one path starts in the current block.
---@param b kperf.bpf.Builder
---@param closure kperf.bpf.Value
---@param prototype kperf.bpf.Prototype
---@param arguments kperf.bpf.Value[]
---@param parent? kperf.bpf.Frame
---@return kperf.bpf.Frame
function M.new(b, closure, prototype, arguments, parent)
  local outer = parent
  while outer do
    if outer.prototype == prototype then
      b:refuse("a function in a probe cannot call itself", "write it as a `for` or a `while`")
    end
    outer = outer.parent
  end
  local path = { block = b.block, slots = {} }
  for i = 1, prototype.parameters do
    path.slots[i - 1] = arguments[i] or NIL
  end
  local frame = setmetatable({
    b = b,
    closure = closure,
    prototype = prototype,
    varargs = { unpack(arguments, prototype.parameters + 1) },
    parent = parent,
    budget = parent and parent.budget or { steps = MAX_STEPS },
    pc = 1,
    waiting = {},
    returns = {},
    extents = liveness.loops(prototype),
    loops = {},
  }, Frame)
  frame:go(path, 1)
  return frame
end

return M
