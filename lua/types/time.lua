---@meta kperf.native.time

--- See host/table/time.h. A row ends at `time + dur`.
local M = {}

---@param t kperf.Table
---@param spans kperf.Table
---@return kperf.Table
function M.during(t, spans) end

--- The column `end`.
---@param t kperf.Table
---@return kperf.Table
function M.ends(t) end

--- The rows in the order that they end.
---@param t kperf.Table
---@return kperf.Table
function M.by_end(t) end

--- The rows that end at `time` or later.
---@param t kperf.Table
---@param time number
---@return kperf.Table
function M.ending_from(t, time) end

return M
