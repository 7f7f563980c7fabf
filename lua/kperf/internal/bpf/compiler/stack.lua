--- Takes the current stack as a key or a value: see `kp_stack_head` in bpf/aggregate.h.
local btf = require("kperf.internal.bpf.compiler.btf")
local layout = require("kperf.internal.bpf.layout")
local registers = require("kperf.internal.bpf.compiler.registers")
local scope = require("kperf.internal.bpf.compiler.scope")

local M = {}

local HEAD = layout.STACK_HEAD
local PART_SIZE = 8 * layout.STACK_FRAMES
local USER_STACK = 0x100

-- On arm64 a signed return address has its code in the upper bits.
local ADDRESS_BITS = 48

--- How many of the innermost kernel frames are the program's own and that of what runs it.
---@param point kperf.bpf.Point
---@return integer
function M.own_frames(point)
  return (point.syscall or point.kind == "rawtp" or point.kind == "fentry" or point.kind == "fexit") and 2
    or 0
end

--- Where a function has no frame yet, or none any more, frame pointers skip its caller. Newer kernels
--- put that right for some functions.
---@param b kperf.bpf.Builder
---@param buffer kperf.bpf.Storage
---@param offset integer
local function walk_from_edge(b, buffer, offset)
  b:call("get_stack", b.argument, b:address(buffer, offset + 8), PART_SIZE - 8, USER_STACK)
  local caller
  if registers.link then
    caller = b:narrow(b:load(b.argument, registers.offsets[registers.link]), ADDRESS_BITS)
  else
    b:call("probe_read_user", b:address(buffer, offset), 8, b:load(b.argument, registers.offsets.sp))
    caller = b:load(buffer, offset)
  end
  local _, skipped = b:branch("eq", b:load(buffer, offset + 16), caller)
  b:call("get_stack", b.argument, b:address(buffer, offset), PART_SIZE, USER_STACK)
  local whole = b.block
  b.block = skipped
  b:store(buffer, offset, b:load(buffer, offset + 8))
  b:store(buffer, offset + 8, caller)
  b:join({ whole, skipped })
end

--- Fills in the process of the head at `offset`.
---@param b kperf.bpf.Builder
---@param buffer kperf.bpf.Storage
---@param offset integer
function M.identify_process(b, buffer, offset)
  local task = b:attempt(btf.resolve, btf.named("struct task_struct"))
  local execs = b:load(b:call("get_current_task_btf"), btf.members(task).self_exec_id.bit_offset / 8, 4)
  b:store(buffer, offset + HEAD.execs, execs, 4)
  b:store(buffer, offset + HEAD.pid, b:op("rsh", scope.ids(b), 32), 4)
end

---@param b kperf.bpf.Builder
---@param buffer kperf.bpf.Storage
---@param offset integer
---@param value kperf.bpf.Value
---@param is_key boolean
function M.store(b, buffer, offset, value, is_key)
  if value.buffer then
    b:copy(buffer, offset, value.buffer, 0, layout.type(value.parts).size)
    if is_key then
      b:store(buffer, offset + HEAD.time, 0)
    end
    return
  end
  b:store(buffer, offset + HEAD.time, is_key and 0 or b:call("ktime_get_ns"))
  local frames, point = offset + HEAD.size, b.context.point
  if value.parts ~= "ustack" then
    b:call("get_stack", b.argument, b:address(buffer, frames), PART_SIZE, M.own_frames(point))
    frames = frames + PART_SIZE
  end
  if value.parts == "kstack" then
    b:store(buffer, offset + HEAD.pid, 0)
    return
  end
  M.identify_process(b, buffer, offset)
  if point.kind == "uprobe" and (point.offset or 0) == 0 or point.at_return then
    walk_from_edge(b, buffer, frames)
  else
    b:call("get_stack", b.argument, b:address(buffer, frames), PART_SIZE, USER_STACK)
  end
end

--- An address as a key, with the process whose mappings name it.
---@param b kperf.bpf.Builder
---@param buffer kperf.bpf.Storage
---@param offset integer
---@param address kperf.bpf.Operand
function M.store_code(b, buffer, offset, address)
  b:store(buffer, offset + HEAD.time, 0)
  M.identify_process(b, buffer, offset)
  b:store(buffer, offset + HEAD.size, address)
end

return M
