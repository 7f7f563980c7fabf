local kperf = require("kperf")
local spe = require("support.spe")
local support = require("support")

local LOAD_LOOP = { op = "load", func = "hot_load", data_symbol = "loaded" }

local function capture(options, ...)
  options.target = kperf.launch(spe.phases(...))
  local source = kperf.spe(options)
  return source:collect(), source:stats(), options.target
end

-- The rows from the first of a function's to its last, so without those of start-up.
local function span_of(rows, func)
  local own = rows:where({ func = func })
  return rows:where({ time = { min = own[1].time, max = own[#own].time } })
end

local function assert_load_loop(rows, least)
  assert.is_true(#rows >= least, #rows .. " rows")
  local share = spe.share(rows, LOAD_LOOP)
  assert.is_true(share >= 0.98, share)
end

local function wait_for_rows(source, count)
  local start = source:stats().rows
  support.wait_until(function()
    return source:stats().rows >= start + count
  end, "SPE records")
end

describe("live SPE #guest", function()
  teardown(spe.unplug)

  it("has a stand-in that perf accepts", function()
    spe.plug()
    local path = support.scratch() .. "/perf.data"
    local record = { "record", "-N", "-o", path, "-e", "arm_spe_0/load_filter=1/u", "--" }
    spe.perf(support.prefixed(record, spe.phases("load:60")))
    local report = spe.perf({ "report", "-i", path, "--stdio", "--itrace=i1i", "-s", "symbol" })
    assert.is_true(tonumber(report:match("([%d.]+)%%%s+%[%.%] hot_load")) > 95, report)
  end)

  it(
    "has a stand-in that fails an unprivileged fork under an inherited pa_enable, as the driver does",
    function()
      spe.plug()
      local path = support.scratch() .. "/perf.data"
      local record = { "record", "-N", "-o", path, "-e", "arm_spe_0/pa_enable=1/u", "--" }
      local forking = support.unprivileged({ "bash", "-c", "exec 2>&1; trap 'exit 0' EXIT; (true); true" })
      assert.matches("fork: Permission denied", spe.perf(support.prefixed(record, forking)))
    end
  )

  it("puts a load loop's records in its function and array, as the buffer wraps", function()
    spe.plug()
    local before = kperf.now()
    local options = { event = "arm_spe/load_filter=1,period=20480/u", ring = "16KiB" }
    local rows, stats, process = capture(options, "load:100")
    assert_load_loop(rows, 1200)
    assert.same({ 0, 0, 0 }, { stats.lost, stats.damaged, stats.threadless })
    assert.same({ "20480", "0x414fd0c1" }, { stats.period, stats.midr })
    assert.equal(
      1,
      spe.share(rows, { pid = process.pid, tid = process.pid, comm = "memory_phases", cpu = 0 })
    )
    assert.equal(1, spe.share(rows, { time = { min = before, max = kperf.now() } }))

    local loop = rows:where(LOAD_LOOP)
    for row in loop:rows() do
      local from_dram = row.addr / 64 % 8 == 0
      assert.same(
        { from_dram and "dram" or "l1", from_dram and 200 or 4, from_dram, row.addr % 4096 < 64 },
        { row.source, row.latency, row.l1d_miss, row.tlb_miss }
      )
    end
  end)

  it("goes on after truncation, and counts it and collisions", function()
    spe.plug({ cut_every = 200, collide_every = 77 })
    local rows, stats = capture({ event = "arm_spe:u", loads = true, period = 20480 }, "load:100")
    assert_load_loop(rows, 1000)
    assert.is_true(stats.truncations >= 5 and stats.collisions >= 5)
    assert.same({ stats.truncations, stats.truncations, 0 }, { stats.lost, stats.unfinished, stats.damaged })
  end)

  it("does not say that there were no collisions, since the driver seldom looks", function()
    spe.plug({ collide_every = 77 })
    local rows, stats = capture({ event = "arm_spe:u", loads = true, period = 20480 }, "load:20")
    assert.is_true(#rows > 77)
    assert.is_nil(stats.collisions)
  end)

  it("lets an unprivileged target fork under `physical`, and gives its rows alone", function()
    spe.plug()
    local neighbour = kperf.launch(spe.phases("store:100000")):start()
    local shell = { "bash", "-c", "$0 load:20 && $0 share:20 && exit 7", support.public(spe.phases()[1]) }
    local process = kperf.launch(support.unprivileged(shell))
    local rows = kperf.spe({ target = process, physical = true, event = "arm_spe/period=200000/u" }):collect()
    neighbour:close()
    assert.equal(7, process:wait())
    local loads = rows:where(LOAD_LOOP)
    assert.equal(loads[1].addr % 2 ^ 32, loads[1].phys_addr)
    assert.equal(2, #rows:where({ func = "hot_update" }):group({ "tid" }))
    assert.equal(0, #rows:where({ pid = { neighbour.pid, require("luv").os_getpid() } }))
  end)

  it("starts again once a buffer that was full has been emptied", function()
    spe.plug()
    local script = [[
      local source = kperf.spe({ event = "arm_spe:u", loads = true, period = 20480, ring = "8KiB" })
      local rows = source:collect()
      print(#rows, #rows:where({ func = "hot_load", data_symbol = "loaded" }), source:stats().truncations)]]
    -- The command stops the host, whose buffer then fills.
    local shell =
      'host=$(cut -d" " -f4 /proc/$PPID/stat); kill -STOP $host; $0 load:30; kill -CONT $host; $0 load:200'
    local result = support.kperf({ "-e", script, "--", "bash", "-c", shell, spe.phases()[1] })
    local all, in_loop, truncations = result.stdout:match("(%d+)%s+(%d+)%s+(%d+)")
    assert.is_true(tonumber(truncations) > 0 and tonumber(all) > 2000, result.stdout .. result.stderr)
    assert.is_true(in_loop / all >= 0.98, result.stdout)
    assert.matches("a buffer was full", result.stderr)
  end)

  it("gives the latest records of a snapshot, and none twice", function()
    spe.plug()
    local options = { event = "arm_spe:u", loads = true, period = 20480, ring = "16KiB", snapshot = true }
    local rows, stats = capture(options, "heap:30", "load:60")
    assert_load_loop(rows, 250)
    assert.same({ true, 0, 0 }, { #rows <= 256, stats.lost, stats.damaged })

    options.target = kperf.launch(spe.phases("load:100000"))
    local source = kperf.spe(options)
    wait_for_rows(source, 600)
    rows = source:collect("0s")
    options.target:close()
    assert.equal(#rows, #rows:group({ "time" }))
  end)

  it("filters by kind and latency", function()
    spe.plug()
    local function kinds(options)
      options.period = 20480
      local found = {}
      for row in capture(options, "load:10", "store:10"):group({ "op" }):sort("op"):rows() do
        table.insert(found, row.op)
      end
      return table.concat(found, " ")
    end
    assert.equal("branch load other store", kinds({}))
    assert.equal("branch store", kinds({ loads = false }))
    assert.equal("load store", kinds({ loads = true, event = "arm_spe_0/store_filter=1/" }))
    local slow = capture({ min_latency = 100, physical = true, period = 20480 }, "load:30")
    assert.equal(1, spe.share(slow, { source = "dram", latency = 200 }))
    assert.equal(slow[1].addr % 2 ^ 32, slow[1].phys_addr)
  end)

  it("sets a term that lies past config2, and fills only the columns asked for", function()
    spe.plug()
    local format = "/sys/bus/event_source/devices/arm_spe_0/format/inv_event_filter"
    support.skip_unless(support.exists(format), "this kernel has no config3")
    local event = "arm_spe/load_filter=1,inv_event_filter=0x8/u"
    local rows = capture({ event = event, columns = { "source", "func" } }, "load:30")
    assert.same({ "time", "ip", "source" }, rows:names())
    assert.equal(1, spe.share(rows, { source = "l1" }))
  end)

  it("follows a process that has threads already, and refuses a second source on it", function()
    spe.plug()
    local process = kperf.launch(spe.phases("share:100000")):start()
    support.wait_until(function()
      return #support.list(("/proc/%d/task"):format(process.pid)) == 2
    end, "the second thread")
    local options = { target = kperf.target({ pid = process.pid }), event = "arm_spe:u", stores = true }
    local source = kperf.spe(options)
    support.raises("system", "in use", kperf.spe, options)
    local rows = source:collect("40ms")
    process:close()
    assert.equal(2, #rows:where({ data_symbol = "shared_line" }):group({ "tid", "addr" }))
  end)

  it("names the regions of data, and the kernel's code", function()
    spe.plug()
    local rows = capture({ loads = true, period = 20480 }, "heap:15", "stack:15", "mapped:15", "load:15")
    local regions = {}
    for row in rows:where({ func = "hot_load" }):rows() do
      table.insert(regions, row.data_region ~= regions[#regions] and row.data_region or nil)
    end
    assert.same({ "heap", "stack", "anonymous", "memory_phases" }, regions)
    assert.equal(1, spe.share(rows:where({ el = 1 }), { module = "[kernel]" }))
  end)

  for _, context in ipairs({ 1, 0 }) do
    it(
      ("tells threads apart %s context packets, on the whole machine too"):format(
        context == 1 and "by" or "without"
      ),
      function()
        spe.plug({ context = context })
        local source = kperf.spe({ target = kperf.target({ all = true }), period = 20480 })
        local loader, storer =
          kperf.launch(spe.phases("load:30")):start(), kperf.launch(spe.phases("store:30"))
        storer:wait()
        loader:wait()
        local rows = source:collect("0s")
        assert.equal(1, spe.share(rows:where({ func = "hot_load" }), { pid = loader.pid }))
        assert.equal(1, spe.share(rows:where({ func = "hot_store" }), { pid = storer.pid }))
        assert.is_true(#rows:where({ func = { "hot_load", "hot_store" } }) > 2500)

        local updates = capture({ stores = true, period = 20480 }, "share:30"):where({ func = "hot_update" })
        assert.same({ 2, 2 }, { #updates:group({ "tid" }), #updates:group({ "tid", "addr" }) })
      end
    )
  end

  it("pauses, starts, and reads up to the moment", function()
    spe.plug()
    local process = kperf.launch(spe.phases("load:100000")):start()
    local source = kperf.spe({ target = kperf.target({ pid = process.pid }), period = 20480, paused = true })
    kperf.sleep("10ms")
    assert.equal(0, #source:read())
    local started = kperf.now()
    source:start()
    kperf.sleep("20ms")
    local asked = kperf.now()
    local rows = source:read()
    assert.is_true(rows[1].time > started and rows[1].time < started + 2e6)
    assert.is_true(rows[#rows].time > asked - 2e6)
    source:pause():reset()
    kperf.sleep("10ms")
    assert.equal(0, #source:collect("0s"))
    process:close()
  end)

  it("keeps only the latest records", function()
    spe.plug()
    local rows = capture({ keep = "30ms", loads = true }, "heap:60", "load:60")
    assert_load_loop(span_of(rows, "hot_load"), 80)
    assert.is_true(rows[#rows].time - rows[1].time <= 30e6)
  end)

  it("works without privilege, in user mode", function()
    spe.plug()
    local script =
      'local t = kperf.spe():collect() print(#t:where({ func = "hot_load" }), #t:where({ el = 1 }))'
    local command =
      { support.public(support.binary), "-e", script, "--", support.public(spe.phases()[1]), "load:20" }
    local result = support.run(support.unprivileged(command))
    assert.matches("^%d%d%d\t0\n", result.stdout, result.stderr)
    assert.matches("in the kernel are not sampled", result.stderr)
  end)
end)

describe("live SPE on two kinds of CPU #guest #smp", function()
  teardown(spe.unplug)

  it("reads a thread on another CPU up to the moment, without stopping its events", function()
    spe.plug({ split = 1 })
    local script = [[
      local source = kperf.spe({ event = "arm_spe/period=400000/u" })
      repeat kperf.sleep("50ms") until #source:read():where({ func = "hot_load" }) > 0
      local fresh, unstopped = 0, 0
      for _ = 1, 10 do
        local off = source:stats().time_off
        kperf.sleep("30ms")
        fresh = fresh + math.min(#source:read(), 1)
        unstopped = unstopped + (source:stats().time_off == off and 1 or 0)
      end
      print(fresh, unstopped)]]
    local command = { "taskset", "1", support.binary, "-e", script, "--", "taskset", "2" }
    local result = support.run(support.prefixed(command, spe.phases("load:100000")))
    local fresh, unstopped = result.stdout:match("(%d+)%s+(%d+)")
    -- An emulated CPU may itself be kept waiting for longer than the flush does.
    assert.is_true(tonumber(fresh) >= 8 and tonumber(unstopped) >= 2, result.stdout .. result.stderr)
  end)

  it("merges both PMUs' records in order of time, up to each read", function()
    spe.plug({ split = 1, context = 0 })
    local program = spe.phases()[1]
    local shell = "taskset 1 $0 load:300 & taskset 2 $0 store:300; wait"
    local source = kperf.spe({
      target = kperf.launch({ "bash", "-c", shell, program }),
      event = "arm_spe/period=400000/u",
    })
    local batches, last = {}, 0
    for rows in source:batches("20ms") do
      assert.is_true(#rows == 0 or rows[1].time >= last)
      last = #rows > 0 and rows[#rows].time or last
      table.insert(batches, rows)
    end
    local rows = kperf.concat(batches)
    assert.equal(1, spe.share(rows:where({ func = "hot_load" }), { cpu = 0 }))
    assert.equal(1, spe.share(rows:where({ func = "hot_store" }), { cpu = 1 }))
    assert.equal(2, #rows:where({ func = { "hot_load", "hot_store" } }):group({ "pid" }))
    assert.matches("^0:0x414fd0c1:%d+:1024 1:0x414fd0c1:%d+:1024$", source:stats().midr)
    assert.equal(0, source:stats().threadless)
  end)
end)
