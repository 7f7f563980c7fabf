--- Reads the documented functions and classes of a Lua file.

---@class reference.Entry a parameter, result or field
---@field name? string
---@field type string
---@field text string

---@class reference.Item a function or a class
---@field name string
---@field owner? string the variable that a function is a member of
---@field separator? string "." or ":"
---@field parent? string
---@field type? string that of a function, in place of its parameters and results
---@field alias? string the type that it is another name for
---@field text string
---@field params reference.Entry[]
---@field results reference.Entry[]
---@field fields reference.Entry[]
---@field methods reference.Item[]
---@field hidden? boolean

---@class reference.File
---@field text string its first comment
---@field source string
---@field functions reference.Item[] of the table that it returns
---@field classes reference.Item[]

local M = {}

--- Splits a type from the words after it. Spaces inside brackets, and after `:` or `,`, are the type's.
---@param text string
---@return string type
---@return string rest
local function split_type(text)
  local depth = 0
  for position, character in text:gmatch("()(.)") do
    depth = depth + (character:find("[%(%[{<]") and 1 or character:find("[%)%]}>]") and -1 or 0)
    if character == " " and depth == 0 and not text:sub(position - 1, position - 1):find("[:,]") then
      return text:sub(1, position - 1), text:sub(position + 1)
    end
  end
  return text, ""
end

---@param lines string[] without their leading dashes
---@return reference.Item
local function read_block(lines)
  local item, text = { params = {}, results = {}, fields = {}, methods = {} }, {}
  for _, line in ipairs(lines) do
    local tag, rest = line:match("^@(%a+)%s*(.*)")
    if not tag then
      table.insert(text, (line:gsub("^ ", "")))
    elseif tag == "class" then
      item.name, item.parent = rest:match("^([%w_.]+):?%s*(%S*)")
    elseif tag == "alias" then
      item.name, item.alias = rest:match("^(%S+)%s*(.*)")
    elseif tag == "type" then
      item.type = rest
    elseif tag == "package" or tag == "private" then
      item.hidden = true
    elseif tag == "return" then
      local type, words = split_type(rest)
      table.insert(item.results, { type = type, text = words })
    elseif
      (tag == "param" or tag == "field")
      and not rest:find("^package ")
      and not rest:find("^private ")
    then
      local name, typed = rest:match("^(%S+)%s+(.*)")
      local type, words = split_type(typed)
      table.insert(tag == "param" and item.params or item.fields, { name = name, type = type, text = words })
    end
  end
  item.text = table.concat(text, "\n")
  return item
end

--- A handle shows only the members that its file lists.
---@param class reference.Item
---@param source string
local function hide_unlisted(class, source)
  local listed = ""
  for arguments in source:gmatch("handle%.class(%b())") do
    listed = listed .. arguments:match("%b{}")
  end
  if listed == "" or #class.methods == 0 then
    return
  end
  for _, members in ipairs({ class.methods, class.fields }) do
    for i = #members, 1, -1 do
      if not listed:find('"' .. members[i].name:gsub("%?$", "") .. '"', 1, true) then
        table.remove(members, i)
      end
    end
  end
end

---@param path string
---@return reference.File
function M.read(path)
  local handle = assert(io.open(path))
  local source = handle:read("*a")
  handle:close()
  local file, block, class_of = { source = source, functions = {}, classes = {} }, {}, {}
  local returned = source:match("\nreturn (%w+)\n$")
  for line in (source .. "\n"):gmatch("(.-)\n") do
    if line:find("^%-%-%-") then
      table.insert(block, line:sub(4))
    else
      local item = read_block(block)
      local owner, separator, name = line:match("^function ([%w_.]+)([.:])([%w_]+)%(")
      file.text = file.text or item.text
      if item.name then
        table.insert(file.classes, item)
        class_of[line:match("^local (%w+) =") or ""] = item
      elseif owner and #block > 0 and not item.hidden and not name:find("^__") then
        item.name, item.owner, item.separator = name, owner, separator
        local is_exported = separator == "." and owner:match("^%w+") == returned
        table.insert(
          is_exported and file.functions or class_of[owner] and class_of[owner].methods or {},
          item
        )
      end
      block = {}
    end
  end
  for _, class in ipairs(file.classes) do
    hide_unlisted(class, source)
  end
  return file
end

return M
