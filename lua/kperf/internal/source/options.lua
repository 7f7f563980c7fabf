--- The options that all sources take.
local check = require("kperf.check")
local default_target = require("kperf.internal.target.default")
local host = require("kperf.native.host")
local merged = require("kperf.internal.merged")
local targets = require("kperf.internal.target")
local units = require("kperf.internal.units")

---@class kperf.SourceOptions
---@field target? kperf.Target|kperf.Process|kperf.Recording the command line's by default
---@field name? string its kind by default, such as "sample"
---@field paused? boolean open it without starting it
---@field runtimes? boolean false gives native frames alone, and none of [Python, Lua or Java](runtimes.md)
---@field keep? string makes it a flight recorder, which holds only the rows of that long before now
---@field memory? string|integer the most that it may hold undecoded: "256MiB", or "64MiB" with `keep`

local DEFAULT_MEMORY = 256 * 2 ^ 20
local DEFAULT_KEEP_MEMORY = 64 * 2 ^ 20
local INTERVALS_TO_KEEP = 20
-- For reading /sys and /proc, where a file that cannot be opened counts as absent.
local SPARE_DESCRIPTORS = 4

local COMMON = {
  target = targets.check_target,
  name = check.string,
  paused = check.boolean,
  runtimes = check.boolean,
  memory = units.size,
  keep = function(value, what)
    local keep = units.duration(value, what)
    return keep > 0 and keep or check.refuse(what, "above zero", value, "leave it out to hold all rows")
  end,
}

--- Checks the options of a kind of source, with those that all take. A kind that takes `every`
--- sums what happens until it is read, unless it is given one; that sets `summed`.
---@param given any
---@param own table<string, kperf.Check>
---@param kind string such as "sample" or "trace.files", whose last word is the default name
---@param target? table stands in for the command line's
---@return table options with `target` (the object behind its handle), `name` and `memory` filled in
return function(given, own, kind, target)
  host.need_descriptors(SPARE_DESCRIPTORS, "open kperf." .. kind)
  local options = check.options(given, merged(COMMON, own), "kperf." .. kind)
  options.target = options.target or target or default_target.get("kperf." .. kind)
  options.is_named, options.name = options.name ~= nil, options.name or kind:match("[^.]+$")
  options.memory = options.memory or options.keep and DEFAULT_KEEP_MEMORY or DEFAULT_MEMORY
  if own.every and not options.every and not options.target.recording then
    options.every = options.keep and math.max(math.floor(options.keep / INTERVALS_TO_KEEP), 1e6)
    options.summed = not options.every
  end
  return options
end
