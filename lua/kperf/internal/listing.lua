--- The text of the source files that debug information names.
local code = require("kperf.native.code")

local LARGEST_FILE, LONGEST_LINE, TAB_WIDTH = 16 * 2 ^ 20, 400, 8

-- The profiled program chooses these paths, and reports are passed on. So only what is named
-- like source code is read, and never a key or a password file that a binary points to.
local ENDINGS = {}
for ending in
  ([[c h i cc cp cpp cxx c++ hh hpp hxx h++ inl ipp tcc inc def s asm rs go zig d m mm swift cu cuh
  f f77 f90 f95 f03 for adb ads pas ml hs nim v odin jl pyx y l rl]]):gmatch("%S+")
do
  ENDINGS[ending] = true
end

local M = {}

---@param path string
---@return boolean
local function is_named_like_source(path)
  local ending = path:match("%.([^./]*)$")
  -- The C++ library's headers have no ending.
  return ending and ENDINGS[ending:lower()] or path:find("/include/c%+%+/") ~= nil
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

--- A function that gives the lines of a `file` of `t`, with tabs as spaces; none if it is not here.
--- Each is read once, in the root of the process that ran its code.
---@param t kperf.Table
---@return fun(path: string): string[]
function M.reader(t)
  local rows, files = code.foreign_files(t), {}
  return function(path)
    if not files[path] then
      local text, real_path
      if is_named_like_source(path) then
        text, real_path = code.read_file(path, LARGEST_FILE, t, rows[path])
      end
      files[path] = text and is_named_like_source(real_path) and lines_of(text) or {}
    end
    return files[path]
  end
end

return M
