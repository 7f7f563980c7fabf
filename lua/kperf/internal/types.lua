--- Types as scripts see them, from the model that DWARF and BTF share.
local M = {}

---@class kperf.TypeField
---@field name string a member of an anonymous struct or union, or of a base class, stands by itself
---@field offset integer in bytes
---@field size integer in bytes; of a bit field, those that it touches
---@field type string such as "struct order *"
---@field bits? integer a bit field's width
---@field bit_offset? integer where a bit field starts in the byte at `offset`
---@field fields? kperf.TypeField[] of a struct or union, with offsets from its own start

---@class kperf.Type
---@field name string such as "struct order"
---@field size integer in bytes
---@field fields kperf.TypeField[] empty unless it is a struct, class or union

--- Only a damaged file has deeper types, or more fields.
local MAX_DEPTH, MAX_FIELDS = 32, 100000

---@param types kperf.native.Types
---@param id integer
---@return kperf.native.BtfType
local function bare(types, id)
  local raw = types.describe(types.canonical(id))
  for _ = 1, MAX_DEPTH do
    if raw.kind ~= "typedef" and raw.kind ~= "qualifier" then
      break
    end
    raw = types.describe(raw.type)
  end
  return raw
end

---@param raw kperf.native.BtfType
---@return boolean
local function is_record(raw)
  return raw.kind == "struct" or raw.kind == "union"
end

---@param types kperf.native.Types
---@param id integer
---@return kperf.Type
function M.describe(types, id)
  local left = MAX_FIELDS

  ---@param fields kperf.TypeField[]
  ---@param record kperf.native.BtfType
  ---@param first_bit integer
  ---@param depth integer
  ---@return kperf.TypeField[] fields
  local function add_fields(fields, record, first_bit, depth)
    for _, member in ipairs(depth < MAX_DEPTH and left > 0 and record or {}) do
      local inner, at = bare(types, member.type), first_bit + member.bit_offset
      left = left - 1
      if member.name == "" and is_record(inner) then
        add_fields(fields, inner, at, depth + 1)
      elseif member.name ~= "" then
        table.insert(fields, {
          name = member.name,
          offset = math.floor(at / 8),
          size = member.bits > 0 and math.ceil((at % 8 + member.bits) / 8) or inner.size,
          type = types.spell(member.type),
          bits = member.bits > 0 and member.bits or nil,
          bit_offset = member.bits > 0 and at % 8 or nil,
          fields = is_record(inner) and add_fields({}, inner, 0, depth + 1) or nil,
        })
      end
    end
    return fields
  end

  local raw = bare(types, id)
  local fields = is_record(raw) and add_fields({}, raw, 0, 0) or {}
  return { name = types.spell(types.canonical(id)), size = raw.size, fields = fields }
end

local KEYWORDS = { struct = "struct", class = "struct", union = "union", enum = "enum" }
local ANY_KIND = { "typedef", "struct", "union", "enum", "int" }

---@param types kperf.native.Types
---@param type_name string such as "struct order", "order_t" or "ns::Order"
---@return integer? id
function M.find(types, type_name)
  local keyword, name = type_name:match("^%s*(%a+)%s+(.-)%s*$")
  if KEYWORDS[keyword] then
    return types.find(KEYWORDS[keyword], name)
  end
  for _, kind in ipairs(ANY_KIND) do
    local id = types.find(kind, type_name)
    if id then
      return id
    end
  end
  return nil
end

return M
