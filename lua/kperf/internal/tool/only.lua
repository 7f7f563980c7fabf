--- `--only COLUMN=VALUE`: what was typed, as conditions for `t:where`.
local check = require("kperf.check")
local errors = require("kperf.errors")
local ffi = require("ffi")
local schema = require("kperf.internal.table.schema")
local where = require("kperf.internal.table.where")

local M = {}

--- The columns whose values are single words, none of which differ only in letter case.
local KEYWORDS = { type = true, syscall = true, errno = true }

--- The kernel keeps so many bytes of a thread's name.
local COMM_LENGTH = 15

--- A Lua pattern for a string that may have `*`.
---@param name string its column
---@param value string
---@return string
local function pattern_of(name, value)
  local is_comm = name == "comm" or name == "parent" or name:find("_comm$")
  if is_comm and #value:match("^[^*]*") > COMM_LENGTH then
    value = value:sub(1, COMM_LENGTH) .. "*"
  end
  local pattern = value:gsub("%p", "%%%0"):gsub("%%%*", ".*")
  if KEYWORDS[name] then
    if value:find("[,%s]") then
      check.refuse("--only " .. name, "one word", value, "* matches any text")
    end
    pattern = pattern:gsub("%a", function(letter)
      return "[" .. letter:lower() .. letter:upper() .. "]"
    end)
  end
  return "^" .. pattern .. "$"
end

---@param typed string[]
---@return table<string, string> values by column
function M.parse(typed)
  local values = {}
  for _, text in ipairs(typed) do
    local name, value = check.trimmed(text):match("^([^=]-)%s*==?%s*(.*)$")
    if not name or values[name] then
      local cause = name and ('--only names "%s" twice'):format(name) or ('--only "%s" has no ='):format(text)
      errors.raise("usage", cause, "give each column one value, as in --only comm=nginx --only 'path=/var/*'")
    end
    if name:find("[!<>~]$") then
      local cause = ('--only "%s" can only test for equality'):format(text)
      errors.raise("usage", cause, "for other conditions, use `t:where` in a script")
    end
    values[name] = value
  end
  return values
end

--- What a value means follows from its column's type.
---@param rows kperf.Table
---@param name string
---@param value string
---@return any condition
function M.condition(rows, name, value)
  local column = schema.column(rows, name)
  if column.type == "text" or column.type == "stack" then
    return { match = pattern_of(name, value) }
  elseif column.type == "boolean" then
    return check.one_of({ "true", "false" })(value, "--only " .. name) == "true"
  end
  -- A number of Lua has too few digits for an address in hex.
  local is_address = column.type == "address"
  local number = not (is_address and value:find("[xX]")) and tonumber(value)
  local given = number and (is_address and ffi.new("uint64_t", number) or number)
  return where.operand(column, given or value, "--only " .. name)
end

return M
