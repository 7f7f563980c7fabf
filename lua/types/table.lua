---@meta kperf.native.table

---@alias kperf.ColumnType "boolean"|"int32"|"int64"|"uint64"|"double"|"address"|"text"|"stack"

---@class kperf.native.Column
---@field type kperf.ColumnType
---@field unit? string
---@field address? "code"|"data" of an address that has names

--- See struct kp_field.
---@class kperf.native.Rules
---@field name? string
---@field aggregate? "sum"|"min"|"max"|"mean"|"elapsed"|"timing"
---@field is_key? boolean
---@field hidden? boolean
---@field computed? kperf.Computed
---@field metric? string the column that this hidden one belongs to, which must come before it
---@field counted? boolean of `count`: whether it says how many rows a row stands for

--- A column of another Table. It brings its rules, and a metric its inputs.
---@class kperf.native.Part
---@field name? string without one, it stands for the hidden columns that belong to no metric
---@field from kperf.Table
---@field column? string its name in `from`, if that differs
---@field position? integer or its place among the `rules` of `from`
---@field unit? string
---@field values? kperf.Table has other values for it, under `name`
---@field rules? kperf.native.Rules in place of its own

local M = {}

---@return table metatable that of every Table
function M.metatable() end

---@param t kperf.Table
---@return integer
function M.size(t) end

---@param t kperf.Table
---@return string[] stored less the hidden ones
---@return string[] derived possibly with repeats
function M.names(t) end

---@param t kperf.Table
---@param name string
---@return kperf.native.Column
function M.describe(t, name) end

--- Unpacks the column. Its arrays last as long as `t`.
---@param t kperf.Table
---@param name string
---@return lightuserdata values
---@return lightuserdata? missing a byte a row
function M.arrays(t, name) end

--- Whether any row is not missing.
---@param t kperf.Table
---@param name string
---@return boolean
function M.has_values(t, name) end

---@param t kperf.Table
---@param name string
---@param row integer
---@return string
function M.text(t, name, row) end

--- A column as a list, with NaN for what is missing or no number.
---@param t kperf.Table
---@param name string
---@param metric? string makes `name` that of one of its inputs
---@return number[]
function M.numbers(t, name, metric) end

--- The stored columns, in order.
---@param t kperf.Table
---@param with_hidden? boolean they follow the visible ones
---@return kperf.native.Rules[]
function M.rules(t, with_hidden) end

---@param t kperf.Table
---@param name string
---@return kperf.Computed? computed nil unless that column is a metric
function M.computed(t, name) end

--- Whether `count` says how many rows each row stands for.
---@param t kperf.Table
---@return boolean
function M.is_counted(t) end

--- The columns that names are derived from.
---@param t kperf.Table
---@return string? code an address or a stack
---@return string? stack
---@return string? data
function M.sources(t) end

--- A Table of what each row adds to the sum of a column: for a key, its value times `count`.
---@param t kperf.Table
---@param name string
---@return kperf.Table
function M.totals(t, name) end

---@param t kperf.Table
---@param stats table<string, any> numbers and strings are added, or replace those of their names
---@return kperf.Table
function M.with_stats(t, stats) end

--- `t` with a value that follows it through filtering and sorting.
---@param t kperf.Table
---@param origin any
---@return kperf.Table
function M.with_origin(t, origin) end

---@param t kperf.Table
---@return any
function M.origin(t) end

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
