local machines = require("support.machines")
local support = require("support")

local DRIVERS = {
  skylake = "intel 4",
  generic = "intel 4",
  icelake = "icelake 8",
  sapphirerapids = "icelake 8",
  graniterapids = "icelake 8",
  alderlake = "icelake 8 6",
  zen3 = "amd 6",
  zen4 = "amd 6",
  zen5 = "amd 6",
}

-- Runs the host on a made-up machine, under the rules of tests/workloads/pmu_driver.c. Every
-- hardware event then counts the CPU time.
local function run(root, driver, arguments)
  arguments.env = {
    KPERF_SYSROOT = root,
    PMU_DRIVER = driver,
    LD_PRELOAD = support.workload("pmu_driver"),
    ASAN_OPTIONS = (os.getenv("ASAN_OPTIONS") or "") .. ":verify_asan_link_order=0",
  }
  local result = support.kperf(arguments)
  assert.not_matches("would fail a fork", result.stderr)
  return result
end

local function skylake_with_smt()
  local machine = machines.intel(0x5e)
  machine.files["sys/devices/system/cpu/smt/active"] = "1"
  return machines.build(machine)
end

-- Runs on the first two CPUs, which in a made-up hybrid are of both kinds.
local ON_BOTH_KINDS = "taskset -c 0 true; taskset -c 1 true; true"

-- Prints the events without a count, and the number of those with one.
local COUNT_ALL = [[
  local rows = kperf.count({ metrics = "%s", target = kperf.launch({ "sh", "-c", "%s" }) }):collect()
  local counted = 0
  for _, name in ipairs(rows:names()) do
    if not kperf.directory():metric(name) then
      counted = counted + 1
      io.write(rows[1][name] == rows[1][name] and "" or name .. " ")
    end
  end
  print(counted)]]

local function assert_counts_all(root, driver, metrics)
  support.skip_unless(support.is_root, "some metrics count in kernel mode")
  local result = run(root, driver, { "-e", COUNT_ALL:format(metrics, ON_BOTH_KINDS) })
  assert.is_true((tonumber(result.stdout) or 0) > 5, result.stdout .. result.stderr)
  assert.not_matches("cannot count", result.stderr)
  assert.not_matches("do not fit", result.stderr)
end

describe("under the rules of the PMU's driver,", function()
  for cpu, machine in pairs(machines.CPUS) do
    it("the tree and all metrics of " .. cpu .. " are counted", function()
      local root = machines.build(machine)
      for _, driver in ipairs(DRIVERS[cpu] and { DRIVERS[cpu] } or { "arm 6", "arm 5", "arm 2" }) do
        assert_counts_all(root, driver, "*")
        local tree = run(root, driver, { "topdown", "--tree", "--", "sh", "-c", ON_BOTH_KINDS })
        assert.equal(0, tree.status, tree.stderr)
        assert.matches("frontend_%S+ +%-?[%d.]+%%.*backend_%S+ +%-?[%d.]+%%", tree.stdout)
      end
    end)
  end

  it("a hybrid CPU has a tree for each kind of core", function()
    support.skip_unless(
      support.run({ "taskset", "-c", "0,1", "nproc" }).stdout == "2\n",
      "it takes CPUs 0 and 1"
    )
    local root = machines.build(machines.CPUS.alderlake)
    local tree = run(root, "icelake 8 6", { "topdown", "--", "sh", "-c", ON_BOTH_KINDS })
    assert.matches(
      "retiring@cpu_core.*Dominant: %S+@cpu_core.*retiring@cpu_atom.*Dominant: %S+@cpu_atom",
      tree.stdout
    )
  end)

  it("the metrics of big and little Arm cores are counted, though they have unlike counters", function()
    local root = machines.build({
      cpuinfo = machines.arm_cpuinfo("0x41", "0xd0c") .. machines.arm_cpuinfo("0x41", "0xd05"),
      pmus = { armv8_big = machines.arm_pmu(8, "0,2"), armv8_little = machines.arm_pmu(10, "1,3") },
    })
    assert_counts_all(root, "arm 6 4", "*")
  end)

  it("Intel's top-down events get `slots` as their leader, however they are asked for", function()
    local machine = machines.intel(0x8f)
    machine.pmus.cpu.events["topdown-retiring"] = "event=0x00,umask=0x80"
    machine.pmus.cpu.events.slots = "event=0x00,umask=0x4"
    local root = machines.build(machine)
    for _, events in ipairs({
      "topdown-retiring,r8100",
      "{cycles,topdown-retiring,slots}",
      "slots:u,topdown-retiring:u",
    }) do
      local result = run(root, "icelake 8", { "stat", "--csv", "-e", events, "--", "true" })
      assert.matches("\n%d+,,topdown%-retiring", result.stdout, result.stderr)
      assert.equal(1, select(2, result.stdout:gsub("slots", "")), result.stdout)
    end
    machines.enter(machine)
    local group = require("kperf.internal.directory.plan").resolve({ metrics = "retiring:u" }).groups[1]
    machines.leave()
    assert.same({ 0x400, 5, "r400:u" }, { group[1].code, #group, group[1].spec })
  end)

  it("a group that is one too large for Arm's counters is refused, or split if it is weak", function()
    local root = machines.build(machines.CPUS["neoverse-v2"])
    local counted = run(root, "arm 2", { "stat", "-e", "{r1,r2,r3}", "--", "true" })
    assert.matches("too large", counted.stderr)
    local weak = run(root, "arm 2", { "stat", "--csv", "-e", "{r1,r2,r3}:W", "--", "true" })
    assert.matches("\n%d+,,r3", weak.stdout, weak.stderr)
    local script = 'kperf.sample({ target = kperf.target({ self = true }), event = "r1", read = "r2,r3" })'
    assert.matches("too large", run(root, "arm 2", { "-e", script }).stderr)
  end)

  it("`:P` is as precise as the PMU can be", function()
    support.skip_unless(support.is_root, "IBS cannot leave out the kernel")
    local root = machines.build(machines.CPUS.zen4)
    for _, case in ipairs({
      { "amd 6", "cycles:P", "2" },
      { "amd 6", "cycles:Pu", "0" },
      { "intel 4", "cycles:Pu", "3" },
    }) do
      local script = ('kperf.sample({ event = "%s" }):collect()'):format(case[2])
      assert.equal(case[3], run(root, case[1], { "-e", script, "--", "true" }).stderr:match("precision (%d)"))
    end
  end)

  it("Skylake's events for both threads of a core are counted, but never inherited", function()
    require("support.probing").need_bpf()
    local root = skylake_with_smt()
    assert_counts_all(root, "intel 4", "cpu:topdown")
    support.skip_rest_unless(
      tonumber(support.read("/proc/sys/kernel/perf_event_paranoid")) > 0,
      "anyone may open them"
    )
    local result = run(root, "intel 4", { "stat", "-e", "r20003c", "--backend", "perf", "--", "true" })
    assert.matches("could fail the target's forks", result.stderr)
  end)
end)

describe("an event that needs privilege #guest", function()
  it("is sampled in the target's later processes, and in no others", function()
    support.need_guest("sampling whole CPUs")
    local script = [[
      local neighbour = kperf.launch({ "%s", "store:100000" }):start()
      local rows = kperf.sample({ event = "r20003c", hz = 1000 }):collect()
      print(#rows:where({ func = "hot_load" }), #rows:where({ pid = { neighbour.pid, kperf.uv.os_getpid() } }))]]
    local program = support.workload("memory_phases")
    local arguments = { "-e", script:format(program), "--", "bash", "-c", "$0 load:50; true", program }
    local result = run(skylake_with_smt(), "intel 4", arguments)
    local own, foreign = result.stdout:match("(%d+)%s+(%d+)")
    assert.near(50, tonumber(own), 20, result.stdout .. result.stderr)
    assert.equal("0", foreign)
  end)

  it("does not fail an unprivileged target's fork: a breakpoint in the kernel", function()
    support.need_guest("a breakpoint on whole CPUs")
    local event = "mem:0x"
      .. support.output({ "grep", "-m1", " _stext$", "/proc/kallsyms" }):match("%x+")
      .. "/8:w"
    local forking = support.unprivileged({ "bash", "-c", "(true) && exit 7" })
    for _, tool in ipairs({ "stat", "profile" }) do
      local result = support.kperf(support.prefixed({ tool, "-e", event, "--" }, forking))
      assert.equal(7, result.status, result.stderr)
    end
  end)
end)

describe("a branch filter", function()
  local function open(driver, filter)
    local script =
      "kperf.sample({ event = 'cycles', paused = true, target = kperf.launch({ 'true' }), %s }):close()"
    return run(skylake_with_smt(), driver, { "-e", script:format(filter) })
  end

  it("reaches the driver as perf would send it", function()
    for filter, bits in pairs({
      ["fields = 'branches'"] = "0x8",
      ["branch_filter = 'u'"] = "0x9",
      ["branch_filter = 'any_call,any_ret,u'"] = "0x31",
      ["branch_filter = { 'cond', 'save_type' }"] = "0x10400",
    }) do
      local result = open("intel 4", filter)
      assert.same({ 0, bits }, { result.status, result.stderr:match("pmu_driver: branches (%w+)") })
    end
  end)

  it("is an error if it is misspelt, or the driver refuses it", function()
    assert.matches('unknown branch filter "calls"', open("intel 4", "branch_filter = 'calls'").stderr)
    assert.matches("records no branches", open("amd 6", "branch_filter = 'cond'").stderr)
  end)
end)
