--- Lays counts out a line each, as `stat` prints them: for people, or as CSV or JSON.
local host = require("kperf.native.host")
local with_commas = require("kperf.internal.table.cell").with_commas

--- One value of one row.
---@class kperf.CountLine
---@field time? number seconds from the start to the end of its interval
---@field keys table<string, string|integer> by column
---@field event string
---@field value number
---@field unit? string
---@field coverage number
---@field ci95? number half the width of the 95% confidence interval of a mean
---@field is_metric? boolean
---@field note? string a rate that follows from it, or why it is NaN

---@class kperf.CountLayout
---@field keys string[]
---@field timed boolean
---@field repeated boolean

local M = {}

local KEY_WIDTHS = { comm = -16, cgroup = -28, pid = 8, tid = 8 }

---@param value number
---@param decimals integer
---@return string
local function decimal(value, decimals)
  return with_commas(("%." .. decimals .. "f"):format(value))
end

---@param line kperf.CountLine
---@return string digits
---@return string unit
local function for_people(line)
  local value = line.value
  if value ~= value then
    return "<not counted>", ""
  elseif line.unit == "ns" and not line.is_metric then
    return decimal(value / 1e6, 2), "msec"
  elseif line.unit == "share" then
    return decimal(value * 100, 2), "%"
  end
  local is_whole = not line.is_metric and (value % 1 == 0 or not line.unit)
  return decimal(value, is_whole and 0 or 3), line.unit or ""
end

---@param layout kperf.CountLayout
---@param keys table<string, string|integer>
---@return string
local function key_cells(layout, keys)
  local text = ""
  for _, key in ipairs(layout.keys) do
    local cell = host.printable(tostring(keys[key] or "-"))
    local padding = (" "):rep(math.abs(KEY_WIDTHS[key] or 6) - #cell:gsub("[\128-\191]", ""))
    text = text .. ((KEY_WIDTHS[key] or 0) < 0 and cell .. padding or padding .. cell) .. " "
  end
  return text
end

--- Each format gives a heading, which may be empty, and the text of a line.
---@alias kperf.CountFormat fun(layout: kperf.CountLayout): string, fun(line: kperf.CountLine): string

---@type kperf.CountFormat
function M.text(layout)
  local titles = {}
  for _, key in ipairs(layout.keys) do
    titles[key] = key
  end
  local heading = (layout.timed and ("%12s "):format("time") or "") .. key_cells(layout, titles)
  heading = heading ~= "" and heading .. ("%18s %-9s %s\n"):format("value", "unit", "event") or ""
  return heading,
    function(line)
      local digits, unit = for_people(line)
      local text = (layout.timed and ("%12.6f "):format(line.time) or "")
        .. key_cells(layout, line.keys)
        .. ("%18s %-9s %-24s"):format(digits, unit, host.printable(line.event))
      if line.ci95 and line.ci95 == line.ci95 then
        text = text .. (" +- %5.2f%%"):format(line.ci95 == 0 and 0 or 100 * line.ci95 / math.abs(line.value))
      end
      if line.coverage < 0.9995 then
        text = text .. (" (%.1f%% counted)"):format(100 * line.coverage)
      end
      return (line.note and text .. " # " .. line.note or text:match("^(.-) *$")) .. "\n"
    end
end

---@param layout kperf.CountLayout
---@return string[]
local function fields_of(layout)
  local fields = { layout.timed and "time" or nil }
  for _, list in ipairs({
    layout.keys,
    { "value", "unit", "event", "coverage", layout.repeated and "ci95" or nil },
  }) do
    for _, field in ipairs(list) do
      table.insert(fields, field)
    end
  end
  return fields
end

---@param value number
---@return string? digits nil for NaN and infinities
local function exactly(value)
  return value - value == 0 and (value % 1 == 0 and "%.0f" or "%.12g"):format(value) or nil
end

---@param separator string
---@return kperf.CountFormat
function M.csv(separator)
  local function cell(value)
    if type(value) ~= "string" then
      return value and exactly(value) or ""
    end
    -- A spreadsheet would take these for formulas.
    value = host.printable(value):gsub("^[=+@-]", "'%0")
    local needs_quotes = value:find(separator, 1, true) or value:find('"')
    return needs_quotes and '"' .. value:gsub('"', '""') .. '"' or value
  end
  return function(layout)
    local fields = fields_of(layout)
    return table.concat(fields, separator) .. "\n",
      function(line)
        local cells = {}
        for i, field in ipairs(fields) do
          cells[i] = cell(line.keys[field] or line[field])
        end
        return table.concat(cells, separator) .. "\n"
      end
  end
end

---@type kperf.CountFormat
function M.json(layout)
  local fields, encode = fields_of(layout), require("cjson").encode
  return "",
    function(line)
      local members = {}
      for i, field in ipairs(fields) do
        local value = line.keys[field] or line[field]
        value = type(value) == "string" and encode(host.printable(value)) or value and exactly(value)
        members[i] = ('"%s":%s'):format(field, value or "null")
      end
      return "{" .. table.concat(members, ",") .. "}\n"
    end
end

return M
