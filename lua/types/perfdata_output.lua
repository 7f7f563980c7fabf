---@meta kperf.native.perfdata_output

--- A perf.data that appears at its first `commit`. See host/formats/perfdata/output.h.
---@class kperf.native.PerfdataOutput: userdata
local Output = {}

---@param t kperf.Table
---@return string[] dropped the columns that the format has no place for
function Output:samples(t) end

---@param count integer of samples that were lost since the last call
function Output:lost(count) end

--- Stores `hostname`, `kernel`, `version`, `arch`, `cpu`, `cpuid`, `nodes` and `wall_offset`.
---@param info table<string, any>
function Output:describe(info) end

function Output:commit() end

--- Drops what was not committed.
function Output:close() end

local M = {}

---@param path string
---@param most_events integer
---@return kperf.native.PerfdataOutput
function M.create(path, most_events) end

return M
