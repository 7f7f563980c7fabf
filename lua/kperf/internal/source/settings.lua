--- Options that only say how to capture, such as a rate. A live source notes them in its stats, so
--- that the script which made a recording can replay it, and one that asks for other rows is told.
local check = require("kperf.check")
local errors = require("kperf.errors")
local host = require("kperf.native.host")

local M = {}

---@param value any
---@return string without spaces
local function spell(value)
  if type(value) == "table" then
    local items = {}
    for key, item in pairs(value) do
      table.insert(items, (type(key) == "string" and spell(key) .. ":" or "") .. spell(item))
    end
    table.sort(items)
    return table.concat(items, ",")
  elseif type(value) == "function" or type(value) == "userdata" then
    return type(value)
  end
  local text = type(value) == "number" and ("%.16g"):format(value) or tostring(value)
  return (text:gsub("[%%%s%c]", function(character)
    return ("%%%02x"):format(character:byte())
  end))
end

--- The settings among a source's options, as strings.
---@param kind kperf.SourceKind
---@param options table
---@return table<string, string>
function M.asked(kind, options)
  local asked = {}
  for _, name in ipairs(kind.settings or {}) do
    asked[name] = options[name] and spell(options[name]) or nil
  end
  return asked
end

--- The statistic `settings`, as in "hz=999 ring=default".
---@param kind kperf.SourceKind
---@param asked table<string, string>
---@return string?
function M.format(kind, asked)
  local words = {}
  for i, name in ipairs(kind.settings or {}) do
    words[i] = name .. "=" .. (asked[name] or spell((kind.defaults or {})[name] or "default"))
  end
  return words[1] and table.concat(words, " ")
end

--- Raises if a recording was made with other settings than those asked for. If it does not say how
--- it was made, its rows may be the right ones, so that is a warning.
---@param asked table<string, string>
---@param recorded string? the statistic `settings` of its rows
---@param path string
function M.require_same(asked, recorded, path)
  local known = {}
  for name, value in (recorded or ""):gmatch("([^%s=]+)=(%S*)") do
    known[name] = value
  end
  for _, name in ipairs(check.sorted_keys(asked)) do
    local remedy = "leave the option out to read the rows as they are"
    if not known[name] then
      host.warn(
        ('option "%s" has no effect on %s, which does not say how it was set\n  %s'):format(
          name,
          path,
          remedy
        )
      )
    elseif known[name] ~= asked[name] then
      local actual = known[name] == "default" and "without it" or ("with %s = %s"):format(name, known[name])
      errors.raise(
        "usage",
        ('option "%s" cannot change %s, which was recorded %s'):format(name, path, actual),
        remedy
      )
    end
  end
end

return M
