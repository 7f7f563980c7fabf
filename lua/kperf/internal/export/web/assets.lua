--- The scripts and styles of web/, as one text each.
---
--- A page is one file, and a build needs no JavaScript tools, so the ES modules are joined here: each
--- becomes a function that returns its exports, after those that it imports. That takes the forms
--- `import { a, b } from "./file.js";` and `export` before a declaration, and no cycles.
local host = require("kperf.native.host")

local M = {}

---@param path string under web/
---@return string
local function read(path)
  return assert(host.embedded("web/" .. path), path)
end

---@param importer string
---@param relative string
---@return string path
local function resolve(importer, relative)
  local parts = {}
  for part in (importer:match("^(.*/)") .. relative):gmatch("[^/]+") do
    if part == ".." then
      table.remove(parts)
    elseif part ~= "." then
      table.insert(parts, part)
    end
  end
  return table.concat(parts, "/")
end

---@param path string
---@param linked { [integer]: string, [string]: true } the modules so far, and their paths
local function link(path, linked)
  if linked[path] then
    return
  end
  linked[path] = true
  local exports = {}
  local body = read(path)
    :gsub("\n *//[^\n]*", "")
    :gsub("\n */%*%*%s.-%*/", "")
    :gsub('\nimport (%b{}) from "(.-)";', function(names, relative)
      local imported = resolve(path, relative)
      link(imported, linked)
      return ("\nconst %s = modules[%q];"):format(names, imported)
    end)
    :gsub("\nexport ([^\n]*)", function(declaration)
      table.insert(exports, (declaration:gsub("^async ", ""):match("^%a+ ([%w_]+)")))
      return "\n" .. declaration
    end)
  local module = "modules[%q] = (() => {\n%s\nreturn { %s };\n})();\n"
  table.insert(linked, module:format(path, body, table.concat(exports, ", ")))
end

--- A module and all that it imports, as a classic script.
---@param path string such as "report/main.js"
---@return string
function M.script(path)
  local linked = {}
  link(path, linked)
  return '"use strict";\n{\nconst modules = {};\n' .. table.concat(linked) .. "}\n"
end

---@param paths string[]
---@return string
function M.style(paths)
  local texts = {}
  for i, path in ipairs(paths) do
    texts[i] = read(path)
  end
  return table.concat(texts)
end

return M
