--- The numeric `for`, which is unrolled if its bounds are constants. Its slots are the hidden index, the
--- limit, the step and the variable.
local loops = require("kperf.internal.bpf.compiler.loops")
local values = require("kperf.internal.bpf.compiler.values")

local M = {}

--- A step of a `for` whose bounds are known only at run time.
---@param frame kperf.bpf.Frame
---@param i kperf.bpf.Bytecode
---@param path kperf.bpf.Path
---@param extent kperf.bpf.Extent
local function count_at_run_time(frame, i, path, extent)
  local b, loop, role = frame.b, frame.loops[extent], "a bound of a `for`"
  local step = values.known(b, path.slots[i.a + 2], "number", "the step of a `for`")
  ---@type kperf.bpf.Operand
  local at = b:move({}, values.integer(b, path.slots[i.a], role))
  local last = values.integer(b, path.slots[i.a + 1], role)
  if i.op == "FORL" then
    loops.count_turn(b, loop)
    at = b:op("add", at, values.integer(b, path.slots[i.a + 2], "the step of a `for`"))
  end
  local _, outside = b:branch(step < 0 and "sge" or "sle", at, last)
  path.slots[i.a] = values.number(at)
  local inside = (i.op == "FORI" and loops.enter or loops.arrive)(b, loop, path)
  if inside then
    -- The variable is a copy of the hidden index, which an assignment to it does not change.
    inside.slots[i.a + 3] = values.number(inside.slots[i.a].operand, loop.is_natural)
    frame:go(inside, extent.first)
  end
  path.block = outside
  frame:go(path, extent.last + 1)
end

---@param frame kperf.bpf.Frame
---@param slot integer the first of a `for`
---@return boolean
local function has_constant_bounds(frame, slot)
  for _, path in ipairs(frame.paths) do
    for each = slot, slot + 2 do
      if type(path.slots[each].value) ~= "number" then
        return false
      end
    end
  end
  return true
end

---@param frame kperf.bpf.Frame
---@param slot integer the first of a `for`
---@return boolean
local function counts_up_from_natural(frame, slot)
  for _, path in ipairs(frame.paths) do
    if not (values.is_natural(path.slots[slot]) and values.is_natural(path.slots[slot + 2])) then
      return false
    end
  end
  return true
end

--- The instruction that begins a `for`, or the one that ends each turn.
---@type kperf.bpf.Step
function M.step(frame, i, path)
  local extent = frame.extents.counted[i.op == "FORI" and frame.pc + 1 or i.target]
  if i.op == "FORI" and path == frame.paths[1] then
    frame.loops[extent] = nil
    if not has_constant_bounds(frame, i.a) then
      loops.open(frame, extent, i.a)
      frame.loops[extent].is_natural = counts_up_from_natural(frame, i.a)
    end
  end
  if frame.loops[extent] then
    count_at_run_time(frame, i, path, extent)
    return
  end
  local at, last, step = path.slots[i.a].value, path.slots[i.a + 1].value, path.slots[i.a + 2].value
  at = i.op == "FORL" and at + step or at
  local inside = step >= 0 and at <= last or step < 0 and at >= last
  path.slots[i.a], path.slots[i.a + 3] = values.constant(at), values.constant(at)
  frame:go(path, inside == (i.op == "FORL") and i.target or nil)
end

return M
