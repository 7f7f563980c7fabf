--- Runs short workloads with known answers on this machine's PMU and SPE, in this process.
local counters = require("kperf.internal.verify.counters")
local errors = require("kperf.errors")
local events = require("kperf.native.events")
local machine = require("kperf.internal.directory.machine")
local spe = require("kperf.internal.verify.spe")

---@class kperf.Verdict
---@field workload string
---@field result "pass"|"fail"|"skip"
---@field detail string the figure's name; or why the workload was skipped, or broke
---@field measured? number nil if there was nothing to measure
---@field least? number
---@field most? number nil if it has no upper bound

local M = {}

--- The CPU and its PMUs, in a few lines for a bug report. It names neither the host nor the user.
---@return string
function M.hardware()
  local lines = {}
  for i, core in ipairs(machine.cores()) do
    lines[i] = core.vendor
        and ("CPU: %s family %s model %s stepping %s"):format(
          core.vendor,
          core.family,
          core.model,
          core.stepping
        )
      or ("CPU: implementer 0x%x part 0x%x revision 0x%02x"):format(
        core.implementer or 0,
        core.part,
        core.revision
      )
  end
  local pmus = { unpack(events.pmus("cpu")) }
  for _, pmu in ipairs(events.pmus("arm_spe")) do
    table.insert(pmus, pmu)
  end
  local online = machine.read("/sys/devices/system/cpu/online")
  local form = "PMUs: %s; CPUs %s; SMT %s; NMI watchdog %s"
  local smt, watchdog = machine.has_smt() and "on" or "off", machine.has_watchdog() and "on" or "off"
  table.insert(lines, form:format(pmus[1] and table.concat(pmus, ", ") or "none", online, smt, watchdog))
  return table.concat(lines, "\n")
end

--- A verdict for each figure. It takes a few seconds. A workload that the machine or the user's rights
--- do not allow is skipped.
---@return kperf.Verdict[]
function M.run()
  local verdicts = {}
  for _, checks in ipairs({ counters, spe }) do
    for _, check in ipairs(checks) do
      local ok, problem = pcall(check[2], function(name, measured, least, most)
        measured = measured and measured - measured == 0 and measured or nil
        local passes = measured and measured >= least and measured <= (most or math.huge)
        local result = passes and "pass" or "fail"
        table.insert(verdicts, {
          workload = check[1],
          result = result,
          detail = name,
          measured = measured,
          least = least,
          most = most,
        })
      end)
      if not ok then
        local failure = errors.is(problem) and problem or { cause = tostring(problem) }
        local is_absent = failure["code"] == "unsupported" or failure["code"] == "permission"
        local detail = failure["cause"]:match("[^\n]*")
        table.insert(
          verdicts,
          { workload = check[1], result = is_absent and "skip" or "fail", detail = detail }
        )
      end
    end
  end
  return verdicts
end

return M
