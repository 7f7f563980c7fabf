--- The text of the source files that debug information names.
local code = require("kperf.native.code")
local host = require("kperf.native.host")

local LARGEST_FILE, LONGEST_LINE, TAB_WIDTH = 16 * 2 ^ 20, 400, 8

-- The profiled program chooses these paths, and reports are passed on. So only what is named
-- like source code is read, and never a key or a password file that a binary points to.
local EXTENSIONS = {}
for extension in
  ([[c h i cc cp cpp cxx c++ hh hpp hxx h++ inl ipp tcc inc def s asm rs go zig d m mm swift cu cuh
  f f77 f90 f95 f03 for adb ads pas ml hs nim v odin jl pyx y l rl py lua java]]):gmatch("%S+")
do
  EXTENSIONS[extension] = true
end

local M = {}

---@param path string
---@return boolean
local function is_named_like_source(path)
  local extension = path:match("%.([^./]*)$")
  -- The C++ library's headers have no extension.
  return extension and EXTENSIONS[extension:lower()] or path:find("/include/c%+%+/") ~= nil
end

---@param line string
---@return string
local function without_tabs(line)
  local added = 0
  return (
    line:gsub("()\t", function(position)
      local width = TAB_WIDTH - (position + added - 1) % TAB_WIDTH
      added = added + width - 1
      return (" "):rep(width)
    end)
  )
end

---@param text string
---@return string[]
local function lines_of(text)
  text = text:gsub("^\239\187\191", "")
  local lines = {}
  for line in (text:sub(-1) == "\n" and text or text .. "\n"):gmatch("([^\n]*)\n") do
    lines[#lines + 1] = without_tabs((line:sub(1, LONGEST_LINE):gsub("\r$", "")))
  end
  return lines
end

--- The text of a file, if the code of all these rows was built from it.
---@param path string
---@param t kperf.Table
---@param rows integer[]
---@param symbols? string
---@return string?
local function read_if_current(path, t, rows, symbols)
  local agreed
  for _, row in ipairs(rows) do
    local text, real_path, is_current = code.read_source(path, LARGEST_FILE, t, row, symbols)
    if not text or not is_named_like_source(real_path) then
      return nil
    elseif is_current == nil then
      local form = "%s is not shown: the binary that was built from it is not here to check it against"
      host.warn(form:format(path) .. "\n  put that build back at its path")
      return nil
    elseif not is_current or agreed and agreed ~= text then
      local form = "%s is not shown: it has changed since the profiled code was built"
      host.warn(form:format(path) .. "\n  build and profile again")
      return nil
    end
    agreed = text
  end
  return agreed
end

--- A function that gives the lines of a `file` of `t`, with tabs as spaces; none if it is not here,
--- or is not what was built. Each is read once, in the root of the process that ran its code.
---@param t kperf.Table
---@param symbols? string a directory with the binaries of stored rows
---@return fun(path: string): string[]
function M.reader(t, symbols)
  local rows, files = {}, {}
  for row, path in pairs(code.source_files(t)) do
    rows[path] = rows[path] or {}
    table.insert(rows[path], row)
  end
  return function(path)
    if not files[path] then
      local text = is_named_like_source(path) and read_if_current(path, t, rows[path] or {}, symbols)
      files[path] = text and lines_of(text) or {}
    end
    return files[path]
  end
end

return M
