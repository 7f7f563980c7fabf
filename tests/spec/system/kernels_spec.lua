-- What must hold on every kernel back to Linux 5.10, and what an old one refuses.
local bpf = require("kperf.bpf")
local cjson = require("cjson")
local kernel = require("support.kernel")
local kperf = require("kperf")
local sampling = require("support.sampling")
local support = require("support")
local tracing = require("support.tracing")
local uv = require("luv")

local GETPPIDS, CROWD = support.workload("getppids"), support.workload("crowd")
local BEYOND_BASELINE = support.arch == "aarch64" and "6.0" or "5.19"

describe("on any kernel #guest", function()
  support.skip_rest_unless(support.is_root, "BPF needs root")

  -- A shell that has yet to start a child, which makes 500 calls, and then to become a program
  -- whose later threads make 40. The shell's own one is over.
  local function attach_without_children()
    local script = "trap '%s 500; exec %s 20 2' USR1; echo ready; while :; do sleep 0.01; done"
    local child = support.spawn({ "bash", "-c", script:format(GETPPIDS, GETPPIDS) })
    child:expect("ready")
    return child, kperf.target({ pid = child.pid, children = false })
  end

  it("a target without children has its later threads, in samples and counts", function()
    local child, target = attach_without_children()
    local samples = kperf.sample({ target = target, event = sampling.GETPPID, stack = false })
    local counts = kperf.count({ target = target, events = { calls = sampling.GETPPID } })
    child:kill("sigusr1")
    assert.same({ 40, 40 }, { #samples:collect(), counts:collect():sum("calls") })
  end)

  it("a running process's threads are probed, traced and counted", function()
    local child = support.spawn({ CROWD, "300", "wait" })
    child:expect("ready")
    local target = kperf.target({ pid = child.pid })
    local calls, seen = bpf.count({ "tid" }), bpf.per_thread()
    bpf.on("tracepoint:syscalls:sys_enter_getppid", function()
      seen:set((seen:get() or 0) + 1)
      calls:add(seen:get() == 1 and bpf.tid() or 0)
    end, { target = target })
    local traced = kperf.trace.syscalls({ target = target, names = "getppid" })
    local counted = kperf.count({ target = target, events = { calls = sampling.GETPPID }, per = "thread" })
    child:kill("sigusr1")
    assert.same(
      { 300, 300, 300 },
      { #calls:collect(), #traced:collect(), #counted:collect():where({ calls = 1 }) }
    )
  end)

  it("a thread's clock is no faster than time", function()
    local process = kperf.launch({ support.workload("phases"), "compute:50", stdout = false })
    local source = kperf.count({ target = process, events = { ns = "task-clock" }, backend = "bpf" })
    local began = kperf.now()
    local total = source:collect():sum("ns")
    assert.is_true(total > 0 and total <= kperf.now() - began, total)
  end)

  it("a tracer's stacks are whole", function()
    local rows = tracing.collect("syscalls", { GETPPIDS, "5" }, { names = "getppid", stack = true })
    assert.equal(5, #rows)
    assert.matches("^[%w_.+]+;[%w_.+]+;call;syscall$", sampling.user_stack(rows[5]))
  end)

  it("a command keeps its limit on locked memory", function()
    local script = 'require("kperf").trace.syscalls({ target = require("kperf").target({ self = true }) }):close()\n'
      .. 'require("kperf").launch({ "bash", "-c", "ulimit -Sl" }):wait()'
    assert.equal(
      "32\n",
      support.output({ "bash", "-c", 'ulimit -Sl 32; exec "$@"', "-", support.binary, "-e", script })
    )
  end)

  it("doctor says of each tracer that it works, or which kernel it needs", function()
    support.skip_unless(not (support.in_guest and kernel.is_at_least("6.1")), "it is slow in the guest")
    local failures = {}
    for _, finding in ipairs(cjson.decode(support.kperf({ "doctor", "--json" }).stdout)) do
      local is_bpf = failures.BPF ~= nil or finding.name == "BPF"
      failures[finding.name] = is_bpf
        and not finding.works
        and (finding.detail:match("needs Linux (%S+)") or finding.detail)
    end
    local is_old = not kernel.is_at_least("5.19")
    assert.same({
      false,
      false,
      false,
      false,
      false,
      false,
      false,
      is_old and BEYOND_BASELINE,
      is_old and "5.19",
      not kernel.is_at_least("6.1") and "6.1",
    }, {
      failures.BPF,
      failures["counting with BPF"],
      failures.syscalls,
      failures.files,
      failures.faults,
      failures.offcpu,
      failures.sched,
      failures.block,
      failures["kernel locks"],
      failures["stack walker"],
    })
  end)

  it("the kernel has had no cause to warn", function()
    support.need_guest("a kernel that runs nothing else")
    local TAINT_WARN = 512
    assert.equal(0, bit.band(assert(tonumber(support.read("/proc/sys/kernel/tainted"))), TAINT_WARN))
  end)
end)

describe("Linux 5.10 #guest", function()
  support.skip_rest_unless(uv.os_uname().release:find("^5%.10%."), "it is for the guest's oldest kernel")

  local TRUE = support.public(support.which("true"))
  local SHARING = 'local bpf = require("kperf.bpf"); local n = bpf.count(); '
    .. 'bpf.on({ "rawtp:sys_enter", "event:cycles:100000" }, function() n:add() end)'

  it("says that a runtime's frames need a later one", function()
    local result = support.kperf({ "profile", "--", "sh", "-c", "true || python3" })
    assert.equal(0, result.status)
    assert.matches("Python, Lua and Java need Linux 6.1", result.stderr)
  end)

  for _, case in ipairs({
    { BEYOND_BASELINE, "block", "--", TRUE },
    { "5.19", "locks", "--kernel", "--", TRUE },
    { "5.13", "stat", "-e", "cgroup-switches", "--", TRUE },
    { "6.4", "-e", 'require("kperf.bpf").on("fentry:vfs_read", function() end)', "--", TRUE },
    {
      "5.11",
      "-e",
      'require("kperf.bpf").map({ "k" }, { types = { k = "text(1024)" } }):set("a", 1)',
      "--",
      TRUE,
    },
    { "5.11", "-e", SHARING, "--", TRUE },
    { "5.13", "stat", "--per", "process", "--", TRUE, is_unprivileged = true },
  }) do
    it(("refuses `%s`, and names the version"):format(table.concat(case, " ", 2, #case - 2)), function()
      local command = { support.public(support.binary), unpack(case, 2) }
      local result = support.run(case.is_unprivileged and support.unprivileged(command) or command)
      assert.not_equal(0, result.status)
      assert.matches(
        ("^kperf%%-lua: [^\n]* needs Linux %s or later, and this is 5%%.10[^\n]*\n  [^\n]+\n$"):format(
          case[1]
        ),
        result.stderr
      )
    end)
  end
end)
