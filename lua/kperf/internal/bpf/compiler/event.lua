--- A probe's argument `e`, for each kind of probe point.
local btf = require("kperf.internal.bpf.compiler.btf")
local memory = require("kperf.internal.bpf.compiler.memory")
local registers = require("kperf.internal.bpf.compiler.registers")
local tracepoint = require("kperf.internal.bpf.compiler.tracepoint")
local usdt = require("kperf.internal.bpf.compiler.usdt")
local values = require("kperf.internal.bpf.compiler.values")

---@class kperf.bpf.EventField
---@field name string
---@field type string as in C
---@field read fun(b: kperf.bpf.Builder): kperf.bpf.Value

--- Called only for a probe that uses a field, since it may have to read the kernel's types.
---@alias kperf.bpf.Fields fun(): kperf.bpf.EventField[]

local M = {}

-- What a raw tracepoint can have.
local MAX_ARGUMENTS = 12

---@param name string
---@param offset integer in the program's argument
---@param shown? kperf.bpf.Kind
---@return kperf.bpf.EventField
local function untyped(name, offset, shown)
  return {
    name = name,
    type = "uint64_t",
    read = function(b)
      return values.with(values.uint64(b:load(b.argument, offset)), { shown = shown, is_id = true })
    end,
  }
end

---@param name string
---@param ctype kperf.bpf.CType
---@param offset integer
---@param is_tracked boolean whether the verifier knows its type, and would allow only some uses of it
---@return kperf.bpf.EventField
local function typed(name, ctype, offset, is_tracked)
  return {
    name = name,
    type = ctype.name,
    read = function(b)
      if ctype.kind == "struct" or ctype.kind == "opaque" then
        return memory.at(b, ctype, "kernel", b:as_number(b.argument), offset)
      end
      local hides = is_tracked and ctype.kind == "pointer"
      local operand = hides and b:peek(b:address(b.argument, offset), 8) or b:load(b.argument, offset)
      return memory.scalar(b, ctype, operand, {})
    end,
  }
end

---@type table<string, fun(point: kperf.bpf.Point): kperf.bpf.EventField[]>
local FIELDS = { tracepoint = tracepoint.fields, usdt = usdt.fields }

function FIELDS.rawtp(point)
  local fields = {}
  -- A module may have been built without types.
  local id = point.target and require("kperf.native.btf").find("typedef", "btf_trace_" .. point.target)
  local parameters = id and btf.signature(id)
  for i = 1, parameters and #parameters - 1 or MAX_ARGUMENTS do
    local name, offset = "arg" .. i, 8 * (i - 1)
    fields[i] = parameters and typed(name, parameters[i + 1].ctype, offset, false) or untyped(name, offset)
  end
  return fields
end

function FIELDS.fentry(point)
  local parameters, result = btf.signature(M.function_id(point))
  local fields, offset = {}, 0
  for i, parameter in ipairs(parameters) do
    table.insert(fields, typed("arg" .. i, parameter.ctype, offset, true))
    if not parameter.name:find("^arg%d+$") then
      table.insert(fields, typed(parameter.name, parameter.ctype, offset, true))
    end
    offset = offset + math.ceil(parameter.ctype.size / 8) * 8
  end
  if point.kind == "fexit" and result.size > 0 then
    table.insert(fields, 1, typed("ret", result, offset, true))
  end
  return fields
end
FIELDS.fexit = FIELDS.fentry

---@param fields kperf.bpf.EventField[]
---@return kperf.bpf.EventField[] fields
local function with_position(fields)
  table.insert(fields, untyped("ip", registers.offsets.ip, "address"))
  table.insert(fields, untyped("sp", registers.offsets.sp, "address"))
  return fields
end

function FIELDS.uprobe(point)
  local fields = {}
  for i, name in ipairs(point.abi == "go" and registers.go or registers.arguments) do
    fields[i] = untyped("arg" .. i, registers.offsets[name])
  end
  -- The rest are on the stack, after the return address if that is there.
  local first = #fields + 1
  for i = first, point.abi and 0 or MAX_ARGUMENTS do
    fields[i] = {
      name = "arg" .. i,
      type = "uint64_t",
      read = function(b)
        local offset = 8 * (i - first + (registers.link and 0 or 1))
        return values.uint64(memory.fetch(b, nil, b:load(b.argument, registers.offsets.sp), offset, 8))
      end,
    }
  end
  return with_position(fields)
end
FIELDS.kprobe = FIELDS.uprobe

function FIELDS.uretprobe(point)
  local fields = {}
  for i, name in ipairs(point.abi == "go" and registers.go or registers.results) do
    fields[i] = untyped(i == 1 and "ret" or "ret" .. i, registers.offsets[name])
  end
  return with_position(fields)
end
FIELDS.kretprobe = FIELDS.uretprobe

--- See struct bpf_perf_event_data.
function FIELDS.event()
  local period = typed("period", btf.named("long"), registers.size, false)
  return with_position({ period, untyped("addr", registers.size + 8, "address") })
end
FIELDS.profile = FIELDS.event

--- The id of the kernel function of an fentry or fexit point.
---@param point kperf.bpf.Point
---@return integer
function M.function_id(point)
  return btf.kernel:find("func", point.target, "kernel function")
end

---@param point kperf.bpf.Point
---@return kperf.bpf.Fields
function M.fields(point)
  local fields
  return function()
    fields = fields or FIELDS[point.kind](point)
    return fields
  end
end

return M
