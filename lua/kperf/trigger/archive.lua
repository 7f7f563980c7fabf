--- Numbered files for the captures of a trigger that runs for long, with only the latest kept.
local check = require("kperf.check")
local directories = require("kperf.internal.export.directory")
local errors = require("kperf.errors")
local export = require("kperf.internal.export")
local formats = require("kperf.internal.formats")
local list_directory = require("kperf.internal.list_directory")
local uv = require("luv")

---@class kperf.Archive
---@field directory? string if its captures are Parquet files in one
---@field package stem? string
---@field package extension? string
---@field package most integer
---@field package number integer of the last file
---@field package written string[][] the files of each capture, oldest first
local Archive = {}
Archive.__index = Archive

local M = {}

--- Files are named as `path` with a number before the extension: drop-1.db for "drop.db". The numbers
--- go on from those of files that are there already, which are never replaced or removed.
--- A `path` that is a directory gets Parquet files, through `add_tables`.
---@param path string
---@param most integer how many of its own files it keeps
---@return kperf.Archive
function M.open(path, most)
  export.check(path)
  most = check.integer(1)(most, "the number of files to keep")
  if export.is_directory(path) then
    return setmetatable({ directory = path, most = most, number = 0, written = {} }, Archive)
  end
  local extension = path:sub(-#assert(formats.extension(path)))
  local stem = path:sub(1, -#extension - 1) .. "-"
  local directory, prefix = stem:match("^(.-)([^/]*)$")
  local names, problem = list_directory(directory .. ".")
  if problem then
    errors.raise(
      "system",
      "cannot list the captures of earlier runs: " .. problem,
      "choose another directory"
    )
  end
  local number = 0
  for _, name in ipairs(names) do
    local digits = name:sub(1, #prefix) == prefix and name:match("^(%d+)%.", #prefix + 1)
    number = math.max(number, digits and #digits < 15 and tonumber(digits) or 0)
  end
  return setmetatable(
    { stem = stem, extension = extension, most = most, number = number, written = {} },
    Archive
  )
end

---@param archive kperf.Archive
---@param paths string[] of a new capture
local function remember(archive, paths)
  table.insert(archive.written, paths)
  for _, path in ipairs(#archive.written > archive.most and table.remove(archive.written, 1) or {}) do
    uv.fs_unlink(path)
  end
end

--- Has `save` write the next file, and then removes the oldest if there are too many.
---@param save fun(path: string)
---@return string path
function Archive:add(save)
  self.number = self.number + 1
  local path = ("%s%d%s"):format(self.stem, self.number, self.extension)
  save(path)
  remember(self, { path })
  return path
end

--- The same for an archive with a `directory`: a file for each of the Tables with these names.
---@param tables table<string, kperf.Table>
---@param names string[]
---@return string paths with commas between them
function Archive:add_tables(tables, names)
  local paths = {}
  for i, name in ipairs(names) do
    paths[i] = directories.add(assert(self.directory), name, tables[name])
  end
  remember(self, paths)
  return table.concat(paths, ", ")
end

return M
