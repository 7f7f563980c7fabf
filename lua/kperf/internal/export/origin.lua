--- What a file says of the machine that its rows were made on.
local cpu_files = require("kperf.internal.directory.cpus")
local host = require("kperf.native.host")
local machine = require("kperf.internal.directory.machine")
local native = require("kperf.native.table")
local uv = require("luv")

local M = {}

--- What each recording that was opened says of itself, by path.
---@type table<string, table>
local infos = {}

---@param path string of a recording
---@param info table<string, any>
function M.remember(path, info)
  infos[path] = info
end

---@return table<string, string|number>
local function this_machine()
  local system = uv.os_uname()
  return {
    hostname = uv.os_gethostname(),
    kernel = system.release,
    arch = system.machine,
    cpu = (machine.read("/proc/cpuinfo") or ""):match("model name%s*: ([^\n]+)") or cpu_files.here(),
    cpu_name = cpu_files.here(),
    cpus = machine.count_cpus(machine.read("/sys/devices/system/cpu/online") or ""),
    memory = uv.get_total_memory(),
    wall_offset = math.floor(host.wall(0) * 1e9),
  }
end

--- That of the recording which `t` was read from, or else this one.
---@param t kperf.Table
---@return table<string, any>
function M.machine(t)
  local recording = native.stats(t).recording
  if not recording then
    return this_machine()
  end
  return infos[recording] or {}
end

return M
