---@meta kperf.native.btf

--- A type of the running kernel or of a module. Its items are its members, parameters or constants.
---@class kperf.native.BtfType
---@field kind string int, pointer, array, struct, union, enum, forward, typedef, qualifier, func, prototype or other
---@field name string
---@field module? string
---@field size integer 0 if it has none
---@field type integer what it refers to, holds or returns
---@field count integer an array's items
---@field signed boolean of an int or an enum
---@field [integer] { name: string, type: integer, bit_offset: integer, bits: integer, value: integer }

---@class kperf.native.Types
local M = {}

--- The same functions for other types than the kernel's.
---@param bytes string
---@return kperf.native.Types
function M.parse(bytes) end

---@param kind string
---@param name string
---@return integer? id below 2^32 for the kernel's; a module's own number for it is the rest of that
function M.find(kind, name) end

---@param kind string
---@param prefix string
---@return string[]
function M.names(kind, prefix) end

---@param id integer
---@return kperf.native.BtfType
function M.describe(id) end

return M
