--- Durations and sizes as people write them.
local check = require("kperf.check")

local NS_PER = { ns = 1, us = 1e3, ["µs"] = 1e3, ["μs"] = 1e3, ms = 1e6, h = 3600e9, d = 86400e9 }
for _, name in ipairs({ "s", "sec", "secs", "second", "seconds" }) do
  NS_PER[name] = 1e9
end
for _, name in ipairs({ "m", "min", "mins", "minute", "minutes" }) do
  NS_PER[name] = 60e9
end

local BYTES_PER = { [""] = 1, b = 1 }
for power, prefix in ipairs({ "k", "m", "g", "t" }) do
  BYTES_PER[prefix] = 1024 ^ power
  BYTES_PER[prefix .. "ib"] = 1024 ^ power
  BYTES_PER[prefix .. "b"] = 1000 ^ power
end

local M = {}

---@param value any
---@param scales table<string, number> by unit
---@return integer? amount nil unless `value` is a number and one of the units
local function parse(value, scales)
  if type(value) ~= "string" then
    return nil
  end
  local text = value:gsub("\194\160", " "):lower()
  local digits, unit = text:match("^%s*([%d.]+e[+-]?%d+)%s*(%S-)%s*$")
  if not digits then
    digits, unit = text:match("^%s*([%d.]+)%s*(%S-)%s*$")
  end
  local amount, scale = tonumber(digits), scales[unit]
  if amount and scale and amount * scale < 2 ^ 62 then
    return math.floor(amount * scale + 0.5)
  end
end

--- Nanoseconds in a duration such as "10ms" or "1.5 s". A bare number is an error.
---@type kperf.Check
function M.duration(value, what)
  return parse(value, NS_PER)
    or check.refuse(
      what,
      "a duration",
      value,
      'write it with a unit, as in "10ms" or "1.5s": ns, us, ms, s, m, h, d; and keep it under 100 years'
    )
end

--- Bytes in a size such as "64MiB", or in a number of bytes.
---@type kperf.Check
function M.size(value, what)
  return parse(type(value) == "number" and ("%.0f"):format(value) or value, BYTES_PER)
    or check.refuse(what, "a size", value, 'give bytes, or a unit as in "512KiB" or "64MiB"')
end

return M
