---@meta kperf.native.launch

--- See host/process/launch.h.
---@class kperf.native.Launch: userdata

---@class kperf.native.Command
---@field argv string[]
---@field environment string[]
---@field cwd? string
---@field cpus? string
---@field stdin? string
---@field stdout? string
---@field stderr? string

local M = {}

---@param command kperf.native.Command
---@return kperf.native.Launch
function M.hold(command) end

---@param launch kperf.native.Launch
---@return integer pid
---@return integer supervisor
---@return integer fd readable when `poll` has news
function M.ids(launch) end

---@param launch kperf.native.Launch
function M.start(launch) end

---@param launch kperf.native.Launch
---@param signal integer
function M.signal(launch, signal) end

---@param launch kperf.native.Launch
---@return integer? status
---@return boolean all_gone
function M.poll(launch) end

--- Ends what is left of the command and its descendants, and closes `fd`.
---@param launch kperf.native.Launch
function M.finish(launch) end

return M
