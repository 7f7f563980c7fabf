--- Sends a row through an object's ring: see bpf/ring.h.
local fields = require("kperf.internal.bpf.compiler.fields")
local layout = require("kperf.internal.bpf.layout")
local scopes = require("kperf.internal.bpf.compiler.scope")
local stack = require("kperf.internal.bpf.compiler.stack")
local values = require("kperf.internal.bpf.compiler.values")

local M = {}

local ROW = layout.STREAM_HEAD

-- See enum kp_stack_flags in bpf/ring.h. Each is for one row.
local STACK_FLAGS = { ustack = 0x500, kstack = 0x600, stack = 0x700 }
local MAX_MISSING = 32

--- Sends the current stack ahead of a row, and gives its token.
---@param b kperf.bpf.Builder
---@param object kperf.bpf.Object
---@param value kperf.bpf.Value
---@param nth integer the field's
---@param now kperf.bpf.Operand
---@return kperf.bpf.Operand
local function send_stack(b, object, value, nth, now)
  if value.buffer then
    b:refuse(
      ("this bpf.%s takes only the current stack"):format(object.kind),
      'a stack that was kept can be a key of an aggregation whose other stacks are bpf.stack("fp")'
    )
  end
  -- A slot is the thread's, but for the idle ones, which all have the id 0.
  local tid = b:narrow(b:call("get_current_pid_tgid"), 32)
  local slot = b:move({}, tid)
  b:when("eq", tid, 0, function()
    b:move(slot, b:op("or", b:call("get_smp_processor_id"), 2 ^ 22))
  end)
  local request = { size = 16 }
  b:store(request, 0, now)
  b:store(request, 8, b:op("or", slot, nth * 2 ^ 23), 4)
  b:store(request, 12, STACK_FLAGS[value.parts] + stack.own_frames(b.context.point), 4)
  local ring, state, scope =
    fields.map(object, "ring"), fields.map(object, "state"), fields.map(object, "scope")
  return b:call("send_stack", b.argument, ring, state, scope, b:address(request, 0))
end

---@param b kperf.bpf.Builder
---@param object kperf.bpf.Object
---@param arranged kperf.bpf.Layout
---@param given kperf.bpf.Value[]
---@param value? kperf.bpf.Value
function M.send(b, object, arranged, given, value)
  local row, missing = { size = arranged.size }, 0
  local now = b:call("ktime_get_ns")
  b:zero(row, 0, ROW.size)
  b:store(row, ROW.time, now)
  scopes.copy_comm(b, row, ROW.comm)
  for i, field in ipairs(arranged.fields) do
    if values.class(given[i]) == "nil" and i > MAX_MISSING then
      values.refuse(b, given[i], ('"%s"'):format(field.name), "a value")
    elseif values.class(given[i]) == "nil" then
      missing = missing + 2 ^ (i - 1)
      b:zero(row, field.offset, field.size)
    elseif layout.is_stack(field) then
      b:store(row, field.offset, send_stack(b, object, given[i], i, now))
    else
      fields.store(b, row, field, given[i], false)
    end
  end
  if value then
    fields.store(b, row, arranged.value, value, false)
  end
  if missing > 0 then
    b:store(row, ROW.missing, missing, 4)
  end
  local ring, state, scope =
    fields.map(object, "ring"), fields.map(object, "state"), fields.map(object, "scope")
  b:call("send_row", scope, ring, state, b:address(row, 0), row.size)
end

return M
