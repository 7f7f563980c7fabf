--- What aggregations, streams and maps have in common: names, types, and the targets of their probes.
local check = require("kperf.check")
local contract = require("kperf.internal.bpf.contract")
local errors = require("kperf.errors")
local layout = require("kperf.internal.bpf.layout")
local programs = require("kperf.native.program")

---@class kperf.bpf.ScriptObject: kperf.bpf.Object
---@field call string such as "bpf.count"
---@field open fun(object: kperf.bpf.ScriptObject, target: kperf.Target): kperf.bpf.Maps for each probe
---@field review? fun() warns of what it has lost
---@field stacks_of? kperf.Target whose mappings name its stacks

local M = {}

-- A map's value counts too. A row has 32 bits to say which of its fields are nil.
local MOST_NAMES = 31
local DEFAULT_MAX_KEYS = 100000

---@type kperf.Target?
local compiling_for

--- Says whose probe is about to be compiled.
---@param target kperf.Target
function M.compile_for(target)
  compiling_for = target
end

--- That of the latest probe.
---@return kperf.Target?
function M.latest_target()
  return compiling_for
end

---@param given any
---@param call string
---@param reserved string[] the columns that it has anyway
---@return string[]
function M.check_names(given, call, reserved)
  local what = "the names of " .. call
  local names, taken = check.list_of(check.c_string)(given == nil and {} or given, what), {}
  for _, name in ipairs(reserved) do
    taken[name] = "its rows have a column of that name anyway"
  end
  for _, name in ipairs(names) do
    if taken[name] or not name:find("^[^%c]") then
      errors.raise(
        "usage",
        ('"%s" cannot be among %s: %s'):format(name, what, taken[name] or "it is no name"),
        "choose another"
      )
    end
    taken[name] = "it is there twice"
  end
  if #names > MOST_NAMES then
    errors.raise("usage", ("%s takes at most %d names, not %d"):format(call, MOST_NAMES, #names), "use two")
  end
  return names
end

local STORED_KINDS =
  { "int", "uint", "address", "boolean", "text", "bytes", "ip", "stack", "kstack", "ustack" }
local check_stored_kind = check.one_of(STORED_KINDS)
local check_any_kind = check.one_of({ "code", "data", unpack(STORED_KINDS) })

---@param written any a kind, or "text(N)" or "bytes(N)" for that many bytes
---@param what string
---@param check_kind kperf.Check
---@return kperf.bpf.Type
local function parse_type(written, what, check_kind)
  local kind, size = check.string(written, what):match("^(%a+)%s*%((%d+)%)$")
  if kind == "text" or kind == "bytes" then
    return layout.type(kind, check.integer(1, 4096)(tonumber(size), "the size of " .. what))
  end
  return layout.type(check_kind(written, what))
end

--- Raises unless these can be the fields of a record that is the value under `keys`.
---@param fields table
---@param keys string[]
function M.check_fields(fields, keys)
  local names = {}
  for name in pairs(fields) do
    table.insert(names, check.c_string(name, "the name of a field of a map's value"))
  end
  if #names == 0 or #names + #keys > MOST_NAMES then
    local cause = ("a map's value can have 1 to %d fields, not %d"):format(MOST_NAMES - #keys, #names)
    errors.raise("usage", cause, "write it as { name = value }, and give what may be nil a default")
  end
  M.check_names(names, "a value's fields", keys)
end

--- The option `types`, by name. The `value` of a map may be a table of them.
---@param names string[]
---@param has_value boolean
---@return kperf.Check
function M.check_types(names, has_value)
  local checks = {}
  for _, name in ipairs(names) do
    checks[name] = function(written, what)
      return parse_type(written, what, check_any_kind)
    end
  end
  if has_value and not checks.value then
    function checks.value(written, what)
      if type(written) ~= "table" then
        return parse_type(written, what, check_stored_kind)
      end
      M.check_fields(written, names)
      local members = {}
      for name, each in pairs(written) do
        members[name] = parse_type(each, ('"%s" in %s'):format(name, what), check_stored_kind)
      end
      return { kind = "record", size = 0, members = members }
    end
  end
  return function(value)
    return check.options(value, checks, "types")
  end
end

M.check_max_keys = check.integer(1, 2 ^ 26)

---@param options { max_keys: integer? }
---@param arranged kperf.bpf.Layout
---@return integer
function M.max_keys(options, arranged)
  return options.max_keys
    or programs.affordable_entries(DEFAULT_MAX_KEYS, arranged.size + (arranged.value_size or 0))
end

---@param object kperf.bpf.ScriptObject
---@return kperf.bpf.Maps
local function maps(object)
  local target, arranged = assert(compiling_for), assert(object.layout)
  if arranged.has_stack or arranged.value and layout.is_stack(arranged.value) then
    if (object.stacks_of or target) ~= target then
      local cause = ("this %s has stacks, so all its probes must have one target"):format(object.call)
      errors.raise("usage", cause, "make one for each target")
    end
    object.stacks_of = target
  end
  return object:open(target)
end

--- Makes `handle` stand for `object` in probes.
---@generic T: table
---@param handle T
---@param object table a ScriptObject but for `maps`
---@return T
function M.declare(handle, object)
  object.maps = maps
  return contract.declare_object(handle, object)
end

--- A function that can only be called in a probe.
---@param name string as a script spells it
---@return function
function M.only_in_probes(name)
  return function()
    errors.raise(
      "usage",
      name .. " can only be used in a probe",
      "call it in the function that bpf.on is given"
    )
  end
end

return M
