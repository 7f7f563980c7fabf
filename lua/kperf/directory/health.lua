--- Finds what works on this machine by trying it, on this process alone.
local cpu_files = require("kperf.internal.directory.cpus")
local errors = require("kperf.errors")
local events = require("kperf.native.events")
local kperf = require("kperf")
local machine = require("kperf.internal.directory.machine")
local presence = require("kperf.internal.spe.presence")
local programs = require("kperf.native.program")
local trials = require("kperf.native.trials")

---@class kperf.Finding
---@field name string
---@field works boolean
---@field detail string what was found, or why it fails
---@field remedy? string

local CAP_SYS_ADMIN, CAP_PERFMON = 21, 38

---@return integer?
local function paranoia()
  return tonumber(machine.read_file("/proc/sys/kernel/perf_event_paranoid"))
end

--- Debian's level 3 yields only to CAP_SYS_ADMIN.
---@param level integer
---@return string
local function how_to_reach(level)
  local capability = (paranoia() or 0) < 3 and " or with CAP_PERFMON" or ""
  return ("run as root%s, or: sysctl kernel.perf_event_paranoid=%d"):format(capability, level)
end

---@return boolean
local function is_privileged()
  local mask =
    tonumber("0x" .. ((machine.read_file("/proc/self/status") or ""):match("CapEff:%s*(%x+)") or 0))
  return math.floor(mask / 2 ^ CAP_PERFMON) % 2 == 1 or math.floor(mask / 2 ^ CAP_SYS_ADMIN) % 2 == 1
end

--- Opens an event. A refusal names the setting that would allow it.
---@param spec string
---@param level integer the highest perf_event_paranoid at which any user may
local function try_event(spec, level)
  local opened, refusal = pcall(events.try_open, spec)
  if opened then
    return
  end
  ---@cast refusal kperf.Error
  if refusal.code == "permission" and not refusal.cause:find("tracefs") then
    local remedy = (paranoia() or level) > level and how_to_reach(level)
      or "in a container, allow perf_event_open in its seccomp profile"
    errors.raise("permission", refusal.cause, remedy)
  end
  error(refusal, 0)
end

local function need_core_pmu()
  if #events.pmus("cpu") == 0 then
    errors.raise(
      "unsupported",
      "the kernel found no PMU in this CPU, as in most virtual machines",
      "use bare metal, or have the hypervisor pass the PMU on; task-clock and tracepoints need none"
    )
  end
end

---@return kperf.Target
local function own_process()
  return kperf.target({ self = true, children = false })
end

--- A name, and a trial that gives what it found or raises why not.
---@type { [1]: string, [2]: (fun(): string), needs: string? }[]
local CHECKS = {}

---@param name string
---@param trial fun(): string
---@param needs? string an earlier check, without whose success this one is left out
local function check(name, trial, needs)
  table.insert(CHECKS, { name, trial, needs = needs })
end

check("software events", function()
  try_event("task-clock:u", 2)
  return "task-clock and page-faults count"
end)

check("kernel time", function()
  try_event("context-switches", 1)
  return "counts and samples include the kernel"
end)

check("sampling", function()
  kperf.sample({ target = own_process(), event = "cpu-clock:u", paused = true }):close()
  local rate = machine.read_file("/proc/sys/kernel/perf_event_max_sample_rate")
  return ("buffers map; up to %s samples a second"):format(rate)
end)

check("whole machine", function()
  if not is_privileged() and (paranoia() or 2) > 0 then
    local remedy = how_to_reach(0)
    errors.raise(
      "permission",
      ("-a, -C and -G are not allowed at perf_event_paranoid %s"):format(paranoia()),
      remedy
    )
  end
  return "-a, -C and -G are allowed (judged from privileges, not tried)"
end)

check("hardware counters", function()
  need_core_pmu()
  try_event("cycles:u", 2)
  local note = machine.has_watchdog() and "; the NMI watchdog holds one (sysctl kernel.nmi_watchdog=0)" or ""
  return table.concat(events.pmus("cpu"), ", ") .. note
end)

check("CPU metrics", function()
  need_core_pmu()
  if cpu_files.here() == "generic" then
    local remedy = "`--load` reads Linux's tools/perf/pmu-events, or the vendor's JSON"
    errors.raise("unsupported", "this CPU has only the portable metrics", remedy)
  end
  return "those of " .. cpu_files.here()
end)

check("vendor event names", function()
  local names = events.vendor()
  if not names then
    errors.raise("not_found", "libpfm.so.4 cannot be loaded", "install libpfm4")
  elseif #names == 0 then
    errors.raise(
      "unsupported",
      "libpfm4 does not know this CPU",
      "install a newer one, or give raw codes such as r11"
    )
  end
  return ("libpfm4 knows %d for this CPU"):format(#names)
end)

check("Arm SPE", function()
  presence.require()
  try_event("arm_spe/period=65536/u", 2)
  return table.concat(events.pmus("arm_spe"), ", ")
end)

check("tracepoints", function()
  local names = events.tracepoints("*:*")
  try_event("sched:sched_switch", 1)
  return ("%d of them"):format(#names)
end)

check("uprobes", function()
  if #events.pmus("uprobe") == 0 then
    errors.raise("unsupported", "this kernel has no uprobes", "use one built with CONFIG_UPROBE_EVENTS")
  end
  trials.uprobe(events.parse("uprobe//")[1].type)
  return "functions of programs can be probed"
end)

check("kprobes", function()
  if #events.pmus("kprobe") == 0 then
    local remedy = "use tracepoints, or a kernel built with CONFIG_KPROBE_EVENTS"
    errors.raise("unsupported", "this kernel has no kprobes", remedy)
  end
  return "the kernel has them (not tried)"
end)

check("kernel types", function()
  if not require("luv").fs_access("/sys/kernel/btf/vmlinux", "R") then
    local remedy = "probes and tracers need a kernel built with CONFIG_DEBUG_INFO_BTF"
    errors.raise("unsupported", "there is no /sys/kernel/btf/vmlinux", remedy)
  end
  return "/sys/kernel/btf/vmlinux"
end)

check("BPF", function()
  local bpf, target = kperf.bpf, own_process()
  local calls, began = bpf.stats({ "comm" }, { target = target }), bpf.per_thread()
  local probe = bpf.on("rawtp:sys_enter", function()
    calls:add(bpf.comm(), bpf.now() - (began:get() or 0))
    began:set(bpf.now())
  end, { target = target })
  machine.read_file("/proc/self/stat")
  probe:close()
  local rows = calls:read()
  calls:close()
  began:close() ---@diagnostic disable-line: param-type-mismatch
  if #rows == 0 then
    errors.raise(
      "system",
      "a probe was attached, but never ran",
      "please report this, with the first line above"
    )
  end
  return "probes run and aggregate" .. (programs.is_baseline() and ", with the features of Linux 5.10" or "")
end)

check("counting with BPF", function()
  kperf.count({ target = own_process(), events = { "task-clock" }, backend = "bpf", paused = true }):close()
  return "by thread, process and cgroup"
end, "BPF")

check("stack walker", function()
  local source = kperf.sample({ target = own_process(), event = "cpu-clock", stack = true, paused = true })
  local unwinder = source:stats().unwinder
  source:close()
  if unwinder ~= "kernel" then
    local is_old = programs.is_baseline() or kperf.bpf.has_field("struct mm_struct", "mm_rb")
    errors.raise(
      "unsupported",
      is_old and "walking stacks in the kernel needs Linux 6.1 or later"
        or "the kernel refuses the walker; KPERF_BPF_LOG=1 shows why",
      "stacks are still whole: they are copied and unwound, and have native frames alone"
    )
  end
  return "stacks are walked in the kernel, with Python's, Lua's and Java's frames"
end, "BPF")

for _, name in ipairs({ "syscalls", "files", "faults", "block", "offcpu" }) do
  check(name, function()
    kperf.trace[name]({ target = own_process(), stack = true, ring = "256KiB", paused = true }):close()
    return "the tracer loads, with stacks"
  end, "BPF")
end

for _, tracer in ipairs({ { "sched" }, { "locks" }, { "locks", kernel = true }, { "tcp" }, { "execs" } }) do
  check((tracer.kernel and "kernel " or "") .. tracer[1], function()
    local options = { target = own_process(), kernel = tracer.kernel, paused = true }
    require("kperf.trace." .. tracer[1]).open(options):close()
    return "the tracer loads"
  end, "BPF")
end

check("kernel symbols", function()
  local file = io.open("/proc/kallsyms")
  if not file then
    errors.raise("unsupported", "there is no /proc/kallsyms", "use a kernel built with CONFIG_KALLSYMS")
  end
  ---@cast file file*
  local address
  for line in file:lines() do
    address = line:match("^(%x+) T ")
    if address then
      break
    end
  end
  file:close()
  if not address or not address:find("[^0]") then
    local remedy =
      "run as root or with CAP_SYSLOG, or: sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1"
    errors.raise("permission", "/proc/kallsyms hides its addresses", remedy)
  end
  return "/proc/kallsyms shows addresses"
end)

check("pressure counters", function()
  if not machine.read("/proc/pressure/cpu") then
    errors.raise("unsupported", "there is no /proc/pressure", "boot with psi=1, on a kernel with CONFIG_PSI")
  end
  return "/proc/pressure"
end)

local M = {}

--- One line on the kernel, the CPU and this user's rights.
---@return string
function M.summary()
  local system = require("luv").os_uname()
  return ("Linux %s on %s; CPU metrics: %s; perf_event_paranoid %s; %s"):format(
    system.release,
    system.machine,
    cpu_files.here(),
    paranoia() or "absent",
    is_privileged() and "privileged" or "unprivileged"
  )
end

---@return kperf.Finding[]
function M.examine()
  local findings, working = {}, {}
  for _, entry in ipairs(CHECKS) do
    if not entry.needs or working[entry.needs] then
      local works, result = pcall(entry[2])
      local failure = errors.is(result) and result or { cause = tostring(result):match("[^\n]*") }
      working[entry[1]] = works
      table.insert(
        findings,
        { name = entry[1], works = works, detail = failure["cause"], remedy = failure["remedy"] }
      )
    end
  end
  return findings
end

return M
