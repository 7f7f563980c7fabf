local kperf = require("kperf")
local machines = require("support.machines")
local support = require("support")

local ARM = "processor : 0\nCPU implementer : 0x41\nCPU part : 0xd49"

local function open(options)
  options.target = kperf.target({ self = true })
  return kperf.spe(options)
end

describe("kperf.spe", function()
  after_each(machines.leave)

  it("gives the likely cause where there is no SPE", function()
    local causes = {
      ["not an Arm"] = { cpuinfo = "vendor_id : GenuineIntel" },
      ["virtual machine"] = { cpuinfo = ARM, files = { ["sys/class/dmi/id/sys_vendor"] = "QEMU" } },
      ["kpti=off"] = {
        cpuinfo = ARM,
        files = { ["sys/devices/system/cpu/vulnerabilities/meltdown"] = "Mitigation: PTI" },
      },
      ["modprobe arm_spe_pmu"] = { cpuinfo = ARM },
      ["firmware"] = { cpuinfo = ARM, files = { ["sys/bus/platform/drivers/arm_spe_pmu/uevent"] = "" } },
    }
    for cause, machine in pairs(causes) do
      local root = machines.enter(machine)
      assert.is_false(require("kperf.spe").available())
      support.raises("unsupported", cause, open, {})
      if cause == "kpti=off" then
        assert.matches(
          "Arm SPE.*kpti=off",
          support.kperf({ "doctor", env = { KPERF_SYSROOT = root } }).stdout
        )
      end
    end
  end)

  it("suspects KPTI on the cores where KASLR forces it, unless it is off", function()
    for _, machine in ipairs({ machines.arm("0x41", "0xd0c"), machines.arm("0x48", "0xd01") }) do
      machine.files["sys/devices/system/cpu/vulnerabilities/meltdown"] = "Not affected"
      for cmdline, suspects in pairs({ ["mitigations=off"] = true, ["ro kpti=off"] = false, nokaslr = false }) do
        machine.files["proc/cmdline"] = cmdline
        machines.enter(machine)
        support.raises("unsupported", suspects and "KASLR" or "module for it is not loaded", open, {})
      end
    end
  end)

  it("has a message for each mistake in an event", function()
    -- stylua: ignore
    local format = {
      ts_enable = "config:0", jitter = "config:16", load_filter = "config:33", min_latency = "config2:0-11",
    }
    local pmu = { type = "77", cpumask = "8000", format = format, caps = { min_interval = "1024" } }
    machines.enter({ cpuinfo = ARM, pmus = { arm_spe_0 = pmu } })
    assert.is_true(require("kperf.spe").available())
    for _, case in ipairs({
      { "usage", "lacks its closing slash", event = "arm_spe_0/load_filter=1" },
      {
        "usage",
        'term "load_filter" of "arm_spe/load_filter/" has no value',
        event = "arm_spe/load_filter/",
      },
      { "usage", "has no value", event = "arm_spe/jitter=1, min_latency= /u" },
      { "not_found", 'did you mean "load_filter"', event = "arm_spe_0/laod_filter=1/" },
      { "usage", 'needs a number, not "ten"', event = "arm_spe_0/min_latency=ten/" },
      { "usage", 'too large for "min_latency"', min_latency = 4096 },
      { "usage", 'too large for "load_filter"', event = "arm_spe/load_filter=2/" },
      { "usage", "below the minimum of arm_spe_0, which is 1024", period = 1000 },
      { "usage", "below the minimum", event = " ARM_SPE/period=0x100/ " },
      { "usage", "above SPE's maximum", period = 2 ^ 32 },
      { "usage", "at a frequency", event = "arm_spe/freq=99/" },
      { "usage", "not an SPE event", event = "cycles" },
      { "usage", "all false", loads = false, stores = false, branches = false },
      { "not_found", 'no SPE PMU "arm_spe_1"', event = "arm_spe_1//" },
      { "unsupported", "arm_spe_0 is on CPUs 8000", event = "arm_spe" },
    }) do
      support.raises(table.remove(case, 1), table.remove(case, 1), open, case)
    end
  end)
end)
