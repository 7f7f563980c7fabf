local cjson = require("cjson")
local kperf = require("kperf")
local machines = require("support.machines")
local support = require("support")
local topdown = require("kperf.directory.topdown")

local function on(machine, ...)
  return support.run({ support.binary, env = { KPERF_SYSROOT = machines.build(machine) }, ... })
end

describe("list", function()
  it("searches names and descriptions", function()
    local output = on(machines.CPUS.skylake, "list", "-v", "L2", "rfo_miss").stdout
    assert.matches("cpu:l2_rfo %(events%)\n  l2_rqsts.rfo_miss +%(type 4, config 0x2224%)", output)
    assert.not_matches("rfo_hit", output)
    assert.matches("\n  major%-faults ", on({}, "list", "waited", "-k", "event").stdout)
    assert.equal("cpu:ipc (metrics)", on({}, "list", "--cpu", "zen4", "i?c").stdout:match("[^\n]*"))
  end)

  it("says that another CPU comes without its machine's devices", function()
    assert.matches("where their PMUs are", on({}, "list", "--cpu", "graviton3", "bandwidth").stderr)
  end)

  it("leaves out what the machine cannot count, and says so", function()
    local result = on({}, "list", "cycles")
    assert.same({ 1, "" }, { result.status, result.stdout })
    assert.matches("cannot count are left out", result.stderr)
    assert.matches("\n  cycles [^\n]*%(not here%)", on({}, "list", "-u", "cycles").stdout)
  end)
end)

describe("stat", function()
  it("says why a machine has no frequency", function()
    local result = on({}, "stat", "-e", "task-clock,cpu.frequency", "--", "true")
    assert.matches("does not know this machine's clock rates", result.stderr)
  end)
end)

describe("topdown", function()
  after_each(machines.leave)

  it("follows the dominant branch, from known counts", function()
    machines.enter(machines.CPUS["neoverse-v3"])
    local roots, names = topdown.tree(kperf.directory())
    local planned = require("kperf.internal.directory.plan").resolve({ metrics = names })
    local counts = {
      cpu_cycles = 1000,
      stall_slot = 8000,
      stall_slot_backend = 7000,
      stall_slot_frontend = 1000,
      stall_backend = 600,
      stall_backend_membound = 480,
      stall_backend_tlb = 360,
    }
    local row, values = {}, {}
    for _, column in ipairs(planned.columns) do
      row[column.name] = counts[column.name:match("[^#]*")] or 10
    end
    for _, metric in ipairs(planned.metrics) do
      values[metric.name] = metric.value(row)
    end
    local report = topdown.report(roots, values)
    assert.matches(
      "> backend_bound +70.0%%.*\n  > backend_mem_bound +80.0%%.*\n    > backend_mem_tlb_bound +75.0%%",
      report
    )
    assert.matches(
      "Dominant: backend_bound > backend_mem_bound > backend_mem_tlb_bound\nNext: [^\n]*cpu:tlb\n$",
      report
    )
    assert.not_matches("frontend_mem_bound", report)
    assert.matches("frontend_mem_bound", topdown.report(roots, values, true))
    assert.equal(4, #select(2, topdown.tree(kperf.directory(), 1)))
    assert.matches("No stall was counted", topdown.report(roots, { frontend_bound = 0 }))
    assert.matches("unknown.*Nothing was counted", topdown.report(roots, { retiring = 0 / 0 }))
  end)

  it("counts the tree of the emulated CPU #guest", function()
    support.need_guest("a Neoverse N1")
    local path = support.scratch() .. "/tree.json"
    local result = support.kperf({ "topdown", "-o", path, "--", "true" })
    assert.matches("backend_stalled_cycles +%d+%.%d%%", result.stdout .. result.stderr)
    local row = cjson.decode(support.read(path))[1]
    assert.is_true(row.cpu_cycles > 1e5)
    assert.equal(row.stall_backend / row.cpu_cycles, row.backend_stalled_cycles)
  end)

  it("shows the tree of a recording's CPU, on any machine", function()
    local path = support.scratch() .. "/v3.db"
    machines.enter(machines.CPUS["neoverse-v3"])
    local counts = { time = 1, dur = 1, frontend_bound = 0.1, backend_bound = 0.7, backend_mem_bound = 0.8 }
    kperf.save(path, { count = kperf.table({ counts }) })
    assert.matches(
      "> backend_bound +70.0%%.*Dominant: backend_bound > backend_mem_bound\n",
      on(machines.CPUS.skylake, "topdown", "-i", path).stdout
    )
    kperf.save(path, { count = kperf.table({ { time = 1 } }) })
    assert.matches(
      "no top-down metrics of its CPU (neoverse-v3)",
      on({}, "topdown", "-i", path).stderr,
      1,
      true
    )
  end)

  it("explains that it needs a PMU", function()
    local result = on({}, "topdown", "--", "true")
    assert.equal(1, result.status)
    assert.matches("needs hardware counters", result.stderr)
  end)
end)

describe("doctor", function()
  local function findings(command)
    local by_name = {}
    for _, finding in ipairs(cjson.decode(support.run(command).stdout)) do
      assert.is_true(finding.works or finding.remedy ~= nil, finding.detail)
      by_name[finding.name] = finding
    end
    return by_name
  end

  it("agrees with perf on hardware counters #guest", function()
    support.need("perf")
    local found = findings({ support.binary, "doctor", "--json" })
    local counted = support.run({ "perf", "stat", "-x,", "-e", "cycles:u", "true" }).stderr:find("^%d") ~= nil
    assert.equal(counted, found["hardware counters"].works)
    assert.is_true(found["software events"].works and found.sampling.works)
  end)

  it("tells an unprivileged user what to change", function()
    support.skip_unless(
      support.read("/proc/sys/kernel/perf_event_paranoid") == "2\n",
      "perf_event_paranoid is not 2"
    )
    local found = findings(support.unprivileged({ support.public(support.binary), "doctor", "--json" }))
    assert.is_true(found["software events"].works)
    assert.matches("perf_event_paranoid=1", found["kernel time"].remedy)
    assert.matches("CAP_BPF", found.BPF.remedy)
  end)
end)
