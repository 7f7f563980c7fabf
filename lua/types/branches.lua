---@meta kperf.native.branches

--- See host/perf/branches/tables.h and host/formats/compiler_profiles.h.
local M = {}

---@param t kperf.Table
---@return kperf.Table
function M.branches(t) end

---@param t kperf.Table
---@return kperf.Table
function M.edges(t) end

---@param t kperf.Table
---@param symbols? string
---@return kperf.Table
function M.blocks(t, symbols) end

---@param output kperf.Output
---@param t kperf.Table
---@param options { binary?: string, symbols?: string }
function M.bolt(output, t, options) end

---@param output kperf.Output
---@param t kperf.Table
---@param options { binary?: string, symbols?: string }
function M.llvm(output, t, options) end

--- Checks one of perf's branch filters.
---@param words string
---@return string words in their usual order
---@return integer branch_sample_type
function M.filter(words) end

return M
