--- What depends on the target: whether a task belongs to it, and who the current task is.
local ir = require("kperf.internal.bpf.compiler.ir")
local programs = require("kperf.native.program")
local ring = require("kperf.native.ring")

local M = {}

M.COMM_SIZE = 16

-- See bpf/scope.h.
local THREADS = { offset = ring.THREADS_OFFSET, bits = 2 ^ 22 }
local CPUS = { offset = ring.CPUS_OFFSET, bits = 2 ^ 13 }

---@param b kperf.bpf.Builder
---@return kperf.bpf.Storage?
local function state(b)
  return b.context.scope and ir.map(b.context.scope.map, "scope", true)
end

--- In line, since this runs at every firing on the machine and each call costs about 10 ns.
---@param b kperf.bpf.Builder
---@param scope kperf.bpf.Storage
---@param set { offset: integer, bits: integer }
---@param index kperf.bpf.Operand
---@return kperf.bpf.Operand has 0 or 1
local function bit_of(b, scope, set, index)
  local place = b:op("and", b:op("rsh", index, 3), set.bits / 8 - 1)
  local byte = b:load(b:op("add", scope, place), set.offset, 1)
  return b:op("and", b:op("rsh", byte, b:op("and", index, 7)), 1)
end

--- Ends the firing unless the current task belongs to the target.
---@param b kperf.bpf.Builder
function M.admit(b)
  local scope, facts = state(b), b.context.scope
  if not (scope and facts) then
    return
  end
  if b.context.prologue then
    b.context.prologue(b)
  end
  if not b.context.admits_all then
    local tid = b:load(b:call("get_current_task_btf"), facts.tid_offset, 4)
    b:exit_when("eq", bit_of(b, scope, THREADS, tid), 0)
  end
  if facts.limits_cpus then
    b:exit_when("eq", bit_of(b, scope, CPUS, b:call("get_smp_processor_id")), 0)
  end
end

---@param b kperf.bpf.Builder
---@param task kperf.bpf.Operand
---@return kperf.bpf.Operand has 0 or 1
function M.has(b, task)
  local scope = b.context.target_map and ir.map(b.context.target_map(), "target", true) or state(b)
  return scope and b:call("has_task", scope, task) or b:move({}, 1)
end

--- The pid, shifted left by 32, and the tid.
---@param b kperf.bpf.Builder
---@param task? kperf.bpf.Operand the current one by default
---@return kperf.bpf.Operand
function M.ids(b, task)
  local scope = state(b)
  if task then
    return b:call("task_ids", assert(scope), task)
  end
  return scope and b:call("current_ids", scope) or b:call("get_current_pid_tgid")
end

--- Puts the current thread's name at `offset` in `buffer`.
---@param b kperf.bpf.Builder
---@param buffer kperf.bpf.Storage
---@param offset integer
function M.copy_comm(b, buffer, offset)
  if b.context.scope and programs.pads_comm() then
    -- The helper would add 45 ns.
    b:copy(buffer, offset, b:call("get_current_task_btf"), b.context.scope.comm_offset, M.COMM_SIZE)
  else
    b:call("get_current_comm", b:address(buffer, offset), M.COMM_SIZE)
  end
end

return M
