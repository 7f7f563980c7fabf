--- Answers /debug/pprof/profile. A request chooses only how long to sample.
local cleanup = require("kperf.internal.cleanup")
local clock = require("kperf.internal.run.clock")
local host = require("kperf.native.host")
local merged = require("kperf.internal.merged")
local pprof = require("kperf.internal.export.pprof")
local sample = require("kperf.internal.sample")
local scheduler = require("kperf.internal.run.scheduler")

local M = {}

-- As in Go's own handler.
local DEFAULT_NS = 30e9

--- Fleets compare profiles in CPU time, which the clock gives on every machine.
---@param given kperf.SampleOptions
---@param target any
---@return table
local function sample_options(given, target)
  local hz = not given.period and 99 or nil
  return merged({ name = "profile", event = "cpu-clock", stack = true, target = target, hz = hz }, given)
end

---@param query string
---@param longest number
---@return number? duration nil unless it is allowed
local function duration_in(query, longest)
  local text = ("&" .. query):match("&seconds=([^&]*)")
  if not text then
    return math.min(DEFAULT_NS, longest)
  end
  local duration = text:find("^%d+%.?%d*$") and tonumber(text) * 1e9 or 0
  return duration > 0 and duration <= longest and duration or nil
end

---@param options table
---@param duration number
---@param gone kperf.Latch
---@return kperf.Response
local function profile(options, duration, gone)
  local source = sample.open(options)
  local began = clock.now()
  scheduler.wait({ gone }, began + duration)
  if gone.is_set then
    source:close()
    return { status = 503, body = "the profile was given up\n" }
  end
  source:stop()
  local span = { wall = host.wall(began) * 1e9, duration = clock.now() - began }
  local body = pprof.encode(source:collect(), {}, span)
  return { status = 200, type = "application/octet-stream", body = body }
end

---@param served { profile: kperf.SampleOptions, target: any, max_duration: number, max_profiles: integer }
---@return kperf.Responder
function M.responder(served)
  -- A mistake should show now, and not at the first request.
  local trial = sample_options(served.profile, served.target)
  trial.paused = true
  sample.open(trial):close()

  local options, running = sample_options(served.profile, served.target), 0
  return function(request, gone)
    local duration = duration_in(request.query, served.max_duration)
    if not duration then
      local text = "seconds must be a number above 0 and at most %g\n"
      return { status = 400, body = text:format(served.max_duration / 1e9) }
    elseif running >= served.max_profiles then
      return { status = 429, body = "too many profiles are being taken: ask again later\n" }
    end
    running = running + 1
    return cleanup.after(function()
      return profile(options, duration, gone)
    end, function()
      running = running - 1
    end)
  end
end

return M
