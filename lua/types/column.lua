---@meta kperf.native.column

local M = {}

--- A Table of one column.
---@param name string
---@param values any[] with nil for a missing one
---@param count integer
---@param type kperf.ColumnType
---@return kperf.Table
function M.build(name, values, count, type) end

return M
