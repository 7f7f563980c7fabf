--- What a page or a flame graph is called by default.
local default_target = require("kperf.internal.target.default")
local native = require("kperf.native.table")

local M = {}

--- The name of the recording or the program that the rows are from. A command's arguments may hold
--- secrets, so they are left out.
---@param t kperf.Table
---@return string?
function M.of(t)
  local path = native.stats(t).recording or (default_target.command or {})[1]
  return path and tostring(path):match("[^/]+$")
end

return M
