-- The guest's stand-in for SPE, and a workload for it.
local kernel = require("support.kernel")
local support = require("support")

local M = {}

local MODULE = "spe_stand_in"
local DEFAULTS = { context = 1, collide_every = 0, cut_every = 0, min_interval = 1024, lie = 0 }

-- The field that each value of the setting `lie` falsifies.
M.LIES = { "pc", "address", "kind", "thread", "time", "latency", "events", "source" }

local function is_loaded()
  return support.exists("/sys/module/" .. MODULE)
end

-- Gives the guest the PMU arm_spe_0, until `unplug`; elsewhere it skips the running test.
-- `settings` are parameters of tests/guest/modules/spe_stand_in.
function M.plug(settings)
  settings = settings or {}
  if settings.split then
    M.unplug()
  end
  if not is_loaded() then
    kernel.load(MODULE, { split = settings.split })
  end
  for name, default in pairs(DEFAULTS) do
    support.write(("/sys/module/%s/parameters/%s"):format(MODULE, name), tostring(settings[name] or default))
  end
end

function M.unplug()
  if support.in_guest and is_loaded() then
    kernel.unload(MODULE)
  end
end

-- The command that runs these phases, such as "load:50": see tests/workloads/memory_phases.c.
function M.phases(...)
  return { support.workload("memory_phases"), ... }
end

-- Runs perf in the guest, and gives its output. It would walk /lib/modules, which is on the
-- machine's disk, and the guest's clock leaps ahead while it waits for that.
function M.perf(arguments)
  local hiding = { "unshare", "-m", "bash", "-c", 'umount /lib/modules; exec perf "$@"', "perf" }
  return support.output(support.prefixed(support.in_guest and hiding or { "perf" }, arguments))
end

-- The share of `rows` that `filter` keeps.
function M.share(rows, filter)
  assert(#rows > 0, "there are no rows")
  return #rows:where(filter) / #rows
end

return M
