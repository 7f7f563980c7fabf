---@meta kperf.native.workloads

--- See host/perf/workloads.h. Addresses are `uint64_t`.
local M = { LOOP_BYTES = 16 }

---@param pages integer
function M.touch(pages) end

---@param turns integer
---@return integer loop
function M.spin(turns) end

---@param links integer
---@param stride_bytes integer
---@return userdata chain
---@return integer first the address of its lowest link
function M.chain(links, stride_bytes) end

---@param chain userdata
---@param steps integer
---@return integer load
function M.chase(chain, steps) end

---@param turns integer
---@return integer line
---@return integer first_tid
---@return integer second_tid
function M.share(turns) end

return M
