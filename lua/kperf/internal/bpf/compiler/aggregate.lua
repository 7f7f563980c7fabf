--- `:add` of a count, stats or hist. bpf/aggregate.h tells how the host reads while this writes.
local fields = require("kperf.internal.bpf.compiler.fields")
local layout = require("kperf.internal.bpf.layout")
local native = require("kperf.native.program")

local M = {}

local CELL, CONTROL, GATE, KEY = layout.CELL, layout.CONTROL, layout.GATE, layout.KEY_HEAD
local SHARED_CPU = -1
local ONLY_IF_NEW = 1

--- Without a branch, so that neither the CPU nor the verifier has to guess.
---@param b kperf.bpf.Builder
---@param value kperf.bpf.Operand
---@return kperf.bpf.Operand
local function bucket_of(b, value)
  local sign = b:op("arsh", value, 63)
  local top = b:with_sign(value, sign)
  ---@type kperf.bpf.Operand
  local dropped = 0
  for step = 5, 0, -1 do
    -- 2^step if that many bits can go and leave four, else 0.
    local shift = b:op("lsh", b:op("rsh", b:op("sub", 0, b:op("rsh", top, 2 ^ step + 3)), 63), step)
    top, dropped = b:op("rsh", top, shift), b:op("or", shift, dropped)
  end
  return b:with_sign(b:op("add", b:op("lsh", dropped, 3), top), sign)
end

---@param b kperf.bpf.Builder
---@param arranged kperf.bpf.Layout
---@param value? kperf.bpf.Operand
---@return kperf.bpf.Storage
local function empty_cell(b, arranged, value)
  local cell = { size = arranged.value_size }
  b:store(cell, CELL.time, arranged.is_resolved and b:call("ktime_get_ns") or 0)
  b:store(cell, CELL.count, 0)
  if value then
    b:store(cell, CELL.sum, 0)
    b:store(cell, CELL.min, value)
    b:store(cell, CELL.max, value)
  end
  return cell
end

---@param b kperf.bpf.Builder
---@param object kperf.bpf.Object
---@param arranged kperf.bpf.Layout
---@param keys kperf.bpf.Value[]
---@param value? kperf.bpf.Value
function M.add(b, object, arranged, keys, value)
  local amount = value and (value.operand or value.value)
  local key = fields.key(b, arranged, keys)
  b:store(key, KEY.bucket, object.kind == "hist" and bucket_of(b, amount) or 0, 4)
  local cpu = b:clamp(b:call("get_smp_processor_id"), native.possible_cpus() - 1)
  b:store(key, KEY.cpu, cpu, 4)
  local control = fields.map(object, "control")
  local gate = b:op("add", control, b:op("mul", cpu, GATE.size))
  local buffer = b:op("lsh", b:op("and", b:atomic_add(gate, CONTROL.size + GATE.entered, 2, {}), 1), 3)

  local cell, map, found = {}, {}, {}
  local function look_up(within)
    b:move(cell, b:call("map_lookup_elem", within, b:address(key, 0)))
    local hit, miss = b:branch("ne", cell, 0)
    table.insert(found, hit)
    b.block = miss
  end

  -- The kernel inlines a look-up only where the map is always the same.
  local buffers, misses = { b:branch("eq", buffer, 0) }, {}
  for nth, block in ipairs(buffers) do
    b.block = block
    look_up(fields.map(object, "buffers", nth))
    b:move(map, fields.map(object, "buffers", nth))
    misses[nth] = b.block
  end
  b:join(misses)

  local own = b:op("add", control, buffer)
  local has_room, is_crowded = b:branch("lt", b:load(own, CONTROL.own), layout.own_entries(arranged))
  b:atomic_add(own, CONTROL.own, 1)
  b.block = is_crowded
  b:store(key, KEY.cpu, SHARED_CPU, 4)
  look_up(map)
  b:join({ has_room, b.block })
  b:call(
    "map_update_elem",
    map,
    b:address(key, 0),
    b:address(empty_cell(b, arranged, amount), 0),
    ONLY_IF_NEW
  )
  look_up(map)
  b:atomic_add(control, CONTROL.lost, 1)
  local lost = b.block

  b:join(found)
  b:atomic_add(cell, CELL.count, 1)
  if amount then
    b:atomic_add(cell, CELL.sum, amount)
    b:append({ op = "extreme", test = "sle", offset = CELL.min, cell, amount })
    b:append({ op = "extreme", test = "sge", offset = CELL.max, cell, amount })
  end
  b:join({ b.block, lost })
  b:atomic_add(b:op("add", gate, buffer), CONTROL.size + GATE.left, 2, {})
end

return M
