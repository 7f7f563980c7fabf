---@meta kperf.native.code

local M = {}

--- The instructions of the functions that the rows of `t` lie in.
---@param t kperf.Table
---@param folder? string with the binaries of a `.db`
---@return kperf.Table code `ip instruction`
---@return kperf.Table rows `position`: for each row of `t`, its row of `code`
function M.around(t, folder) end

--- For each `file` of code from a process with a root of its own, a row of `t` that has it.
---@param t kperf.Table
---@return table<string, integer>
function M.foreign_files(t) end

--- Reads a regular file in the root of the process behind a row, or without one in ours.
---@param path string
---@param most integer bytes that it may have
---@param t kperf.Table
---@param row? integer
---@return string? text
---@return string real_path
function M.read_file(path, most, t, row) end

return M
