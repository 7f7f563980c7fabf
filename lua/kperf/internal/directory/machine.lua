--- What this machine says of its CPUs.
local contents = require("kperf.internal.contents")
local events = require("kperf.native.events")
local list_folder = require("kperf.internal.folder")

local M = {}

--- Intel's family 6, by model.
local INTEL = {}
for name, models in pairs({
  skylake = { 0x4e, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6, 0x55 },
  icelake = { 0x6a, 0x6c, 0x7d, 0x7e },
  sapphirerapids = { 0x8f, 0xcf },
}) do
  for _, model in ipairs(models) do
    INTEL[model] = name
  end
end

--- By implementer and part.
local ARM = {
  ["0x41 0xd0c"] = "neoverse-n1",
  ["0x41 0xd49"] = "neoverse-n2",
  ["0x41 0xd8e"] = "neoverse-n3",
  ["0x41 0xd40"] = "neoverse-v1",
  ["0x41 0xd4f"] = "neoverse-v2",
  ["0x41 0xd84"] = "neoverse-v3",
  ["0x48 0xd01"] = "kunpeng-920",
}

--- The content of a file, less trailing white space.
---@param path string
---@return string?
function M.read_file(path)
  local text = contents(path)
  return text and text:match("^(.*%S)") or text and ""
end

--- The same for a file in which the machine describes itself.
---@param path string
---@return string?
function M.read(path)
  return M.read_file(events.root() .. path)
end

--- The sorted names in such a folder.
---@param path string
---@return string[]
function M.list(path)
  return (list_folder(events.root() .. path))
end

--- How many CPUs a list such as "0-3,8" has.
---@param list string
---@return integer
function M.count_cpus(list)
  local count = 0
  for first, last in list:gmatch("(%d+)%-?(%d*)") do
    count = count + (tonumber(last) or first) - first + 1
  end
  return count
end

---@return boolean
function M.has_smt()
  return M.read("/sys/devices/system/cpu/smt/active") == "1"
end

--- Whether the lockup detector holds a hardware counter.
---@return boolean
function M.has_watchdog()
  return M.read("/proc/sys/kernel/nmi_watchdog") == "1"
end

---@param fields table<string, string>
---@return string?
local function x86_name(fields)
  local family, model = tonumber(fields["cpu family"]), tonumber(fields.model) or 0
  if fields.vendor_id == "GenuineIntel" and family == 6 then
    return INTEL[model]
  elseif fields.vendor_id == "AuthenticAMD" and family == 25 then
    return (model >= 0x10 and model < 0x20 or model >= 0x60) and "zen4" or nil
  end
end

---@param fields table<string, string>
---@return string?
local function arm_name(fields)
  local name = ARM[("%s %s"):format(fields["CPU implementer"], fields["CPU part"])]
  local revision = (tonumber(fields["CPU variant"]) or 0) * 16 + (tonumber(fields["CPU revision"]) or 0)
  return name == "neoverse-n2" and revision >= 3 and "neoverse-n2-r0p3" or name
end

--- The name of this CPU's file in kperf/cpus: "generic" if it has none, or if the cores differ.
---@return string
function M.cpu()
  local file = io.open(events.root() .. "/proc/cpuinfo")
  if not file then
    return "generic"
  end
  local fields, found = {}, nil
  for line in file:lines() do
    local key, value = line:match("^(.-)%s*:%s*(.*)")
    fields[key or ""] = value
    if key == "model" then
      found = x86_name(fields)
      break
    elseif key == "CPU revision" then
      local name = arm_name(fields) or "generic"
      found = (found == nil or found == name) and name or "generic"
    end
  end
  file:close()
  return found or "generic"
end

return M
