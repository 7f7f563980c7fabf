---@meta kperf.native.symbols

local M = {}

---@param options { path?: string, pid?: integer, symbols?: string }
---@return kperf.Symbols
function M.open(options) end

---@param lookup kperf.Symbols
function M.close(lookup) end

---@param lookup kperf.Symbols
---@param address kperf.Address|integer
---@param demangle boolean
---@param fields any[] gets the function, file and line (or 0) of each frame in turn
---@return integer? count of frames
---@return string module
---@return boolean kernel
---@return kperf.Address? vaddr unless it is the address
function M.resolve(lookup, address, demangle, fields) end

---@param lookup kperf.Symbols
---@param addresses (kperf.Address|integer)[]
---@param demangle boolean
---@return kperf.Table
function M.frames(lookup, addresses, demangle) end

---@param lookup kperf.Symbols
---@param address kperf.Address|integer
---@return string?
function M.func(lookup, address) end

---@param lookup kperf.Symbols
---@param address kperf.Address|integer
---@return string? name
---@return integer? within
function M.data_symbol(lookup, address) end

---@param lookup kperf.Symbols
---@param name string
---@return kperf.Address?
function M.address(lookup, name) end

--- Those of the file, or of a process's modules in turn.
---@param lookup kperf.Symbols
---@param nth integer from 1
---@return boolean exists
---@return kperf.native.Types? types nil without DWARF
function M.types(lookup, nth) end

return M
