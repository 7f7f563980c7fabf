---@meta kperf.native.named_stack

local M = {}

---@param frames (string|table)[] checked names or frames, innermost first
---@return kperf.Stack
function M.from_frames(frames) end

return M
