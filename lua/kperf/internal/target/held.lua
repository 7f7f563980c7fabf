--- The launched commands that have yet to exec, by pid. Until then /proc shows the host's program for them.
local M = {}

---@type table<integer, kperf.Process>
local launched = setmetatable({}, { __mode = "v" })

---@param process kperf.Process
function M.add(process)
  launched[process.pid] = process
end

---@param pid integer
---@return kperf.native.Command? command that it is about to run
function M.command(pid)
  local process = launched[pid]
  return process and process.held and process.command or nil
end

return M
