--- Makes metrics for the devices that this machine has: one over all instances of a PMU, and one
--- named METRIC@INSTANCE for each.
local facts = require("kperf.cpus.shared.devices")
local machine = require("kperf.internal.directory.machine")
local native = require("kperf.native.events")

--- Metrics of one kind of PMU. In a formula, `[TERMS]` is an event of that PMU.
---@class kperf.DeviceFacts
---@field pmu string its name, without the index
---@field category string
---@field needs? string an event or term that tells this version of the PMU from others
---@field cpu? string the one CPU on which its codes mean this
---@field by? "function"|"port" it counts for one PCI function or root port at a time
---@field [integer] kperf.MetricFacts

local M = {}

---@param pmu string
---@param file string
---@return integer?
local function pmu_number(pmu, file)
  return tonumber(machine.read(("/sys/bus/event_source/devices/%s/%s"):format(pmu, file)))
end

---@param bus string in hexadecimal, as are the others
---@param device string
---@param func string
---@return integer
local function pci_id(bus, device, func)
  return tonumber(bus, 16) * 256 + tonumber(device, 16) * 8 + tonumber(func, 16)
end

--- The filter term for each PCI address below a PCIe PMU.
---@param pmu string
---@param by "function"|"port"
---@return { label: string, pmu: string, filter: string }[]
local function pci_instances(pmu, by)
  local instances = {}
  local root_bus, first, last = pmu_number(pmu, "bus"), pmu_number(pmu, "bdf_min"), pmu_number(pmu, "bdf_max")
  for _, address in ipairs(machine.list("/sys/bus/pci/devices")) do
    local bus, device, func = address:match("^0000:(%x+):(%x+)%.(%x)$")
    if bus and first and last then
      local id = pci_id(bus, device, func)
      local filter
      if tonumber(bus, 16) == root_bus then
        filter = id >= first and id <= last and (",port=0x%x"):format(4 ^ (tonumber(device, 16) % 8))
      elseif by == "function" then
        -- An endpoint belongs to the PMU of the root port that its sysfs path starts with.
        local path = require("luv").fs_readlink(native.root() .. "/sys/bus/pci/devices/" .. address) or ""
        local port_bus, port_device = path:match("/0000:(%x+):(%x+)%.%x/")
        local port = port_bus and pci_id(port_bus, port_device, "0")
        filter = port and port >= first and port <= last and (",bdf=0x%x"):format(id)
      end
      instances[#instances + 1] = filter and { label = address, pmu = pmu, filter = filter } or nil
    end
  end
  return instances
end

---@param device kperf.DeviceFacts
---@return { label: string?, pmu: string, filter: string? }[]
local function instances_of(device)
  local pmus = native.pmus(device.pmu)
  if #pmus == 0 or device.needs and not pcall(native.parse, ("%s/%s/"):format(device.pmu, device.needs)) then
    return {}
  end
  local instances = { not device.by and { pmu = device.pmu } or nil }
  for _, pmu in ipairs(pmus) do
    for _, instance in ipairs(device.by and pci_instances(pmu, device.by) or { { label = pmu, pmu = pmu } }) do
      table.insert(instances, instance)
    end
  end
  return instances
end

--- The PMUs of which any would give this machine a metric.
---@param name string with or without an instance
---@param cpu string the name of this machine's
---@return string[]
function M.pmus_for(name, cpu)
  local pmus = {}
  for _, device in ipairs(facts.devices) do
    for _, metric in ipairs((device.cpu or cpu) == cpu and device or {}) do
      if metric[1] == name:lower():match("[^@]*") and pmus[#pmus] ~= device.pmu then
        table.insert(pmus, device.pmu)
      end
    end
  end
  return pmus
end

---@param cpu string the name of this machine's
---@return kperf.CpuFacts
function M.facts(cpu)
  local categories = { unpack(facts.categories) }
  for _, device in ipairs(facts.devices) do
    for _, instance in ipairs((device.cpu or cpu) == cpu and instances_of(device) or {}) do
      local category = { name = device.category .. (instance.label and not device.by and "_each" or "") }
      category.about = facts.about[device.category] .. (instance.label and ", for each device" or "")
      for i, metric in ipairs(device) do
        local formula = metric[2]:gsub("%[(.-)%]", function(terms)
          return ("[%s/%s%s/]"):format(instance.pmu, terms, instance.filter or "")
        end)
        local name = instance.label and metric[1] .. "@" .. instance.label:lower() or metric[1]
        category[i] = { name, formula, metric[3], metric[4] }
      end
      table.insert(categories, category)
    end
  end
  return { categories = categories }
end

return M
