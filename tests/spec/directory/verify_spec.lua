local cjson = require("cjson")
local machines = require("support.machines")
local spe = require("support.spe")
local support = require("support")

-- The exit status, and the figures' names by result.
local function verify(env)
  local result = support.kperf({ "doctor", "--verify", "--json", env = env })
  local names = { pass = "", fail = "", skip = "" }
  for _, verdict in ipairs(cjson.decode(result.stdout)) do
    names[verdict.result] = ("%s%s: %s = %s\n"):format(
      names[verdict.result],
      verdict.workload,
      verdict.detail,
      verdict.measured
    )
  end
  return result.status, names
end

describe("doctor --verify", function()
  teardown(spe.unplug)

  it("prints what a bug report needs", function()
    local result = support.kperf({ "doctor", "--verify" })
    assert.matches(
      "^kperf%-lua %d.*Linux .*\nCPU: .*\nPMUs: .*\npass fresh pages +page%-faults +%d+ ",
      result.stdout,
      result.stderr
    )
    assert.matches("\n%d+ passed, %d+ failed, %d+ skipped\n$", result.stdout)
  end)

  it("fails on a PMU that counts time in place of instructions", function()
    local status, names = verify({
      KPERF_SYSROOT = machines.build(machines.CPUS.zen4),
      PMU_DRIVER = "amd 6",
      LD_PRELOAD = support.workload("pmu_driver"),
      ASAN_OPTIONS = (os.getenv("ASAN_OPTIONS") or "") .. ":verify_asan_link_order=0",
    })
    assert.equal(1, status)
    assert.matches("l1d_cache_mpki, in L1 = ", names.fail)
    assert.matches("the sum of the first level = ", names.fail)
  end)

  it("passes on the emulated PMU and SPE #guest", function()
    spe.plug()
    local status, names = verify()
    assert.equal(0, status, names.fail)
    for _, name in ipairs({ "instructions", "cycles in the loop", "link's address", "near loads", "own word" }) do
      assert.matches(name, names.pass, names.skip)
    end
  end)

  local CAUGHT_BY = {
    pc = "called loads",
    address = "link's address",
    kind = "called loads",
    thread = "SPE",
    time = "SPE",
    latency = "latency",
    events = "that miss L1",
    source = "far loads from l1",
  }
  for number, field in ipairs(spe.LIES) do
    it(("fails when SPE lies about the %s #guest"):format(field), function()
      spe.plug({ lie = number })
      local status, names = verify()
      assert.equal(1, status, names.pass)
      assert.matches(CAUGHT_BY[field], names.fail)
    end)
  end
end)
