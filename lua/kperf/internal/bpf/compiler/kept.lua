--- Stacks that the host unwinds, as a map's values. Such a stack cannot stay in the kernel, so `set` sends it
--- to the ring of each object that takes stacks from this map, and stores only its token. The host keeps the
--- latest stack of each slot, and here a slot stands for a key of the map. So whatever a row's token is, it
--- names the right stack or none.
local records = require("kperf.internal.bpf.compiler.records")
local rows = require("kperf.internal.bpf.compiler.rows")
local text = require("kperf.internal.bpf.compiler.text")
local values = require("kperf.internal.bpf.compiler.values")

local M = {}

-- The bits of a slot that stand for a key. Those from FIRST_SERIES on tell maps and their fields apart.
local KEY_BITS, FIRST_SERIES, SERIES_COUNT = 22, 2 ^ 28, 15 * 64
local GOLDEN_RATIO = text.word("\21\124\74\127\185\121\55\158")

local series_used = 0

---@param b kperf.bpf.Builder
---@param key? kperf.bpf.Storage a map's; a per_thread has none
---@return kperf.bpf.Operand
local function key_bits(b, key)
  if not key then
    return b:op("and", b:call("get_current_pid_tgid"), 2 ^ KEY_BITS - 1)
  end
  ---@type kperf.bpf.Operand
  local hash = 0
  for at = 0, key.size - 8, 8 do
    hash = b:op("mul", b:op("xor", b:load(key, at), hash), GOLDEN_RATIO)
  end
  return b:op("rsh", hash, 64 - KEY_BITS)
end

---@param b kperf.bpf.Builder
---@param object kperf.bpf.Object
---@param field kperf.bpf.Field
---@param value kperf.bpf.Value
---@param key? kperf.bpf.Storage
---@return kperf.bpf.Value
local function send(b, object, field, value, key)
  if value.keeper and value.keeper ~= object then
    b:refuse(
      "a stack that the host unwinds cannot move from one map to another",
      "set it in both where it is taken"
    )
  elseif value.keeper then
    return value
  end
  object.series = object.series or {}
  if not object.series[field.name] then
    object.series[field.name], series_used = series_used % SERIES_COUNT, series_used + 1
  end
  local slot = b:op("or", key_bits(b, key), FIRST_SERIES + object.series[field.name] * 2 ^ KEY_BITS)
  local now = b:call("ktime_get_ns")
  for _, reader in ipairs(b.context.stack_readers and b.context.stack_readers(object) or {}) do
    rows.send_stack(b, reader, value, slot, now)
  end
  return values.with(value, { operand = rows.token(b, slot, now) })
end

--- A map's value, with a token for each such stack in it.
---@param b kperf.bpf.Builder
---@param object kperf.bpf.Object
---@param field kperf.bpf.Field
---@param value kperf.bpf.Value
---@param key? kperf.bpf.Storage
---@return kperf.bpf.Value
function M.send(b, object, field, value, key)
  if not field.parts then
    return field.kind == "kept" and send(b, object, field, value, key) or value
  end
  local items = records.items(value)
  for _, part in ipairs(field.parts) do
    items[part.name] = M.send(b, object, part, items[part.name], key)
  end
  return records.new(items)
end

return M
