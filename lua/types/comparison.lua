---@meta kperf.native.comparison

--- See host/table/comparison.h. The strings name columns of `groups`.
local M = {}

---@param groups kperf.Table
---@param rows string
---@param weights string
---@param spreads? string
---@return kperf.Table column `squares`
function M.squares(groups, rows, weights, spreads) end

---@param groups kperf.Table
---@param a_weights string
---@param a_squares string
---@param b_weights string
---@param b_squares string
---@param level number
---@return kperf.Table columns `a`, `b`, `delta`, `delta size` and `significant`
function M.compare(groups, a_weights, a_squares, b_weights, b_squares, level) end

--- A column of stacks as their text, or one of addresses as bare numbers.
---@param groups kperf.Table
---@param name string
---@return kperf.Table column
function M.plain(groups, name) end

return M
