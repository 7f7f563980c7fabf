--- A map of a user's own object.
local check = require("kperf.check")
local entries = require("kperf.native.entries")
local errors = require("kperf.errors")
local handle = require("kperf.internal.handle")
local shapes = require("kperf.internal.bpf.load.shapes")
local tables = require("kperf.internal.table")

--- Keys and values are numbers and strings, or tables for structs and arrays.
---@class kperf.bpf.LoadedMap
---@field kind string such as "hash" or "percpu_array"
---@field package name string
---@field package fd fun(): integer
---@field package key kperf.bpf.Shape
---@field package value kperf.bpf.Shape
---@field package cpus? integer if it has a value for each
local Map = {}
Map.__index = Map

local wrap = handle.class("map of an object", {
  methods = { "get", "set", "take", "peek" },
  fields = { "kind" },
})

---@param size integer
---@return integer
local function padded(size)
  return math.ceil(size / 8) * 8
end

---@param map kperf.bpf.LoadedMap
local function require_keys(map)
  if map.key.size == 0 then
    local cause = ('"%s" is a %s, which has no keys'):format(map.name, map.kind or "map")
    errors.raise("usage", cause, "the object's `stream` reads a ring buffer")
  end
end

---@param map kperf.bpf.LoadedMap
---@param key any
---@return string
local function key_bytes(map, key)
  require_keys(map)
  return shapes.encode(map.key, key, ('the key of "%s"'):format(map.name))
end

--- The value under `key`, or nil. In a per-CPU map it is a list, whose first item is CPU 0's.
---@param key any
---@return any
function Map:get(key)
  local bytes, values = entries.get(self.fd(), key_bytes(self, key)), {}
  for i = 1, bytes and (self.cpus or 1) or 0 do
    values[i] = shapes.decode({ shape = self.value }, assert(bytes), (i - 1) * padded(self.value.size))
  end
  if self.cpus and bytes then
    return values
  end
  return values[1]
end

--- Sets a value, in a per-CPU map on every CPU; nil removes it.
---@param key any
---@param value any
function Map:set(key, value)
  if type(value) == "nil" then
    if self.kind:find("array") then
      errors.raise("usage", ('"%s" is an array, whose entries stay'):format(self.name), "set it to zero")
    end
    entries.delete(self.fd(), key_bytes(self, key))
    return
  end
  local bytes = shapes.encode(self.value, value, ('the value of "%s"'):format(self.name))
  bytes = self.cpus and (bytes .. ("\0"):rep(padded(#bytes) - #bytes)):rep(self.cpus) or bytes
  if not entries.set(self.fd(), key_bytes(self, key), bytes) then
    errors.raise("usage", ('"%s" has no room for this key'):format(self.name), "raise its max_entries")
  end
end

--- Removes the value under `key`, and gives it.
---@param key any
---@return any
function Map:take(key)
  local value = self:get(key)
  self:set(key, nil)
  return value
end

---@param map kperf.bpf.LoadedMap
---@return kperf.bpf.Member[] keys
---@return kperf.bpf.Member[] values
local function columns(map)
  local function flatten(shape, name, is_bare)
    return shapes.flatten(
      { name = is_bare and shape.kind == "record" and "" or name, offset = 0, shape = shape },
      {}
    )
  end
  local keys, values, taken = flatten(map.key, "key", true), flatten(map.value, "value", true), {}
  taken.cpu = map.cpus
  for _, list in ipairs({ keys, values }) do
    for _, member in ipairs(list) do
      if taken[member.name] then
        return flatten(map.key, "key"), flatten(map.value, "value")
      end
      taken[member.name] = true
    end
  end
  return keys, values
end

--- All its entries, with a column for each member of the key and of the value. A per-CPU map has a
--- row for each `cpu`.
---@return kperf.Table
function Map:peek()
  require_keys(self)
  local keys, values = columns(self)
  local bytes, rows, names = entries.all(self.fd()), {}, { self.cpus and "cpu" }
  local key_size, value_size = padded(self.key.size), padded(self.value.size)
  for at = 0, #bytes - 1, key_size + (self.cpus or 1) * value_size do
    for cpu = 0, (self.cpus or 1) - 1 do
      local row = { cpu = cpu }
      for _, member in ipairs(keys) do
        row[member.name] = shapes.decode(member, bytes, at)
      end
      for _, member in ipairs(values) do
        row[member.name] = shapes.decode(member, bytes, at + key_size + cpu * value_size)
      end
      table.insert(rows, row)
    end
  end
  for _, list in ipairs({ keys, values }) do
    for _, member in ipairs(list) do
      table.insert(names, check.string(member.name, "a member's name"))
    end
  end
  return tables.from_rows(rows, names)
end

local M = {}

---@param name string
---@param about kperf.native.UserMap
---@param types kperf.native.Types?
---@param fd fun(): integer raises once the object is closed
---@return kperf.bpf.LoadedMap
function M.new(name, about, types, fd)
  local function shape(id, size)
    local described = types and id > 0 and shapes.of(types, id)
    return described and described.size == size and described or shapes.of_size(size)
  end
  return wrap(setmetatable({
    name = name,
    kind = about.kind,
    fd = fd,
    key = shape(about.key_type, about.key_size),
    value = shape(about.value_type, about.value_size),
    cpus = (about.kind or ""):find("percpu") and require("kperf.native.program").possible_cpus() or nil,
  }, Map))
end

return M
