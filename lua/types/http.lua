---@meta kperf.native.http

local M = {}

--- Reads the head of a request from all the bytes that have come so far.
---@param bytes string
---@return string|false|nil method false if it is no HTTP; nil if more must come
---@return string target as the request line has it
function M.parse(bytes) end

return M
