--- What aggregations, streams and maps have in common: names, types, and the targets of their probes.
local check = require("kperf.check")
local contract = require("kperf.internal.bpf.contract")
local errors = require("kperf.errors")
local layout = require("kperf.internal.bpf.layout")

---@class kperf.bpf.ScriptObject: kperf.bpf.Object
---@field call string such as "bpf.count"
---@field open fun(object: kperf.bpf.ScriptObject, target: kperf.Target): kperf.bpf.Maps for each probe
---@field review? fun() warns of what it has lost
---@field stacks_of? kperf.Target whose mappings name its stacks

local M = {}

-- A map's value counts too.
local MOST_NAMES = 31
local DEFAULT_MAX_KEYS = 100000

---@type kperf.Target?
local compiling_for

--- Calls `fn`, which compiles a probe of `target`.
---@generic T
---@param target kperf.Target
---@param fn fun(): T
---@return T
function M.for_target(target, fn)
  compiling_for = target
  return fn()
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

local STORED_KINDS = { "int", "uint", "address", "boolean", "text", "stack", "kstack", "ustack" }
local check_stored_kind = check.one_of(STORED_KINDS)
local check_any_kind = check.one_of({ "code", "data", unpack(STORED_KINDS) })

--- The option `types`: a kind, or "text(N)" for text of that many bytes, by name.
---@param names string[]
---@return kperf.Check
function M.check_types(names)
  return function(value, what)
    local known, types = { "value", unpack(names) }, {}
    local checks = {}
    for _, name in ipairs(known) do
      checks[name] = check.string
    end
    for name, written in pairs(check.options(value, checks, "types")) do
      local check_kind = name == "value" and check_stored_kind or check_any_kind
      local size = tonumber(written:match("^text%s*%((%d+)%)$"))
      types[name] = size and layout.type("text", check.integer(1, 4096)(size, "the size of a text"))
        or layout.type(check_kind(written, ('"%s" in %s'):format(name, what)))
    end
    return types
  end
end

M.check_max_keys = check.integer(1, 2 ^ 26)

---@param options { max_keys: integer? }
---@return integer
function M.max_keys(options)
  return options.max_keys or DEFAULT_MAX_KEYS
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
