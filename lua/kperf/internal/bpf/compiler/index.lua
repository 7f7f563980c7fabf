--- `a[b]`, `a.b` and `#a`, for all that a probe can index.
local check = require("kperf.check")
local contract = require("kperf.internal.bpf.contract")
local errors = require("kperf.errors")
local intrinsics = require("kperf.internal.intrinsics")
local layout = require("kperf.internal.bpf.layout")
local memory = require("kperf.internal.bpf.compiler.memory")
local objects = require("kperf.internal.bpf.compiler.objects")
local records = require("kperf.internal.bpf.compiler.records")
local text = require("kperf.internal.bpf.compiler.text")
local values = require("kperf.internal.bpf.compiler.values")
local variables = require("kperf.internal.bpf.compiler.variables")

local M = {}

--- Finds a number among `keys[first..last]` by halving.
---@param b kperf.bpf.Builder
---@param operand kperf.bpf.Operand
---@param keys number[] sorted
---@param first integer
---@param last integer
---@param reach fun(key: number?) called in the block where it is that key, or none
local function search(b, operand, keys, first, last, reach)
  if last - first < 3 then
    for i = first, last do
      local _, other = b:branch("eq", operand, keys[i])
      reach(keys[i])
      b.block = other
    end
    reach(nil)
    return
  end
  local middle = math.ceil((first + last) / 2)
  local _, upper = b:branch("slt", operand, keys[middle])
  search(b, operand, keys, first, middle - 1, reach)
  b.block = upper
  search(b, operand, keys, middle, last, reach)
end

--- A table's item, under a key that is known only at run time.
---@param b kperf.bpf.Builder
---@param container kperf.bpf.Value
---@param key kperf.bpf.Value
---@return kperf.bpf.Value
local function look_up(b, container, key)
  local items, metatable = records.items(container), container.value and debug.getmetatable(container.value)
  if metatable and metatable.__index then
    b:refuse(
      "this table has an __index, which a probe can follow only for a constant key",
      "use a plain table"
    )
  elseif key.kind == "uint64" then
    b:refuse(
      "a uint64_t is never found in a Lua table",
      'make a number of it: bpf.cast("int", x) or tonumber(x)'
    )
  elseif key.kind == "boolean" then
    local yes, no = b:branch("ne", key.operand, 0)
    return values.fork({
      { block = yes, items[true] or values.NIL },
      { block = no, items[false] or values.NIL },
    })
  elseif key.kind ~= "number" and key.kind ~= "text" then
    values.refuse(b, key, "the key", "a number or a string")
  end

  local keys, arms = {}, {}
  for candidate in pairs(items) do
    if
      values.class(values.constant(candidate)) == key.kind
      and (key.kind == "text" or values.is_whole(candidate))
    then
      keys[#keys + 1] = candidate
    end
  end
  table.sort(keys)
  local function reach(candidate)
    arms[#arms + 1] = { block = b.block, items[candidate] or values.NIL }
  end
  if key.kind == "number" then
    search(b, key.operand, keys, 1, #keys, reach)
    return values.fork(arms)
  end
  for _, candidate in ipairs(keys) do
    local same, other = text.equal(b, key, values.constant(candidate))
    if same then
      reach(candidate)
    end
    b.block = assert(other)
  end
  reach(nil)
  return values.fork(arms)
end

---@param b kperf.bpf.Builder
---@param fields kperf.bpf.Fields
---@param name string
---@return kperf.bpf.Value
local function event_field(b, fields, name)
  local names, point = {}, b.context.point
  for _, field in ipairs(b:attempt(fields)) do
    -- No calling convention holds in the middle of a function.
    if not (point.is_in_source and field.name:find("^arg%d")) then
      if field.name == name then
        return field.read(b)
      end
      table.insert(names, field.name)
    end
  end
  if name == "probe" then
    -- With a path and a C++ name in it, the next point of a wildcard may have a far longer one.
    return {
      kind = "constant",
      value = point.name,
      room = point.kind:find("^u") and 2 * layout.TEXT_SIZE or nil,
    }
  end
  local value = variables.read(b, name)
  if value then
    return value
  elseif point.is_in_source and name:find("^arg%d") then
    b:refuse(
      ("a source line or an inlined call has no `%s`, since nothing is passed there"):format(name),
      "name one of its variables: " .. table.concat(variables.names(point), ", ")
    )
  elseif point.kind == "uprobe" and point.file and not variables.types(point) and not name:find("^arg%d") then
    b:refuse(
      ('%s has no debug information, so "%s" cannot be found'):format(point.file.path, name),
      "build it with -g, install its debug symbols, or use e.arg1 and so on"
    )
  end
  for nth, variable in ipairs(variables.names(point)) do
    table.insert(names, nth, variable)
  end
  return b:attempt(errors.unknown, point.name .. " field", name, names)
end

---@param b kperf.bpf.Builder
---@param container kperf.bpf.Value
---@param key kperf.bpf.Value
---@param name? string the container's, if it is a variable
---@return kperf.bpf.Value
function M.get(b, container, key, name)
  local class, object = values.class(container), contract.object_of(container.value)
  if object and type(key.value) ~= "string" then
    b:refuse(("a bpf.%s cannot be indexed"):format(object.kind), objects.methods(object))
  elseif object then
    return objects.method(b, object, key.value)
  elseif class == "event" then
    return event_field(b, container.fields, values.known(b, key, "string", "the name of a field"))
  elseif class == "pointer" or class == "compound" then
    return memory.index(b, container, key)
  elseif class == "text" or class == "bytes" then
    return values.constant(string[values.known(b, key, "string", "the name of a method")])
  elseif class == "uint64" then
    b:refuse("a uint64_t has no fields", 'give it its type first, as in bpf.cast("struct file *", x)')
  elseif class ~= "table" and class ~= "record" then
    values.refuse(
      b,
      container,
      name and ("`%s`"):format(name) or "what is indexed here",
      "a table or a struct"
    )
  elseif key.kind ~= "constant" then
    return container.element or look_up(b, container, key)
  elseif class == "record" then
    return container.items[key.value] or values.NIL
  elseif
    intrinsics.bpf
    and container.value == intrinsics.bpf
    and type(key.value) == "string"
    and not rawget(intrinsics.bpf, key.value)
  then
    b:attempt(errors.unknown, "member of kperf.bpf", key.value, check.sorted_keys(intrinsics.bpf))
  end
  return values.constant(b:attempt(function()
    return container.value[key.value]
  end))
end

---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@return kperf.bpf.Value
function M.length(b, value)
  if value.kind == "text" or value.kind == "bytes" then
    return text.length(b, value)
  elseif value.kind == "record" then
    return values.constant(#value.items)
  elseif value.kind == "compound" and value.ctype.count then
    return values.constant(value.ctype.count)
  elseif
    values.class(value) ~= "text" and (values.class(value) ~= "table" or contract.object_of(value.value))
  then
    values.refuse(b, value, "the operand of `#`", "a string, a table or an array")
  end
  return values.constant(#value.value)
end

return M
