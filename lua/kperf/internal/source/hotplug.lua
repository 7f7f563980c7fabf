--- Notices CPUs that come online. The kernel ends a CPU's events when it goes, and starts none when it comes.
local list_directory = require("kperf.internal.list_directory")
local uv = require("luv")

local M = {}

local CPUS = "/sys/devices/system/cpu/"

--- For each CPU that is online, a number that differs each time that it has come: the inode of a
--- directory that the kernel makes then.
---@return table<integer, integer>
function M.marks()
  local marks = {}
  for _, name in ipairs((list_directory(CPUS))) do
    local cpu = tonumber(name:match("^cpu(%d+)$"))
    local status = cpu and uv.fs_stat(CPUS .. name .. "/topology")
    if cpu and status then
      marks[cpu] = status.ino
    end
  end
  return marks
end

--- The CPUs that have come online since `before`, in order.
---@param before table<integer, integer>
---@param now table<integer, integer>
---@return integer[]
function M.arrivals(before, now)
  local cpus = {}
  -- A listing that failed says nothing.
  for cpu, mark in pairs(next(before) and now or {}) do
    cpus[#cpus + 1] = before[cpu] ~= mark and cpu or nil
  end
  table.sort(cpus)
  return cpus
end

return M
