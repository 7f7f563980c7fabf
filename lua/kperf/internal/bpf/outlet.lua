--- The source of an aggregation or a stream. The first probe that uses it settles its columns and
--- opens it, and unless it has a target of its own, it ends with those of its probes.
local Latch = require("kperf.internal.run.latch")
local default_target = require("kperf.internal.target.default")
local errors = require("kperf.errors")
local handle = require("kperf.internal.handle")
local live = require("kperf.internal.source.live")
local objects = require("kperf.internal.bpf.objects")
local registry = require("kperf.internal.source.registry")
local tables = require("kperf.internal.table")

--- What an aggregation or a stream says of itself.
---@class kperf.bpf.OutletKind
---@field verb string the method that probes call
---@field names string[]
---@field columns string[] for as long as no probe uses it
---@field traits kperf.SourceTraits
---@field open fun(layout: kperf.bpf.Layout, target: kperf.Target): kperf.Driver, kperf.bpf.Maps
---@field sum? fun(rows: kperf.Table): kperf.Table makes one batch of several that were stored
---@field dress? fun(rows: kperf.Table): kperf.Table

---@class kperf.bpf.Outlet: kperf.Driver
---@field package about kperf.bpf.OutletKind
---@field package inner? kperf.Driver
---@field package enabled boolean
---@field package stopped? boolean
local Outlet = {}
Outlet.__index = Outlet

for _, verb in ipairs({ "pump", "catch_up", "end_at" }) do
  Outlet[verb] = function(self, ...)
    if self.inner then
      self.inner[verb](self.inner, ...)
    end
  end
end

function Outlet:enable(on)
  self.enabled = on
  if self.inner then
    self.inner:enable(on)
  end
end

--- Has addresses symbolized in the processes of a later probe's target too.
---@param target kperf.Target
function Outlet:follow(target)
  local inner = assert(self.inner)
  inner:add_target(target.native)
  target.ended:listen(function()
    if not self.stopped then
      inner:end_target(target.native)
    end
  end)
end

function Outlet:close()
  self.stopped = true
  if self.inner then
    self.inner:close()
  end
end

function Outlet:stop()
  self.stopped = true
  if self.inner then
    self.inner:stop()
  end
end

function Outlet:read(take)
  local rows = self.inner and self.inner:read(take) or tables.from_rows({}, self.about.columns)
  return self.about.dress and self.about.dress(rows) or rows
end

function Outlet:stats()
  return self.inner and self.inner:stats() or { rows = 0, lost = 0 }
end

local M = {}

--- The command line's recording, or else a target that stands for those of the source's probes.
---@return table
local function implied_target()
  local usual = default_target.exists() and default_target.get("a probe")
  return usual and usual.recording and usual or { ended = Latch.new(), of_probes = {} }
end

--- Has an implied target end when the last of its probes' targets does.
---@param implied { ended: kperf.Latch, of_probes: table<kperf.Target, true>? }
---@param target kperf.Target
local function depend(implied, target)
  local living = implied.of_probes
  if living and not living[target] then
    living[target] = true
    target.ended:listen(function()
      living[target] = nil
      if not next(living) then
        implied.ended:set()
      end
    end)
  end
end

---@param kind string such as "count" or "stream"
---@param own table<string, kperf.Check> its options, beside those that all sources take
---@param given any
---@param describe fun(options: table): kperf.bpf.OutletKind
---@return kperf.Source
function M.open(kind, own, given, describe)
  local call = "bpf." .. kind
  ---@type table, kperf.bpf.OutletKind
  local options, about
  local outlet = setmetatable({}, Outlet)
  local function settle(checked)
    options, about = checked, describe(checked)
    outlet.about, outlet.enabled = about, not options.paused
  end
  local function adapt(cursor)
    cursor.traits.sum = not options.keep and about.sum or nil
  end
  local source = registry.register(kind, {
    call = call,
    options = own,
    opens_later = true,
    implied_target = not (type(given) == "table" and given.target) and implied_target or nil,
    settings = { "ring", "max_keys", "symbols", "types", "unit", "units", "goroutines" },
    driver = function(checked)
      settle(checked)
      return outlet, about.traits
    end,
    replay = function(checked)
      settle(checked)
      return { adapt = adapt }
    end,
  })(given)
  local maps
  local object = { kind = kind, call = call, names = about.names, types = options.types }
  function object.open(_, target)
    if outlet.stopped or options.target.recording then
      local cause = ('the source "%s" %s'):format(
        options.name,
        outlet.stopped and "has ended" or "reads a recording"
      )
      errors.raise("usage", cause, ("make a new %s for this probe"):format(call))
    elseif not outlet.inner then
      if options.runtimes == false and not object.layout.has_stack then
        registry.refuse_runtimes(('on "%s", which has no stacks'):format(options.name))
      end
      outlet.inner, maps = registry.with_runtimes(options, function()
        return about.open(object.layout, target)
      end)
      outlet.inner:enable(outlet.enabled)
      live.listen()
    else
      outlet:follow(target)
    end
    depend(options.target, target)
    return maps
  end
  local members = { [about.verb] = objects.only_in_probes((":%s() of a %s"):format(about.verb, call)) }
  -- A constant may have left it out of every probe, and then nothing else would end the wait.
  function about.traits.before_waiting()
    local latest = objects.latest_target()
    if latest and not outlet.inner then
      depend(options.target, latest)
    end
  end
  for _, verb in ipairs({ "collect", "batches" }) do
    members[verb] = function(...)
      about.traits.before_waiting()
      return source[verb](...)
    end
  end
  return objects.declare(handle.extend(source --[[@as userdata]], members), object)
end

return M
