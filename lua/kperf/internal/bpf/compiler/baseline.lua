--- Lowers what Linux 5.10 lacks to what it has, as each instruction is appended: see bpf/baseline.h.
local native = require("kperf.native.program")

local M = {}

-- KP_MOST_TASK_BYTES.
local MOST_TASK_SIZE = 16384
local ONLY_IF_NEW = 1

---@class kperf.bpf.Lowering
---@field b kperf.bpf.Builder
---@field blank kperf.bpf.Storage zeros, of which a task's new value is a copy
---@field untyped table<kperf.bpf.Operand, true> addresses of the kernel's, from which only a helper can load

--- By an instruction's helper or else its operation. Each gives nil to keep the instruction, or
--- appends others and gives its result, or false if it has none.
---@type table<string, fun(state: kperf.bpf.Lowering, i: kperf.bpf.Instruction): kperf.bpf.Operand|false?>
local RULES = {}

function RULES.get_current_task_btf(state, i)
  i.helper, state.untyped[i.to] = "get_current_task", true
end

function RULES.task_pt_regs(state, i)
  local stack, in_stack = native.saved_registers()
  state.untyped[i.to] = true
  return state.b:op("add", state.b:load(i[1], stack), in_stack)
end

function RULES.load(state, i)
  if state.untyped[i[1]] then
    state.untyped[i.to] = true
    return state.b:peek(state.b:op("add", i[1], i.offset), i.size)
  end
end

function RULES.add(state, i)
  state.untyped[i.to] = state.untyped[i[1]]
end

function RULES.mov(state, i)
  state.untyped[i.to] = state.untyped[i.to] or state.untyped[i[1]]
end

function RULES.task_storage_get(state, i)
  local b, map, key, slot = state.b, i[1], { size = 8 }, {}
  b:store(key, 0, i[2])
  b:move(slot, b:call("map_lookup_elem", map, b:address(key, 0)))
  if i[4] ~= 0 then
    b:when("eq", slot, 0, function()
      b:call("map_update_elem", map, b:address(key, 0), state.blank, ONLY_IF_NEW)
      b:move(slot, b:call("map_lookup_elem", map, b:address(key, 0)))
    end)
  end
  return slot
end

--- What is read afterwards may have been changed again, for which the host allows: see bpf/aggregate.h.
function RULES.atomic(state, i)
  if i.to then
    state.b:atomic_add(i[1], i.offset, i[2])
    return state.b:op("sub", state.b:load(i[1], i.offset), i[2])
  end
end

local BEATS = { sle = "sgt", sge = "slt" }

--- Not atomic, but a cell belongs to one CPU until there are very many.
function RULES.extreme(state, i)
  local b = state.b
  b:when(BEATS[i.test], b:load(i[1], i.offset), i[2], function()
    b:store(i[1], i.offset, i[2])
  end)
  return false
end

--- Makes a builder lower all that is appended from now on.
---@param b kperf.bpf.Builder
---@param program kperf.bpf.LoadedProgram
function M.lower(b, program)
  local blank = program:own_map("array", "blank", function()
    return MOST_TASK_SIZE
  end)
  local lowering, append = { b = b, blank = blank, untyped = {} }, b.append
  ---@diagnostic disable-next-line: duplicate-set-field
  function b.append(_, instruction)
    local rule = RULES[instruction.helper or instruction.op]
    local result = rule and rule(lowering, instruction)
    if result == nil then
      return append(b, instruction)
    end
    return result and b:move(instruction.to, result)
  end
end

return M
