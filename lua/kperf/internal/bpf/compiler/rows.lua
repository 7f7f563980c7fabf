--- Sends a row through an object's ring: see bpf/ring.h.
local fields = require("kperf.internal.bpf.compiler.fields")
local layout = require("kperf.internal.bpf.layout")
local scopes = require("kperf.internal.bpf.compiler.scope")
local stack = require("kperf.internal.bpf.compiler.stack")
local values = require("kperf.internal.bpf.compiler.values")

local M = {}

local ROW = layout.STREAM_HEAD

-- See enum kp_stack_flags in bpf/ring.h.
local STACK_FLAGS, ONCE = { ustack = 0x100, kstack = 0x200, stack = 0x300 }, 0x400

--- A stack's token, as kp_stack_token makes it.
---@param b kperf.bpf.Builder
---@param slot kperf.bpf.Operand
---@param now kperf.bpf.Operand
---@return kperf.bpf.Operand
function M.token(b, slot, now)
  return b:op("or", b:op("or", b:op("lsh", slot, 32), b:narrow(now, 32)), 2)
end

--- Sends the current stack to an object's ring.
---@param b kperf.bpf.Builder
---@param object kperf.bpf.Object
---@param value kperf.bpf.Value
---@param slot kperf.bpf.Operand
---@param now kperf.bpf.Operand
---@param flags? integer
function M.send_stack(b, object, value, slot, now, flags)
  local request = { size = 16 }
  b:store(request, 0, now)
  b:store(request, 8, slot, 4)
  b:store(request, 12, STACK_FLAGS[value.parts] + (flags or 0) + stack.own_frames(b.context.point), 4)
  local taker, state, scope =
    fields.map(object, "taker"), fields.map(object, "state"), fields.map(object, "scope")
  b:call("send_stack", b.argument, taker, state, scope, b:address(request, 0))
end

--- Sends the current stack ahead of a row, unless a map has kept one, and gives its token.
---@param b kperf.bpf.Builder
---@param object kperf.bpf.Object
---@param value kperf.bpf.Value
---@param nth integer the field's
---@param now kperf.bpf.Operand
---@return kperf.bpf.Operand
local function send_stack(b, object, value, nth, now)
  if value.operand then
    b.drafts.readers = b.drafts.readers or {}
    b.drafts.readers[#b.drafts.readers + 1] = value.keeper and { value.keeper, object }
    return value.operand
  elseif value.buffer then
    b:refuse(
      ("this bpf.%s cannot take a kept stack of frame pointers"):format(object.kind),
      'keep it without "fp", or make it a key of an aggregation whose other stacks have "fp" too'
    )
  end
  -- A slot is the thread's, but for the idle ones, which all have the id 0.
  local tid = b:narrow(b:call("get_current_pid_tgid"), 32)
  local slot = b:move({}, tid)
  b:when("eq", tid, 0, function()
    b:move(slot, b:op("or", b:call("get_smp_processor_id"), 2 ^ 22))
  end)
  local field_slot = b:op("or", slot, nth * 2 ^ 23)
  M.send_stack(b, object, value, field_slot, now, ONCE)
  return M.token(b, field_slot, now)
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
    if values.class(given[i]) == "nil" then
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
