--- Finds the files of Linux's tools/perf/pmu-events that a path stands for.
local cpus = require("kperf.internal.directory.cpus")
local errors = require("kperf.errors")
local list_directory = require("kperf.internal.list_directory")
local machine = require("kperf.internal.directory.machine")
local native = require("kperf.native.events")
local uv = require("luv")

--- What `ArchStdEvent` refers to. They lie in arch/arm64, two levels above a CPU's directory.
local STANDARD_FILES = { "common-and-microarch.json", "recommended.json", "sbsa.json" }

local M = {}

--- Whether this machine's CPU is one that perf's `cpuid` names (strcmp_cpuid_str): on Arm a MIDR,
--- which stands for later revisions too; on x86 a regular expression.
---@param cpuid string
---@return boolean
function M.is_this_cpu(cpuid)
  local core, midr = machine.cores()[1] or {}, cpuid:find("^0[xX]") and tonumber(cpuid)
  if midr then
    local function field(shift, width)
      return math.floor(midr / 2 ^ shift) % 2 ^ width
    end
    return core.implementer == field(24, 8)
      and core.part == field(4, 12)
      and core.revision >= field(20, 4) * 16 + field(0, 4)
  elseif not (core.family and core.model) then
    return false
  end
  local model = ("%s-%d-%X"):format(core.vendor, core.family, core.model)
  return native.matches(cpuid, model)
    or native.matches(cpuid, ("%s-%X"):format(model, tonumber(core.stepping) or 0))
    or false
end

--- This CPU's directory, if `path` is Linux's source, pmu-events or a level above the CPUs'; else `path`.
---@param path string
---@param cpu string the one that is being described
---@return string
local function directory_of_cpu(path, cpu)
  local arch = (machine.cores()[1] or {}).vendor and "x86" or "arm64"
  for _, below in ipairs({ "", "/" .. arch, "/arch/" .. arch, "/tools/perf/pmu-events/arch/" .. arch }) do
    local mapfile = machine.read_file(path .. below .. "/mapfile.csv")
    if mapfile and cpu ~= cpus.here() then
      local cause = ("%s%s/mapfile.csv would choose this machine's files, not those of %s"):format(
        path,
        below,
        cpu
      )
      errors.raise("usage", cause, "name the directory of that CPU")
    end
    for cpuid, name in ("\n" .. (mapfile or "")):gmatch("\n([^#,\n]+),[^,\n]*,([^,\n]+),core") do
      if M.is_this_cpu(cpuid) then
        return ("%s%s/%s"):format(path, below, name)
      end
    end
    if mapfile then
      local cause = ("%s%s/mapfile.csv does not list this machine's CPU"):format(path, below)
      errors.raise("not_found", cause, "name the directory of one CPU, or use a newer Linux's files")
    end
  end
  return path
end

--- The JSON files of a directory, with those of its `sys`; nil if `path` is not a directory.
---@param path string
---@param cpu string the one that is being described
---@return string[]?
function M.in_directory(path, cpu)
  if (uv.fs_stat(path) or {}).type ~= "directory" then
    return nil
  end
  local paths, cpus_own = {}, directory_of_cpu(path, cpu)
  for _, directory in ipairs({ cpus_own, cpus_own .. "/sys" }) do
    for _, name in ipairs((list_directory(directory))) do
      local is_wanted = name:lower():find("^[^.].*%.json$") and name ~= "metricgroups.json"
      paths[#paths + 1] = is_wanted and directory .. "/" .. name or nil
    end
  end
  if #paths == 0 then
    errors.raise(
      "not_found",
      ("cannot read %s: it has no JSON files"):format(cpus_own),
      "name a file, or the directory of one CPU"
    )
  end
  return paths
end

--- The files of the architecture's events that lie beside or above a file.
---@param path string
---@return string[]
function M.standard_for(path)
  local paths, directory = {}, path:match("^(.*)/") or "."
  for _ = 0, 2 do
    for _, name in ipairs(STANDARD_FILES) do
      paths[#paths + 1] = uv.fs_realpath(directory .. "/" .. name)
    end
    directory = directory .. "/.."
  end
  return paths
end

return M
