--- A library of your own, to copy and change. With its package installed or on KPERF_PATH, any script can say:
---
---   require("slowdown").watch(kperf.count({ metrics = { "ipc" }, every = "10ms" }), print)
---
--- Its tests are in spec/; `kperf-lua test spec` runs them.
local kperf = require("kperf")

local M = {}

--- Calls `report` once for each time that IPC stays 30% under its usual level for 50 ms.
---@param counts kperf.Source|kperf.Table rows with `ipc`
---@param report fun(hit: kperf.Hit)
---@return kperf.Trigger
function M.watch(counts, report)
  local when = kperf.conditions.drop("ipc", "30%")
  return kperf.trigger({ watch = counts, when = when, hold = "50ms", edge = true, run = report })
end

return M
