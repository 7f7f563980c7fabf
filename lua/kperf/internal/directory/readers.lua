--- The counters that are read from /proc and /sys, beside the kernel's events.
local machine = require("kperf.internal.directory.machine")

--- What a script's counter is told of the source that reads it.
---@class kperf.CounterScope
---@field pids? integer[] the target's processes, where it has any

---@alias kperf.CounterReader fun(scope: kperf.CounterScope): number?

local M = {}

---@type kperf.CounterOptions[]
M.counters = {}

---@type table<string, kperf.CounterOptions>
M.by_name = {}

local EXITED = "a process that has exited has none, so read at intervals while it runs"

--- Why a counter gives no reading, by its category.
---@type table<string|integer, string>
M.why_unread = {
  ["os:memory"] = EXITED,
  ["os:io"] = EXITED,
  ["os:pressure"] = "this kernel has no /proc/pressure, or needs psi=1 at boot",
  ["os:frequency"] = "Linux does not know this machine's clock rates; the metric `frequency` takes them from cycles",
}

---@param category string
---@param name string
---@param unit string?
---@param class "delta"|"absolute"
---@param description string
---@param read kperf.CounterReader
local function define(category, name, unit, class, description, read)
  M.by_name[name] =
    { category = category, name = name, unit = unit, class = class, description = description, read = read }
  table.insert(M.counters, M.by_name[name])
end

for _, resource in ipairs({ "cpu", "memory", "io" }) do
  for _, extent in ipairs(resource == "cpu" and { "some" } or { "some", "full" }) do
    local who = extent == "some" and "some task" or "every busy task"
    local description = ("Time in which %s on the machine waited for %s"):format(who, resource)
    define("os:pressure", ("pressure.%s_%s"):format(resource, extent), "ns", "delta", description, function()
      local microseconds = (machine.read("/proc/pressure/" .. resource) or ""):match(
        extent .. " .-total=(%d+)"
      )
      return microseconds and microseconds * 1000
    end)
  end
end

--- Sums a line of /proc/PID/FILE over the target's processes. Once one has gone there is no sum.
---@param file string
---@param key string
---@param factor number
---@return kperf.CounterReader
local function process_field(file, key, factor)
  local pattern = "\n" .. key .. ":%s*(%d+)"
  return function(scope)
    local total
    for _, pid in ipairs(scope.pids or {}) do
      local function read(id)
        return ("\n" .. (machine.read_file(("/proc/%d/%s"):format(id, file)) or "")):match(pattern)
      end
      local value = read(pid) or read(require("kperf.native.target").live_thread(pid))
      if not value then
        return nil
      end
      total = (total or 0) + value * factor
    end
    return total
  end
end

for _, field in ipairs({
  { "rss", "VmRSS", "Memory that is resident" },
  { "rss_peak", "VmHWM", "The most memory that was resident" },
  { "anonymous", "RssAnon", "Resident memory that no file backs" },
  { "virtual", "VmSize", "Address space that is mapped" },
  { "swapped", "VmSwap", "Memory that is in swap" },
}) do
  define(
    "os:memory",
    "memory." .. field[1],
    "bytes",
    "absolute",
    field[3],
    process_field("status", field[2], 1024)
  )
end

for _, field in ipairs({
  { "read_bytes", "rchar", "Bytes that calls read, from any file, pipe or socket", "bytes" },
  { "write_bytes", "wchar", "Bytes that calls wrote, to any file, pipe or socket", "bytes" },
  { "read_calls", "syscr", "System calls that read" },
  { "write_calls", "syscw", "System calls that wrote" },
  { "disk_read_bytes", "read_bytes", "Bytes fetched from storage", "bytes" },
  { "disk_write_bytes", "write_bytes", "Bytes bound for storage", "bytes" },
}) do
  define("os:io", "io." .. field[1], field[4], "delta", field[3], process_field("io", field[2], 1))
end

---@return table<integer, number> hertz by CPU
local function frequencies()
  local by_cpu = {}
  for _, name in ipairs(machine.list("/sys/devices/system/cpu")) do
    local cpu = tonumber(name:match("^cpu(%d+)$"))
    local kilohertz = cpu
      and tonumber(machine.read(("/sys/devices/system/cpu/%s/cpufreq/scaling_cur_freq"):format(name)))
    if cpu and kilohertz then
      by_cpu[cpu] = kilohertz * 1e3
    end
  end
  local cpuinfo = not next(by_cpu) and machine.read("/proc/cpuinfo") or ""
  local cpu = -1
  for key, value in cpuinfo:gmatch("([^\n:]-)%s*: ([^\n]*)") do
    if key == "processor" then
      cpu = tonumber(value) or cpu
    elseif key == "cpu MHz" and tonumber(value) then
      by_cpu[cpu], cpu = value * 1e6, cpu + 1
    end
  end
  return by_cpu
end

---@return number? hertz
local function mean_frequency()
  local sum, count = 0, 0
  for _, hertz in pairs(frequencies()) do
    sum, count = sum + hertz, count + 1
  end
  return count > 0 and sum / count or nil
end

define("os:frequency", "cpu.frequency", "Hz", "absolute", "The mean clock rate of the CPUs", mean_frequency)

--- For a level that each CPU has: the function that reads them all, by the one that reads their mean.
---@type table<function, fun(): table<integer, number>>
M.by_cpu = { [mean_frequency] = frequencies }

define("os:time", "duration_time", "ns", "delta", "Time on the wall clock", function()
  return require("luv").hrtime()
end)

return M
