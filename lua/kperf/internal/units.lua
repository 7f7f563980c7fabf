--- Durations and sizes as people write them.
local check = require("kperf.check")

local NS_PER = {}
for names, ns in pairs({
  ["ns nsec"] = 1,
  ["us usec µs μs µsec μsec"] = 1e3,
  ["ms msec"] = 1e6,
  ["s sec secs second seconds"] = 1e9,
  ["m min mins minute minutes"] = 60e9,
  ["h hr hour hours"] = 3600e9,
  ["d day days"] = 86400e9,
}) do
  for name in names:gmatch("%S+") do
    NS_PER[name] = ns
  end
end

local BYTES_PER = { [""] = 1, b = 1, byte = 1, bytes = 1 }
for power, prefix in ipairs({ "k", "m", "g", "t" }) do
  BYTES_PER[prefix] = 1024 ^ power
  BYTES_PER[prefix .. "i"] = 1024 ^ power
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
  local text = check.trimmed(value):lower()
  local digits = text:match("^[%d.]+e[+-]?%d+") or text:match("^[%d.]*")
  local unit = check.trimmed(text:sub(#digits + 1))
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
      'write one number with a unit, as in "10ms" or "1.5s": ns, us, ms, s, m, h, d; and keep it under 100 years'
    )
end

--- As `duration`, but zero is an error too.
---@type kperf.Check
function M.positive_duration(value, what)
  local duration = M.duration(value, what)
  return duration > 0 and duration or check.refuse(what, "above zero", value)
end

--- As `duration`, but it gives the text back, for an option that is passed on.
---@type kperf.Check
function M.duration_text(value, what)
  return M.duration(value, what) and value
end

--- Bytes in a size such as "64MiB", or in a number of bytes.
---@type kperf.Check
function M.size(value, what)
  return parse(type(value) == "number" and ("%.0f"):format(value) or value, BYTES_PER)
    or check.refuse(what, "a size", value, 'give bytes, or a unit as in "512KiB" or "64MiB"')
end

--- Whether an event of this name counts nanoseconds, with whatever modifiers.
---@param event string
---@return boolean
function M.is_clock(event)
  return event:find("^cpu%-clock") ~= nil or event:find("^task%-clock") ~= nil
end

return M
