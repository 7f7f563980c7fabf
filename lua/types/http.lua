---@meta kperf.native.http

---@class kperf.Request
---@field method string
---@field path string
---@field query string without its question mark

local M = {}

--- Reads the head of a request from all the bytes that have come so far.
---@param bytes string
---@return kperf.Request|false|nil request false if it is no HTTP; nil if more must come
function M.parse(bytes) end

return M
