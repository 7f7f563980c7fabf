---@meta kperf.native.cpu_counter

--- See host/bpf/cpu_counter.h.
---@class kperf.native.CpuCounter: userdata

local M = {}

---@param event string
---@return kperf.native.CpuCounter
---@return integer map
function M.open(event) end

---@param counter kperf.native.CpuCounter
function M.close(counter) end

return M
