local kperf = require("kperf")
local sampling = require("support.sampling")
local support = require("support")
local uv = require("luv")

local SHARES = support.workload("shares")

describe("the verbs of a source", function()
  -- One source for all of them: closing a tracepoint takes the kernel a tenth of a second.
  it("take each row exactly once #guest", function()
    sampling.need_tracepoints()
    local function call(times)
      for _ = 1, times do
        uv.os_getppid()
      end
    end
    local target = kperf.target({ tid = uv.os_getpid() })
    local source = kperf.sample({ target = target, event = sampling.GETPPID, paused = true, name = "calls" })
    assert.same({ "userdata", "calls" }, { type(source), source.name })
    call(1)
    assert.equal(0, #source:read())

    source:start()
    call(2)
    local peeked = source:peek()
    call(3)
    assert.same({ 2, 5, 5, 0 }, { #peeked, #source:peek(), #source:read(), #source:read() })

    call(4)
    source:reset()
    call(5)
    source:pause()
    call(6)
    source:start()
    call(7)
    source:stop()
    call(8)
    support.raises("usage", "final", source.start, source)

    local rest = source:collect()
    assert.equal(12, #rest)
    assert.is_true(rawequal(rest, source:collect()))
    assert.same({ 21, 0 }, { source:stats().rows, source:stats().lost })
    support.raises("usage", "is closed", source.read, source)
    assert.equal("getppid", peeked[2].func:match("getppid"))
    source:close()
    target:close()
  end)

  it("give batches in order of time, and all of the rows #guest #smp", function()
    local source = sampling.open({ SHARES, 150, 3 }, { hz = 5000 })
    local total, batches, last = 0, 0, 0
    for batch in source:batches("20ms") do
      batches, total = batches + 1, total + #batch
      for row in batch:rows() do
        assert.is_true(row.time >= last)
        last = row.time
      end
    end
    assert.is_true(batches > 2)
    assert.equal(source:stats().rows, total)
  end)

  it("collect for a while, and leave the target running", function()
    local source, process = sampling.open({ SHARES, 1e6 })
    local start = kperf.now()
    source:collect("50ms")
    assert.is_true(kperf.now() - start >= 50e6)
    process:kill()
    assert.equal(143, process:wait())
  end)

  it("pause and start a source whose command is still held", function()
    local process = kperf.launch({ SHARES, 20, stdout = false })
    local paused = kperf.sample({ target = process }):pause()
    local started = kperf.sample({ target = process, paused = true }):start()
    assert.equal(0, #paused:collect())
    local rows = started:collect()
    assert.is_true(#rows:where({ func = "sixty" }) > 0)
    assert.equal(0, #rows:where({ module = "kperf-lua" }))
  end)

  it("name what was mapped while they were paused", function()
    local source, process = sampling.open({ "sh", "-c", "exec " .. SHARES .. " 1000000" }, { paused = true })
    support.wait_until(function()
      return support.read(("/proc/%d/maps"):format(process.pid)):find("shares.*libc")
    end)
    source:start()
    assert.truthy(support.wait_until(function()
      return #source:read():where({ func = "sixty" }) > 0
    end))
    process:close()
  end)

  it("give an empty Table for a target that has ended", function()
    local process = kperf.launch({ "true" })
    process:wait()
    local rows = kperf.sample({ target = process, stack = true }):collect()
    assert.same({ 0, 0 }, { #rows, #rows:top("func") })
  end)

  it("keep a program's files open once, however many runs of it are kept", function()
    local kept = { sampling.collect({ SHARES, 1 }, { stack = true }) }
    local before = #support.list("/proc/self/fd")
    for run = 2, 21 do
      kept[run] = sampling.collect({ SHARES, 1 }, { stack = true })
    end
    assert.is_true(#support.list("/proc/self/fd") < before + 15)
    assert.is_true(#kperf.concat(kept):where({ func = "sixty" }) > 20)
  end)

  it("leave no descriptor, mapping or child behind", function()
    local code = [[
      local function census()
        collectgarbage()
        local count = 0
        for _ in kperf.uv.fs_scandir_next, kperf.uv.fs_scandir("/proc/self/fd") do count = count + 1 end
        local maps = io.open("/proc/self/maps")
        local _, rings = maps:read("*a"):gsub("perf_event", "")
        maps:close()
        return count, rings, require("ffi").C.waitpid(-1, nil, 1)
      end
      require("ffi").cdef("int waitpid(int, int *, int);")
      local function round()
        local process = kperf.launch({ "true" })
        pcall(kperf.sample, { target = process, hz = 1e7 })
        local rows = kperf.sample({ target = process, stack = true }):collect()
        local target = kperf.target({ self = true })
        kperf.sample({ target = target }):close()
        target:close()
        process:close()
        return #rows
      end
      round()
      print(census())
      for _ = 1, 10 do round() end
      print(census())
    ]]
    local before, after = support.output({ support.binary, "-e", code }):match("(.*)\n(.*)\n")
    assert.matches("^%d+\t0\t%-1$", before)
    assert.equal(before, after)
  end)
end)

describe("loss", function()
  it("does not happen while a script hogs the loop for 2 s at 20 kHz", function()
    support.skip_unless(support.is_root, "only root may lock a ring for that rate")
    local limit = tonumber(support.read("/proc/sys/kernel/perf_event_max_sample_rate"))
    support.skip_unless(limit >= 20000, "the kernel has lowered its limit on the sample rate")
    local source = sampling.open(
      { SHARES, 1500, env = { PADDING = ("x"):rep(9000) } },
      -- Sanitizers slow the collector, and the default ring does not allow for that.
      { hz = 20000, stack = true, event = "cpu-clock", ring = os.getenv("KPERF_SANITIZED") and "256MiB" }
    )
    kperf.sleep("0s")
    local start = kperf.now()
    repeat
    until kperf.now() - start > 2e9
    local rows = source:collect()
    assert.equal(0, source:stats().lost)
    assert.near(30000, #rows, 6000)
  end)

  for _, backend in ipairs({ "perf", "bpf" }) do
    it(("does not happen when a busy script's dumps outgrow `memory`, with %s"):format(backend), function()
      support.need("node")
      support.skip_unless(backend == "perf" or support.is_root, "only root may load BPF programs")
      -- Each sample takes a dump of 62 KiB, so 450 are more than the memory.
      local script = [[
        function down(n) {
          if (n) return down(n - 1) + 1;
          while (process.cpuUsage().user < 7e5) for (let i = 0; i < 1e6; i++);
          return 0;
        }
        down(1500)
      ]]
      local process = kperf.launch({ "node", "-e", script })
      local source = kperf.sample({
        target = process,
        event = "cpu-clock",
        stack = true,
        backend = backend,
        memory = "24MiB",
      })
      process:start()
      while uv.fs_readlink("/proc/" .. process.pid .. "/exe") do
      end
      local rows = source:collect()
      assert.equal(0, source:stats().lost_to_memory)
      assert.is_true(#rows + source:stats().lost > 450)
    end)
  end

  for name, options in pairs({ ring = "ring = '4KiB'", memory = "memory = '64KiB'" }) do
    it(("for want of %s is counted exactly, and warned of once #guest"):format(name), function()
      sampling.need_tracepoints()
      -- The host is stopped for a small ring to overflow, and only its loop for little memory.
      local code = ([[
        local workload, event, stops = ...
        local line = stops == "ring" and 'kill -STOP $1; "$0" 5000 2; kill -CONT $1' or '"$0" 5000 2'
        local process = kperf.launch({ "bash", "-c", line, workload, kperf.uv.os_getpid() })
        local source = kperf.sample({ target = process, event = event, %s })
        process:start()
        while kperf.uv.kill(process.pid, 0) do end
        source:read()
        local calls = source:stats().rows
        source:collect()
        print(calls, source:stats().lost)
      ]]):format(options)
      local result = support.kperf({ "-e", code, support.workload("getppids"), sampling.GETPPID, name })
      local rows, lost = result.stdout:match("(%d+)\t(%d+)")
      -- The shell makes some calls of its own.
      local shell_calls = #sampling.collect({ "bash", "-c", ":" }, { event = sampling.GETPPID })
      assert.equal(10000 + shell_calls, rows + lost)
      assert.is_true(tonumber(lost) > 1000)
      assert.matches(
        "^kperf%-lua: warning: sample: lost " .. lost .. " of [^\n]*\n  [^\n]*`" .. name .. "`[^\n]*\n$",
        result.stderr
      )
    end)
  end
end)
