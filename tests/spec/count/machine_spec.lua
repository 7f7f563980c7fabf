local counting = require("support.counting")
local kperf = require("kperf")
local machines = require("support.machines")
local support = require("support")
local uv = require("luv")

local CGROUPS = "/sys/fs/cgroup/"

-- Runs the program's main thread alone, which makes 777 calls.
local function call(options)
  local command = { counting.program, "family", 0, 0, cpus = options.cpu }
  if options.cgroup then
    local enter = 'echo 0 > "$0/cgroup.procs"; exec "$@"'
    command = support.prefixed({ "env", "-i", "sh", "-c", enter, CGROUPS .. options.cgroup }, command)
  end
  return counting.claims(support.output(command))[1]
end

describe("counting cgroups #guest", function()
  local directories = { "outer", "outer/inner", "outer/inner/deep", "other", "quiet" }
  local kept
  lazy_setup(function()
    if support.in_guest then
      -- Until some controller is turned on, the kernel gives new cgroups no perf_event either.
      support.write(CGROUPS .. "cgroup.subtree_control", "+pids")
    end
    for _, name in ipairs(support.in_guest and directories or {}) do
      assert(uv.fs_mkdir(CGROUPS .. name, tonumber("755", 8)))
    end
    kept = support.in_guest and counting.keep_tracepoint()
  end)
  lazy_teardown(function()
    for i = support.in_guest and #directories or 0, 1, -1 do
      uv.fs_rmdir(CGROUPS .. directories[i])
    end
    return kept and kept:close()
  end)

  it("gives each named one what runs in it and below it, and a total without repeats", function()
    support.need_guest("making cgroups")
    local target = kperf.target({ cgroup = { "outer", "outer/inner", "quiet" } })
    local splits, totals = {}, {}
    for i, backend in ipairs({ "perf", "bpf" }) do
      splits[i] = counting.open(target, { backend = backend, per = "cgroup" })
      totals[i] = counting.open(target, { backend = backend })
    end
    for _, name in ipairs({ "outer", "outer/inner/deep", "other" }) do
      call({ cgroup = name })
    end
    for i = 1, 2 do
      local rows = splits[i]:stop():collect()
      assert.same({ outer = 1554, ["outer/inner"] = 777 }, counting.sums(rows, "cgroup"))
      assert.equal(0, rows:where({ cgroup = "quiet" })[1].calls)
      assert.equal(1554, totals[i]:stop():collect()[1].calls)
    end
  end)

  it("finds and names those of the whole machine, and their threads", function()
    support.need_guest("watching the whole machine")
    local source = counting.open(kperf.target({ all = true }), { per = { "cgroup", "thread" } })
    local claim = call({ cgroup = "outer/inner/deep" })
    local rows = source:stop():collect():where({ tid = claim.tid, comm = "main" })
    assert.same({ ["/outer/inner/deep"] = 777 }, counting.sums(rows, "cgroup"))
  end)
end)

describe("the BPF backend #guest", function()
  it("gives the ids of the host's own pid namespace", function()
    support.need_guest("making namespaces")
    support.need("unshare")
    local stat = { support.binary, "stat", "--csv", "--backend", "bpf", "--per-thread", "-e", counting.CALL }
    local command = support.prefixed(stat, { "--", counting.program, "family", 1, 1 })
    local output = support.output(support.prefixed({ "unshare", "--pid", "--fork", "--mount-proc" }, command))
    local claims = counting.claims(output)
    assert.equal(3, #claims)
    for _, claim in ipairs(claims) do
      assert.matches(
        ("\n%d,%d,%s,%d,"):format(claim.pid, claim.tid, claim.name, claim.calls),
        output,
        1,
        true
      )
    end
  end)
end)

describe("counting CPUs #guest #smp", function()
  after_each(machines.leave)

  it("splits the machine by CPU, and leaves out one that is offline", function()
    support.need_guest("CPU hotplug")
    for _, backend in ipairs({ "perf", "bpf" }) do
      local source = counting.open(kperf.target({ all = true }), { backend = backend, per = "cpu" })
      call({ cpu = 1 })
      assert.same({ [1] = 777 }, counting.sums(source:stop():collect(), "cpu"))
    end
    local online = "/sys/devices/system/cpu/cpu0/online"
    support.write(online, "0")
    finally(function()
      support.write(online, "1")
    end)
    for _, backend in ipairs({ "perf", "bpf" }) do
      local source = counting.open(kperf.target({ all = true }), { backend = backend, per = "cpu" })
      call({ cpu = 1 })
      local rows = source:stop():collect()
      assert.same({ 1, 1, 777 }, { #rows, rows[1].cpu, rows[1].calls })
    end
  end)

  it("counts each uncore device once, beside a process's events", function()
    support.need_guest("watching whole CPUs")
    -- Two devices that are really the software PMU, whose event 0 counts nanoseconds.
    local device =
      { type = 1, cpumask = "0", format = { event = "config:0-7" }, events = { ticks = "event=0" } }
    machines.enter({
      cpuinfo = "",
      pmus = { uncore_box_0 = device, uncore_box_1 = device },
      files = {},
    })
    for _, backend in ipairs({ "perf", "bpf" }) do
      local options = { backend = backend, events = { ticks = "uncore_box/ticks/", faults = "faults" } }
      local row = counting.run({ "family", 1, 0 }, options)[1]
      assert.is_true(row.faults > 10 and row.faults < 1000)
      assert.near(2, row.ticks / row.dur, 0.4)
    end
  end)
end)
