--- What this machine says of its CPUs.
local contents = require("kperf.internal.contents")
local events = require("kperf.native.events")
local list_directory = require("kperf.internal.list_directory")

local M = {}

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

--- The sorted names in such a directory.
---@param path string
---@return string[]
function M.list(path)
  return (list_directory(events.root() .. path))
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

--- The CPUs of each NUMA node, as the statistic `nodes` has them: "0:0-3 1:4-7".
---@return string
function M.nodes()
  local entries = {}
  for _, name in ipairs(M.list("/sys/devices/system/node")) do
    local cpus = name:find("^node%d+$") and M.read(("/sys/devices/system/node/%s/cpulist"):format(name))
    entries[#entries + 1] = cpus and cpus ~= "" and name:sub(#"node" + 1) .. ":" .. cpus or nil
  end
  return entries[1] and table.concat(entries, " ") or "0:" .. (M.read("/sys/devices/system/cpu/online") or "")
end

--- How many different values the CPUs have in a file of their topology, such as "physical_package_id".
---@param file string
---@return integer
function M.count_distinct(file)
  local seen, count = {}, 0
  for _, cpu in ipairs(M.list("/sys/devices/system/cpu")) do
    local value = M.read(("/sys/devices/system/cpu/%s/topology/%s"):format(cpu, file))
    if value and not seen[value] then
      seen[value], count = true, count + 1
    end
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

--- The general-purpose counters that a group can have here, up to `most`. A hypervisor may pass on
--- fewer than the CPU has.
---@param most integer
---@return integer
function M.count_counters(most)
  local found = events.count_counters(most)
  return found > 0 and found or most
end

--- One kind of core, in the fields of kperf.CpuMatch.
---@alias kperf.CpuIdentity table<string, integer|string>

--- The kinds of core that /proc/cpuinfo describes. On x86 all give one model.
---@return kperf.CpuIdentity[]
function M.cores()
  local file = io.open(events.root() .. "/proc/cpuinfo")
  if not file then
    return {}
  end
  local fields, cores, seen = {}, {}, {}
  local function add_arm_core()
    local revision = (tonumber(fields["CPU variant"]) or 0) * 16 + (tonumber(fields["CPU revision"]) or 0)
    local core = { implementer = fields["CPU implementer"], part = fields["CPU part"], revision = revision }
    local midr = ("%s %s %d"):format(core.implementer, core.part, revision)
    cores[#cores + 1], seen[midr] = core.part and not seen[midr] and core or nil, true
  end
  for line in file:lines() do
    local key, value = line:match("^(.-)%s*:%s*(.*)")
    fields[key or ""] = tonumber(value) or value
    if key == "stepping" then
      break
    elseif key == "processor" then
      add_arm_core()
    end
  end
  add_arm_core()
  file:close()
  if fields.vendor_id then
    local family, stepping = fields["cpu family"], fields.stepping
    return { { vendor = fields.vendor_id, family = family, model = fields.model, stepping = stepping } }
  end
  return cores
end

return M
