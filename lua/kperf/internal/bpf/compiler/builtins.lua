--- The values of kperf.bpf, by their names there.
local argv = require("kperf.internal.bpf.compiler.argv")
local binary = require("kperf.internal.bpf.compiler.binary")
local btf = require("kperf.internal.bpf.compiler.btf")
local counter = require("kperf.internal.bpf.compiler.counter")
local layout = require("kperf.internal.bpf.layout")
local memory = require("kperf.internal.bpf.compiler.memory")
local scope = require("kperf.internal.bpf.compiler.scope")
local text = require("kperf.internal.bpf.compiler.text")
local values = require("kperf.internal.bpf.compiler.values")
local variables = require("kperf.internal.bpf.compiler.variables")

---@type table<string, kperf.bpf.Builtin>
local M = { bytes = binary.bytes, ip = binary.ip, ntohs = binary.ntohs, ntohl = binary.ntohl }

local MAX_STRING = 4096

---@param operand kperf.bpf.Operand
---@return kperf.bpf.Value
local function identifier(operand)
  return { kind = "number", operand = operand, natural = true, is_id = true }
end

---@param b kperf.bpf.Builder
---@param task kperf.bpf.Value
---@param name string of the function that takes it
---@return kperf.bpf.Operand
local function task_address(b, task, name)
  local is_task = task.kind == "pointer" and task.ctype.name == "struct task_struct"
  if not is_task and task.kind ~= "uint64" then
    b:refuse(
      ("bpf.%s needs a `struct task_struct *`, not %s"):format(name, values.describe(task)),
      "the raw tracepoints of the scheduler, such as rawtp:sched_wakeup, have tasks as arguments"
    )
  end
  return task.operand
end

function M.pid(b, task)
  return identifier(b:op("rsh", scope.ids(b, task and task_address(b, task, "pid")), 32))
end

function M.tid(b, task)
  return identifier(b:narrow(scope.ids(b, task and task_address(b, task, "tid")), 32))
end

function M.cpu(b)
  return identifier(b:call("get_smp_processor_id"))
end

function M.uid(b)
  return identifier(b:narrow(b:call("get_current_uid_gid"), 32))
end

function M.cgroup(b)
  return identifier(b:call("get_current_cgroup_id"))
end

function M.now(b)
  return { kind = "number", operand = b:call("ktime_get_ns"), natural = true, unit = "ns" }
end

function M.comm(b)
  local buffer = text.buffer(scope.COMM_SIZE)
  scope.copy_comm(b, buffer, 0)
  return { kind = "text", buffer = buffer, size = scope.COMM_SIZE }
end

function M.task(b)
  return memory.scalar(b, btf.named("struct task_struct *"), b:call("get_current_task"), { space = "kernel" })
end

for _, parts in ipairs({ "stack", "ustack", "kstack" }) do
  M[parts] = function(b, method)
    local name = method and values.known(b, method, "string", "the way to take a stack") or "dwarf"
    if name ~= "fp" and name ~= "dwarf" then
      b:refuse(
        ('there is no way "%s" to take a stack'):format(name),
        'give "fp" for frame pointers, or nothing'
      )
    end
    return { kind = "stack", parts = parts, unwound = name == "dwarf" and parts ~= "kstack" }
  end
end

---@param b kperf.bpf.Builder
---@param space kperf.bpf.Space?
---@param pointer kperf.bpf.Value?
---@param length kperf.bpf.Value?
---@return kperf.bpf.Value
local function read_string(b, space, pointer, length)
  pointer = pointer or values.NIL
  local limit = length and values.integer(b, length, "the length")
  if type(limit) == "number" and (limit < 1 or limit > MAX_STRING) then
    b:refuse(("a probe cannot read %d bytes of a string"):format(limit), ("take 1 to %d"):format(MAX_STRING))
  elseif pointer.kind == "text" and type(limit) ~= "table" then
    return text.part(b, pointer, 1, tonumber(limit) or math.huge)
  elseif values.class(pointer) == "text" and not limit then
    return pointer
  end
  local address = values.address(b, pointer, "the string's address")
  if type(limit) == "number" then
    return memory.string(b, space or pointer.space, address, limit, {})
  elseif limit and length and length.kind == "number" and not length.natural then
    -- A negative length, such as a failed call's result, is none.
    limit = b:at_least_zero(limit)
  end
  return memory.string(
    b,
    space or pointer.space,
    address,
    layout.TEXT_SIZE,
    { counts_cuts = true, limit = limit }
  )
end

function M.str(b, pointer, length)
  return read_string(b, nil, pointer, length)
end

function M.ustr(b, pointer, length)
  return read_string(b, "user", pointer, length)
end

function M.argv(b, list)
  return list and argv.of_array(b, list) or argv.of_process(b, (assert(M.task(b))))
end

local CLOCKS = { ["task-clock"] = "ns", ["cpu-clock"] = "ns" }

function M.counter(b, event)
  local name = values.known(b, event, "string", "the event")
  local count = counter.read(b, b:attempt(b.context.counter, name))
  return { kind = "number", operand = count, unit = CLOCKS[name] }
end

function M.is_target(b, task)
  return { kind = "boolean", operand = scope.has(b, task_address(b, task or values.NIL, "is_target")) }
end

--- What a type points to in the end, or itself.
---@param ctype kperf.bpf.CType
---@return kperf.bpf.CType
local function innermost(ctype)
  return ctype.kind == "pointer" and innermost(ctype.item) or ctype
end

--- The probed program's type of this name, or else the kernel's.
---@param b kperf.bpf.Builder
---@param type_name string
---@return kperf.bpf.CType
local function find_type(b, type_name)
  local kernels = btf.named(type_name)
  local types = innermost(kernels).kind == "named" and variables.types(b.context.point)
  local own = types and types:named(type_name)
  local is_own = own and (pcall(btf.resolve, innermost(own)) or not pcall(btf.resolve, innermost(kernels)))
  return is_own and own or kernels
end

function M.cast(b, type_name, value)
  local ctype = b:attempt(btf.resolve, find_type(b, values.known(b, type_name, "string", "the type")))
  value = value or values.NIL
  local operand = values.address(b, value, "what is cast")
  if ctype.kind == "pointer" then
    b:attempt(btf.resolve, ctype.item)
    return memory.scalar(b, ctype, operand, { space = value.space })
  elseif ctype.kind ~= "integer" and ctype.kind ~= "boolean" then
    b:refuse(("a probe cannot cast to `%s`"):format(ctype.name), ('cast to "%s *"'):format(ctype.name))
  elseif ctype.size == 8 and not ctype.signed then
    local shown = (value.kind == "pointer" or value.kind == "compound") and "address" or nil
    return { kind = "uint64", operand = b:move({}, operand), shown = shown, is_id = value.is_id }
  end
  return memory.scalar(b, ctype, operand, {})
end

return M
