---@meta kperf.native.column

local M = {}

--- A Table of one column.
---@param name string
---@param values any[] with nil for a missing one
---@param count integer
---@param type kperf.ColumnType
---@return kperf.Table
function M.build(name, values, count, type) end

--- The one row of `t`'s column of that name, `count` times.
---@param name string
---@param t kperf.Table
---@param count integer
---@return kperf.Table
function M.repeated(name, t, count) end

--- This and the next are as in host/table/arithmetic.h. Each gives a Table of the column `name`.
---@param name string
---@param t kperf.Table
---@param a string
---@param b string
---@return kperf.Table
function M.plus(name, t, a, b) end

---@param name string
---@param t kperf.Table
---@param column string
---@param per_octave number
---@return kperf.Table
function M.log_buckets(name, t, column, per_octave) end

return M
