--- Numbered files for the captures of a trigger that runs for long, with only the latest kept.
local check = require("kperf.check")
local errors = require("kperf.errors")
local export = require("kperf.internal.export")
local list_folder = require("kperf.internal.folder")
local uv = require("luv")

---@class kperf.Archive
---@field package stem string
---@field package ending string
---@field package most integer
---@field package number integer of the last file
---@field package written string[] oldest first
local Archive = {}
Archive.__index = Archive

local M = {}

--- Files are named as `path` with a number before the ending: drop-1.db for "drop.db". The numbers
--- go on from those of files that are there already, which are never replaced or removed.
---@param path string
---@param most integer how many of its own files it keeps
---@return kperf.Archive
function M.open(path, most)
  export.check(path)
  local ending = path:match("%.[pP][bB]%.[gG][zZ]$") or path:match("%.[^./]*$")
  local stem = path:sub(1, -#ending - 1) .. "-"
  local folder, prefix = stem:match("^(.-)([^/]*)$")
  local names, problem = list_folder(folder .. ".")
  if problem then
    errors.raise("system", "cannot list the captures of earlier runs: " .. problem, "choose another folder")
  end
  local number = 0
  for _, name in ipairs(names) do
    local digits = name:sub(1, #prefix) == prefix and name:match("^(%d+)%.", #prefix + 1)
    number = math.max(number, digits and #digits < 15 and tonumber(digits) or 0)
  end
  most = check.integer(1)(most, "the number of files to keep")
  return setmetatable({ stem = stem, ending = ending, most = most, number = number, written = {} }, Archive)
end

--- Has `save` write the next file, and then removes the oldest if there are too many.
---@param save fun(path: string)
---@return string path
function Archive:add(save)
  self.number = self.number + 1
  local path = ("%s%d%s"):format(self.stem, self.number, self.ending)
  save(path)
  table.insert(self.written, path)
  if #self.written > self.most then
    uv.fs_unlink(table.remove(self.written, 1))
  end
  return path
end

return M
