--- Aggregations, maps and streams in plain Lua, for simulated probes.
local address = require("kperf.internal.address")
local check = require("kperf.check")
local contract = require("kperf.internal.bpf.contract")
local objects = require("kperf.internal.bpf.objects")
local tables = require("kperf.internal.table")

local M = {}

--- Holds values under lists of keys, in the order of their first use.
---@class kperf.bpf.SimulatedObject
---@field object kperf.bpf.Object
---@field entries { keys: any[], value: any }[]
---@field by_key table<string, table>
---@field task kperf.testing.Task the current one
local Object = {}

--- A number equals the 64-bit integer of its value, and kernel addresses keep all their bits.
---@param key any
---@return string
local function identity_of(key)
  local is_integer = type(key) == "number" or address.is_64_bit(key)
  return is_integer and ("%d"):format(key) or ("%q"):format(tostring(key))
end

---@param self kperf.bpf.SimulatedObject
---@param ... any the keys, and perhaps more
---@return { keys: any[], value: any }
local function entry_of(self, ...)
  local keys, key_parts = {}, { self.object.kind == "per_thread" and self.task.tid or "" }
  for i in ipairs(self.object.names) do
    keys[i] = select(i, ...)
    key_parts[i + 1] = identity_of(keys[i])
  end
  local key = table.concat(key_parts, " ")
  if not self.by_key[key] then
    self.by_key[key] = { keys = keys }
    table.insert(self.entries, self.by_key[key])
  end
  return self.by_key[key]
end

--- A map holds a copy of a record, and gives one.
---@param value any
---@return any
local function copied(value)
  if type(value) ~= "table" or getmetatable(value) then
    return value
  end
  local copy = {}
  for name, item in pairs(value) do
    copy[name] = item
  end
  return copy
end

function Object:get(...)
  return copied(entry_of(self, ...).value)
end

function Object:set(...)
  entry_of(self, ...).value = copied((select(#self.object.names + 1, ...)))
end

function Object:take(...)
  local entry = entry_of(self, ...)
  local value = entry.value
  entry.value = nil
  return value
end

function Object:add(...)
  local entry = entry_of(self, ...)
  entry.value = entry.value or {}
  table.insert(
    entry.value,
    self.object.kind == "count" and 1 or tonumber((select(#self.object.names + 1, ...)))
  )
end

function Object:emit(...)
  local task = self.task
  local head = { time = task.now, cpu = task.cpu, pid = task.pid, tid = task.tid, comm = task.comm }
  for _, name in ipairs(self.object.names) do
    head[name] = nil
  end
  table.insert(self.entries, { keys = { ... }, value = head })
end

--- The columns that follow an entry's keys.
---@param kind string
---@param value any
---@return table<string, any>
local function columns_of(kind, value)
  if kind == "map" or kind == "stream" then
    return type(value) == "table" and not getmetatable(value) and copied(value) or { value = value }
  elseif kind == "count" then
    return { count = #value }
  end
  table.sort(value)
  local row = { count = #value, sum = 0, min = value[1], max = value[#value] }
  for _, amount in ipairs(value) do
    row.sum = row.sum + amount
  end
  row.mean = row.sum / row.count
  for _, percent in ipairs(kind == "hist" and { 50, 90, 99 } or {}) do
    row["p" .. percent] = value[math.ceil(#value * percent / 100)]
  end
  return row
end

function Object:peek()
  local rows, names, known = {}, { unpack(self.object.names) }, {}
  for _, entry in ipairs(self.entries) do
    if entry.value ~= nil then
      local row = columns_of(self.object.kind, entry.value)
      for _, name in ipairs(check.sorted_keys(row)) do
        names[#names + 1], known[name] = not known[name] and name or nil, true
      end
      for i, name in ipairs(self.object.names) do
        row[name] = entry.keys[i]
      end
      table.insert(rows, row)
    end
  end
  local all = tables.from_rows(rows, names)
  return known.count and self.add == Object.add and all:sort("-count") or all
end

function Object:read()
  local rows = self:peek()
  self.entries, self.by_key = {}, {}
  return rows
end
Object.collect = Object.read

function Object.stats()
  return { lost = 0 }
end

function Object.close() end

local METHODS =
  { per_thread = "get set take", map = "get set take peek read", stream = "emit peek read collect" }

---@param kind string such as "count"
---@param names any
---@param task kperf.testing.Task
---@return table
function M.new(kind, names, task)
  local object = { kind = kind, names = objects.check_names(names, "bpf." .. kind, {}) }
  local simulated = { object = object, entries = {}, by_key = {}, task = task }
  for name in ((METHODS[kind] or "add peek read collect") .. " stats close"):gmatch("%S+") do
    simulated[name] = Object[name]
  end
  return contract.declare_object(simulated, object)
end

return M
