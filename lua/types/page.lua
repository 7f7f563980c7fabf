---@meta kperf.native.page

local M = {}

--- A column as host/formats/page_data.h describes it.
---@param t kperf.Table
---@param name string
---@return "varints"|"steps"|"doubles"|"words" encoding
---@return string values
---@return string texts a line for each distinct text or stack
function M.pack(t, name) end

---@param bytes string
---@return string text compressed, in base64
function M.embed(bytes) end

--- The call tree by function and module, and where each row of `t` lies in it.
---@param t kperf.Table
---@param with_inlined? boolean
---@return kperf.Table calls `func module depth kernel`, in preorder
---@return kperf.Table rows `call`, a row of `calls` from 0
function M.calls(t, with_inlined) end

return M
