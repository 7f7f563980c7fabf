local counting = require("support.counting")
local kperf = require("kperf")
local support = require("support")

for _, backend in ipairs({ "perf", "bpf" }) do
  describe("a source of counts on " .. backend, function()
    local kept, program

    lazy_setup(function()
      kept = counting.keep_tracepoint()
    end)
    lazy_teardown(function()
      return kept and kept:close()
    end)
    after_each(function()
      program = program and program.close()
    end)

    local function open(options)
      counting.need_root()
      program = program or counting.stepper()
      options.backend = backend
      return counting.open(kperf.target({ pid = program.pid }), options)
    end

    it("gives the change since the last take", function()
      local source = open({})
      program.step(10)
      assert.equal(10, source:peek()[1].calls)
      program.step(5)
      assert.equal(15, source:peek()[1].calls)
      assert.equal(15, source:read()[1].calls)
      assert.equal(0, source:read()[1].calls)
      program.step(7)
      source:reset()
      program.step(3)
      source:stop()
      program.step(100)
      assert.equal(3, source:read()[1].calls)
      assert.equal(0, #source:read())
    end)

    it("counts neither calls nor time while paused", function()
      local source = open({ paused = true })
      program.step(1000)
      local began = kperf.now()
      source:start()
      program.step(20)
      source:pause()
      local span = kperf.now() - began
      program.step(1000)
      began = kperf.now()
      source:start()
      program.step(2)
      local row = source:read()[1]
      assert.equal(22, row.calls)
      assert.is_true(row.dur > 0 and row.dur <= span + kperf.now() - began)
    end)

    it("makes no intervals while paused", function()
      local source = open({ every = "1ms" })
      program.step(20)
      assert.equal(20, source:pause():read():sum("calls"))
      program.step(1000)
      assert.equal(0, #source:read())
      source:start()
      program.step(2)
      assert.equal(2, source:stop():read():sum("calls"))
    end)

    it("runs beside another on the same target", function()
      local first = open({ per = "thread" })
      program.step(10)
      local second = open({ per = "thread" })
      program.step(5)
      assert.equal(15, first:stop():collect():sum("calls"))
      program.step(1)
      assert.equal(6, second:stop():collect():sum("calls"))
    end)

    it("can be paused and started before its command runs", function()
      counting.need_root()
      local process = kperf.launch({ counting.program, "family", 0, 0, stdout = false })
      local paused = counting.open(process, { backend = backend }):pause()
      local started = counting.open(process, { backend = backend, paused = true }):start()
      assert.equal(0, paused:collect()[1].calls)
      assert.equal(777, started:collect()[1].calls)
    end)

    it("starts at the exec of a launched command", function()
      counting.need_root()
      local events = { entered = "syscalls:sys_enter_execve", left = "syscalls:sys_exit_execve" }
      local row = counting.run({ "family", 0, 0 }, { backend = backend, events = events })[1]
      assert.same({ 0, 1 }, { row.entered, row.left })
    end)

    it("does not count the time that its command was held", function()
      counting.need_root()
      local process = kperf.launch({ "true" })
      local source = counting.open(process, { backend = backend, every = "1ms" })
      local opened = kperf.now()
      assert.equal(0, #source:peek())
      assert.is_true(source:collect()[1].time > opened)
    end)

    it("keeps its intervals on time while Lua is busy", function()
      local source = open({ every = "2ms" })
      local began = kperf.now()
      repeat
        local busy = kperf.now() - began < 200e6
      until not busy
      local rows = source:stop():collect()
      local ticks = math.floor(rows:sum("dur") / 2e6)
      assert.is_true(math.abs(#rows + source:stats().skipped - ticks) <= 2 + rows[#rows].dur / 2e6)
      assert.is_true(#rows > 10)
    end)

    it("lengthens an interval rather than lose counts when its memory is full", function()
      local source = open({ every = "1ms", memory = 1 })
      local began = kperf.now()
      repeat
        local busy = kperf.now() - began < 30e6
      until not busy
      program.step(50)
      assert.equal(50, source:stop():collect():sum("calls"))
      assert.is_true(source:stats().skipped > 0)
    end)

    it("gives back its descriptors", function()
      open({ every = "1ms", per = "thread" }):close()
      local target = kperf.target({ pid = program.pid })
      local before = #support.list("/proc/self/fd")
      counting.open(target, { backend = backend, every = "1ms", per = "thread" }):close()
      assert.is_true(#support.list("/proc/self/fd") <= before)
    end)
  end)
end

describe("the BPF backend", function()
  it("counts the same when libbpf does the loading, as before Linux 5.17 #guest", function()
    counting.need_root()
    local stat = { "stat", "--csv", "--backend", "bpf", "-e", counting.CALL }
    local command =
      support.prefixed(stat, { "--", counting.program, "family", 1, 0, env = { KPERF_BPF_LOG = 1 } })
    assert.matches("\n2777,", support.kperf(command).stdout)
  end)
end)

describe("the default backend", function()
  it("counts four events on 1,000 threads with under 100 descriptors", function()
    counting.need_root()
    support.skip_unless(#counting.cpus() <= 16, "it takes four for each CPU")
    local child = counting.spawn({ "idle", 1000 })
    local before = #support.list("/proc/self/fd")
    local source =
      counting.open(kperf.target({ pid = child.pid }), { events = "task-clock,cs,migrations,faults" })
    assert.equal("bpf", source:stats().backend)
    assert.is_true(#support.list("/proc/self/fd") - before < 100)
    source:close()
    child:close()
  end)

  it("is perf for a command's totals", function()
    local _, _, _, source = counting.run({ "family", 0, 0 }, { events = "task-clock" })
    assert.equal("perf", source:stats().backend)
  end)
end)
