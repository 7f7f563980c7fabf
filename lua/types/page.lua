---@meta kperf.native.page

local M = {}

--- A column as host/formats/page_data.h describes it.
---@class kperf.native.PackedColumn
---@field encoding "varints"|"steps"|"doubles"|"words"
---@field values integer[] where they start and end in the blob
---@field texts integer[] likewise, a line for each distinct text or stack

---@class kperf.native.PageBlob
local Blob = {}

--- Adds columns of `t`.
---@param t kperf.Table
---@param names string[]
---@return kperf.native.PackedColumn[]
function Blob:pack(t, names) end

--- Writes `head` and then the blob, compressed in pieces, each a line of base64.
---@param output kperf.Output
---@param head string
function Blob:write(output, head) end

---@return kperf.native.PageBlob
function M.blob() end

--- The call tree by function and module, and where each row of `t` lies in it.
---@param t kperf.Table
---@param with_inlined? boolean
---@return kperf.Table calls `func module depth kernel`, in preorder
---@return kperf.Table rows `call`, a row of `calls` from 0
function M.calls(t, with_inlined) end

return M
