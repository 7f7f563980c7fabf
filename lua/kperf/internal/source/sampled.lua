--- For tools that rank code, whichever way it was sampled.
local default_target = require("kperf.internal.target.default")
local errors = require("kperf.errors")
local kperf = require("kperf")
local targets = require("kperf.internal.target")

local M = {}

---@param target any
---@return boolean
local function holds_only_spe(target)
  local names = {}
  for _, name in ipairs(target.recording and target:names() or {}) do
    names[name] = true
  end
  return names.spe and not names.sample or false
end

--- Opens `kperf.sample`; or `kperf.spe`, if asked or if the target is a recording of that alone.
---@param options kperf.SampleOptions
---@param wants_spe? boolean
---@return kperf.Source
function M.open(options, wants_spe)
  local target = options.target and targets.check_target(options.target, "the target")
    or default_target.get("kperf.sample")
  if not wants_spe and not holds_only_spe(target) then
    return kperf.sample(options)
  elseif options.hz then
    errors.raise("usage", "SPE samples by a period, not at a rate", "leave out -F; -c sets the period")
  end
  return kperf.spe({
    target = options.target,
    event = options.event,
    period = options.period --[[@as integer?]],
    symbols = options.symbols,
  })
end

--- Raises if `rows` are samples of several events, whose weights can't be added.
---@param rows kperf.Table
---@return kperf.Table rows
function M.of_one_event(rows)
  local events = {}
  for row in (rows:has("event") and rows:group("event") or rows:head(0)):rows() do
    events[#events + 1] = row.event
  end
  if events[2] then
    errors.raise(
      "usage",
      "these samples are of several events: " .. table.concat(events, ", "),
      "choose one with -e"
    )
  end
  return rows
end

return M
