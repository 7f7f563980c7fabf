---@meta kperf.native.symbols

---@class kperf.native.Lookup

local M = {}

---@param options { path?: string, pid?: integer, symbols?: string }
---@return kperf.native.Lookup
function M.open(options) end

---@param lookup kperf.native.Lookup
function M.close(lookup) end

---@param lookup kperf.native.Lookup
---@param address kperf.Address
---@param demangle boolean
---@return kperf.Frame[]
function M.resolve(lookup, address, demangle) end

---@param lookup kperf.native.Lookup
---@param address kperf.Address
---@return string?
function M.func(lookup, address) end

---@param lookup kperf.native.Lookup
---@param address kperf.Address
---@return string? name
---@return integer? within
function M.data_symbol(lookup, address) end

---@param lookup kperf.native.Lookup
---@param name string
---@return kperf.Address?
function M.address(lookup, name) end

return M
