--- The fields of a tracepoint, from its format file.
local btf = require("kperf.internal.bpf.compiler.btf")
local layout = require("kperf.internal.bpf.layout")
local memory = require("kperf.internal.bpf.compiler.memory")
local native = require("kperf.native.program")
local registers = require("kperf.internal.bpf.compiler.registers")
local values = require("kperf.internal.bpf.compiler.values")

local M = {}

-- In a system call's tracepoint, the number comes before this and the arguments from here on.
local FIRST_ARGUMENT = 16

---@param size integer
---@param signed boolean
---@return kperf.bpf.CType
local function integer(size, signed)
  return btf.named((signed and "s" or "u") .. 8 * size)
end

--- A format's own word on size and sign holds; the declared type adds what it can.
---@param field kperf.native.TracepointField
---@return kperf.bpf.CType
local function ctype_of(field)
  local type_name = field.type:gsub("__%a+_loc ", ""):gsub("%b[]", "")
  local declared = btf.named(type_name)
  if field.is_array then
    local size = declared.kind == "named" and field.item_size or declared.size
    size = (size == 2 or size == 4 or size == 8) and size or 1
    local item = declared.kind ~= "named" and declared or integer(size, field.is_signed)
    local count = not field.is_dynamic and field.size > 0 and math.floor(field.size / size) or nil
    return { kind = "array", name = field.type, size = field.size, item = item, count = count }
  elseif declared.kind == "pointer" or declared.kind == "boolean" then
    return declared
  end
  return integer(field.size, field.is_signed)
end

---@param b kperf.bpf.Builder
---@param field kperf.native.TracepointField
---@return kperf.bpf.Value
local function read_record(b, field)
  local ctype = ctype_of(field)
  if not field.is_array or ctype.count and ctype.item.is_char then
    return memory.at(b, ctype, "context", b.argument, field.offset)
  end
  local start = b:op("add", b.argument, field.is_dynamic and 0 or field.offset)
  if field.is_dynamic then
    local offset = b:op("and", b:load(b.argument, field.offset, 4), 0xffff)
    start = b:op("add", start, b:op("add", offset, field.is_relative and field.offset + 4 or 0))
  end
  if ctype.item.is_char then
    return memory.string(b, "kernel", start, layout.TEXT_SIZE, { counts_cuts = true })
  end
  return memory.at(b, ctype, "kernel", b:as_number(start), 0)
end

--- The same as the raw tracepoint's `regs`, but of a type that the verifier knows: a load from these takes
--- one instruction, and one from those a call of 20 ns.
---@param b kperf.bpf.Builder
---@return kperf.bpf.Operand
local function user_registers(b)
  return b.user_registers or b:call("task_pt_regs", b:call("get_current_task_btf"))
end

--- The same field where the program runs on the raw sys_enter(regs, number) or sys_exit(regs, result).
---@param b kperf.bpf.Builder
---@param field kperf.native.TracepointField
---@return kperf.bpf.Value
local function read_raw(b, field)
  local point = b.context.point
  local operand
  if field.offset < FIRST_ARGUMENT then
    return values.number(b:move({}, point.syscall), true)
  elseif M.is_exit(point) then
    operand = b:load(b.argument, 8)
  else
    local register = registers.syscall[(field.offset - FIRST_ARGUMENT) / 8 + 1]
    operand = b:load(user_registers(b), registers.offsets[register])
  end
  return memory.scalar(b, ctype_of(field), operand, {})
end

--- A field of raw_syscalls:sys_enter or sys_exit where the program runs on the raw tracepoint.
---@param b kperf.bpf.Builder
---@param field kperf.native.TracepointField
---@return kperf.bpf.Value
local function read_any_call(b, field)
  if field.is_array then
    b:refuse(("the raw tracepoint has no `%s`"):format(field.name), "use the tracepoint itself")
  elseif field.name == "id" and M.is_exit(b.context.point) then
    local number = b:load(user_registers(b), registers.syscall_number, 4)
    return memory.scalar(b, integer(4, true), number, {})
  end
  return memory.scalar(b, ctype_of(field), b:load(b.argument, 8), {})
end

---@param point kperf.bpf.Point
---@return boolean
function M.is_exit(point)
  return point.format:find("^name: sys_exit") ~= nil
end

---@param point kperf.bpf.Point
---@return kperf.bpf.EventField[]
function M.fields(point)
  local fields, is_syscall = {}, point.format:find("__syscall_nr", 1, true)
  for _, field in ipairs(native.tracepoint_fields(point.format)) do
    -- Newer kernels append copies of a system call's strings, which only their own tracer fills in.
    if not (is_syscall and field.is_array) then
      fields[#fields + 1] = {
        name = field.name,
        type = field.type:gsub("__%a+_loc ", ""),
        read = function(b)
          local read = point.syscall and read_raw or point.any_syscall and read_any_call or read_record
          local value = read(b, field)
          if value.kind == "pointer" and is_syscall then
            value.space = "user"
          elseif value.kind == "number" and field.is_address then
            return { kind = "uint64", operand = value.operand, shown = "address" }
          elseif value.kind == "number" and field.type:find("^enum ") then
            value.enum = btf.named(field.type)
          end
          return value
        end,
      }
    end
  end
  return fields
end

--- Leaves a raw sys_enter or sys_exit of any other system call. Those of 32-bit programs have other
--- numbers, and the kernel's own tracepoints leave them out too.
---@param b kperf.bpf.Builder
function M.select_syscall(b)
  local point = b.context.point
  local is_exit = M.is_exit(point)
  if not is_exit then
    b:exit_when("ne", b:load(b.argument, 8), point.syscall)
  end
  local saved = user_registers(b)
  b.user_registers = saved
  if is_exit then
    b:exit_when("ne", b:load(saved, registers.syscall_number, 4), point.syscall)
  end
  local mode = registers.mode
  b:exit_when("ne", b:op("and", b:load(saved, mode.offset, 2), mode.mask), mode.native)
end

return M
