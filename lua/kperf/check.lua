--- Checks of what scripts pass in. Each raises a `usage` error or gives the value to use.
local errors = require("kperf.errors")

--- `what` names the value in a message, as in 'option "hz" of kperf.sample'.
---@alias kperf.Check fun(value: any, what: string): any

local M = {}

local LARGEST_EXACT = 2 ^ 53

---@param what string
---@param wanted string such as "a number"
---@param value any
---@param remedy? string
function M.refuse(what, wanted, value, remedy)
  local shown = type(value) == "string" and '"' .. value .. '"' or tostring(value)
  if type(value) == "table" or type(value) == "function" then
    shown = "a " .. type(value)
  elseif getmetatable(value) == "kperf.Table" then
    shown = "a Table"
  end
  errors.raise("usage", ("%s must be %s, not %s"):format(what, wanted, shown), remedy)
end

---@param lua_type string
---@param wanted string
---@return kperf.Check
local function of_type(lua_type, wanted)
  return function(value, what)
    if type(value) ~= lua_type then
      M.refuse(what, wanted, value)
    end
    return value
  end
end

M.boolean = of_type("boolean", "true or false")
M.number = of_type("number", "a number")
M.string = of_type("string", "a string")
M.table = of_type("table", "a table")
M.func = of_type("function", "a function")

--- A string that C can take whole, such as a path or a program's argument.
---@type kperf.Check
function M.c_string(value, what)
  if M.string(value, what):find("%z") then
    M.refuse(what, "free of zero bytes", value)
  end
  return value
end

---@param min integer
---@param max? integer
---@return kperf.Check
function M.integer(min, max)
  return function(value, what)
    if type(value) ~= "number" or value % 1 ~= 0 or value < min or value > (max or LARGEST_EXACT) then
      local range = max and ("from %d to %d"):format(min, max) or ("of at least %d"):format(min)
      M.refuse(what, "a whole number " .. range, value)
    end
    return value
  end
end

--- Typed or pasted text without a byte-order mark, no-break spaces, and white space around it.
---@param text string
---@return string
function M.trimmed(text)
  return (text:gsub("\239\187\191", ""):gsub("\194\160", " "):match("^%s*(.*)"):match("^.*%S")) or ""
end

--- One of `choices`. A string may come in any letter case.
---@param choices (string|boolean)[]
---@return kperf.Check
function M.one_of(choices)
  return function(value, what)
    local shown = {}
    for i, choice in ipairs(choices) do
      if choice == value or type(value) == "string" and choice == M.trimmed(value):lower() then
        return choice
      end
      shown[i] = type(choice) == "string" and '"' .. choice .. '"' or tostring(choice)
    end
    M.refuse(what, "one of " .. table.concat(shown, ", "), value)
  end
end

--- A list of what `item` accepts. A lone item counts as a list of one.
---@param item kperf.Check
---@return kperf.Check
function M.list_of(item)
  return function(value, what)
    if type(value) ~= "table" then
      return { item(value, what) }
    end
    local list = {}
    for key in pairs(value) do
      if type(key) ~= "number" or key % 1 ~= 0 or key < 1 or key > #value then
        M.refuse(what, "a list", value, ("it has the key %s"):format(tostring(key)))
      end
    end
    for i = 1, #value do
      list[i] = item(value[i], what)
    end
    return list
  end
end

--- A list of words that `item` accepts. A string may hold several, between commas or white space.
---@param item kperf.Check
---@return kperf.Check
function M.words_of(item)
  return function(value, what)
    local words = {}
    for word in M.trimmed(table.concat(M.list_of(M.string)(value, what), ",")):gmatch("[^,%s]+") do
      table.insert(words, item(word, what))
    end
    return words
  end
end

---@param map table<string, any>
---@return string[]
function M.sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

--- Checks a table of options, which may be absent.
---@param given any
---@param checks table<string, kperf.Check> by option
---@param call string such as "kperf.sample"
---@return table options a copy, with each value as its check gave it
function M.options(given, checks, call)
  local options = {}
  if given == nil then
    return options
  end
  for name, value in pairs(M.table(given, "the options of " .. call)) do
    if not checks[name] then
      errors.unknown(call .. " option", name, M.sorted_keys(checks))
    end
    options[name] = checks[name](value, ('option "%s" of %s'):format(name, call))
  end
  return options
end

return M
