--- Whether this machine has Arm SPE, and if not, why.
local errors = require("kperf.errors")
local events = require("kperf.native.events")
local machine = require("kperf.internal.directory.machine")

local M = {}

--- The implementers of the cores that have SPE but no E0PD, by part: Neoverse N1, Cortex-A78
--- and X1, Kunpeng 920.
local WITHOUT_E0PD = { [0xd0c] = 0x41, [0xd41] = 0x41, [0xd44] = 0x41, [0xd01] = 0x48 }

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

--- On a core without E0PD, KASLR turns the isolation on (kaslr_requires_kpti), even with
--- mitigations=off, and the `meltdown` file still says "Not affected".
---@return boolean
local function kaslr_forces_isolation()
  local cmdline = machine.read("/proc/cmdline") or ""
  if cmdline:find("%f[%w]kpti=[0nN]") or cmdline:find("%f[%w]kpti=off") or cmdline:find("%f[%w]nokaslr") then
    return false
  end
  for _, core in ipairs(machine.cores()) do
    if core.implementer and WITHOUT_E0PD[core.part] == core.implementer then
      return true
    end
  end
  return false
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
  end
  local has_driver = #machine.list("/sys/bus/platform/drivers/arm_spe_pmu") > 0
  if kaslr_forces_isolation() then
    return "on this CPU, KASLR makes the kernel isolate its page tables (KPTI), which hides SPE's buffers",
      "boot with kpti=off"
        .. (has_driver and "" or ", and run `modprobe arm_spe_pmu`")
        .. "; if `dmesg | grep -i 'page table isolation'` shows none, see the firmware's settings"
  elseif not has_driver then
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
