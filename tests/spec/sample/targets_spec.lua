local kperf = require("kperf")
local sampling = require("support.sampling")
local support = require("support")
local uv = require("luv")

local SHARES = support.workload("shares")

local function busy(threads)
  local workload = support.spawn({ SHARES, 1e6, threads })
  workload:expect("ready")
  return workload
end

-- Samples until `enough` holds for the rows.
local function sample_until(options, enough)
  local target = kperf.target(options)
  local source = kperf.sample({ target = target, hz = 4000, event = "cpu-clock" })
  support.wait_until(function()
    return enough(source:peek())
  end, "enough samples")
  target:close()
  return source:collect()
end

local function has(count, column)
  return function(rows)
    return #rows > 200 and #rows:group({ column }) >= count
  end
end

describe("a target of", function()
  it("processes has all their threads, and no neighbour's #guest", function()
    local one, two, neighbour = busy(3), busy(1), busy(1)
    local rows = sample_until({ pid = { one.pid, two.pid, one.pid } }, has(4, "tid"))
    assert.same({ 2, 4 }, { #rows:group({ "pid" }), #rows:group({ "tid" }) })
    assert.is_nil(sampling.counts(rows, "pid")[neighbour.pid])
    assert.is_true(#rows:where({ func = "sixty" }) > 0)
    for _, workload in ipairs({ one, two, neighbour }) do
      workload:close()
    end
  end)

  it("one thread has only that one, and ends with it", function()
    local workload = busy(2)
    local tids = support.list(("/proc/%d/task"):format(workload.pid))
    local tid = tonumber(tids[1]) == workload.pid and tonumber(tids[2]) or tonumber(tids[1])
    support.raises("usage", "-t " .. tid, kperf.target, { pid = tid })

    local source = kperf.sample({ target = kperf.target({ tid = tid }), hz = 4000 })
    support.wait_until(function()
      return #source:peek():where({ func = "sixty" }) > 50
    end)
    workload:kill()
    local rows = source:collect()
    assert.same({ [tid] = #rows }, sampling.counts(rows, "tid"))
  end)

  for children, expected in pairs({ [true] = 40, [false] = 0 }) do
    it(
      ("a process has %d calls of a later child if children = %s #guest"):format(expected, children),
      function()
        sampling.need_tracepoints()
        local line = "trap '\"$0\" 20 2; exit' USR1; echo ready; while :; do sleep 0.01; done"
        local shell = support.spawn({ "sh", "-c", line, support.workload("getppids") })
        shell:expect("ready")
        local target = kperf.target({ pid = shell.pid, children = children })
        local source = kperf.sample({ target = target, event = sampling.GETPPID })
        shell:kill("USR1")
        assert.equal(expected, #source:collect():where({ comm = "getppids", func = "syscall" }))
      end
    )
  end

  -- Soon after a target is made, only the ids since then are searched.
  for _, age in ipairs({ "11ms", "100ms" }) do
    it(("a process has a child from %s after the target, before the source"):format(age), function()
      sampling.need_tracepoints()
      local directory = support.scratch()
      support.output({ "mkfifo", "fork", "go", cwd = directory })
      local line = 'echo ready; : <fork; (echo forked; : <go; exec "$0" 20); :'
      local shell = support.spawn({ "sh", "-c", line, support.workload("getppids"), cwd = directory })
      shell:expect("ready")
      local target = kperf.target({ pid = shell.pid })
      kperf.sleep(age)
      support.write(directory .. "/fork", "")
      shell:expect("forked")
      local source = kperf.sample({ target = target, event = sampling.GETPPID })
      support.write(directory .. "/go", "")
      assert.equal(20, #source:collect():where({ comm = "getppids" }))
    end)
  end

  it("a launched command has the children that it made before the source was opened", function()
    local shell = support.spawn({ "sh", "-c", SHARES .. " 1000000; :" })
    shell:expect("ready")
    local source = kperf.sample({ target = shell.process })
    assert.truthy(support.wait_until(function()
      return #source:read():where({ comm = "shares", func = "sixty" }) > 0
    end))
    shell:close()
  end)

  it("a process on some CPUs has samples from those alone #guest #smp", function()
    support.skip_unless(#uv.cpu_info() > 1, "there is only one CPU")
    local workload = busy(4)
    local rows = sample_until({ pid = workload.pid, cpus = { 1 } }, has(1, "cpu"))
    workload:close()
    assert.same({ [1] = #rows }, sampling.counts(rows, "cpu"))
  end)

  it("the host itself has its own samples", function()
    local source = kperf.sample({ target = kperf.target({ self = true, children = false }), hz = 4000 })
    local start = os.clock()
    -- Reading that clock is a system call, and without privilege only the rest is sampled.
    repeat
      for _ = 1, 1000 do
        uv.hrtime()
      end
    until os.clock() - start > 0.05
    local rows = source:collect("0s")
    assert.is_true(#rows > 50)
    assert.same({ [uv.os_getpid()] = #rows }, sampling.counts(rows, "pid"))
  end)

  it("the whole machine has old and new processes, and the idle task #guest", function()
    support.need_guest("a whole-machine run")
    local old = busy(1)
    local source = kperf.sample({ target = kperf.target({ all = true }), event = "cpu-clock" })
    local new = support.spawn({ SHARES, 50 })
    new:finish()
    old:close()
    local rows = source:collect("100ms")
    local in_sixty = sampling.counts(rows:where({ func = "sixty" }), "pid")
    assert.truthy(in_sixty[old.pid] and in_sixty[new.pid])
    assert.equal("swapper", rows:where({ pid = 0 })[1].comm)
  end)

  it("a CPU has whatever runs there, for as long as the command #guest", function()
    support.need_guest("a whole-CPU run")
    local code = "print(#kperf.sample():collect():where({ cpu = 0, func = 'sixty' }) > 0)"
    local workload = support.spawn({ SHARES, 1e6, cpus = 0 })
    local result = support.kperf({ "-e", code, "-C", "0", "--", "sleep", "0.2" })
    workload:close()
    assert.same({ 0, "true\n" }, { result.status, result.stdout })
  end)

  it("the whole machine leaves out a CPU that is offline, and outlasts one going #guest #smp", function()
    support.need_guest("CPU hotplug")
    local switch = "/sys/devices/system/cpu/cpu1/online"
    local before = kperf.sample({ target = kperf.target({ all = true }), event = "cpu-clock" })
    support.write(switch, "0")
    finally(function()
      support.write(switch, "1")
    end)
    support.raises("not_found", "CPU 1 is offline", kperf.target, { cpus = "0-1" })
    local rows = kperf.sample({ target = kperf.target({ all = true }), event = "cpu-clock" }):collect("20ms")
    assert.same({ [0] = #rows }, sampling.counts(rows, "cpu"))
    assert.is_true(#before:collect("0s"):where({ cpu = 0 }) >= #rows)
  end)

  for version, mount in pairs({ v1 = "-t cgroup -o perf_event", v2 = "-t cgroup2" }) do
    it(("a %s cgroup has its members, also those that join later #guest"):format(version), function()
      support.need_guest("mounting cgroups and watching whole CPUs")
      local line = ([[
        mount %s none "$1" && mkdir -p "$1/spec/inner" || exit
        # From boot, v2 has perf_event only once some controller has been enabled or handed back.
        if read -r first rest 2>/dev/null <"$1/cgroup.controllers"; then
          for sign in + -; do echo "$sign$first" >"$1/cgroup.subtree_control"; done
        fi
        "$2" 1000000 >/dev/null & outside=$!
        code='local t = kperf.sample():collect(); print(#t:group({ "pid" }), #t:where({ func = "sixty" }) > 0)'
        "$0" -e "$code" -G spec -- sh -c 'echo $$ >"$0/spec/inner/cgroup.procs"; exec "$1" 100 >/dev/null' "$1" "$2"
        "$0" -e '' -G nothing
        kill $outside; rmdir "$1/spec/inner" "$1/spec"; umount "$1"
        # The controller goes back to v2 at an unmount after the last cgroup has been freed.
        until grep -q '^perf_event.0' /proc/cgroups; do mount %s none "$1" && umount "$1"; sleep 1; done
      ]]):format(mount, mount)
      local result = support.run({ "sh", "-c", line, support.binary, support.scratch(), SHARES })
      assert.same({ 0, "1\ttrue\n" }, { result.status, result.stdout }, result.stderr)
      assert.matches('cannot open cgroup "nothing"', result.stderr)
    end)
  end

  it("nothing, or of two kinds, is refused", function()
    support.raises("usage", "names nothing", kperf.target, {})
    support.raises("usage", "both pid and all", kperf.target, { pid = 1, all = true })
    support.raises("usage", "no effect on threads", kperf.target, { tid = 1, descendants = true })
    support.raises("usage", "no effect on cgroups or CPUs", kperf.target, { all = true, children = false })
    support.raises("usage", "empty list", kperf.target, { pid = {} })
    support.raises("usage", "must be a target", kperf.sample, { target = 1234 })
  end)
end)

describe("a process that starts and ends threads without pause", function()
  local churn
  before_each(function()
    churn = support.spawn({ support.workload("thread_churn") })
    churn:expect("ready")
  end)
  after_each(function()
    churn:close()
  end)

  it("is attached to 200 times in 200", function()
    local attached = 0
    for _ = 1, 200 do
      local target = kperf.target({ pid = churn.pid })
      attached = attached + (pcall(kperf.sample, { target = target, event = "cpu-clock" }) and 1 or 0)
      target:close()
    end
    assert.equal(200, attached)
  end)

  it("has each event of its later threads sampled exactly once", function()
    sampling.need_tracepoints()
    -- This one keeps the tracepoint registered, which makes closing the others quick.
    local idle =
      kperf.sample({ target = kperf.target({ self = true }), event = sampling.GETPPID, paused = true })
    for round = 1, 20 do
      local target = kperf.target({ pid = churn.pid })
      local source = kperf.sample({ target = target, event = sampling.GETPPID })
      churn:kill("USR1")
      churn:expect("done " .. round .. "\n")
      target:close()
      assert.equal(50, #source:collect():where({ func = "syscall" }))
    end
    idle:close()
  end)
end)
