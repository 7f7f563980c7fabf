---@meta kperf.native.heap

--- See host/sources/heap/heap.h.
---@class kperf.native.HeapRequest
---@field period integer
---@field min_dur? number
---@field stack boolean
---@field memory number
---@field ring? number
---@field symbols? string

local M = {}

---@param target kperf.native.Target
---@param request kperf.native.HeapRequest
---@param launch kperf.native.Launch still held
---@return kperf.Driver
function M.preload(target, request, launch) end

---@param target kperf.native.Target
---@param request kperf.native.HeapRequest
---@return kperf.Driver
---@return table<string, integer> programs their descriptors, borrowed until the source ends
function M.probe(target, request) end

--- Rows for the blocks that are live now.
---@param driver kperf.Driver from this module
---@return kperf.Table
function M.live(driver) end

--- When the most bytes were live so far.
---@param driver kperf.Driver from this module
---@return number
function M.peak(driver) end

return M
