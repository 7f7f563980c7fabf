---@meta kperf.native.query

---@class kperf.native.Condition
---@field name string
---@field accepts? fun(text: string): any for strings, or the functions on stacks; called once for each distinct one
---@field texts? string[] for strings, in place of `accepts`: those that pass
---@field bounds? any[] for other columns: low, high, low, high and so on, inclusive
---@field exact? boolean whether the bounds are 64-bit cdata
---@field negated? boolean

---@class kperf.native.Aggregate
---@field name string
---@field how "count"|"sum"|"mean"|"stddev"|"distinct"|"percentile"|"metric"
---@field column? string
---@field percent? number

local M = {}

---@param t kperf.Table
---@param conditions kperf.native.Condition[]
---@return kperf.Table
function M.where(t, conditions) end

---@param t kperf.Table
---@param keys { name: string, descending?: boolean }[]
---@param limit? number keeps only the first rows
---@return kperf.Table
function M.sort(t, keys, limit) end

---@param t kperf.Table
---@param keys string[]
---@param aggregates kperf.native.Aggregate[]
---@return kperf.Table groups in order of their first rows
function M.group(t, keys, aggregates) end

--- The rows of both Tables, lined up so that those with equal keys have one number.
---@param left kperf.Table
---@param right kperf.Table
---@param keys string[]
---@param keep_unmatched? boolean
---@return kperf.Table left
---@return kperf.Table right
function M.join(left, right, keys, keep_unmatched) end

--- The column `name`, with each stack replaced by the first that prints alike.
---@param t kperf.Table
---@param name string
---@return kperf.Table
function M.merge_alike(t, name) end

---@param t kperf.Table
---@param which "callers"|"callees"
---@param func string
---@param counts? string
---@param weights? string
---@return kperf.Table neighbors `func count weight`
---@return number weight of all rows
function M.neighbors(t, which, func, counts, weights) end

--- The columns `from`, where a bucket starts, and `count`. A bucket may have several rows.
---@param t kperf.Table
---@param name string
---@param step? number default: powers of two
---@param counts? string the column that says how often each row's value occurs
---@return kperf.Table
function M.buckets(t, name, step, counts) end

--- For each row's stack, what `name_of` first gives for its frames from the innermost out, and else the
--- innermost one's function. It is asked once about each.
---@param t kperf.Table
---@param name string of the result's column
---@param name_of fun(frame: { func: string, module: string, file?: string, kernel: boolean }): string?
---@return kperf.Table
function M.innermost(t, name, name_of) end

return M
