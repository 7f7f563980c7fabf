---@meta kperf.native.spans

---@class kperf.native.spans
---@field MAX_ROW_BYTES integer
---@field ROW_BYTES integer where the columns of `fields` and `results` begin
---@field FIELDS_BIT integer in a row's `missing`
---@field RESULTS_BIT integer
local M = {}

M.MAX_EVENTS = 0

--- Whether an event counts context switches.
---@param spec string
---@return boolean
function M.is_switch(spec) end

--- Opens an event on the target's CPUs for the program to read. The map keeps it open.
---@param target kperf.native.Target
---@param map integer
---@param index integer from 1
---@param spec string
function M.install(target, map, index, spec) end

return M
