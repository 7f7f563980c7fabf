--- Prometheus's text format.
local export = require("kperf.native.export")

local M = {}

M.CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

local MAX_LABEL_WIDTH = 200
local MAX_LABEL_BYTES = 4 * MAX_LABEL_WIDTH

local SUFFIXES = { ns = "_seconds", bytes = "_bytes", share = "_ratio" }

--- Any text as a part of a metric's or a label's name.
---@param text string
---@return string
function M.name(text)
  return (text:gsub("[^%w]+", "_"):gsub("^_", ""):gsub("_$", ""))
end

--- `name` with the suffix that Prometheus has for a unit.
---@param name string
---@param unit? string
---@return string name
---@return number divisor for its values
function M.with_unit(name, unit)
  local suffix, divisor = SUFFIXES[unit] or "", unit == "ns" and 1e9 or 1
  return name:sub(-#suffix) == suffix and name or name .. suffix, divisor
end

--- A column as the name of a label.
---@param column string
---@return string
function M.label_name(column)
  local name = M.name(column)
  local is_reserved = name == "le" or name == "quantile" or name == "job" or name == "instance"
  return (is_reserved or not name:find("^%a")) and "key_" .. name or name
end

---@param text string
---@return string
local function escaped(text)
  return (export.printable(text:sub(1, MAX_LABEL_BYTES), MAX_LABEL_WIDTH):gsub("\\", "\\\\"))
end

---@param name string
---@param value string
---@return string
function M.label(name, value)
  return ('%s="%s"'):format(name, (escaped(value):gsub('"', '\\"')))
end

---@param value number
---@return string
function M.number(value)
  if value ~= value or math.abs(value) == math.huge then
    return value > 0 and "+Inf" or value < 0 and "-Inf" or "NaN"
  end
  local short = ("%.15g"):format(value)
  return tonumber(short) == value and short or ("%.17g"):format(value)
end

---@param lines string[]
---@param name string
---@param kind "counter"|"gauge"|"summary"|"histogram"
---@param help string
function M.family(lines, name, kind, help)
  table.insert(lines, ("# HELP %s %s\n# TYPE %s %s\n"):format(name, escaped(help), name, kind))
end

---@param lines string[]
---@param name string
---@param labels string joined by commas
---@param value number
function M.sample(lines, name, labels, value)
  table.insert(
    lines,
    ("%s%s %s\n"):format(name, labels ~= "" and "{" .. labels .. "}" or "", M.number(value))
  )
end

return M
