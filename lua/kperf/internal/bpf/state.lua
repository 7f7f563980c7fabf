--- `bpf.map` and `bpf.per_thread`: what probes remember, and the script's access to a map.
local address = require("kperf.internal.address")
local check = require("kperf.check")
local contract = require("kperf.internal.bpf.contract")
local entries = require("kperf.native.entries")
local errors = require("kperf.errors")
local ffi = require("ffi")
local host = require("kperf.native.host")
local ip = require("kperf.internal.bpf.ip")
local kept_stacks = require("kperf.internal.bpf.kept_stacks")
local layout = require("kperf.internal.bpf.layout")
local native = require("kperf.native.keyed")
local objects = require("kperf.internal.bpf.objects")
local programs = require("kperf.native.program")
local tables = require("kperf.internal.table")

---@class kperf.bpf.MapOptions
---@field types? table<string, any> by key or as `value`: "int", "uint", "address", "boolean", "text",
--- "text(BYTES)", "bytes(BYTES)", "ip", "stack", "kstack" or "ustack"; for a record, a table of those.
--- A key can also be "code" or "data"
---@field max_keys? integer 100,000 by default

---@class kperf.bpf.State: kperf.bpf.ScriptObject
---@field max_keys? integer
---@field control? kperf.native.Descriptor
---@field storage? kperf.native.Descriptor a per_thread's
---@field map? kperf.native.Map
---@field fd? integer of either
---@field stacks? kperf.bpf.KeptStacks
---@field has_warned? boolean
---@field is_closed? boolean

--- A value for each thread, which goes when the thread does. Only probes can reach it.
---@class kperf.bpf.PerThread
---@field get fun(self: kperf.bpf.PerThread): any
---@field set fun(self: kperf.bpf.PerThread, value: any)
---@field take fun(self: kperf.bpf.PerThread): any
local PerThread = errors.namespace({}, "a bpf.per_thread")

--- Values by key, shared by the script and its probes.
---@class kperf.bpf.Map
local Map = errors.namespace({}, "a bpf.map")

---@param handle any
---@return kperf.bpf.State
local function state_of(handle)
  local state = contract.object_of(handle) --[[@as kperf.bpf.State]]
  if not state then
    check.refuse("the object of this method", "a map", handle, "call a method with a colon")
  elseif state.is_closed then
    errors.raise("usage", "this map is closed", "make a new one")
  end
  return state
end

---@param state kperf.bpf.State
---@return integer
local function losses(state)
  local control = state.control and state.control:read()
  return control and tonumber(ffi.cast("const uint64_t *", control)[layout.CONTROL.lost / 8]) or 0
end

---@param state kperf.bpf.State
local function review(state)
  if not state.has_warned and losses(state) > 0 then
    state.has_warned = true
    local remedy = state.map and "raise `max_keys`, or `take` what is no longer needed" or "memory is short"
    host.warn(("a %s had no room for %d values\n  %s"):format(state.call, losses(state), remedy))
  end
end

---@param state kperf.bpf.State
local function make_maps(state)
  local arranged = assert(state.layout)
  state.control = programs.map("array", layout.CONTROL.size)
  if state.kind == "per_thread" then
    state.storage = programs.map("task_storage", arranged.value_size)
    state.fd = state.storage:fd()
    return
  end
  local columns = {}
  for i, field in ipairs(arranged.fields) do
    columns[i] = layout.column(field)
  end
  for _, part in ipairs(arranged.value.parts or { arranged.value }) do
    table.insert(columns, layout.column(part))
    columns[#columns].offset = arranged.size + part.offset
  end
  state.max_keys = objects.max_keys(state, arranged)
  state.map, state.fd = native.map({
    columns = columns,
    key_size = arranged.size,
    value_size = arranged.value_size,
    entries = state.max_keys,
  })
end

---@param state kperf.bpf.State
---@param target kperf.Target
---@return kperf.bpf.Maps
local function open(state, target)
  if state.is_closed then
    errors.raise("usage", "this probe uses a map that is closed", "make a new one")
  elseif not state.fd then
    make_maps(state)
  end
  if state.map then
    state.map:follow(target.native)
  end
  return { control = state.control:fd(), data = state.fd }
end

--- The type that a script's value suggests.
---@param value any
---@param what string
---@return kperf.bpf.Type
local function type_of(value, what)
  if type(value) == "string" then
    return layout.type("text", math.max(#value, layout.TEXT_SIZE))
  elseif type(value) == "boolean" then
    return layout.type("boolean")
  elseif type(value) ~= "number" and not address.is_64_bit(value) then
    check.refuse(what, "a whole number, an address, a string or a boolean", value)
  end
  return layout.type(ffi.istype("uint64_t", value) and "address" or "int")
end

---@param state kperf.bpf.State
---@param value any
---@return kperf.bpf.Type
local function type_of_value(state, value)
  if type(value) ~= "table" then
    return type_of(value, "the value")
  end
  objects.check_fields(value, state.names)
  local members = {}
  for name, item in pairs(value) do
    members[name] = type_of(item, ('the field "%s"'):format(name))
  end
  return { kind = "record", size = 0, members = members }
end

local word = ffi.new("int64_t[1]")

---@param field kperf.bpf.Field
---@param value any
---@return string
local function encode(field, value)
  local what = ('"%s" of this map'):format(field.name)
  if layout.is_stack(field) or field.kind == "kept" then
    errors.raise("usage", what .. " is a stack, which only a probe can give", "read the map with :peek()")
  elseif field.parts then
    local checks, encoded = {}, {}
    for i, part in ipairs(field.parts) do
      checks[part.name], encoded[i] = tostring, encode(part, check.table(value, what)[part.name])
    end
    check.options(value, checks, "this map's value")
    return table.concat(encoded)
  elseif field.kind == "ip" then
    return ip.parse(check.string(value, what))
  elseif field.kind == "bytes" then
    word[0] = check.integer(0, field.size - 8)(#check.string(value, what), "the length of " .. what)
    return ffi.string(word, 8) .. value .. ("\0"):rep(field.size - 8 - #value)
  elseif field.kind == "text" then
    if #check.c_string(value, what) > field.size then
      local remedy = ('make the map with types = { %s = "text(%d)" }'):format(field.name, #value)
      check.refuse(what, ("at most %d bytes long"):format(field.size), value, remedy)
    end
    return value .. ("\0"):rep(field.size - #value)
  elseif field.kind == "boolean" then
    word[0] = check.boolean(value, what) and 1 or 0
  elseif
    address.is_64_bit(value) or type(value) == "number" and value % 1 == 0 and math.abs(value) < 2 ^ 63
  then
    word[0] = value
  else
    local kind = ({ string = "text", boolean = "boolean" })[type(value)]
    local remedy = kind and ('or make the map with types = { %s = "%s" }'):format(field.name, kind)
    check.refuse(what, "a whole number", value, remedy)
  end
  return ffi.string(word, 8)
end

---@param field kperf.bpf.Field
---@param bytes string?
---@return any
local function decode(field, bytes)
  if not bytes then
    return nil
  elseif layout.is_stack(field) or field.kind == "kept" then
    errors.raise("usage", "the values of this map are stacks", "read it with :peek()")
  elseif field.parts then
    local record = {}
    for _, part in ipairs(field.parts) do
      record[part.name] = decode(part, bytes)
    end
    return record
  end
  bytes = bytes:sub(field.offset + 1, field.offset + field.size)
  ffi.copy(word, bytes, 8)
  if field.kind == "text" then
    return bytes:match("^%Z*")
  elseif field.kind == "ip" then
    return ip.format(bytes)
  elseif field.kind == "bytes" then
    return bytes:sub(9, 8 + tonumber(word[0]))
  elseif field.kind == "boolean" then
    return word[0] ~= 0
  end
  local unsigned = ffi.cast("uint64_t", word[0])
  return field.kind == "address" and unsigned or tonumber(field.kind == "uint" and unsigned or word[0])
end

---@param state kperf.bpf.State
---@param method string
---@param count integer of the arguments
---@param ... string the names of those after the keys
local function check_count(state, method, count, ...)
  local wanted = { unpack(state.names) }
  wanted[#wanted + 1] = ...
  if count ~= #wanted then
    local cause = ("this map takes %d in :%s, not %d"):format(#wanted, method, count)
    errors.raise("usage", cause, ("write :%s(%s)"):format(method, table.concat(wanted, ", ")))
  end
end

---@param arranged kperf.bpf.Layout
---@param ... any
---@return string
local function key_of(arranged, ...)
  local parts = {}
  for i, field in ipairs(arranged.fields) do
    parts[i] = encode(field, (select(i, ...)))
  end
  return #parts > 0 and table.concat(parts) or ("\0"):rep(arranged.size)
end

--- The value under these keys, or nil.
---@param ... any
---@return any
function Map:get(...)
  local state = state_of(self)
  check_count(state, "get", select("#", ...))
  return state.fd and decode(state.layout.value, entries.get(state.fd, key_of(state.layout, ...)))
end

--- Removes the value under these keys, and gives it.
---@param ... any
---@return any
function Map:take(...)
  local state = state_of(self)
  check_count(state, "take", select("#", ...))
  local value = self:get(...)
  if value ~= nil and entries.delete(state.fd, key_of(state.layout, ...)) then
    return value
  end
  return nil
end

--- Takes the keys and then a value; nil removes.
---@param ... any
function Map:set(...)
  local state = state_of(self)
  check_count(state, "set", select("#", ...), "value")
  local value = select(#state.names + 1, ...)
  if type(value) == "nil" then
    if state.fd then
      entries.delete(state.fd, key_of(state.layout, ...))
    end
    return
  elseif not state.layout then
    local types, fixed = {}, state.types or {}
    for i, name in ipairs(state.names) do
      types[i] = fixed[name] or type_of(select(i, ...), ('the key "%s"'):format(name))
    end
    state.layout = layout.arrange(state, types, fixed.value or type_of_value(state, value))
  end
  local head = "\1" .. ("\0"):rep(state.layout.value.offset - 1)
  local key, slot = key_of(state.layout, ...), head .. encode(state.layout.value, value)
  if not state.fd then
    make_maps(state)
  end
  if not entries.set(state.fd, key, slot) then
    errors.raise("usage", ("this map is full, at %d keys"):format(state.max_keys), "raise `max_keys`")
  end
end

---@param state kperf.bpf.State
---@param take boolean
---@return kperf.Table
local function rows(state, take)
  review(state)
  if not state.map then
    local names = { unpack(state.names) }
    table.insert(names, "value")
    return tables.from_rows({}, names)
  end
  local all, value = state.map:rows(take), assert(state.layout.value)
  for _, part in ipairs(value.parts or { value }) do
    all = part.kind == "kept" and state.stacks:resolve(all, part.name) or all
  end
  return all
end

--- All its entries: the keys and `value`, or a record's fields, in no order.
---@return kperf.Table
function Map:peek()
  return rows(state_of(self), false)
end

--- Takes all its entries, and gives them as `peek` does.
---@return kperf.Table
function Map:read()
  return rows(state_of(self), true)
end

--- `lost` is how many values of probes found no room.
---@return { lost: integer }
function Map:stats()
  return { lost = losses(state_of(self)) }
end

--- Frees it, once no probe uses it any more.
function Map:close()
  local state = contract.object_of(self) --[[@as kperf.bpf.State?]]
  if not (state and state.is_closed) then
    state = state_of(self)
    review(state)
    for _, held in pairs({ state.map, state.storage, state.control, state.stacks }) do
      held:close()
    end
    state.is_closed, state.control = true, nil
  end
end

for _, method in ipairs({ "get", "set", "take" }) do
  PerThread[method] = objects.only_in_probes((":%s() of a bpf.per_thread"):format(method))
end
PerThread.stats, PerThread.close = Map.stats, Map.close

local M = {}

---@param kind "map"|"per_thread"
---@param keys any
---@param given any
---@return table
function M.new(kind, keys, given)
  local call = "bpf." .. kind
  local names = objects.check_names(keys, call, { "value" })
  local checks =
    { types = objects.check_types(names, true), max_keys = kind == "map" and objects.check_max_keys or nil }
  local options = check.options(given, checks, call)
  local state = { kind = kind, call = call, names = names, types = options.types, open = open }
  state.max_keys = options.max_keys
  if kind == "map" then
    function state.own_reader(_, target)
      state.stacks = state.stacks or kept_stacks.open(target)
      return state.stacks
    end
  end
  function state.review()
    review(state)
  end
  return objects.declare(setmetatable({}, { __index = kind == "map" and Map or PerThread }), state)
end

return M
