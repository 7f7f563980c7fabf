--- The scripts and styles of web/, as one string each.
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

--- The lines of a script, without the comments that begin any; an import is always one. A pattern over
--- the whole text would try each byte, and take most of the time of saving a small page.
---@param text string
---@return string[]
local function code_lines(text)
  local lines, at = {}, 1
  while at <= #text do
    local start = select(2, text:find("^ *", at)) + 1
    if text:sub(start, start + 2) == "/**" then
      at = assert(text:find("*/", start, true)) + 2
    else
      local is_import = text:sub(at, at + 6) == "import "
      local stop = text:find("\n", is_import and text:find(";", at, true) or at, true) or #text + 1
      if stop > start and text:sub(start, start + 1) ~= "//" then
        table.insert(lines, text:sub(at, stop - 1))
      end
      at = stop + 1
    end
  end
  return lines
end

---@param path string
---@param linked { [integer]: string, [string]: true } the modules so far, and their paths
local function link(path, linked)
  if linked[path] then
    return
  end
  linked[path] = true
  local lines, exports = code_lines(read(path)), {}
  for i, line in ipairs(lines) do
    if line:sub(1, 7) == "import " then
      local names, relative = line:match('^import (%b{}) from "(.-)";$')
      local imported = resolve(path, assert(relative, line))
      link(imported, linked)
      lines[i] = ("const %s = modules[%q];"):format(names, imported)
    elseif line:sub(1, 7) == "export " then
      lines[i] = line:sub(8)
      table.insert(exports, (lines[i]:gsub("^async ", ""):match("^%a+ ([%w_]+)")))
    end
  end
  local body = table.concat(lines, "\n")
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
