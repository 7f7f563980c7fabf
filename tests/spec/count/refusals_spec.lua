local counting = require("support.counting")
local kperf = require("kperf")
local support = require("support")

local function open(options)
  return counting.open(kperf.target({ self = true }), options)
end

local function run_unprivileged(code)
  local paranoid = tonumber(support.read("/proc/sys/kernel/perf_event_paranoid"))
  support.skip_unless(paranoid == 2, "it needs kernel.perf_event_paranoid=2")
  local command = { support.public(support.binary), "-e", code, "--", "sh", "-c", "sleep 0.01; :" }
  return support.run(support.unprivileged(command))
end

local function need_no_pmu()
  support.skip_unless(not pcall(require("kperf.native.events").try_open, "cycles"), "this machine has a PMU")
end

describe("an event that cannot be counted", function()
  it("is an error where there is no PMU", function()
    need_no_pmu()
    support.raises("unsupported", "no hardware counters", open, { events = "cycles" })
    support.raises("unsupported", "no hardware counters", open, { events = {}, metrics = "ipc" })
  end)

  it("is NaN, with the reason, beside one that can", function()
    need_no_pmu()
    local code = [[local rows = kperf.count({ events = "{cycles,faults}", metrics = "ipc" }):collect()
      print(rows[1].cycles, rows[1].ipc, rows[1].faults > 0, rows:stats().uncounted)]]
    local result = support.kperf({ "-e", code, "--", "true" })
    assert.matches("^nan\tnan\ttrue\tcycles, ", result.stdout)
    assert.matches('cannot count "cycles", .* %(NaN%): this machine has no hardware counters', result.stderr)
  end)

  it("is never 0 for a user who may not see the kernel #guest", function()
    local alone = run_unprivileged('kperf.count({ events = "context-switches" })')
    assert.equal(1, alone.status)
    assert.matches("kernel mode need privilege", alone.stderr)
    local beside = run_unprivileged([[local row = kperf.count({ events = "cs,faults" }):collect()[1]
      print(row.cs, row.faults > 0)]])
    assert.equal("nan\ttrue\n", beside.stdout)
    assert.matches('cannot count "cs" %(NaN%): no permission', beside.stderr)
    assert.matches("user mode only", beside.stderr)
  end)

  it("is refused if its modifier leaves nothing to count", function()
    support.raises("usage", "only in kernel mode", open, { events = "context-switches:u" })
  end)
end)

describe("kperf.count", function()
  it("splits by thread without BPF for a user who may not use it", function()
    support.skip_unless(counting.kernel_reports_exits(), "this kernel may not report exits")
    local result =
      run_unprivileged([[local rows = kperf.count({ events = "faults", per = "thread" }):collect()
      print(rows:stats().backend, #rows, #rows:where({ comm = "sleep", faults = { min = 1 } }))]])
    assert.equal("perf\t2\t1\n", result.stdout)
    local asked = run_unprivileged('kperf.count({ events = "faults", backend = "bpf" })')
    assert.matches("cannot load a BPF program.*CAP_BPF", asked.stderr)
  end)

  it("refuses wrong options", function()
    support.raises("usage", "nothing to count", open, { events = {} })
    support.raises("usage", '"thread"', open, { events = "faults", per = "threads" })
    support.raises("usage", "at least 1ms", open, { events = "faults", every = "100us" })
    support.raises("usage", "a duration", open, { events = "faults", every = 10 })
    support.raises("not_found", "task-clock", open, { events = "task-clok" })
    support.raises("unsupported", "-G", open, { events = "faults", per = "cgroup", backend = "perf" })
  end)
end)

describe("a key that `per` has twice", function()
  it("counts once", function()
    assert.equal("tid", open({ events = "task-clock", per = "thread,thread" }):collect("0s"):stats().keys)
  end)
end)
