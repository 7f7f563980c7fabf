--- Options that only say how to capture, such as a rate. A live source notes them in its stats, so
--- that the script which made a recording can replay it, and one that asks for other rows is told.
local check = require("kperf.check")
local errors = require("kperf.errors")
local host = require("kperf.native.host")
local units = require("kperf.internal.units")

local M = {}

---@param value any
---@return string without spaces
local function serialize(value)
  if type(value) == "table" then
    local items = {}
    for key, item in pairs(value) do
      table.insert(items, (type(key) == "string" and serialize(key) .. ":" or "") .. serialize(item))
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
    asked[name] = options[name] and serialize(options[name]) or nil
  end
  return asked
end

--- The statistic `settings`, as in "hz=999 ring=default".
---@param kind kperf.SourceKind
---@param asked table<string, string>
---@param defaults? table<string, any> the driver's, in place of the kind's
---@return string?
function M.format(kind, asked, defaults)
  defaults = defaults or kind.defaults or {}
  local words = {}
  for i, name in ipairs(kind.settings or {}) do
    words[i] = name .. "=" .. (asked[name] or serialize(defaults[name] or "default"))
  end
  return words[1] and table.concat(words, " ")
end

--- The settings that show in the rows of a file which does not list them.
---@param rows kperf.Table its first
---@param facts table<string, string?>
---@param asked table<string, string>
---@return string as the statistic `settings`
function M.inferred(rows, facts, asked)
  local words = { facts.backend and asked.backend ~= "auto" and "backend=" .. facts.backend or nil }
  words[#words + 1] = facts.nests and facts.span and "call=" .. serialize(facts.span) or nil
  words[#words + 1] = facts.branch_filter and "branch_filter=" .. serialize(facts.branch_filter) or nil
  local periods = rows:has("period") and rows:group("period") or {}
  local period = facts.event and #periods == 1 and periods[1].period
  local is_clock = period and period > 0 and units.is_clock(facts.event)
  if is_clock then
    -- The kernel turns a clock's rate into a fixed period, rounded down.
    local is_asked = asked.hz and math.floor(1e9 / tonumber(asked.hz)) == period
    words[#words + 1] = "hz=" .. (is_asked and asked.hz or serialize(math.floor(1e9 / period)))
  end
  if is_clock or period and asked.period == serialize(period) then
    words[#words + 1] = "period=" .. serialize(period)
  end
  return table.concat(words, " ")
end

--- Raises if a recording was made with other settings than those asked for. If it does not say how
--- it was made, the script may be the very one that made it, so that is only a warning.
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
