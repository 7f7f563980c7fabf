--- A struct's fields and holes, and the loads and stores that fall on each.
local native = require("kperf.native.data")
local types = require("kperf.internal.types")

local M = {}

--- The members of nested structs stand in their place. Unions and arrays stay whole.
---@param fields kperf.TypeField[]
---@param prefix string
---@param base integer
---@param into table[]
---@return table[] into
local function flatten(fields, prefix, base, into)
  for _, field in ipairs(fields) do
    if field.fields and field.fields[1] and not field.type:find("^union") then
      flatten(field.fields, prefix .. field.name .. ".", base + field.offset, into)
    else
      local name = prefix .. field.name
      local type_name = field.bits and ("%s:%d"):format(field.type, field.bits) or field.type
      table.insert(into, { field = name, offset = base + field.offset, size = field.size, type = type_name })
      into[#into].order = #into
    end
  end
  return into
end

--- The first field that some accesses touch. Where an index hid their offset, their name tells.
---@param fields table[]
---@param group kperf.Row
---@param path string as in ".items[].count"
---@return table?
local function field_of(fields, group, path)
  local at_offset
  for _, field in ipairs(fields) do
    if (path .. "."):find("^%." .. field.field:gsub("%p", "%%%0") .. "[.[|]") then
      return field
    end
    local within = (group.data_offset or -1) - field.offset
    at_offset = at_offset or within >= 0 and within < field.size and field or nil
  end
  return at_offset
end

---@param fields table[]
---@param size integer of the whole
---@return table[]
local function with_holes(fields, size)
  table.sort(fields, function(a, b)
    return a.offset < b.offset or a.offset == b.offset and a.order < b.order
  end)
  local rows, used = {}, 0
  for i = 1, #fields + 1 do
    local field = fields[i]
    local start = field and field.offset or size
    rows[#rows + 1] = start > used and { field = "[hole]", offset = used, size = start - used } or nil
    rows[#rows + 1], used = field, math.max(used, start + (field and field.size or 0))
  end
  return rows
end

--- The rows of `hotspots.layout`. A field that was touched also has `accessed_as`: each pair of
--- `data_field` and `data_offset` that counts for it.
---@param accesses kperf.Table the loads and stores of that type
---@param name string
---@param line_size integer
---@return table[]? fields nil if the type's binary is not at hand
function M.of(accesses, name, line_size)
  local own, id = native.find_type(accesses, name)
  if not own then
    return nil
  end
  local described, total = types.describe(own, id), accesses:sum("latency")
  local fields = flatten(described.fields, "", 0, {})
  for group in accesses:group({ "data_field", "data_offset" }, { cycles = "sum(latency)" }):rows() do
    local field = field_of(fields, group, (group.data_field or ""):match("%..*") or "")
    if field then
      field.count, field.cycles = (field.count or 0) + group.count, (field.cycles or 0) + (group.cycles or 0)
      field.percent = total > 0 and 100 * field.cycles / total or nil
      field.accessed_as = field.accessed_as or {}
      table.insert(field.accessed_as, { data_field = group.data_field, data_offset = group.data_offset })
    end
  end
  fields = with_holes(fields, described.size)
  for _, field in ipairs(fields) do
    field.line, field.order = math.floor(field.offset / line_size), nil
  end
  return fields
end

return M
