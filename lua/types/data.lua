---@meta kperf.native.data

local M = {}

--- The type of the first row with that `data_type`, if its binary is at hand.
---@param t kperf.Table
---@param name string
---@return kperf.native.Types? types
---@return integer id
function M.find_type(t, name) end

--- See host/stack/sharing/sharing.h.
---@param t kperf.Table
---@param options { line_size: integer, window: integer, min_latency?: integer, physical?: boolean, readonly?: boolean }
---@return kperf.Table lines
---@return kperf.Table uses
---@return boolean knows_sources
function M.sharing(t, options) end

return M
