-- Made-up machines: trees in the place of /sys and /proc/cpuinfo.
local native = require("kperf.native.events")
local support = require("support")
local uv = require("luv")

local M = {}

local INTEL_FORMAT = {
  event = "config:0-7",
  umask = "config:8-15",
  edge = "config:18",
  inv = "config:23",
  cmask = "config:24-31",
  ldlat = "config1:0-15",
}

function M.write(root, path, content)
  local directory = root
  for name in path:gmatch("([^/]+)/") do
    directory = directory .. "/" .. name
    uv.fs_mkdir(directory, tonumber("755", 8))
  end
  support.write(root .. "/" .. path, content .. "\n")
end

-- Builds a tree from { cpuinfo =, pmus = { NAME = { FILE = text, DIRECTORY = { FILE = text } } }, files = }.
function M.build(machine)
  local root = support.scratch()
  M.write(root, "proc/cpuinfo", machine.cpuinfo or "")
  M.write(root, "sys/devices/system/cpu/online", "0-3")
  M.write(root, "sys/bus/event_source/devices/software/type", "1")
  for pmu, files in pairs(machine.pmus or {}) do
    for name, content in pairs(files) do
      local path = ("sys/bus/event_source/devices/%s/%s"):format(pmu, name)
      for file, text in pairs(type(content) == "table" and content or { [""] = content }) do
        M.write(root, file == "" and path or path .. "/" .. file, text)
      end
    end
  end
  for path, content in pairs(machine.files or {}) do
    M.write(root, path, content)
  end
  return root
end

-- Builds a tree and puts it in this machine's place, until `leave`.
function M.enter(machine)
  local root = M.build(machine)
  native.set_root(root)
  -- The real PMU, if there is one, says nothing of the made-up CPU's counters.
  require("kperf.internal.directory.machine").count_counters = function(most)
    return most
  end
  return root
end

local count_counters = require("kperf.internal.directory.machine").count_counters

function M.leave()
  require("kperf.internal.directory.machine").count_counters = count_counters
  native.set_root(nil)
end

function M.intel_pmu(type, cpus)
  local events = { ["mem-loads"] = "event=0xcd,umask=0x1,ldlat=3", ["cpu-cycles"] = "event=0x3c" }
  return { type = type, cpus = cpus, format = INTEL_FORMAT, events = events }
end

function M.x86(vendor, family, model)
  local cpuinfo = "processor\t: 0\nvendor_id\t: %s\ncpu family\t: %d\nmodel\t\t: %d\nmodel name\t: made up"
  return { cpuinfo = cpuinfo:format(vendor, family, model), pmus = { cpu = M.intel_pmu(4) }, files = {} }
end

function M.intel(model)
  return M.x86("GenuineIntel", 6, model)
end

function M.arm_pmu(type, cpus)
  local events = { cpu_cycles = "event=0x0011", inst_retired = "event=0x0008" }
  return { type = type, cpus = cpus, format = { event = "config:0-15" }, events = events }
end

function M.arm_cpuinfo(implementer, part, variant, revision)
  local text =
    "processor\t: 0\nCPU implementer\t: %s\nCPU variant\t: 0x%x\nCPU part\t: %s\nCPU revision\t: %d\n\n"
  return text:format(implementer, variant or 0, part, revision or 0)
end

function M.arm(implementer, part, variant, revision)
  local cpuinfo = M.arm_cpuinfo(implementer, part, variant, revision)
  local pmu = M.arm_pmu(8, "0-3")
  for _, cpu in ipairs({ "neoverse-v3", "kunpeng-920" }) do
    for name, spec in pairs(require("kperf.internal.directory.model").new(cpu).events) do
      local code = tonumber(spec:sub(2), 16)
      pmu.events[name] = code % 0x4000 < 0x40 and code < 0x8000 and ("event=0x%x"):format(code) or nil
    end
  end
  return { cpuinfo = cpuinfo, pmus = { armv8_pmuv3_0 = pmu }, files = {} }
end

-- Intel's with two kinds of core.
function M.hybrid(model)
  local machine = M.intel(model)
  machine.pmus = { cpu_core = M.intel_pmu(4, "0,2"), cpu_atom = M.intel_pmu(10, "1,3") }
  return machine
end

-- One of each CPU that has a file.
M.CPUS = {
  generic = M.intel(0x01),
  skylake = M.intel(0x5e),
  icelake = M.intel(0x6a),
  sapphirerapids = M.intel(0x8f),
  graniterapids = M.intel(0xad),
  alderlake = M.hybrid(0x97),
  zen3 = M.x86("AuthenticAMD", 25, 0x01),
  zen5 = M.x86("AuthenticAMD", 26, 0x02),
  ampereone = M.arm("0xc0", "0xac3"),
  ampereonex = M.arm("0xc0", "0xac4"),
  kunpeng = M.arm("0x48", "0xd02"),
  zen4 = M.x86("AuthenticAMD", 25, 0x11),
  ["kunpeng-920"] = M.arm("0x48", "0xd01"),
  ["neoverse-n1"] = M.arm("0x41", "0xd0c", 4, 1),
  ["neoverse-n2"] = M.arm("0x41", "0xd49", 0, 2),
  ["neoverse-n2-r0p3"] = M.arm("0x41", "0xd49", 0, 3),
  ["neoverse-n3"] = M.arm("0x41", "0xd8e"),
  ["neoverse-v1"] = M.arm("0x41", "0xd40", 1, 2),
  ["neoverse-v2"] = M.arm("0x41", "0xd4f"),
  ["neoverse-v3"] = M.arm("0x41", "0xd84"),
}

return M
