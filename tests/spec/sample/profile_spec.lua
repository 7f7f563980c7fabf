local kperf = require("kperf")
local sampling = require("support.sampling")
local support = require("support")

local SHARES = support.workload("shares")

describe("a workload of 60, 30 and 10%", function()
  local REPORT = [[
    for row in kperf.sample({ hz = 2999 }):collect():top("func", 3):rows() do
      print(row.func, row.percent)
    end
  ]]

  local function assert_shares(result)
    assert.equal(0, result.status, result.stderr)
    local found = {}
    for name, percent in result.stdout:gmatch("(%a+)\t(%S+)\n") do
      found[name] = tonumber(percent)
    end
    for name, percent in pairs({ sixty = 60, thirty = 30, ten = 10 }) do
      assert.near(percent, found[name], 3)
    end
  end

  for _, user in ipairs({ "root", "an unprivileged user" }) do
    local function as_user(command)
      if user == "root" then
        support.skip_unless(support.is_root, "not run as root")
        return command
      end
      local paranoid = tonumber(support.read("/proc/sys/kernel/perf_event_paranoid"))
      support.skip_unless(paranoid <= 2, "this kernel gives unprivileged users no perf events")
      command[1] = support.public(command[1])
      return support.unprivileged(command)
    end

    it("is reported so when launched by " .. user, function()
      assert_shares(support.run(as_user({ support.binary, "-e", REPORT, "--", support.public(SHARES), 600 })))
    end)

    it("is reported so when attached to by " .. user, function()
      local workload = support.spawn(as_user({ SHARES, 1000 }))
      workload:expect("ready")
      assert_shares(support.run(as_user({ support.binary, "-e", REPORT, "-p", workload.pid })))
    end)
  end
end)

describe("samples", function()
  it("have the documented columns, in order of time #guest", function()
    local before = kperf.now()
    local source, process = sampling.open({ SHARES, 60, 2 }, { hz = 2000 })
    local rows = source:collect()
    assert.same(
      { "time", "cpu", "pid", "tid", "comm", "event", "period", "ip" },
      { unpack(rows:names(), 1, 8) }
    )
    assert.is_true(#rows > 100)
    local last = before
    for row in rows:rows() do
      assert.is_true(row.time >= last)
      assert.equal(process.pid, row.pid)
      last = row.time
    end
    assert.is_true(last < kperf.now())
    assert.equal(2, #rows:where({ func = "sixty" }):group({ "tid" }))
    assert.equal("ns", rows:unit("time"))
    local hottest = rows:where({ func = "sixty" })[1]
    assert.same({ "shares", "shares" }, { hottest.comm, hottest.module })
    assert.matches("shares%.c$", hottest.file)
  end)

  it("are of cycles where there are any, else of cpu-clock, and say which #guest", function()
    support.need("perf")
    local has_cycles =
      not support.run({ "perf", "stat", "-e", "cycles:u", "true" }).stderr:find("not supported")
    local expected = has_cycles and "cycles" or "cpu-clock"
    local rows = sampling.collect({ SHARES, 20 })
    assert.equal(expected, rows[1].event)
    assert.equal(expected, rows:stats().event)
  end)

  it("of a clock add up to the CPU time used", function()
    local rows = sampling.collect({ SHARES, 113, 2 }, { event = "task-clock", period = "500us" })
    assert.equal(5e5, rows:top("period", 1)[1].period)
    assert.near(226e6, rows:sum("period"), 45e6)
  end)

  it("come once for each `period` events", function()
    local function faults(period)
      local options = { event = "page-faults", period = period }
      local rows = sampling.collect({ support.workload("touch_pages"), 3000, cpus = 0 }, options)
      return #rows:where({ func = "touch" })
    end
    assert.equal(3000, faults(1))
    assert.equal(300, faults(10))
  end)

  it("have frame-pointer stacks, with the kernel's on top #guest", function()
    sampling.need_tracepoints()
    local rows = sampling.collect({ SHARES, 200 }, { stack = "fp", hz = 4000, event = "cpu-clock" })
    assert.matches(" sixty work main ", sampling.names(rows:where({ func = "sixty" })[5]), 1, true)

    local switches = sampling.collect({ "sleep", "0.01" }, { stack = "fp", event = "sched:sched_switch" })
    local switch = switches:where(function(row)
      return sampling.names(row):find("nanosleep")
    end)[1]
    local frames = switch.stack:frames()
    assert.is_true(frames[1].kernel)
    assert.is_false(frames[#frames].kernel)
    assert.matches("schedule", sampling.names(switch))
  end)

  it("of a tracepoint have its fields by name #guest", function()
    sampling.need_tracepoints()
    local writes = sampling.collect({ "sh", "-c", "printf 12345" }, { event = "syscalls:sys_enter_write" })
    assert.same({ 1, 1, 5, "cdata" }, { #writes, writes[1].fd, writes[1].count, type(writes[1].buf) })

    local failed = sampling.collect({ "sh", "-c", "cd /none 2>&-" }, { event = "syscalls:sys_exit_chdir" })
    assert.equal(-2, failed[1].ret)

    local execs, process = sampling.open(
      { "sh", "-c", SHARES .. "; :" },
      { event = "sched:sched_process_exec" }
    )
    local exec = execs:collect()[2]
    assert.equal(SHARES, exec.filename)
    assert.equal(exec.pid, exec.event_pid)
    assert.not_equal(process.pid, exec.pid)

    local switch = sampling.collect({ "sleep", "0.01" }, { event = "sched:sched_switch" })[1]
    assert.equal("sleep", switch.prev_comm)
  end)

  it("have each thread's name of that moment, whatever its bytes", function()
    sampling.need_tracepoints()
    local names = { "first", "\27[2J\255", '</script>;"=' }
    local rows = sampling.collect(
      { support.workload("renames"), unpack(names) },
      { event = sampling.GETPPID }
    )
    assert.equal(4, #rows)
    assert.same(names, { rows[1].comm, rows[2].comm, rows[3].comm })
    assert.same({ names[3], "syscall" }, { rows[4].comm, rows[4].func })
    assert.not_equal(rows[1].pid, rows[4].pid)
  end)

  it("of a clock and of another event have no unit of period once they are joined", function()
    local clock = sampling.collect({ SHARES, 200 }, { event = "cpu-clock" })
    local faults = sampling.collect({ SHARES, 1 }, { event = "page-faults", period = 1 })
    assert.equal("ns", kperf.concat({ clock, clock, faults:head(0) }):unit("period"))
    local both = kperf.concat({ clock, faults })
    assert.is_nil(both:unit("period"))
    assert.equal("ns", both:where({ event = "cpu-clock" }):unit("period"))
  end)

  it("have data addresses on request #guest", function()
    local options = { event = "page-faults", period = 1, fields = { "addr" } }
    local rows = sampling.collect({ support.workload("touch_pages"), 10 }, options):where({ func = "touch" })
    assert.equal(10, #rows)
    assert.is_true(rows[10].addr - rows[1].addr == 9 * (rows[2].addr - rows[1].addr))
    assert.is_true(rows[2].addr > rows[1].addr)
    assert.same({ pages = 10 }, sampling.counts(rows, "data_symbol"))
    assert.same({ touch_pages = 10 }, sampling.counts(rows, "data_region"))
  end)

  it("have a data source on request, which is nil where the event knows none", function()
    local options = { event = "page-faults", period = 1, fields = "addr,source" }
    local rows = sampling.collect({ support.workload("touch_pages"), 10 }, options):where({ func = "touch" })
    assert.same({ 10, true, true }, { #rows, rows:has("source"), rows:has("hitm") })
    assert.same({ "pages" }, { rows[1].data_symbol, rows[1].source })
  end)

  it("have the region and cache line of a data address", function()
    local options = { event = "page-faults", period = 1, fields = "addr" }
    local rows = sampling.collect({ "bash", "-c", "x=$(printf %1000000s)" }, options)
    local regions = sampling.counts(rows, "data_region")
    assert.truthy(regions.heap and regions.stack and regions.anonymous and regions["libc.so.6"])
    for row in rows:head(200):rows() do
      assert.is_true(row.cache_line % 64 == 0 and row.addr - row.cache_line < 64)
    end
    assert.equal(0, #rows:where({ data_region = "heap", data_symbol = { match = "." } }))
  end)

  it("carry the change of the events that they read #guest", function()
    local options = { event = "page-faults", period = 100, read = { "minor-faults", ns = "task-clock" } }
    local rows = sampling.collect({ support.workload("touch_pages"), 3000, cpus = 0 }, options)
    rows = rows:where({ func = "touch" })
    assert.equal(30, #rows)
    for i = 2, #rows do
      assert.equal(100, rows[i]["minor-faults"])
      assert.is_true(rows[i].ns > 0)
    end
    assert.equal("ns", rows:unit("ns"))
  end)

  it("are refused, with the cause, for options that cannot work", function()
    local target = kperf.target({ self = true })
    local function refused(code, text, options)
      options.target = target
      support.raises(code, text, kperf.sample, options)
    end
    refused("usage", "both hz and period", { hz = 99, period = 10 })
    refused("usage", "whole number", { hz = 0 })
    refused("usage", '"fp"', { stack = "lbr" })
    refused("usage", "is no clock", { event = "page-faults", period = "1ms" })
    refused("usage", "10000 ns", { event = "cpu-clock", period = 1000 })
    refused("usage", "one event", { event = "cpu-clock,page-faults" })
    refused("usage", 'did you mean "addr"', { fields = { "adr" } })
    refused("usage", "too small", { stack = true, ring = "4KiB" })
    refused("unsupported", "branches", { event = "cpu-clock", fields = { "branches" } })
  end)
end)

describe("without privilege", function()
  local function run(code, ...)
    return support.run(support.unprivileged({ support.public(support.binary), "-e", code, ... }))
  end

  it("a kernel-only event is an error, not an empty table", function()
    support.skip_unless(tonumber(support.read("/proc/sys/kernel/perf_event_paranoid")) >= 2, "all is allowed")
    local result = run("kperf.sample({ event = 'context-switches' })", "--", "true")
    assert.equal(1, result.status)
    assert.matches("no permission.*\n  run as root or with CAP_PERFMON", result.stderr)
  end)

  it("another user's process is an error that says so", function()
    support.skip_unless(support.is_root, "it takes root to have two users")
    local sleeper = support.spawn({ "sleep", "1000" })
    local result = run("print(select(2, pcall(kperf.sample)).code); kperf.sample()", "-p", sleeper.pid)
    sleeper:close()
    assert.same({ 1, "permission\n" }, { result.status, result.stdout })
    assert.matches("no permission.*\n  run as", result.stderr)
  end)

  it("little lockable memory makes for smaller rings", function()
    support.skip_unless(
      tonumber(support.read("/proc/sys/kernel/perf_event_paranoid")) == 2,
      "not the usual limits"
    )
    local line =
      'ulimit -l 64; exec "$0" -e "print(#kperf.sample({ stack = true }):collect() > 0)" -- "$1" 50'
    local command = { "sh", "-c", line, support.public(support.binary), support.public(SHARES) }
    assert.matches("true\n$", support.output(support.unprivileged(command)))
  end)

  it("the kernel's setting is named as the remedy #guest", function()
    support.with_sysctl("kernel.perf_event_paranoid", 2, function()
      assert.matches("whole CPUs.*perf_event_paranoid from 2 to 0", run("kperf.sample()", "-a").stderr)
    end)
    support.with_sysctl("kernel.perf_event_paranoid", 0, function()
      assert.equal(0, run("kperf.sample():collect()", "-a", "-d", "10ms").status)
    end)
  end)
end)
