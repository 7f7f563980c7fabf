---@meta kperf.native.lifetimes

--- See host/table/lifetimes.h.
local M = {}

---@param accesses kperf.Table
---@param blocks kperf.Table
---@return kperf.Table
function M.allocated_by(accesses, blocks) end

---@param blocks kperf.Table
---@param times number[] in order
---@return kperf.Table
function M.live_at(blocks, times) end

---@param blocks kperf.Table
---@return number? time
function M.peak(blocks) end

return M
