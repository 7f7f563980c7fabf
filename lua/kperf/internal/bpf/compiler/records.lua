--- Tables that a probe builds. Their keys are constants, so they take no memory: the compiler keeps a value
--- for each field. An assignment makes a new version, which replaces the old one in every variable of the
--- path. All versions share an `identity`. One whose fields are all constants is itself a constant.
local values = require("kperf.internal.bpf.compiler.values")

--- A table can be changed only while the variables of one function are all that refer to it.
---@class kperf.bpf.Identity
---@field is_shared? boolean a function has captured it, or another table holds it
---@field loans integer how many calls in progress have it as an argument

local M = {}

---@param items table<any, kperf.bpf.Value>
---@param identity? kperf.bpf.Identity
---@return kperf.bpf.Value
function M.new(items, identity)
  local known = {}
  identity = identity or { loans = 0 }
  for key, item in pairs(items) do
    if item.kind ~= "constant" then
      return { kind = "record", items = items, identity = identity }
    end
    known[key] = item.value
  end
  return { kind = "constant", value = known, identity = identity }
end

--- The fields of a record or a constant table, in a table of the caller's own.
---@param value kperf.bpf.Value
---@return table<any, kperf.bpf.Value>
function M.items(value)
  local items = {}
  for key, item in pairs(value.items or value.value) do
    items[key] = value.items and item or values.constant(item)
  end
  return items
end

--- Numbers first, so that the code is the same at every run.
---@param items table
---@return any[]
function M.keys(items)
  local keys = {}
  for key in pairs(items) do
    keys[#keys + 1] = key
  end
  table.sort(keys, function(one, other)
    if type(one) ~= type(other) then
      return type(one) < type(other)
    end
    return type(one) == "number" and one < other or type(one) ~= "number" and tostring(one) < tostring(other)
  end)
  return keys
end

---@param value kperf.bpf.Value
function M.share(value)
  if value.identity then
    value.identity.is_shared = true
  end
end

--- Counts a call's start (1) or end (-1) for each table among its arguments.
---@param arguments kperf.bpf.Value[]
---@param change integer
function M.lend(arguments, change)
  for _, value in ipairs(arguments) do
    if value.identity then
      value.identity.loans = value.identity.loans + change
    end
  end
end

--- Sets a field of the table in `slot`.
---@param b kperf.bpf.Builder
---@param path kperf.bpf.Path
---@param slot integer
---@param key kperf.bpf.Value
---@param item kperf.bpf.Value
function M.assign(b, path, slot, key, item)
  local identity = (path.slots[slot] or values.NIL).identity
  if not identity then
    b:refuse(
      "a probe cannot change a table that it has not built, or a struct",
      "use local variables, or keep the values in a bpf.map, with :set(key, value)"
    )
  end
  ---@cast identity -nil
  M.share(item)
  if identity.is_shared or identity.loans > 0 then
    b:refuse(
      "a probe cannot change a table that another function or table refers to",
      "set its fields where it is built, or build a new one"
    )
  elseif key.kind ~= "constant" or key.value == nil then
    b:refuse("a probe can set only a field whose key is a constant", "use a bpf.map, with :set(key, value)")
  end
  local items = M.items(path.slots[slot])
  items[key.value] = values.class(item) ~= "nil" and item or nil
  local changed = M.new(items, identity)
  for each, value in pairs(path.slots) do
    path.slots[each] = value.identity == identity and changed or value
  end
end

--- What `ipairs` or `pairs` gives for a record.
---@param record kperf.bpf.Value
---@param is_list boolean
---@return kperf.bpf.Value iterator
---@return kperf.bpf.Value record
function M.iterate(record, is_list)
  local keys = M.keys(record.items)
  local function step(_, current, previous)
    local key = is_list and (previous.value or 0) + 1 or nil
    for nth = 0, is_list and -1 or #keys do
      if keys[nth] == previous.value then
        key = keys[nth + 1]
      end
    end
    local item = M.items(current)[key]
    return item and values.constant(key) or values.NIL, item
  end
  return { kind = "builtin", call = step }, record
end

return M
