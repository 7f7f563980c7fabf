---@meta kperf.native.trials

local M = {}

--- Sets a uprobe in this process and removes it, or raises the kernel's refusal.
---@param pmu_type integer
function M.uprobe(pmu_type) end

return M
