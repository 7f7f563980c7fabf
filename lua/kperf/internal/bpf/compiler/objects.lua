--- The methods that aggregations, maps and streams have in a probe.
local aggregate = require("kperf.internal.bpf.compiler.aggregate")
local check = require("kperf.check")
local contract = require("kperf.internal.bpf.contract")
local fields = require("kperf.internal.bpf.compiler.fields")
local kept = require("kperf.internal.bpf.compiler.kept")
local layout = require("kperf.internal.bpf.layout")
local rows = require("kperf.internal.bpf.compiler.rows")
local stack = require("kperf.internal.bpf.compiler.stack")
local values = require("kperf.internal.bpf.compiler.values")

---@alias kperf.bpf.Method fun(b: kperf.bpf.Builder, object: kperf.bpf.Object, keys: table, value: table?): table?

local M = {}

local SLOT = layout.SLOT_HEAD

---@type kperf.bpf.Method
local function add(b, object, keys, value)
  if value then
    values.integer(b, value, "the value")
    -- What is added up is an amount.
    value = values.with(value, { is_id = false })
  end
  local arranged = fields.settle(b, object, keys, value)
  if arranged.by_rows then
    rows.send(b, object, arranged, keys, value)
  else
    aggregate.add(b, object, arranged, keys, value)
  end
end

---@param removes boolean
---@return kperf.bpf.Method
local function getter(removes)
  return function(b, object, keys)
    local arranged = fields.settle(b, object, keys)
    if fields.awaits_value(b, object) then
      return values.NIL
    end
    local map, key = fields.map(object, "data"), object.kind == "map" and fields.key(b, arranged, keys)
    local slot = key and b:call("map_lookup_elem", map, b:address(key, 0)) or b:own_slot(map, false)
    local absent = { (select(2, b:branch("ne", slot, 0))) }
    if not key then
      absent[2] = select(2, b:branch("ne", b:load(slot, SLOT.set), 0))
    end
    local value = fields.load(b, slot, arranged.value, object)
    if removes and key then
      -- Of two that take at once, only one gets it.
      absent[2] = select(2, b:branch("eq", b:call("map_delete_elem", map, b:address(key, 0)), 0))
    elseif removes then
      b:store(slot, SLOT.set, 0)
    end
    local present = b.block
    return values.fork({ { block = present, value }, { block = b:join(absent), values.NIL } })
  end
end

---@type kperf.bpf.Method
local function set(b, object, keys, value)
  ---@cast value -nil
  local removes = values.class(value) == "nil"
  local arranged = fields.settle(b, object, keys, not removes and value or nil)
  local key_buffer = object.kind == "map" and fields.key(b, arranged, keys) or nil
  value = removes and value or kept.send(b, object, arranged.value, value, key_buffer)
  local function count_loss()
    b:atomic_add(fields.map(object, "control"), layout.CONTROL.lost, 1)
  end
  local function fill(slot)
    if not removes then
      fields.store(b, slot, arranged.value, value, false)
    end
    if arranged.has_setter then
      stack.identify_process(b, slot, 0)
    end
    b:store(slot, SLOT.set, removes and 0 or arranged.is_resolved and b:call("ktime_get_ns") or 1)
  end

  if object.kind == "per_thread" then
    local slot = b:own_slot(fields.map(object, "data"), not removes)
    local _, failed = b:branch("ne", slot, 0)
    fill(slot)
    local filled = b.block
    b.block = failed
    if not removes then
      count_loss()
    end
    b:join({ filled, failed })
    return
  end
  local map, key = fields.map(object, "data"), b:address(assert(key_buffer), 0)
  if removes then
    b:call("map_delete_elem", map, key)
  else
    local slot = { size = arranged.value_size }
    fill(slot)
    b:when("ne", b:call("map_update_elem", map, key, b:address(slot, 0), 0), 0, count_loss)
  end
end

---@type kperf.bpf.Method
local function emit(b, object, given)
  rows.send(b, object, fields.settle(b, object, given), given)
end

local STATE_METHODS = { get = getter(false), take = getter(true), set = set }

---@type table<string, table<string, kperf.bpf.Method>>
local METHODS = {
  count = { add = add },
  stats = { add = add },
  hist = { add = add },
  map = STATE_METHODS,
  per_thread = STATE_METHODS,
  stream = { emit = emit },
}

--- The remedy for using an object in any other way.
---@param object kperf.bpf.Object
---@return string
function M.methods(object)
  return "it has :" .. table.concat(check.sorted_keys(METHODS[object.kind]), ", :")
end

--- Only the host unwinds, so a stack that the kernel compares would silently be one of frame pointers.
---@param b kperf.bpf.Builder
---@param object kperf.bpf.Object
---@param given kperf.bpf.Value[]
local function refuse_unwound(b, object, given)
  for _, value in ipairs(given) do
    if value.unwound then
      b:refuse(
        ("the key of a bpf.%s cannot be bpf.%s(), which only the host can unwind"):format(
          object.kind,
          value.parts
        ),
        ('write bpf.%s("fp") if the program has frame pointers, or make it the value'):format(value.parts)
      )
    end
  end
end

---@param b kperf.bpf.Builder
---@param object kperf.bpf.Object
---@param name string
---@return kperf.bpf.Value
function M.method(b, object, name)
  local method = METHODS[object.kind][name]
  if not method then
    b:refuse(("in a probe, a bpf.%s has no `%s`"):format(object.kind, name), M.methods(object))
  end
  local wanted = { unpack(object.names) }
  if name == "set" or name == "add" and object.kind ~= "count" then
    wanted[#wanted + 1] = "value"
  end
  local usage = ("write :%s(%s)"):format(name, table.concat(wanted, ", "))
  return {
    kind = "builtin",
    call = function(_, receiver, ...)
      local given = { ... }
      if not receiver or contract.object_of(receiver.value) ~= object then
        b:refuse(("`%s` is a method, and needs a colon"):format(name), usage)
      elseif #given ~= #wanted then
        local hint = object.kind == "count" and #given > #wanted and "; bpf.stats adds up values" or ""
        b:refuse(
          ("this bpf.%s takes %d in :%s, not %d"):format(object.kind, #wanted, name, #given),
          usage .. hint
        )
      elseif METHODS[object.kind] == STATE_METHODS then
        refuse_unwound(b, object, { unpack(given, 1, #object.names) })
      end
      local value = #wanted > #object.names and table.remove(given) or nil
      return method(b, object, given, value) or values.fork({ { block = b.block } })
    end,
  }
end

return M
