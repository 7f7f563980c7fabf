--- Whether this machine has Arm SPE, and if not, why.
local errors = require("kperf.errors")
local events = require("kperf.native.events")
local machine = require("kperf.internal.directory.machine")

local M = {}

local HYPERVISORS = { "qemu", "kvm", "xen", "vmware", "virtual", "dummy-virt", "google compute" }

---@return boolean
local function is_guest()
  local vendor = machine.read("/sys/class/dmi/id/sys_vendor") or ""
  local product = machine.read("/sys/class/dmi/id/product_name") or ""
  local board = machine.read("/sys/firmware/devicetree/base/compatible") or ""
  local description = table.concat({ vendor, product, board }, " "):lower()
  for _, name in ipairs(HYPERVISORS) do
    if description:find(name, 1, true) then
      return true
    end
  end
  return machine.read("/sys/hypervisor/type") ~= nil or vendor == "Amazon EC2" and not product:find("metal")
end

---@return boolean
local function isolates_page_tables()
  return (machine.read("/sys/devices/system/cpu/vulnerabilities/meltdown") or ""):find("PTI") ~= nil
    or (machine.read("/proc/cmdline") or ""):find("%f[%w]kpti=[1yY]") ~= nil
    or (machine.read("/proc/cmdline") or ""):find("%f[%w]kpti=on") ~= nil
end

---@return string cause
---@return string remedy
local function likely_cause()
  if not (machine.read("/proc/cpuinfo") or ""):find("CPU implementer") then
    return "its CPU is not an Arm one",
      'read an Arm machine\'s recording with -i, or use kperf.sample with fields = { "addr", "latency" }'
  elseif is_guest() then
    return "it is a virtual machine, and hypervisors do not pass SPE on", "use bare metal"
  elseif isolates_page_tables() then
    return "the kernel isolates its page tables, which hides SPE's buffers", "boot with kpti=off"
  elseif #machine.list("/sys/bus/platform/drivers/arm_spe_pmu") == 0 then
    return "the kernel's module for it is not loaded", "run `modprobe arm_spe_pmu`"
  end
  return "its CPU lacks it, or its firmware describes no interrupt for it",
    "see `dmesg | grep -i spe`, and the firmware's settings"
end

--- Whether the kernel has an `arm_spe` PMU.
---@return boolean
function M.available()
  return #events.pmus("arm_spe") > 0
end

--- Raises `unsupported`, with the likely cause, unless it has.
---@param pmu? string one that it must have
function M.require(pmu)
  if not M.available() then
    local cause, remedy = likely_cause()
    errors.raise("unsupported", "this machine has no Arm SPE: " .. cause, remedy)
  elseif pmu and #events.pmus(pmu) == 0 then
    local remedy = "it has " .. table.concat(events.pmus("arm_spe"), ", ")
    errors.raise("not_found", ('this machine has no SPE PMU "%s"'):format(pmu), remedy)
  end
end

return M
