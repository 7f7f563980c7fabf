--- The data of a page: a manifest in JSON, and the packed columns that it points into.
--- web/common/columns.js reads it.
local buckets = require("kperf.internal.table.buckets")
local cell = require("kperf.internal.table.cell")
local host = require("kperf.native.host")
local json = require("kperf.internal.export.json")
local page = require("kperf.native.page")
local schema = require("kperf.internal.table.schema")

---@class kperf.PageBlob
---@field package parts string[] the first is for the manifest
---@field package size integer
local Blob = {}
Blob.__index = Blob

local M = {}

---@return kperf.PageBlob
function M.new()
  return setmetatable({ parts = { "" }, size = 0 }, Blob)
end

---@param blob kperf.PageBlob
---@param bytes string
---@return integer[] extent where it starts and ends
local function store(blob, bytes)
  table.insert(blob.parts, bytes)
  blob.size = blob.size + #bytes
  return { blob.size - #bytes, blob.size }
end

--- Stores columns of `t`.
---@param t kperf.Table
---@param names string[]
---@return table packed what stands for them in the manifest
function Blob:pack(t, names)
  local columns, packed = {}, page.pack(t, names)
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
      values = store(self, packed[i].values),
      texts = store(self, packed[i].texts),
    }
  end
  return { size = #t, columns = columns[1] and columns }
end

--- The element that holds it all, for HTML or SVG. Nothing in it is markup, since it is base64.
---@param manifest table
---@return string
function Blob:element(manifest)
  local text = json.encode(manifest)
  self.parts[1] = text
  local element = '<script id="data" type="text/plain" data-manifest-size="%d">%s</script>\n'
  return element:format(#text, page.embed(table.concat(self.parts)))
end

return M
