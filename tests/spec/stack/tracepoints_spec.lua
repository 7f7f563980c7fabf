local kperf = require("kperf")
local sampling = require("support.sampling")
local support = require("support")
local uv = require("luv")

local CALLS = support.workload("alternating_calls")
local MAIN = "^_start;[^;]+;[^;]+;main;"

local function sample(event, count, period)
  local source = sampling.open({ CALLS, count }, { event = event, stack = true, period = period })
  return source:collect(), source:stats()
end

local function check_callers(rows)
  for row in rows:rows() do
    local caller = row.offset % 2 == 0 and "even" or "odd"
    assert.matches(MAIN .. caller .. ";call;[%w_]*lseek%d*$", sampling.user_stack(row))
  end
end

describe("the stacks of a tracepoint's samples", function()
  support.skip_rest_unless(support.is_root, "tracepoints need root")
  support.skip_rest_unless(not support.is_root or sampling.kernel_walks(), "walking needs Linux 6.1")

  it("are walked in the kernel, and each is its own sample's #guest", function()
    local rows, stats = sample("syscalls:sys_enter_lseek", 1000)
    assert.same({ "kernel", 1000, 0, 0 }, { stats.unwinder, #rows, stats.lost, stats.truncated })
    check_callers(rows)
  end)

  it("are so too where another source had the tracepoint first, and through pauses", function()
    local event = "syscalls:sys_enter_lseek"
    local earlier, target = sampling.open({ CALLS, 1e9 }, { event = event, paused = true })
    local source = kperf.sample({ target = target, event = event, stack = true })
    earlier:close()
    support.wait_until(function()
      check_callers(source:pause():read())
      check_callers(source:start():read())
      return source:stats().rows > source:stats().dumps + 500
    end, "stacks without a dump")
    source:close()
    target:close()
  end)

  it("are lost, and not another sample's, where the ring had no room", function()
    support.skip_unless(#uv.cpu_info() <= 8, "the ring grows with the CPUs, and would have room")
    local options = { event = "syscalls:sys_enter_lseek", stack = true, ring = "128KiB" }
    support.wait_until(function()
      local source = sampling.open({ CALLS, 200, 50000 }, options)
      local rows, stats = source:collect(), source:stats()
      local whole = rows:where({ stack = { contains = "main" } })
      check_callers(whole)
      assert.equal(#rows, #whole + stats.lost_stacks)
      return stats.lost_stacks > 0
    end, "a run that loses stacks")
  end)

  it("are there for the host too, where the target is the machine #guest", function()
    support.need_guest("sampling the whole machine")
    local source =
      kperf.sample({ target = kperf.target({ all = true }), event = sampling.GETPPID, stack = true })
    uv.os_getppid()
    local own = source:stop():collect():where({ pid = uv.os_getpid() })
    assert.same({ 1, 0 }, { #own, source:stats().lost_stacks })
    assert.matches("getppid$", sampling.user_stack(own[1]))
    assert.is_true(#own[1].stack:frames() > 1)
  end)

  it("are whole however deep, under the kernel's own frames #guest", function()
    local rows, stats = sample("sched:sched_switch", 250)
    local sleeps = rows:where({ stack = { contains = "do_nanosleep" } })
    assert.same({ "kernel", 5, 0 }, { stats.unwinder, #sleeps, stats.lost_stacks })
    for row in sleeps:rows() do
      assert.matches(MAIN .. ("descend;"):rep(200) .. "[^;]*usleep;", sampling.user_stack(row))
      assert.matches("^ [%w_ ]*schedule .*nanosleep", sampling.names(row))
    end
  end)

  it("are there from a command's exec to its exit", function()
    local rows, stats = sample("kmem:kmem_cache_alloc", 1)
    assert.same({ "kernel", 0 }, { stats.unwinder, stats.lost_stacks })
    assert.is_true(#rows:where({ stack = { contains = "load_elf_binary" } }) > 0)
  end)

  it("are dumps where not every firing is sampled", function()
    local rows, stats = sample("syscalls:sys_enter_lseek", 45, 3)
    assert.equal("host", stats.unwinder)
    assert.is_true(#rows >= 10)
    check_callers(rows)
  end)

  it("have Python's functions", function()
    support.skip_unless(support.exists("/usr/bin/python3"), "it needs the distribution's python3")
    local script = "import os\ndef ask(): os.getppid()\nask()"
    local rows = sampling.collect(
      { "/usr/bin/python3", "-c", script },
      { event = sampling.GETPPID, stack = true }
    )
    assert.matches("<module>;.*ask;.*getppid$", sampling.user_stack(rows[1]))
  end)
end)
