--- Prints a page of the reference: pages.lua reference|libraries SOURCE...
local annotations = require("annotations")

local INTERFACE = { "kperf", "kperf.conditions", "kperf.bpf" }
-- Every other module is public.
local NO_LIBRARIES = { internal = true, tools = true, cpus = true }

local INTRODUCTIONS = {
  reference = [[
# Reference

Every public function, option and handle. `scripts/reference` makes this page from the annotations in lua/kperf.]],
  libraries = [[
# Libraries

The public modules beside those of the [reference](reference.md). `kperf-lua show TOOL` shows them in use. What is under
`kperf.internal` and `kperf.native` may change in any release.
`scripts/reference` makes this page from their annotations.]],
}

---@type table<string, reference.File>, table<string, reference.Item>
local files, classes = {}, {}
for i = 2, #arg do
  local name = arg[i]:gsub("^lua/", ""):gsub("/init%.lua$", ""):gsub("%.lua$", ""):gsub("/", ".")
  files[name] = annotations.read(arg[i])
  for _, class in ipairs(files[name].classes) do
    classes[class.name] = not class.name:find("^kperf%.native%.") and class or nil
  end
end

local lines, mentioned = {}, {}

---@param text string
local function add(text)
  if text ~= "" then
    table.insert(lines, text .. "\n")
  end
end

--- Notes the classes in a type, for the page to describe too.
---@param type string
---@return string type
local function mention(type)
  for name in type:gmatch("[%w_.]+") do
    if classes[name] and not mentioned[name] then
      mentioned[name] = true
      table.insert(mentioned, name)
    end
  end
  return type
end

---@param fields reference.Entry[]
local function add_table(fields)
  local rows = { "| name | type | meaning |", "| --- | --- | --- |" }
  for _, field in ipairs(fields) do
    local type, text = mention(field.type):gsub("|", "\\|"), field.text:gsub("|", "\\|")
    table.insert(rows, ("| `%s` | `%s` | %s |"):format(field.name, type, text))
  end
  add(rows[3] and table.concat(rows, "\n") or "")
end

---@param prefix string
---@param item reference.Item
local function add_function(prefix, item)
  local params, results, notes = {}, {}, {}
  for i, param in ipairs(item.params) do
    params[i] = param.name .. ": " .. mention(param.type)
    notes[#notes + 1] = param.text ~= "" and ("`%s`: %s"):format(param.name, param.text) or nil
  end
  for i, result in ipairs(item.results) do
    results[i] = mention(result.type)
    local name, meaning = result.text:match("^(%S*) ?(.*)")
    if meaning ~= "" or #item.results > 1 and name ~= "" then
      notes[#notes + 1] = ("gives `%s`%s"):format(name, meaning ~= "" and ": " .. meaning or "")
    end
  end
  local signature = ("%s%s%s(%s)"):format(prefix, item.separator, item.name, table.concat(params, ", "))
  if item.type then
    signature = ("%s%s%s: %s"):format(prefix, item.separator, item.name, mention(item.type))
  end
  local head = ("**`%s`**%s"):format(
    signature,
    results[1] and " → `" .. table.concat(results, ", ") .. "`" or ""
  )
  add(head .. (item.text ~= "" and "<br>\n" .. item.text or ""))
  add(notes[1] and "- " .. table.concat(notes, "\n- ") or "")
end

---@param name string
local function add_module(name)
  local file, own = files[name], classes[name]
  mentioned[name] = true
  add(("## `require(%q)`"):format(name))
  add(file.text)
  add_table(own and own.fields or {})
  for _, item in ipairs(file.functions) do
    add_function(name:match("[^.]*$") .. item.owner:gsub("^%w+", ""), item)
  end
end

--- Describes the classes that were mentioned from number `first` on, and those that they mention.
---@param first integer
local function add_classes(first)
  while mentioned[first] do
    local class = classes[mentioned[first]]
    add("## " .. class.name)
    add(class.text)
    add(classes[class.parent] and ("It also has all of `%s`."):format(mention(class.parent)) or "")
    add(class.alias and ("`%s`"):format(mention(class.alias)) or "")
    add_table(class.fields)
    for _, method in ipairs(class.methods) do
      add_function(class.name:match("[^.]*$"), method)
    end
    first = first + 1
  end
end

---@return string[] modules that are public, beyond the interface
local function libraries()
  local names = {}
  for name in pairs(files) do
    local is_interface = (" " .. table.concat(INTERFACE, " ") .. " "):find(" " .. name .. " ", 1, true)
    names[#names + 1] = not is_interface and not NO_LIBRARIES[name:match("^kperf%.(%w+)")] and name or nil
  end
  table.sort(names)
  return names
end

-- The page of libraries describes it as a module.
mentioned["kperf.tool"] = true
for _, name in ipairs(INTERFACE) do
  add_module(name)
end
mention("kperf.Stack")
add_classes(1)
if arg[1] == "libraries" then
  local described = #mentioned
  lines = {}
  for _, name in ipairs(libraries()) do
    add_module(name)
  end
  add_classes(described + 1)
end
io.write(INTRODUCTIONS[arg[1]], "\n\n", table.concat(lines, "\n"))
