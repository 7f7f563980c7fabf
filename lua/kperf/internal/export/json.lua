--- JSON with its keys in order, so that the same rows always make the same file.
local check = require("kperf.check")
local cjson = require("cjson")

local M = {}

local json = cjson.new()
json.encode_invalid_numbers("null")

--- A table with a first item is a list, and any other has strings as keys.
---@param value any
---@return string
function M.encode(value)
  if type(value) ~= "table" then
    return json.encode(value)
  end
  local parts = {}
  if value[1] ~= nil then
    for i, item in ipairs(value) do
      parts[i] = M.encode(item)
    end
    return "[" .. table.concat(parts, ",") .. "]"
  end
  for i, key in ipairs(check.sorted_keys(value)) do
    parts[i] = json.encode(key) .. ":" .. M.encode(value[key])
  end
  return "{" .. table.concat(parts, ",") .. "}"
end

return M
