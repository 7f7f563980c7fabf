---@meta kperf.native.table

---@alias kperf.ColumnType "boolean"|"int32"|"int64"|"uint64"|"double"|"address"|"text"|"stack"

--- The pointers are valid while the Table lives.
---@class kperf.native.Column
---@field type kperf.ColumnType
---@field unit? string
---@field values lightuserdata
---@field missing? lightuserdata a byte a row

---@class kperf.native.Part
---@field name string
---@field from kperf.Table
---@field column? string its name in `from`, if that differs
---@field unit? string

local M = {}

---@return table metatable that of every Table
function M.metatable() end

---@param t kperf.Table
---@return integer
function M.size(t) end

---@param t kperf.Table
---@return string[] stored
---@return string[] derived possibly with repeats
function M.names(t) end

---@param t kperf.Table
---@param name string
---@return kperf.native.Column
function M.describe(t, name) end

---@param t kperf.Table
---@param name string
---@param row integer
---@return string
function M.text(t, name, row) end

--- A column as a list, with NaN for what is missing or no number.
---@param t kperf.Table
---@param name string
---@return number[]
function M.numbers(t, name) end

---@param t kperf.Table
---@return table<string, number|string> stats as its producer set them
---@return integer bytes
function M.stats(t) end

--- A Table of columns that it shares with others. A later part replaces one of the same name.
---@param parts kperf.native.Part[]
---@param stats table<string, any> numbers and strings are kept
---@return kperf.Table
function M.assemble(parts, stats) end

---@param t kperf.Table
---@param skipped integer
---@param count integer at most
---@return kperf.Table
function M.slice(t, skipped, count) end

---@param t kperf.Table
---@param rows integer[]
---@return kperf.Table
function M.gather(t, rows) end

---@param list kperf.Table[]
---@return kperf.Table
function M.concat(list) end

return M
