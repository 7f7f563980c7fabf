--- Which of a target's programs have goroutines that can be followed.
local errors = require("kperf.errors")
local files = require("kperf.internal.bpf.points.files")
local host = require("kperf.native.host")

local M = {}

local OLDEST, NEWEST = 18, 26

---@type table<integer, boolean>
local has_warned = {}

--- Whether its runtime has a layout that bpf/goroutine.h knows. It warns once of each other version.
---@param file kperf.bpf.File
---@return boolean
function M.is_known(file)
  local version = file.is_go and file.code:go_version()
  if not version or version >= OLDEST and version <= NEWEST then
    return file.is_go
  elseif not has_warned[version] then
    has_warned[version] = true
    local text = "%s is built with %s, whose goroutines are not followed\n  those of Go 1.%d to 1.%d are"
    host.warn(text:format(file.path, version > 0 and "Go 1." .. version or "an old Go", OLDEST, NEWEST))
  end
  return false
end

--- Whether any process of the target runs, or is about to run, such a program.
---@param target kperf.Target
---@return boolean
local function is_in(target)
  local ok, found = pcall(files.find, "", target)
  if not ok and not errors.is(found) then
    error(found, 0)
  end
  for _, file in ipairs(ok and found or {}) do
    if M.is_known(file) then
      return true
    end
  end
  return false
end

--- Adds `goroutine` to the columns that begin a row, if the options or the target call for it.
---@param head string[]
---@param target kperf.Target
---@param wanted boolean? the option `goroutines`
---@return string[]
function M.with_goroutine(head, target, wanted)
  local columns = { unpack(head) }
  if wanted or wanted == nil and is_in(target) then
    table.insert(columns, "goroutine")
  end
  return columns
end

return M
