--- Values as people read them.
local address = require("kperf.internal.address")
local ffi = require("ffi")

local DURATIONS = { { 1e9, "s" }, { 1e6, "ms" }, { 1e3, "us" }, { 1, "ns" } }
local SIZES = { { 2 ^ 40, "TiB" }, { 2 ^ 30, "GiB" }, { 2 ^ 20, "MiB" }, { 2 ^ 10, "KiB" }, { 1, "B" } }

-- Numbers that name something, and so read best without separators.
local IDENTIFIERS = {}
for name in
  ([[pid tid ppid tgid cpu core cluster socket node line fd id uid gid type config nr prio flags
  port sport dport inode cgroup]]):gmatch("%S+")
do
  IDENTIFIERS[name] = true
end

local M = {}

--- Whether a column's numbers name something, as `tid` and `waker_tid` do.
---@param name string
---@return boolean
function M.is_identifier(name)
  return IDENTIFIERS[name:match("[^_]*$")] or false
end

--- The text of a number, with its thousands apart.
---@param text string such as "-1234.50"
---@return string
function M.with_commas(text)
  local sign, whole, rest = text:match("^(%-?)(%d*)(.*)")
  return #whole <= 3 and text
    or sign .. whole:reverse():gsub("%d%d%d", "%0,"):gsub(",$", ""):reverse() .. rest
end

--- A whole number with its thousands apart.
---@param value number
---@return string
function M.integer(value)
  return (value < 0 and "-" or "") .. M.with_commas(("%.0f"):format(math.abs(value)))
end

---@param value number
---@param scales { [1]: number, [2]: string }[] from the largest
---@return string
local function scaled(value, scales)
  local scale = scales[#scales]
  for _, each in ipairs(scales) do
    if math.abs(value) >= each[1] * 0.9995 then
      scale = each
      break
    end
  end
  local amount = value / scale[1]
  local size = math.abs(amount)
  local whole = size >= 99.95 or amount % 1 == 0 and (scale[1] == 1 or scales == SIZES)
  return (whole and "%.0f %s" or size >= 9.995 and "%.1f %s" or "%.2f %s"):format(amount, scale[2])
end

--- How a finite number is written with its unit, for the units that are written beside it.
---@type table<string, fun(value: number): string>
M.with_unit = {
  ns = function(value)
    return scaled(value, DURATIONS)
  end,
  bytes = function(value)
    return scaled(value, SIZES)
  end,
  ["%"] = function(value)
    return ("%.1f%%"):format(value)
  end,
  share = function(value)
    return ("%.1f%%"):format(100 * value)
  end,
}

--- A format that gives all of a column's numbers the same decimals.
---@param name string
---@param values kperf.Column
---@return fun(value: number): string
local function plain_numbers(name, values)
  local whole, largest = true, 0
  for row = 1, #values do
    local size = math.abs(values[row] or 0)
    if size < math.huge then
      whole, largest = whole and size % 1 == 0, math.max(largest, size)
    end
  end
  local decimals = whole and 0 or largest >= 1e4 and 0 or largest >= 100 and 1 or largest >= 1 and 2 or 3
  local is_identifier = whole and M.is_identifier(name)
  return function(value)
    local size = math.abs(value)
    if size >= 1e21 or size > 0 and size < 10 ^ -decimals then
      return ("%.2g"):format(value)
    elseif decimals == 0 and not is_identifier then
      return M.integer(value)
    end
    return ("%." .. decimals .. "f"):format(value)
  end
end

---@param time number
---@return string
local function seconds(time)
  return ("%.6f s"):format(time / 1e9)
end

--- Whether nanoseconds are so large and close together that three digits would not tell them apart.
---@param values kperf.Column
---@return boolean
local function looks_like_times(values)
  local least, most = math.huge, 0
  for row = 1, #values do
    least, most = math.min(least, values[row] or least), math.max(most, values[row] or most)
  end
  return least >= 100e9 and most < 1.1 * least
end

-- Programs and their heaps and stacks lie above this, unless they have fixed addresses.
local LEAST_POINTER = 2 ^ 40

--- How to write a column whose unit is "id", such as a port or an untyped argument. Where one of its
--- numbers looks like a pointer, all are in hexadecimal.
---@param column kperf.native.Column
---@param values kperf.Column
---@param array lightuserdata the same, in C
---@return fun(row: integer): string
function M.id_writer(column, values, array)
  local is_wide, has_pointers = column.type == "int64" or column.type == "uint64", false
  for row = 1, column.type == "uint64" and #values or 0 do
    has_pointers = has_pointers or (values[row] or 0) >= LEAST_POINTER
  end
  return function(row)
    local exact = is_wide and ffi.cast(column.type .. "_t *", array)[row - 1] or values[row]
    return has_pointers and address.hex(exact) or (tostring(exact):gsub("U?LL$", ""))
  end
end

--- A stack on one line, from its innermost function.
---@param stack kperf.Stack
---@return string
function M.stack(stack)
  return table.concat(stack:funcs(), " < ")
end

--- How to write the values of a column, other than nil.
---@param name string
---@param column kperf.native.Column
---@param values kperf.Column
---@return fun(value: any): string
function M.writer(name, column, values)
  if column.type == "text" or column.type == "boolean" then
    return tostring
  elseif column.type == "address" then
    return address.hex
  elseif column.type == "stack" then
    return M.stack
  end
  local finite = column.unit == "ns" and (name == "time" or looks_like_times(values)) and seconds
    or M.with_unit[column.unit]
    or plain_numbers(name, values)
  return function(value)
    return value ~= value and "n/a" or math.abs(value) == math.huge and tostring(value) or finite(value)
  end
end

return M
