---@meta kperf.native.page

local M = {}

--- A column as host/formats/page_data.h describes it.
---@class kperf.native.PackedColumn
---@field encoding "varints"|"steps"|"doubles"|"words"
---@field values string
---@field texts string a line for each distinct text or stack

---@param t kperf.Table
---@param names string[]
---@return kperf.native.PackedColumn[]
function M.pack(t, names) end

---@param bytes string
---@return string text compressed in pieces, each a line of base64
function M.embed(bytes) end

--- The call tree by function and module, and where each row of `t` lies in it.
---@param t kperf.Table
---@param with_inlined? boolean
---@return kperf.Table calls `func module depth kernel`, in preorder
---@return kperf.Table rows `call`, a row of `calls` from 0
function M.calls(t, with_inlined) end

return M
