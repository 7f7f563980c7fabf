local kperf = require("kperf")
local support = require("support")
local waits = require("support.waits")

local PROGRAM = support.workload("waits")

local function is_in(pid, wchan)
  return function()
    return support.read(("/proc/%d/wchan"):format(pid)):find(wchan)
  end
end

describe("waits", function()
  it("are a row each, with state, whole stack and timer #guest", function()
    local rows, stats, pid = waits.trace("offcpu", { stack = true }, { PROGRAM, "naps", "20" })
    assert.equal(0, stats.lost)
    local naps = waits.under(rows:where({ state = "sleeping" }), "short_naps")
    assert.equal(20, #naps)
    assert.equal(20, #waits.under(naps, "main"))
    for nap in naps:rows() do
      assert.same(
        { pid, pid, "waits", "[timer]", false },
        { nap.pid, nap.tid, nap.comm, nap.waker_comm, nap.unfinished }
      )
      assert.is_nil(nap.waker_tid)
      assert.equal(nap.dur, nap.blocked + nap.runqueue)
    end
    assert.is_true(naps:group({}, { typical = "median(blocked)" })[1].typical > 1.5e6)
  end)

  it("below min_dur make no row", function()
    local rows = waits.trace("offcpu", { stack = true, min_dur = "250ms" }, { PROGRAM, "naps", "20" })
    assert.equal(1, #waits.under(rows:where({ state = "sleeping" }), "long_nap"))
    assert.equal(0, #rows:where({ dur = { max = "249ms" } }))
  end)

  it("that the end cuts off are parted as far as that", function()
    local source, process = waits.start("offcpu", {}, { "sleep", "1000" })
    process:start()
    support.wait_until(is_in(process.pid, "nanosleep"), "it to sleep")
    local last = source:collect("10ms"):tail(1)[1]
    process:close()
    assert.same({ true, last.dur, 0 }, { last.unfinished, last.blocked, last.runqueue })
  end)

  it("have the kernel's frames on request", function()
    local rows = waits.trace("offcpu", { kernel_stack = true }, { PROGRAM, "naps", "0" })
    assert.equal(1, #waits.under(waits.under(rows:where({ state = "sleeping" }), "do_nanosleep"), "long_nap"))
    local contradictory = { target = kperf.target({ self = true }), kernel_stack = true, stack = false }
    support.raises("usage", "no effect with stack = false", kperf.trace.offcpu, contradictory)
  end)

  for _, channel in ipairs({ "socket", "tcp" }) do
    it(("name the thread that woke them over %s"):format(channel), function()
      local rows, _, pid = waits.trace("offcpu", { stack = true }, { PROGRAM, channel, "10" })
      local reads = waits.under(rows:where({ state = "sleeping" }), "take_bytes")
      assert.equal(10, #reads)
      assert.is_true(#reads:where({ waker_pid = pid, waker_tid = pid, waker_comm = "waits" }) >= 9)
    end)
  end

  it("for a CPU agree with the kernel's own accounts #guest", function()
    local rows, stats, _, printed = waits.trace("offcpu", {}, { PROGRAM, "compete", "100" })
    assert.equal(0, stats.lost)
    local threads = 0
    for tid, switches, delay in printed:gmatch("(%d+) (%d+) %d+ (%d+)") do
      local own = rows:where({ tid = tonumber(tid) })
      -- One more for its birth, and it may have waited again after it looked.
      assert.near(switches + 2, #own, 2)
      assert.near(1, own:sum("runqueue") / delay, 0.25)
      assert.is_true(own:sum("blocked") < own:sum("runqueue") / 4)
      threads = threads + 1
    end
    assert.equal(2, threads)
  end)

  it("that began before the trace are seen, and one that hangs is unfinished #guest", function()
    waits.need_root()
    local fifo = support.scratch() .. "/fifo"
    support.output({ "mkfifo", fifo })
    local input = assert(io.open(fifo, "r+"))
    local child = support.spawn({ PROGRAM, "hang", stdin = fifo })
    finally(function()
      child:close()
      input:close()
    end)
    support.wait_until(is_in(child.pid, "pipe_read"), "it to read")
    local before = kperf.now()
    local source = kperf.trace.offcpu({ target = kperf.target({ pid = child.pid }), stack = true })
    kperf.sleep("20ms")
    input:write("x")
    input:flush()
    support.wait_until(is_in(child.pid, "sys_[pr]"), "it to hang")
    local rows = source:stop():collect():where({ state = "sleeping" })
    assert.same({ false, true }, waits.values(rows, "unfinished"))
    assert.is_true(rows[1].time >= before and rows[1].dur >= 20e6)
    assert.equal(1, #waits.under(rows:head(1), "await_input"))
    assert.equal(1, #waits.under(waits.under(rows:tail(1), "hang"), "main"))
    assert.equal(0, source:stats().lost)
  end)
end)

describe("each of a busy thread's switches", function()
  local VOLLEY = { PROGRAM, "volley", "20000" }

  local function assert_all_counted(stats, printed)
    -- It switches a few times before the trace begins, and after it has looked.
    assert.near(tonumber(printed:match("%d+")), stats.rows + stats.lost, 40)
  end

  it("is a row", function()
    local _, stats, _, printed = waits.trace("offcpu", {}, VOLLEY)
    assert_all_counted(stats, printed)
    assert.equal(0, stats.lost)
  end)

  it("is a row, or counted as lost", function()
    local source, process, printed = waits.start("offcpu", { ring = "4KiB", memory = "4KiB" }, VOLLEY)
    -- A collector on the threads' own CPU keeps up with any ring. Only a busy script makes loss certain.
    process:start()
    local deadline = kperf.now() + 60e9
    while not printed():find("%d") and kperf.now() < deadline do
      require("luv").sleep(10)
    end
    source:collect()
    assert_all_counted(source:stats(), printed())
    assert.is_true(source:stats().lost > 30000)
  end)
end)

describe("a wall-clock profile", function()
  it("adds up to the time that passed, on and off the CPU", function()
    waits.need_root()
    local process = kperf.launch({ PROGRAM, "mixed", "200" })
    local rows = require("kperf.wall_clock").open({ target = process }):collect()
    assert.near(200e6, waits.under(rows:where({ state = "running" }), "burn"):sum("dur"), 60e6)
    assert.near(300e6, waits.under(rows:where({ state = "sleeping" }), "long_nap"):sum("dur"), 100e6)
    local last = rows[#rows]
    assert.near(1, rows:sum("dur") / (last.time + last.dur - rows[1].time), 0.15)
  end)

  it("is printed and saved by profile --wall, and replayed", function()
    waits.need_root()
    local directory = support.scratch()
    local folded, db = directory .. "/wall.folded", directory .. "/wall.db"
    local live = support.output({
      support.binary,
      "profile",
      "--wall",
      "-o",
      folded,
      "-o",
      db,
      "--",
      PROGRAM,
      "mixed",
      "50",
    })
    assert.matches("clock_nanosleep[^\n]* sleeping", live)
    assert.matches("burn[^\n]* running", live)
    local asleep = 0
    for weight in support.read(folded):gmatch("main;long_nap;[^\n]* (%d+)\n") do
      asleep = asleep + weight
    end
    assert.is_true(asleep > 250e6)
    assert.equal(live, support.output({ support.binary, "profile", "--wall", "-i", db }))
  end)

  it("refuses another event", function()
    local result = support.kperf({ "profile", "--wall", "-e", "page-faults", "--", "true" })
    assert.matches("%-%-wall", result.stderr)
    assert.not_equal(0, result.status)
  end)
end)
