local machines = require("support.machines")
local native = require("kperf.native.events")
local support = require("support")

local function encodings(spec)
  local list = {}
  for i, encoding in ipairs(native.parse(spec)) do
    list[i] = ("%s %d %x %s"):format(encoding.pmu, encoding.type, encoding.config, encoding.cpus or "any")
  end
  return list
end

describe("event specs", function()
  after_each(machines.leave)

  it("encode as perf encodes them #guest", function()
    support.need("perf")
    local specs = { "cycles:u", "instructions:k", "branches", "cs", "faults:uk", "r1a8:D", "mem:0x1000/8:w" }
    for _, name in
      ipairs(support.in_guest and {} or { "LLC-store-misses", "dTLB-loads", "l1d-read-miss", "cycles:pp" })
    do
      table.insert(specs, name)
    end
    for _, spec in ipairs(specs) do
      local output = support.run({ "perf", "stat", "-vv", "-e", spec, "true" }).stderr
      local attr = assert(output:match("perf_event_attr:(.-)%-%-%-%-"), output)
      local ours = native.parse(spec)[1]
      for _, field in ipairs({ "type", "config", "precise_ip", "bp_type" }) do
        assert.equal(
          tonumber(attr:match("\n%s+" .. field .. "%s+(%w+)")) or 0,
          ours[field],
          spec .. " " .. field
        )
      end
      for _, flag in ipairs({ "exclude_user", "exclude_kernel", "exclude_hv", "pinned" }) do
        assert.equal(attr:find(flag) ~= nil, ours[flag], spec .. " " .. flag)
      end
    end
  end)

  it("find real tracepoints in any letter case, and leave the mounts alone #guest", function()
    support.skip_unless(support.is_root, "tracefs needs root")
    local result = support.kperf({
      "-e",
      [[local function mounts() return select(2, io.open("/proc/mounts"):read("*a"):gsub("tracefs", "")) end
        local native, before = require("kperf.native.events"), mounts()
        local event = native.parse(" Sched:SCHED_SWITCH:k ")
        print(event.tracepoint, event[1].config - native.format(event.name):match("ID: (%d+)"), mounts() - before)]],
    })
    assert.equal("sched:sched_switch\t0\t0\n", result.stdout)
  end)

  it("say how to get tracepoints that the user may not read", function()
    local code =
      [[print(select(2, pcall(require("kperf.native.events").parse, "sched:sched_switch")).message)]]
    support.skip_unless(support.is_root, "the user may have been given tracefs")
    local output = support.output(support.unprivileged({ support.public(support.binary), "-e", code }))
    assert.matches("cannot read the tracepoints.*run as root", output)
  end)

  it("take terms, aliases and modifiers in any letter case", function()
    machines.enter(machines.intel(0x5e))
    local event = native.parse("CPU/Event=0xA3, UMASK=4,cmask=4,inv,name='a,b',period=1000/Upp")
    assert.same(
      { "a,b", 0x048004a3, 1000, 2 },
      { event.name, event[1].config, event[1].period, event[1].precise_ip }
    )
    assert.is_true(event[1].exclude_kernel and not event[1].exclude_user)
    for _, spec in ipairs({ "cpu/mem-loads,ldlat=30/", "cpu/ldlat=30,MEM-LOADS/", "mem-loads/ldlat=30/" }) do
      assert.same({ 0x1cd, 30 }, { native.parse(spec)[1].config, native.parse(spec)[1].config1 })
    end
    assert.equal(99, native.parse("cycles/freq=99/")[1].freq)
    assert.same({ "cpu 4 1a8 any" }, encodings("cpu/r1A8/"))
    assert.same({ "cpu 0 1 any" }, encodings("cpu/instructions/"))
    assert.equal("18446744073709551615ULL", tostring(native.parse("rffffffffffffffff")[1].config))
  end)

  it("spread a value over split bit ranges", function()
    machines.enter({
      pmus = { cpu = { type = 4, format = { event = "config:0-7,32-35", umask = "config:8-15" } } },
    })
    assert.same({ "cpu 4 100001ea0 any" }, encodings("cpu/event=0x1a0,umask=0x1e/"))
  end)

  it("mean every instance of a device that is named without its index", function()
    local function device(type, cpumask)
      local events = { reads = "event=4", ["reads.scale"] = "6.103515625e-5", ["reads.unit"] = "MiB" }
      return { type = type, cpumask = cpumask, format = { event = "config:0-7" }, events = events }
    end
    machines.enter({
      pmus = {
        uncore_imc_0 = device(20, "0,2"),
        uncore_imc_1 = device(21, "0,2"),
        uncore_imc_free_running_0 = device(22, "0"),
        hisi_sccl1_ddrc0 = device(23, "0"),
        hisi_sccl3_ddrc0 = device(24, "2"),
        arm_spe_0 = device(25, "0-3"),
      },
    })
    for _, spec in ipairs({ "uncore_imc/reads/", "IMC/reads/", "uncore_imc_?/reads/" }) do
      assert.same({ "uncore_imc_0 20 4 0,2", "uncore_imc_1 21 4 0,2" }, encodings(spec))
    end
    assert.same({ "hisi_sccl1_ddrc0 23 4 0", "hisi_sccl3_ddrc0 24 4 2" }, encodings("hisi_sccl_ddrc/reads/"))
    assert.same({ "hisi_sccl3_ddrc0 24 4 2" }, encodings("hisi_sccl3_ddrc/reads/"))
    local event = native.parse("uncore_imc_1/reads/")
    assert.same({ "MiB", 64 / 2 ^ 20, true }, { event.unit, event.scale, event[1].uncore })
    assert.is_false(native.parse("arm_spe//")[1].uncore)
    support.raises("usage", "several kinds of PMU", native.parse, "reads")
  end)

  it("give an encoding for each kind of core", function()
    machines.enter({
      pmus = { cpu_core = machines.intel_pmu(4, "0-1"), cpu_atom = machines.intel_pmu(10, "2-3") },
    })
    assert.same({ "cpu_atom 0 a00000001 2-3", "cpu_core 0 400000001 0-1" }, encodings("instructions"))
    assert.same({ "cpu_atom 10 c4 2-3", "cpu_core 4 c4 0-1" }, encodings("rc4"))
    assert.same({ "cpu_atom 0 a00000000 2-3" }, encodings("cpu_atom/cycles/"))
    machines.enter({
      pmus = { armv8_cortex_a53 = machines.arm_pmu(8, "0-1"), armv8_cortex_a72 = machines.arm_pmu(9, "2-3") },
    })
    assert.same({ "armv8_cortex_a53 8 11 0-1", "armv8_cortex_a72 9 11 2-3" }, encodings("cycles"))
    assert.same({ "armv8_cortex_a53 8 8 0-1", "armv8_cortex_a72 9 8 2-3" }, encodings("INST_RETIRED"))
  end)

  it("take libpfm4's names", function()
    support.skip_unless(support.arch == "x86_64", "libpfm4 has Intel's tables on x86 only")
    local code = [[local e = require("kperf.native.events").parse("skl::CYCLE_ACTIVITY:STALLS_TOTAL:u")[1]
      print(("%x"):format(e.config), e.exclude_kernel)]]
    local output = support.output({ support.binary, "-e", code, env = { LIBPFM_ENCODE_INACTIVE = "1" } })
    assert.equal("40004a3\ttrue\n", output)
  end)

  it("have a message for each kind of mistake", function()
    local machine = machines.intel(0x5e)
    machine.pmus.dev =
      { type = 9, format = { core = "config:0-3", bad = "config:70" }, events = { x = "core=?" } }
    machine.files["sys/kernel/tracing/events/sched/sched_switch/id"] = "7"
    machine.files["sys/kernel/tracing/events/probe_app/run__return/id"] = "8"
    machine.files["sys/kernel/tracing/uprobe_events"] = "r:probe_app/run__return /app:0x0000000000001140"
    machines.enter(machine)
    for _, case in ipairs({
      { "probe_app:run__return", "unsupported", "uretprobe:FILE:FUNCTION" },
      { " ", "usage", "is empty" },
      { "cycels", "not_found", 'did you mean "cycles"' },
      { "cycles:z", "usage", 'unknown modifier "z"' },
      { "cycles:pppp", "usage", "more than ppp" },
      { "cycles,cs", "usage", "is a list" },
      { "cpu/event=1", "usage", "closing slash" },
      { "cpu/evnt=1/", "not_found", 'did you mean "event"' },
      { "cpu/event=0x100/", "usage", "the most is 0xff" },
      { "cpu/event=-1/", "usage", "needs a number" },
      { "cpu/event=1,period=0/", "usage", "above 0" },
      { "cpu/mem-loads,cpu-cycles/", "usage", "two events" },
      { "cycles/umask=1/", "not_found", "no event or term" },
      { "dve/x/", "not_found", 'did you mean "dev"' },
      { "dev/x/", "usage", 'needs a value for "core"' },
      { "dev/bad=1/", "format", "no valid bits" },
      { "iTLB-stores", "not_found", "unknown event" },
      { "sched:swich", "not_found", 'did you mean "sched:sched_switch"' },
      { "sched:*", "usage", "is a pattern" },
      { "mem:zz", "usage", "not a breakpoint" },
      { "mem:0x10:wx", "usage", "not a breakpoint" },
    }) do
      support.raises(case[2], case[3], native.parse, case[1])
    end
    assert.same({ "dev 9 3 any" }, encodings("dev/x,core=3/"))
    machines.enter({})
    support.raises("unsupported", "no hardware counters", native.parse, "cpu/event=1/")
  end)

  it("give an event or a kperf error, whatever the text", function()
    local plan = require("kperf.internal.directory.plan")
    machines.enter(machines.intel(0x5e))
    local pieces = {
      "cpu",
      "/",
      ",",
      ":",
      "=",
      "'",
      "{",
      "}",
      "*",
      "mem:",
      "r1",
      "event",
      "u",
      "name",
      "cycles",
      "%",
      " ",
    }
    math.randomseed(4)
    for _ = 1, 400 do
      local text = ""
      for _ = 1, math.random(7) do
        text = text .. pieces[math.random(#pieces)]
      end
      local ok, err = pcall(plan.resolve, { events = text })
      assert(ok or type(err) == "table", text .. ": " .. tostring(err))
    end
  end)
end)
