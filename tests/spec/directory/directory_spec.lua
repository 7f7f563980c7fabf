local kperf = require("kperf")
local machines = require("support.machines")
local support = require("support")

local function zero()
  return 0
end

describe("the directory", function()
  after_each(machines.leave)

  it("has each tracepoint that has an id, with that id", function()
    local directory = "sys/kernel/tracing/events/"
    local files = { ["a/in/id"] = 1, ["b/out/id"] = 2345, ["b/bare/format"] = "", ["kperf_lua/own/id"] = 3 }
    local machine = { files = { [directory .. "enable"] = 0, [directory .. "a/enable"] = 0 } }
    for path, text in pairs(files) do
      machine.files[directory .. path] = text
    end
    machines.enter(machine)
    local ids = {}
    for row in kperf.directory():counters():where({ category = "tracepoint" }):rows() do
      ids[row.name] = row.config
    end
    assert.same({ ["a:in"] = 1, ["b:out"] = 2345 }, ids)
  end)

  it("describes this machine #guest", function()
    local directory = kperf.directory()
    assert.equal(directory, kperf.directory())
    local clock = directory:counter("Task-Clock")
    assert.same(
      { 1, 1, "ns", "software", true },
      { clock.type, clock.config, clock.unit, clock.device, clock.available }
    )
    assert.equal(directory:device("software").cores, clock.last_uid - clock.uid + 1)
    assert.equal("task-clock", directory:counter(clock.last_uid).name)
    assert.equal(directory:counter("cycles").available, directory:metric("ipc").available)
    assert.is_true(not support.in_guest or directory:metric("ipc").available)
    assert.is_true(not support.is_root or directory:counter("sched:sched_switch").type == 2)
  end)

  it("gives Tables, in which no uid occurs twice", function()
    machines.enter(machines.CPUS["neoverse-v2"])
    local directory, seen = kperf.directory(), {}
    for method, lookup in pairs({
      devices = "device",
      categories = "category",
      sets = "set",
      counters = "counter",
      metrics = "metric",
    }) do
      local rows = directory[method](directory)
      assert.is_true(#rows > 0, method)
      for row in rows:rows() do
        assert.is_nil(seen[row.uid])
        seen[row.uid] = true
        assert.equal(row.name, directory[lookup](directory, row.uid).name)
      end
    end
    assert.equal(6, directory:set("armv8_pmuv3_0").count)
  end)

  it("describes another CPU, whose metrics cannot be counted here", function()
    machines.enter(machines.CPUS.skylake)
    local directory = kperf.directory({ cpu = "Neoverse N1" })
    assert.same({ 4, 0x11 }, { directory:counter("cpu_cycles").type, directory:counter("cpu_cycles").config })
    assert.equal(2, directory:metric("ipc").value({ inst_retired = 6, cpu_cycles = 3 }))
    assert.is_false(directory:metric("ipc").available)
    assert.is_true(kperf.directory():metric("ipc").available)
    support.raises("not_found", 'did you mean "skylake"', kperf.directory, { cpu = "skylke" })
  end)

  it("takes cores of different kinds for an unknown CPU", function()
    machines.enter({
      cpuinfo = machines.arm_cpuinfo("0x41", "0xd05") .. machines.arm_cpuinfo("0x41", "0xd0c"),
    })
    assert.equal("generic", kperf.directory().cpu)
  end)

  it("gives a counter a uid for each core, and nothing for a failed look-up", function()
    local directory = kperf.directory({ cpu = "zen4" })
    directory:add_category("gpu")
    local device, set =
      directory:add_device({ name = "card", cores = 4 }), directory:add_set({ name = "bank", count = 2 })
    local counter = directory:add_counter({
      name = "busy",
      category = "gpu",
      device = device.uid,
      set = "bank",
      read = zero,
    })
    assert.same({ set.uid + 1, set.uid + 4, "card" }, { counter.uid, counter.last_uid, counter.device })
    assert.equal("busy", directory:counter(counter.uid + 2).name)
    assert.same({ "busy" }, directory:category("gpu").counters)
    for _, key in ipairs({ "nothing", device.uid, -1, 0 / 0, {} }) do
      assert.is_nil(directory:counter(key))
    end
    directory:counter("busy").name = "changed"
    assert.equal("busy", directory:counter("gpu:busy").name)
  end)

  it("refuses bad registrations, and spends no uid on them", function()
    local directory = kperf.directory({ cpu = "zen4" })
    directory:add_category("app")
    directory:add_device("card")
    directory:add_set("bank")
    local last = directory:add_counter({ name = "hits", category = "app", read = zero }).uid
    local function counter(options)
      options.name, options.category, options.read = options.name or "new", options.category or "app", zero
      return options
    end
    for _, case in ipairs({
      { "add_category", "", "must be a name" },
      { "add_category", "two words", "must be a name" },
      { "add_category", "APP", "already a category" },
      { "add_device", "card", "already a device" },
      { "add_set", "bank", "already a set" },
      { "add_counter", counter({ name = "a,b" }), "must be a name" },
      { "add_counter", counter({ name = "hits" }), "already has a counter" },
      { "add_counter", counter({ multiplier = 0 }), "other than 0" },
      { "add_counter", counter({ class = "level" }), "one of" },
      { "add_counter", { name = "new", category = "app" }, 'needs the option "read"' },
      { "add_counter", counter({ category = "ap" }), 'did you mean "app"', "not_found" },
      { "add_counter", counter({ device = "crad" }), "unknown device", "not_found" },
      { "add_counter", counter({ set = 1 }), "unknown set", "not_found" },
      { "add_metric", { name = "ipc", events = "cs", value = zero }, "already a metric" },
      {
        "add_metric",
        { name = "new", events = "cs", value = zero, category = "no" },
        "unknown category",
        "not_found",
      },
    }) do
      support.raises(case[4] or "usage", case[3], directory[case[1]], directory, case[2])
    end
    assert.equal(last + 1, directory:add_category("other").uid)
    assert.equal(last + 2, directory:add_counter(counter({ name = "hits", category = "other" })).uid)
  end)

  it("loads a vendor's file for this machine, and keeps what scripts added", function()
    machines.enter(machines.arm("0x41", "0xfff"))
    kperf.directory():add_metric({ name = "mine", events = "cs", value = zero })
    local text = [[{ "events": { "A": { "code": "0x21" }, "B": { "code": "0x8" } },
      "metrics": { "ipc": { "formula": "100 * A / B", "units": "percent of B" } } }]]
    local directory =
      kperf.directory({ load = support.write(support.scratch() .. "/cpu.json", "\239\187\191" .. text) })
    assert.equal(0.25, directory:metric("ipc").value({ a = 1, b = 4 }))
    assert.equal("mine", directory:metric("mine").name)
    assert.equal("r21", require("kperf.internal.directory.plan").resolve({ metrics = "ipc" }).columns[1].spec)
  end)

  it("lists an event as the latest file encodes it, under the same uid", function()
    machines.enter(machines.arm("0x41", "0xfff"))
    local function load(code)
      local text = ('{ "events": { "A": { "code": "%s" } }, "metrics": {} }'):format(code)
      return kperf.directory({ load = support.write(support.scratch() .. "/cpu.json", text) }):counter("a")
    end
    local first, second = load("0x21"), load("0x22")
    assert.same({ 0x21, 0x22, first.uid }, { first.config, second.config, second.uid })
  end)

  it("loads a formula that is twice as long as Intel's longest", function()
    local formula = ("( " .. ("( 1 ) + "):rep(99) .. "( 1 ) ) + "):rep(80) .. "0"
    local text = ('{ "events": {}, "metrics": { "m": { "formula": "%s", "units": "" } } }'):format(formula)
    local path = support.write(support.scratch() .. "/cpu.json", text)
    assert.equal(8000, kperf.directory({ cpu = "generic", load = path }):metric("m").value({}))
  end)

  it("says what is wrong with a file that it cannot load", function()
    local path = support.scratch() .. "/cpu.json"
    support.raises("not_found", "cannot read", kperf.directory, { load = path })
    for text, message in pairs({
      ["{"] = "is not JSON",
      ["[]"] = "neither Arm's",
      ['{ "Events": [1] }'] = "a field is amiss",
      ['{ "events": {}, "metrics": { "m": { "formula": "os.exit()" } } }'] = "the formula",
      ['{ "events": {}, "metrics": { "m": { "formula": "' .. ("("):rep(999) .. '" } } }'] = "too deeply",
      ['{ "events": {}, "metrics": { "m": { "formula": "' .. ("1+"):rep(4000) .. '1" } } }'] = "is too long",
      ['{ "events": {}, "metrics": { "m": { "formula": "' .. ("-"):rep(40000) .. '1" } } }'] = "too deeply",
      ['{ "events": {}, "metrics": { "m": { "formula": "' .. ("["):rep(1e6) .. '" } } }'] = "is too long",
    }) do
      support.raises(
        "format",
        message,
        kperf.directory,
        { cpu = "generic", load = support.write(path, text) }
      )
    end
  end)
end)
