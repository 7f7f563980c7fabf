--- Completes names at the prompt: variables, fields, methods, and columns between quotes.
local handle = require("kperf.internal.handle")
local schema = require("kperf.internal.table.schema")
local tables = require("kperf.internal.table")

--- The value of a path such as "kperf.trace", found without calling anything of the script's.
---@param path string
---@return any
local function value_at(path)
  ---@type any
  local value = _G
  for name in path:gmatch("[%w_]+") do
    value = type(value) == "table" and rawget(value, name) or nil
  end
  return value
end

---@param value any
---@return table<any, any> members as its keys
local function members_of(value)
  return schema.is_table(value) and tables.methods
    or handle.members(value)
    or type(value) == "table" and value
    or {}
end

--- The columns of the Tables that `code` names.
---@param code string
---@return table<string, any>
local function columns_in(code)
  local columns = {}
  for path in code:gmatch("[%a_][%w_.]*") do
    local value = value_at(path)
    for name in pairs(schema.is_table(value) and schema.of(value).known or {}) do
      columns[name] = true
    end
  end
  return columns
end

---@param names string[]
---@return string
local function common_start(names)
  local first, last, length = names[1], names[#names], 0
  while length < #first and first:byte(length + 1) == last:byte(length + 1) do
    length = length + 1
  end
  return first:sub(1, length)
end

---@type kperf.Completer
return function(left)
  local code, start = left:gsub('%b""', "_"):match('^(.-)"(.*)$')
  local members
  if code then
    members = columns_in(code)
  else
    local path
    path, start = left:match("([%w_.:]-)([%w_]*)$")
    members = members_of(value_at(path))
  end
  local names = {}
  for name in pairs(members) do
    if type(name) == "string" and name:sub(1, #start) == start and not name:find("[%c\128-\255]") then
      table.insert(names, name)
    end
  end
  table.sort(names)
  return names[1] and common_start(names):sub(#start + 1) or "", names
end
