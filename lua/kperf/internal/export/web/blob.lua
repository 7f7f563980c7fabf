--- The data of a page: a manifest in JSON, and the packed columns that it points into.
--- web/common/columns.js reads it.
local buckets = require("kperf.internal.table.buckets")
local cell = require("kperf.internal.table.cell")
local host = require("kperf.native.host")
local json = require("kperf.internal.export.json")
local page = require("kperf.native.page")
local schema = require("kperf.internal.table.schema")

---@class kperf.PageBlob
---@field package bytes kperf.native.PageBlob
local Blob = {}
Blob.__index = Blob

local M = {}

---@return kperf.PageBlob
function M.new()
  return setmetatable({ bytes = page.blob() }, Blob)
end

--- Stores columns of `t`.
---@param t kperf.Table
---@param names string[]
---@return table packed what stands for them in the manifest
function Blob:pack(t, names)
  local columns, packed = {}, self.bytes:pack(t, names)
  for i, name in ipairs(names) do
    local column = schema.column(t, name)
    local unit = buckets.unit(column) or column.unit
    columns[i] = {
      name = host.printable(name),
      type = column.type,
      unit = unit and unit ~= "" and host.printable(unit) or nil,
      is_identifier = cell.is_identifier(name),
      has_buckets = buckets.unit(column) ~= nil,
      encoding = packed[i].encoding,
      values = packed[i].values,
      texts = packed[i].texts,
    }
  end
  return { size = #t, columns = columns[1] and columns }
end

--- Writes the element that holds it all, for HTML or SVG. Nothing in it is markup, since it is base64.
---@param output kperf.Output
---@param manifest table
function Blob:write(output, manifest)
  local text = json.encode(manifest)
  output:write(('<script id="data" type="text/plain" data-manifest-size="%d">'):format(#text))
  self.bytes:write(output, text)
  output:write("</script>\n")
end

return M
