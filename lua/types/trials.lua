---@meta kperf.native.trials

local M = {}

--- Loads a tracing program and unloads it, or raises the kernel's refusal.
function M.bpf() end

--- Sets a uprobe in this process and removes it, or raises the kernel's refusal.
---@param pmu_type integer
function M.uprobe(pmu_type) end

return M
