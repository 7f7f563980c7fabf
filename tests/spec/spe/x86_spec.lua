local machines = require("support.machines")
local support = require("support")

-- The drivers' double checks each event, and then counts CPU time, whose samples are of no access.
local function run(machine, driver, script)
  return support.kperf({
    "-e",
    script,
    env = {
      KPERF_SYSROOT = machines.build(machine),
      PMU_DRIVER = driver,
      LD_PRELOAD = support.workload("pmu_driver"),
      ASAN_OPTIONS = (os.getenv("ASAN_OPTIONS") or "") .. ":verify_asan_link_order=0",
    },
  })
end

local function open(machine, driver, options)
  local script = [[
    local source = kperf.spe({ target = kperf.launch({ "true" }), period = 100003, %s })
    local rows = source:collect()
    print(rows:has("op"), rows:has("source"), rows:has("latency"), rows:has("data_field"), source:stats().event)]]
  return run(machine, driver, script:format(options or ""))
end

local function intel()
  local machine = machines.intel(0x5e)
  machine.pmus.cpu.events["mem-stores"] = "event=0xd0,umask=0x82"
  return machine
end

describe("kperf.spe on x86", function()
  it("samples loads and stores precisely with PEBS", function()
    local result = open(intel(), "intel 4")
    assert.equal("true\ttrue\ttrue\ttrue\tmem-loads,mem-stores\n", result.stdout, result.stderr)
    assert.matches("precision 2", result.stderr)
    assert.matches("\tmem%-loads\n", open(intel(), "intel 4", "loads = true").stdout)
  end)

  it("notes the period that PEBS has by default", function()
    local script = 'print(kperf.spe({ target = kperf.launch({ "true" }) }):stop():stats().settings)'
    assert.matches("^period=4001 ", run(intel(), "intel 4", script).stdout)
  end)

  it("gives IBS a period that it takes", function()
    support.skip_unless(support.is_root, "IBS cannot leave out the kernel")
    local machine = machines.x86("AuthenticAMD", 25, 0x11)
    machine.pmus.cpu.events, machine.pmus.ibs_op = {}, { type = 11 }
    local result = open(machine, "amd 6")
    assert.equal("true\ttrue\ttrue\ttrue\tibs_op\n", result.stdout, result.stderr)
  end)

  it("warns of lost samples, under the name that it was given", function()
    -- The host is stopped while the buffers overflow, and the kernel tells of that with the next record.
    local script = [[
      local work = "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done"
      local line = ("kill -STOP $0; %s; kill -CONT $0; sleep 0.1; %s"):format(work, work)
      local target = kperf.launch({ "sh", "-c", line, kperf.uv.os_getpid(), cpus = 0 })
      kperf.spe({ target = target, name = "memory", period = 100003, ring = "4KiB" }):collect()]]
    assert.matches("memory: lost %d+ of %d+ samples", run(intel(), "intel 4", script).stderr)
  end)

  it("refuses what it cannot sample", function()
    assert.matches(
      '"branches" of kperf.spe needs Arm SPE',
      open(intel(), "intel 4", "branches = true").stderr
    )
  end)

  it("puts loads behind the auxiliary event that Sapphire Rapids needs", function()
    local result = open(intel(), "sapphirerapids 8", "loads = true")
    assert.matches("^true.*\tmem%-loads\n", result.stdout .. result.stderr)
    assert.matches("precision 2", result.stderr)
  end)
end)
