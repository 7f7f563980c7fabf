--- Gives an object written in Lua the face of a userdata, which shows only its public members.
local check = require("kperf.check")
local errors = require("kperf.errors")

local M = {}

--- The kind of each handle's metatable.
---@type table<table, string>
local kinds = {}

--- The names that scripts can reach, by metatable.
---@type table<table, table<string, true>>
local reachable = {}

local STANDS_FOR = {}

--- A table that passes for `handle`, and has `members` beside its methods.
---@param handle userdata
---@param members table
---@return table
function M.extend(handle, members)
  return setmetatable({ [STANDS_FOR] = handle }, {
    __index = function(_, key)
      return members[key] or handle[key]
    end,
    __tostring = function()
      return tostring(handle)
    end,
  })
end

--- The object behind `value`, if it is a handle of that kind.
---@param value any
---@param kind string
---@return table?
function M.unwrap(value, kind)
  value = type(value) == "table" and rawget(value, STANDS_FOR) or value
  if type(value) == "userdata" and kinds[getmetatable(value)] == kind then
    return debug.getfenv(value)
  end
end

--- The methods and fields of a handle, as keys; nil for anything else.
---@param value any
---@return table<string, true>?
function M.members(value)
  return reachable[getmetatable(type(value) == "table" and rawget(value, STANDS_FOR) or value)]
end

--- Declares a kind of handle. A method that returns its object returns the handle.
---@param kind string as messages name it, such as "timer"
---@param members { methods: string[], fields?: string[] } what scripts may reach
---@return fun(object: table): any wrap makes a handle for `object`
function M.class(kind, members)
  local methods, fields = {}, {}
  for _, name in ipairs(members.fields or {}) do
    fields[name] = true
  end

  local function results(handle, object, ...)
    if rawequal((...), object) then
      return handle
    end
    return ...
  end

  for _, name in ipairs(members.methods) do
    methods[name] = function(handle, ...)
      local object = M.unwrap(handle, kind)
      if not object then
        check.refuse("the object of :" .. name .. "()", "a " .. kind, handle, "call a method with a colon")
      end
      ---@cast object table
      return results(handle, object, object[name](object, ...))
    end
  end

  local prototype = newproxy(true)
  local metatable = getmetatable(prototype)
  kinds[metatable], reachable[metatable] = kind, {}
  for _, names in ipairs({ methods, fields }) do
    for name in pairs(names) do
      reachable[metatable][name] = true
    end
  end
  function metatable.__index(handle, key)
    if fields[key] then
      return debug.getfenv(handle)[key]
    end
    return methods[key] or errors.if_misspelt("member of a " .. kind, key, reachable[metatable])
  end
  function metatable.__tostring(handle)
    return ("kperf %s: %p"):format(kind, handle)
  end

  return function(object)
    return debug.setfenv(newproxy(prototype), object)
  end
end

return M
