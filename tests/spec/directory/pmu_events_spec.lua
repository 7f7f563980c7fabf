local cjson = require("cjson")
local kperf = require("kperf")
local machines = require("support.machines")
local native = require("kperf.native.events")
local plan = require("kperf.internal.directory.plan")
local support = require("support")

local function files_of(documents)
  local root = support.scratch()
  for path, content in pairs(documents) do
    machines.write(root, path, type(content) == "table" and cjson.encode(content) or content)
  end
  return root
end

local function device(type, format, files)
  files = files or {}
  files.type, files.cpumask, files.format = type, "0", format
  return files
end

-- A metric's value when each event counts `count(its first encoding)`, in two seconds.
local function value_of(name, count)
  local planned, row = plan.resolve({ metrics = name }), { dur = 2e9 }
  for _, column in ipairs(planned.columns) do
    row[column.name] = count(native.parse(column.spec)[1], column.spec)
  end
  return planned.metrics[1].value(row)
end

local function by_config(counts)
  return function(encoding, spec)
    return assert(counts[tonumber(encoding.config)], spec)
  end
end

local X86 = {
  ["arch/x86/mapfile.csv"] = "Family-model,Version,Filename,EventType\r\nGenuineIntel-6-F,v1,other,core\r\n"
    .. "GenuineIntel-6-(F[01]|AA),v1,own,core\r",
  ["arch/x86/own/metricgroups.json"] = { Mine = "Not a list" },
  ["arch/x86/own/core.json"] = {
    { EventName = "A.ANY", EventCode = "0x1a0", UMask = "0x02", CounterMask = "3", Invert = "1" },
    {
      EventName = "B",
      EventCode = "0xB7, 0xBB",
      UMask = 1,
      MSRIndex = "0x1a6,0x1a7",
      MSRValue = "0x8000000000000001",
    },
    { EventName = "C", EventCode = "0x24", Unit = cjson.null },
    { EventName = "UNC_M.RD", EventCode = "0x5", UMask = "0xcf", Unit = "iMC", ScaleUnit = "64Bytes" },
  },
  ["arch/x86/own/metrics.json"] = {
    {
      MetricName = "Top",
      MetricExpr = "d_ratio(C, A.ANY)",
      ScaleUnit = "100%",
      MetricGroup = "Mine;TopdownL1",
    },
    {
      MetricName = "below",
      MetricExpr = "100 * Top / 2",
      ScaleUnit = "1percent",
      MetricGroup = "TopdownL2;Top_group",
    },
    { MetricName = "masked", MetricExpr = "cpu@C\\,cmask\\=2\\,edge@k / below", ScaleUnit = "1e3things" },
    { MetricName = "each", MetricExpr = "UNC_M.RD / source_count(UNC_M.RD) / #num_packages / duration_time" },
    { MetricName = "over", MetricExpr = "UNC_M.RD@thresh\\=1@ + imc_1@UNC_M.RD@" },
    { MetricName = "chosen", MetricExpr = "GONE if #has_pmem > 0 | has_event(GONE) else C" },
    { MetricName = "timed", MetricExpr = "C * C:R", MetricGroup = "Mine" },
  },
}

local function intel_server()
  local machine = machines.intel(0xf1)
  local format = { event = "config:0-7", umask = "config:8-15", thresh = "config:24-31" }
  machine.pmus.uncore_imc_0, machine.pmus.uncore_imc_1 = device(20, format), device(21, format)
  for cpu = 0, 3 do
    machine.files[("sys/devices/system/cpu/cpu%d/topology/physical_package_id"):format(cpu)] = cpu % 2
  end
  return machine
end

describe("Linux's pmu-events", function()
  after_each(machines.leave)

  it("give this CPU's events, metrics and tree, from the top of their directories", function()
    machines.enter(intel_server())
    local directory = kperf.directory({ load = files_of(X86) })
    assert.equal(0x1038002a0, directory:counter("a.any").config)
    assert.equal("r1b7/config1=0x8000000000000001/", plan.one("B", "it").spec)
    assert.same({ "top", "below" }, directory:category("cpu:topdown").metrics)
    assert.same({ "top", "share" }, { directory:metric("below").parent, directory:metric("below").unit })

    local counts =
      by_config({ [0x24] = 10, [0x1038002a0] = 40, [0x2040024] = 5, [0xcf05] = 80, [0x100cf05] = 3 })
    for name, expected in pairs({ top = 0.25, below = 0.125, masked = 400, each = 10, over = 83, chosen = 10 }) do
      assert.near(expected, value_of(name, counts), 1e-9, name)
    end
    assert.matches("k$", plan.resolve({ metrics = "masked" }).columns[1].spec)
    local over = plan.resolve({ metrics = "over" }).columns
    assert.same({ "uncore_imc_0,uncore_imc_1", "uncore_imc_1" }, { over[1].pmu, over[2].pmu })

    assert.is_false(directory:metric("timed").available)
    support.raises("unsupported", "retire latency", plan.resolve, { metrics = "timed" })
    assert.equal(1, #plan.resolve({ metrics = "Mine" }).metrics)
  end)

  it("are found in Linux's source, but this machine's are not taken for another CPU's", function()
    machines.enter(intel_server())
    local source = {}
    for path, content in pairs(X86) do
      source["tools/perf/pmu-events/" .. path] = content
    end
    local root = files_of(source)
    assert.is_not_nil(kperf.directory({ load = root }):metric("below"))
    support.raises("usage", "not those of neoverse-v1", kperf.directory, { cpu = "graviton3", load = root })
  end)

  it("say by name what the machine cannot count", function()
    local env, own =
      { KPERF_SYSROOT = machines.build(machines.intel(0xf1)) }, files_of(X86) .. "/arch/x86/own"
    local function refusal(...)
      return support.kperf(support.prefixed({ "stat", "--load", own, ... }, { "--", "true", env = env })).stderr
    end
    assert.matches('"unc_m.rd": this machine has no PMU "uncore_imc"', refusal("-M", "each"), 1, true)
    env.KPERF_SYSROOT = machines.build({})
    assert.matches('can count none of the metrics of "Mine"', refusal("-M", "Mine"), 1, true)
    support.skip_unless(#native.pmus("cpu") == 0, "this machine would count the event")
    assert.matches('cannot count "A.ANY"', refusal("-e", "A.ANY"), 1, true)
  end)

  it("reach stat, topdown and when", function()
    local env = { KPERF_SYSROOT = machines.build(intel_server()), PMU_DRIVER = "intel 4" }
    env.LD_PRELOAD = support.workload("pmu_driver")
    env.ASAN_OPTIONS = (os.getenv("ASAN_OPTIONS") or "") .. ":verify_asan_link_order=0"
    local root = files_of(X86)
    local function run(...)
      local result = support.kperf({ env = env, ... })
      assert.equal(0, result.status, result.stderr)
      return result.stdout
    end
    assert.matches("\n[%d.]+,share,below", run("stat", "--csv", "--load", root, "-M", "below", "--", "true"))
    assert.matches("Dominant: top > below", run("topdown", "--load", root .. "/arch/x86/own/", "--", "true"))
    local busy = "timeout 0.3 sh -c 'while :; do :; done'; true"
    local hits =
      run("when", "below > 0.1", "--load", root, "--limit", "1", "--record", "none", "--", "sh", "-c", busy)
    assert.matches("hit 1 .*below", hits)
  end)

  it("take Arm's standard events from above, and a device's by its version", function()
    local machine = machines.arm("0x41", "0xfff", 0, 3)
    machine.pmus.armv8_pmuv3_0.caps = { slots = "0x00000005" }
    machine.pmus.arm_cmn_0 = device(
      30,
      { type = "config:0-15", eventid = "config:16-26" },
      { identifier = "43c01" }
    )
    machines.enter(machine)
    local function mesh(eventid, versions)
      return {
        EventName = "reqs",
        EventidCode = eventid,
        NodeType = "0x5",
        Unit = "arm_cmn",
        Compat = versions,
      }
    end
    local documents = {
      ["sbsa.json"] = {
        {
          MetricName = "bound",
          MetricExpr = "0",
          ScaleUnit = "1percent of slots",
          MetricGroup = "TopdownL1",
        },
      },
      ["recommended.json"] = { { EventName = "STD", EventCode = "0x8123" } },
      ["vendor/own/sys/mesh.json"] = { mesh("0xd", "(436|43c).*"), mesh("0xe", "43") },
      ["vendor/own/all.json"] = {
        { ArchStdEvent = "STD" },
        {
          ArchStdEvent = "bound",
          MetricExpr = "(STD if strcmp_cpuid_str(0x410ffff3) ^ strcmp_cpuid_str(0x410ffff4) else 0)"
            .. " / (#slots * armv8_other@event\\=0x120@)",
        },
      },
    }
    kperf.directory({ load = files_of(documents) .. "/vendor/own" })
    assert.near(0.04, value_of("bound", by_config({ [0x8123] = 40, [0x120] = 2 })), 1e-9)
    assert.equal(0xd0005, tonumber(native.parse(plan.one("reqs", "it").spec)[1].config))

    documents["sbsa.json"] = nil
    support.raises("format", "sbsa.json", kperf.directory, { load = files_of(documents) .. "/vendor/own" })
  end)

  it("keep the kinds of core of a hybrid CPU apart", function()
    machines.enter(machines.hybrid(0xf1))
    local entries = {}
    for pmu, code in pairs({ cpu_core = "0x10", cpu_atom = "0x20" }) do
      table.insert(entries, { EventName = "E", EventCode = code, UMask = "0x0", Unit = pmu })
      table.insert(entries, { MetricName = "m", MetricExpr = pmu .. "@E@ + E", Unit = pmu })
      table.insert(entries, { MetricName = "n", MetricExpr = "2 * m", Unit = pmu })
    end
    kperf.directory({ load = files_of({ ["all.json"] = entries }) })
    local counts = by_config({ [0x10] = 1, [0x20] = 10 })
    assert.same({ 4, 40 }, { value_of("n@cpu_core", counts), value_of("n@cpu_atom", counts) })
    assert.equal("cpu_atom", plan.one("e@cpu_atom", "it").pmu)
  end)

  it("say what is wrong with them", function()
    machines.enter(machines.intel(0x02))
    support.raises("not_found", "does not list this machine's CPU", kperf.directory, { load = files_of(X86) })
    support.raises("not_found", "no JSON files", kperf.directory, { load = files_of({ a = "" }) })
    for message, entry in pairs({
      ["not a number"] = { EventName = "A", EventCode = "1/,cycles" },
      ["refers to itself"] = { MetricName = "a", MetricExpr = "b" },
      ["ends too early"] = { MetricName = "a", MetricExpr = "1 +" },
    }) do
      local root = files_of({ ["a.json"] = { entry, { MetricName = "b", MetricExpr = "a" } } })
      support.raises("format", message, kperf.directory, { load = root })
    end
  end)
end)

-- KPERF_PMU_EVENTS names tools/perf/pmu-events of Linux 6.12, for the CPUs that the test data lacks.
describe("a built-in CPU agrees with Linux's files:", function()
  after_each(machines.leave)

  local function atom_or_core(name)
    local usual = name:match("^fetch_.*@cpu_atom") and "i" .. name or name
    return "tma_" .. usual
  end
  local AMPERES = { retiring = "retired_fraction", bad_speculation = "slots_lost_misspeculation_fraction" }
  local function amperes(name)
    return AMPERES[name] or name
  end

  for cpu, case in pairs({
    zen4 = { data = "amdzen4", least = 14 },
    ["kunpeng-920"] = { data = "hip08", least = 14 },
    zen3 = { least = 1 },
    zen5 = { least = 13 },
    graniterapids = { least = 0 },
    alderlake = { least = 20, rename = atom_or_core },
    ampereone = { least = 25, rename = amperes },
    ampereonex = { least = 25, rename = amperes },
  }) do
    it(cpu, function()
      local path = case.data and support.data("pmu/linux/" .. case.data) or os.getenv("KPERF_PMU_EVENTS")
      support.skip_unless(path, "KPERF_PMU_EVENTS is not set")
      math.randomseed(1)
      local counts = {}
      local function count(encoding, spec)
        local key = spec == "cpu_atom/cycles/" and "cpu_atom 60"
          or ("%s %d"):format(encoding.pmu, encoding.config)
        -- Intel holds some differences at 0, so each part is smaller than its whole.
        local is_part = encoding.config >= 0x8400 and encoding.config <= 0x8700 or encoding.config == 0x10ad
        counts[key] = counts[key] or math.random(1e8, 1e9) / (is_part and 100 or 1)
        return counts[key]
      end
      local machine = machines.CPUS[cpu]
      local root = machines.enter(machine)
      if machine.pmus.armv8_pmuv3_0 then
        machines.write(root, "sys/bus/event_source/devices/armv8_pmuv3_0/caps/slots", "0x4")
      end
      local model, ours, codes = require("kperf.internal.directory.model").here(), {}, {}
      for _, name in ipairs(model.metric_names) do
        ours[name] = { value = value_of(name, count), facts = model.metric_facts[name] }
      end
      for name, spec in pairs(model.events) do
        codes[name] = spec
      end

      kperf.directory({ load = path })
      for name, spec in pairs(codes) do
        assert.equal(spec, model.events[name], name)
      end
      local compared = 0
      for name, own in pairs(ours) do
        local theirs = (case.rename or tostring)(name)
        if model.metric_facts[theirs] and model.metric_facts[theirs] ~= own.facts then
          assert.near(own.value, value_of(theirs, count), 1e-9 * (1 + math.abs(own.value)), name)
          compared = compared + 1
        end
      end
      assert.is_true(compared >= case.least, compared)
    end)
  end
end)

describe("memory bandwidth", function()
  after_each(machines.leave)

  local function named(events)
    local aliases = {}
    for i, name in ipairs(events) do
      aliases[name] = "event=" .. i
    end
    return device(30, { event = "config:0-31" }, { events = aliases })
  end

  local UMC = device(30, { event = "config:0-7", rdwrmask = "config:8-9" })
  local FABRIC = device(31, { event = "config:0-7,32-35", umask = "config:8-15" })
  local COUNTS = { 1000, 10, [0x10a] = 1000, [0x20a] = 10 }
  for what, case in pairs({
    ["Arm's CMN"] = {
      "neoverse-n1",
      arm_cmn_0 = named({ "hnf_mc_reqs", "hnf_mc_retries" }),
      total = 32 * 990,
    },
    ["Arm's CMN-700"] = {
      "neoverse-v2",
      arm_cmn_0 = named({ "hns_mc_reqs_local_all", "hns_mc_retries_local" }),
      total = 32 * 990,
    },
    ["NVIDIA's SCF"] = {
      "neoverse-v2",
      nvidia_scf_pmu_0 = named({ "cmem_rd_data", "cmem_wr_total_bytes" }),
      total = 16005,
      read = 16000,
    },
    ["AMD's controllers"] = { "zen5", amd_umc_0 = UMC, amd_df = FABRIC, total = 32 * 1010, read = 32000 },
    ["Zen 3's fabric"] = { "zen3", amd_df = FABRIC, total = 32 * 8 },
  }) do
    it("comes from " .. what, function()
      local machine = { cpuinfo = machines.CPUS[case[1]].cpuinfo, pmus = {} }
      for name, pmu in pairs(case) do
        machine.pmus[name] = type(pmu) == "table" and pmu or nil
      end
      machines.enter(machine)
      local function count(encoding)
        return COUNTS[tonumber(encoding.config)] or 1
      end
      assert.equal(case.total, value_of("memory_bandwidth", count))
      assert.equal(
        case.read,
        kperf.directory():metric("memory_read_bandwidth") and value_of("memory_read_bandwidth", count)
      )
    end)
  end
end)

describe("a product's name", function()
  after_each(machines.leave)

  it("stands for its core", function()
    for product, core in pairs({
      graviton2 = "neoverse-n1",
      Graviton3 = "neoverse-v1",
      graviton4 = "neoverse-v2",
      grace = "neoverse-v2",
      ["cobalt-100"] = "neoverse-n2",
      ["Ampere Altra"] = "neoverse-n1",
    }) do
      assert.equal(core, kperf.directory({ cpu = product }).cpu)
    end
    support.raises("not_found", "graviton", kperf.directory, { cpu = "gravitn2" })
    machines.enter(machines.arm("0x6d", "0xd49"))
    assert.equal("neoverse-n2", kperf.directory().cpu)
  end)
end)
