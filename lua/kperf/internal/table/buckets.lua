--- Columns that hold a histogram in each row, as those of `bpf.hist` do. Such a column is text like
--- "16:3 18:40": each bucket's value that is nearest to zero, and its count. Its unit is "buckets",
--- after that of the values if they have one.
local build = require("kperf.internal.table.build")
local schema = require("kperf.internal.table.schema")
local view = require("kperf.internal.table.view")

local M = {}

---@param column kperf.native.Column
---@return string? unit of the values, or ""; nil for any other kind of column
function M.unit(column)
  return column.type == "text" and (column.unit or ""):match("^(.-) ?buckets$") or nil
end

--- The buckets that are in use, in order. Each has the values from `from` up to but without `to`.
---@param text string
---@return { from: number, to: number, count: number }[]
function M.parse(text)
  local list = {}
  for sign, digits, count in text:gmatch("(%-?)(%d+):(%d+)") do
    local size = assert(tonumber(digits))
    local width = math.max(2 ^ (select(2, math.frexp(size)) - 4), 1)
    local from = sign == "" and size or 1 - size - width
    table.insert(list, { from = from, to = from + width, count = tonumber(count) })
  end
  return list
end

--- A row for each bucket of each row of `t`, with `value` and `count`.
---@param t kperf.Table
---@param name string
---@return kperf.Table
function M.spread(t, name)
  local texts, rows = view.column(t, name), {}
  for row = 1, #t do
    for _, bucket in ipairs(M.parse(texts[row] or "")) do
      table.insert(rows, { bucket.from, bucket.count })
    end
  end
  local plain = build.from_rows(rows, { "value", "count" })
  return schema.assemble(t, {
    { name = "value", from = plain, unit = M.unit(schema.column(t, name)) },
    { name = "count", from = plain },
  })
end

return M
