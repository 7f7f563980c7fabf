---@meta kperf.native.code

local M = {}

--- The instructions of the functions that the rows of `t` lie in.
---@param t kperf.Table
---@param directory? string with the binaries of a `.db`
---@return kperf.Table code `ip instruction`
---@return kperf.Table rows `position`: for each row of `t`, its row of `code`
function M.around(t, directory) end

--- A row of `t` for each `file` in each module, with that file's path.
---@param t kperf.Table
---@return table<integer, string>
function M.source_files(t) end

--- Reads a regular file in the root of the process behind a row.
---@param path string
---@param most integer bytes that it may have
---@param t kperf.Table
---@param row integer
---@param directory? string with the binaries of a `.db`
---@return string? text
---@return string real_path
---@return boolean? is_current whether the row's code was built from it; nil if its binary is not here
function M.read_source(path, most, t, row, directory) end

return M
