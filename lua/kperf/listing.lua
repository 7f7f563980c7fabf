--- The text of the source files that debug information names.
local uv = require("luv")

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

--- The lines of a source file, with tabs as spaces; nil if there is no such file here.
---@param path string
---@return string[]?
function M.read(path)
  local real = uv.fs_realpath(path)
  local stat = real and is_named_like_source(real) and uv.fs_stat(real)
  local file = stat and stat.type == "file" and stat.size <= LARGEST_FILE and io.open(real, "rb")
  if not stat or not file then
    return nil
  end
  local text = (file:read(stat.size) or ""):gsub("^\239\187\191", "")
  file:close()
  local lines = {}
  for line in (text:sub(-1) == "\n" and text or text .. "\n"):gmatch("([^\n]*)\n") do
    lines[#lines + 1] = without_tabs((line:sub(1, LONGEST_LINE):gsub("\r$", "")))
  end
  return lines
end

return M
