---@meta kperf.native.code

local M = {}

--- The instructions of the functions that the rows of `t` lie in.
---@param t kperf.Table
---@param folder? string with the binaries of a `.db`
---@return kperf.Table code `ip instruction`
---@return kperf.Table rows `position`: for each row of `t`, its row of `code`
function M.around(t, folder) end

return M
