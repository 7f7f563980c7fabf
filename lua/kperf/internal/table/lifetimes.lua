--- Rows as blocks of memory, which hold an address for a time.
local errors = require("kperf.errors")
local native = require("kperf.native.lifetimes")
local schema = require("kperf.internal.table.schema")

local M = {}

---@param t kperf.Table
---@param names string such as "time addr"
---@param what string
---@param remedy string
local function require_columns(t, names, what, remedy)
  schema.check_table(t, what)
  for name in names:gmatch("%S+") do
    local is_address = name == "addr" and t:has(name) and schema.column(t, name).type == "address"
    if not (is_address or schema.has_number(t, name)) then
      errors.raise("usage", ("%s must have numbers in `%s`"):format(what, name), remedy)
    end
  end
end

--- Raises unless `heap` has these columns of the heap source.
---@param heap any
---@param names string
---@param what string
---@return kperf.Table heap
function M.check(heap, names, what)
  require_columns(heap, names, what, "pass the rows of kperf.trace.heap, as `collect` gives them")
  return heap
end

---@param t kperf.Table
---@param heap any
---@return kperf.Table
function M.allocated_by(t, heap)
  require_columns(t, "time addr", "the rows of t:allocated_by", "use SPE rows, memory samples or page faults")
  return native.allocated_by(t, M.check(heap, "time dur addr size", "the argument of t:allocated_by"))
end

return M
