local kperf = require("kperf")
local machines = require("support.machines")
local plan = require("kperf.internal.directory.plan")
local support = require("support")
local uv = require("luv")

local function names(list)
  local found = {}
  for i, entry in ipairs(list) do
    found[i] = entry.name
  end
  return table.concat(found, " ")
end

local function groups(request)
  local found = {}
  for i, group in ipairs(plan.resolve(request).groups) do
    found[i] = names(group)
  end
  return found
end

describe("a plan", function()
  after_each(machines.leave)

  it("reads perf's lists, nested lists and named columns", function()
    machines.enter(machines.intel(0x5e))
    local events =
      { "cs, {r1,cpu/event=2,umask=1/}:u,mem:0x10/8:w,", { "r3", third = "r4" }, cyc = "cycles:k" }
    assert.same(
      { "cs", "r1:u cpu/event=2,umask=1/u", "mem:0x10/8:w", "r3 third", "cyc" },
      groups({ events = events })
    )
    assert.same({ "cycles r1", "cycles#2 r2" }, groups({ events = "{cycles,r1},{cycles,r2},cycles" }))
    local vendors = require("kperf.native.events").parse(plan.one("MEM_LOAD_RETIRED.L1_MISS:u", "it").spec)[1]
    assert.same({ 0x8d1, true }, { vendors.config, vendors.exclude_kernel })
    assert.equal("instructions", plan.one("cpu:fixed:instructions_retired", "it").spec)
  end)

  it("expands patterns of tracepoints", function()
    local directory = "sys/kernel/tracing/events/"
    machines.enter({
      files = { [directory .. "a/in/id"] = 1, [directory .. "a/out/id"] = 2, [directory .. "a/enable"] = 0 },
    })
    assert.same({ "a:in:k", "a:out:k" }, groups({ events = "A:*:k" }))
    support.raises("not_found", "no tracepoint matches", plan.resolve, { events = "b:*" })
  end)

  it("loads no facts of CPUs for the kernel's own names", function()
    local code =
      [[require("kperf.internal.directory.plan").resolve({ events = "task-clock,cycles:u,{cs,faults}" })
      print(package.loaded["kperf.internal.directory.model"], io.open("/proc/self/maps"):read("*a"):find("libpfm"))]]
    assert.equal("nil\tnil\n", support.kperf({ "-e", code }).stdout)
    local with_metric = support.kperf({ "-e", (code:gsub("events = ", 'metrics = "ipc", %0')) })
    assert.matches("^table.*\tnil\n", with_metric.stdout)
  end)

  it("refuses what is malformed or ambiguous", function()
    machines.enter(machines.intel(0x5e))
    for _, case in ipairs({
      { { events = "{cycles" }, "usage", "do not pair up" },
      { { events = { 5 } }, "usage", "must be a string" },
      { { events = { { { "cs" } } } }, "usage", "must be a string" },
      { { events = { time = "cs" } }, "usage", 'named "time"' },
      { { events = { "cs", cs = "faults" } }, "usage", 'named "cs"' },
      { { events = { x = "cs,faults" } }, "usage", "one event" },
      { { events = { x = "os:sched" } }, "usage", "several events" },
      { { events = "ipc" }, "not_found", "it is a metric" },
      { { events = "cpu:l2_dta" }, "not_found", 'did you mean "cpu:l2_data"' },
      { { events = "cpu:package_energy" }, "unsupported", "no PMU" },
      {
        { metrics = "memory_bandwidth" },
        "unsupported",
        "needs a PMU that this machine lacks: uncore_imc or",
      },
      { { metrics = { "ipc", ipc = "page_fault_rate" } }, "usage", 'named "ipc"' },
      { { metrics = "icp" }, "not_found", 'did you mean "ipc"' },
      { { metrics = "cpu:l2_data" }, "not_found", "has no metrics" },
    }) do
      support.raises(case[2], case[3], plan.resolve, case[1])
    end
  end)

  it("counts an event once where a metric can share it", function()
    machines.enter({})
    assert.same({ "cs", "instructions cycles" }, groups({ events = "cycles,cs", metrics = "ipc" }))
    assert.same(
      { "cycles r1 instructions" },
      groups({ events = "{cycles,r1,instructions}", metrics = "IPC" })
    )
    local metric = plan.resolve({ events = { c = "cycles:u" }, metrics = { user = "ipc:u" } }).metrics[1]
    assert.same({ "user", 1.5 }, { metric.name, metric.value({ c = 2, instructions = 3 }) })
    local undefined = metric.value({ c = 0, instructions = 3 })
    assert.is_true(undefined ~= undefined)
  end)

  for cpu, machine in pairs(machines.CPUS) do
    it("keeps each ratio in one group that fits the counters of " .. cpu, function()
      machines.enter(machine)
      local model = require("kperf.internal.directory.model").here()
      assert.equal(cpu, model.name)
      local portable = "cpu:ipc,cpu:cache,cpu:branch,cpu:tlb,cpu:topdown,os:sched,os:faults"
      assert.is_true(#plan.resolve({ events = portable }).columns > 15)

      local planned, group_of = plan.resolve({ metrics = "*" }), {}
      for _, group in ipairs(planned.groups) do
        local used = 0
        for _, column in ipairs(group) do
          assert.is_nil(group_of[column.name])
          group_of[column.name] = column.pmu and group
          used = used + ((model.fixed[column.spec] or column.topdown) and 0 or 1)
          assert.is_true(not column.name:find("^perf_metrics") or group[1].spec == "r400", names(group))
        end
        assert.is_true(used <= model.counters, names(group))
      end
      local divided = {}
      for _, metric in ipairs(planned.metrics) do
        for _, column in ipairs(metric.columns) do
          divided[metric.name] = group_of[column] and group_of[column] ~= group_of[metric.columns[1]]
            or divided[metric.name]
            or nil
        end
      end
      -- These need five to nine of Skylake's four counters.
      local too_large =
        { branch_mispredicts = true, machine_clears = true, memory_bound = true, core_bound = true }
      assert.same(cpu == "skylake" and too_large or {}, divided)
    end)
  end

  it("gives NaN and the reason, not 0, for an event that an Arm PMU lacks", function()
    local machine = machines.arm("0x41", "0xd0c")
    machine.pmus.armv8_pmuv3_0.events.br_mis_pred_retired = nil
    local code =
      [[local planned = require("kperf.internal.directory.plan").resolve({ metrics = "branch_mpki" })
      local directory = kperf.directory()
      print(planned.columns[1].read(), planned.columns[2].spec, directory:metric("branch_mpki").available)]]
    local result =
      support.run({ support.binary, "-e", code, env = { KPERF_SYSROOT = machines.build(machine) } })
    assert.equal("nil\tr8\tfalse\n", result.stdout)
    assert.matches('does not count "br_mis_pred_retired"', result.stderr)
  end)

  it("leaves the watchdog its counter", function()
    local machine = machines.x86("AuthenticAMD", 25, 0x11)
    machine.files["proc/sys/kernel/nmi_watchdog"] = "1"
    machines.enter(machine)
    local largest = 0
    for _, group in ipairs(plan.resolve({ metrics = "cpu:topdown" }).groups) do
      largest = math.max(largest, #group)
    end
    assert.equal(5, largest)
  end)

  it("has every category of Skylake's, each as one group", function()
    machines.enter(machines.intel(0x5e))
    for name in
      ([[arch:llc arch:branch dtlb_load dtlb_store itlb icache l1_summary l2_data l2_code l2_rfo
      l2_summary l2_lines prefetch_summary l3_summary offcore_demand_data offcore_demand_code offcore_demand_rfo
      offcore_data offcore_l3_miss offcore_requests offcore_misc stall_summary l1_miss_cycles l2_miss_cycles
      l3_miss_cycles mem_cycles br_misp mem_retired_summary mem_retired_hit mem_retired_miss l3_hit_retired_xsnp
      hw_interrupts fixed:unhalted_core_cycles fixed:unhalted_reference_cycles]]):gmatch("%S+")
    do
      assert.equal(1, #groups({ events = "cpu:" .. name }), name)
    end
  end)

  it("sees what a script adds", function()
    machines.enter({})
    local directory, level = kperf.directory(), 4
    directory:add_category("app")
    directory:add_counter({
      name = "queued",
      category = "app",
      multiplier = 10,
      class = "absolute",
      read = function()
        return level
      end,
    })
    directory:add_metric({
      name = "per_fault",
      category = "app",
      events = "queued,faults",
      value = function(counts)
        return counts.queued / counts.faults
      end,
    })
    local planned = plan.resolve({ events = "queued", metrics = "app" })
    assert.equal("queued faults", names(planned.columns))
    assert.same({ 40, "absolute" }, { planned.columns[1].read(), planned.columns[1].class })
    assert.equal(8, planned.metrics[1].value({ queued = 40, faults = 5 }))
    assert.equal("queued faults", names(plan.resolve({ events = "app" }).columns))
    level = "four"
    support.raises("usage", "a number or nil", planned.columns[1].read)
  end)

  it("reads a process's memory and I/O", function()
    local scope = { pids = { uv.os_getpid() } }
    local written, resident = unpack(plan.resolve({ events = "io.write_bytes,memory.rss" }).columns)
    local path, before = support.scratch() .. "/file", written.read(scope)
    support.write(path, ("x"):rep(12345))
    assert.equal(12345, written.read(scope) - before)
    assert.near(uv.resident_set_memory(), resident.read(scope), 2 ^ 21)
    assert.is_nil(resident.read({}))
  end)

  it("reads pressure and frequency", function()
    machines.enter({
      files = {
        ["proc/pressure/io"] = "some avg10=0.00 total=7\nfull avg10=0.00 total=5",
        ["sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq"] = "1000000",
        ["sys/devices/system/cpu/cpu3/cpufreq/scaling_cur_freq"] = "3000000",
      },
    })
    local columns = plan.resolve({ events = "pressure.io_some,pressure.io_full,cpu.frequency" }).columns
    assert.same({ 7000, 5000, 2e9 }, { columns[1].read(), columns[2].read(), columns[3].read() })
  end)
end)

describe("device metrics", function()
  after_each(machines.leave)

  -- The metric's value over two seconds, when an event with this config counts `by_config[config]`.
  local function value(name, by_config)
    local planned, row = plan.resolve({ metrics = name }), { dur = 2e9 }
    for _, column in ipairs(planned.columns) do
      local event = require("kperf.native.events").parse(column.spec)
      row[column.name] = by_config[event[1].config] * #event * event.scale
    end
    return planned.metrics[1].value(row), planned
  end

  it("give Intel's memory bandwidth, in all and by channel", function()
    local machine = machines.intel(0x6a)
    for i = 0, 1 do
      local pmu = machines.intel_pmu(20 + i)
      pmu.cpumask, pmu.events =
        "0", { cas_count_read = "event=4,umask=0xf", cas_count_write = "event=4,umask=0x30" }
      pmu.events["cas_count_read.scale"] = "6.103515625e-5"
      machine.pmus["uncore_imc_" .. i] = pmu
    end
    machines.enter(machine)
    assert.equal(2 * 1000 * 64 / 2, (value("memory_read_bandwidth", { [0xf04] = 1000 })))
    assert.equal(1000 * 64 / 2, (value("memory_read_bandwidth@uncore_imc_1", { [0xf04] = 1000 })))
    assert.equal(2, #plan.resolve({ metrics = "memory_write_bandwidth@*" }).metrics)
    assert.equal(2, #plan.resolve({ events = "cpu:memory_bytes" }).columns)
  end)

  it("give Kunpeng's, from the published codes", function()
    local machine = machines.arm("0x48", "0xd01")
    for i, kind in ipairs({ "ddrc", "l3c", "hha" }) do
      local events = {}
      local text = support.read(support.data(("pmu/linux/hip08/uncore-%s.json"):format(kind)))
      for _, event in ipairs(require("cjson").decode(text)) do
        events[event.EventName] = "config=" .. (event.EventCode or event.ConfigCode)
      end
      machine.pmus[("hisi_sccl1_%s0"):format(kind)] = { type = 20 + i, cpumask = "0", events = events }
      machine.pmus[("hisi_sccl3_%s1"):format(kind)] = { type = 30 + i, cpumask = "2", events = events }
    end
    machines.enter(machine)
    assert.equal(2 * 32 * 100 / 2, (value("memory_read_bandwidth", { 100 })))
    assert.equal(32 * 100 / 2, (value("memory_write_bandwidth@hisi_sccl3_ddrc1", { [0] = 100 })))
    assert.equal(0.25, (value("l3_cluster_miss_ratio", { [0] = 60, 40, 50, 25 })))
    assert.equal(0.1, (value("cross_socket_ratio", { [0] = 100, 10, 30 })))
    assert.equal(0.3, (value("cross_node_ratio", { [0] = 100, 10, 30 })))
    support.raises("not_found", "no metric", plan.resolve, { metrics = "l3_latency" })
  end)

  it("filter PCIe traffic by port and by function", function()
    local machine = machines.arm("0x48", "0xd02")
    local format = { port = "config2:0-15", bdf = "config2:16-31" }
    machine.pmus.hisi_pcie0_core1 =
      { type = 20, cpumask = "0", bus = "0x40", bdf_min = "0x4000", bdf_max = "0x4038", format = format }
    machine.files["sys/bus/pci/devices/0000:40:04.0/class"] = ""
    machine.files["sys/bus/pci/devices/0000:40:08.0/class"] = ""
    local root = machines.enter(machine)
    local endpoint = "../../../devices/pci0000:40/0000:40:04.0/0000:41:00.1"
    assert(uv.fs_symlink(endpoint, root .. "/sys/bus/pci/devices/0000:41:00.1"))

    local bandwidth, planned = value("pcie_rx_write_bandwidth@0000:41:00.1", { [0x104] = 50 })
    assert.same({ 100, "hisi_pcie0_core1/config=0x104,bdf=0x4101/" }, { bandwidth, planned.columns[1].spec })
    local latency, ports = value("pcie_rx_read_latency@*", { [0x210] = 900, [0x10210] = 3 })
    assert.same({ 300, "pcie_rx_read_latency@0000:40:04.0" }, { latency, names(ports.metrics) })
    assert.equal(
      "hisi_pcie0_core1/config=0x210,port=0x100/ hisi_pcie0_core1/config=0x10210,port=0x100/",
      names(ports.groups[1])
    )
  end)
end)
