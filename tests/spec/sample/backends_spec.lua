local kperf = require("kperf")
local sampling = require("support.sampling")
local support = require("support")

local WALKED = support.workload("walked")
local COUNT = support.in_guest and "500" or "3000"

-- The samples of a workload, and the CPU time that it says it took.
local function sample_brief(kind, options)
  local output = support.scratch() .. "/output"
  options.target = kperf.launch({ WALKED, kind, COUNT, stdout = output })
  local source = kperf.sample(options)
  return source:collect(), source:stats(), tonumber(support.read(output))
end

describe("sampling on whole CPUs", function()
  support.skip_rest_unless(support.is_root, "BPF needs root")

  for _, kind in ipairs({ "threads", "processes" }) do
    it(("adds up to the CPU time of %s that live less than a period #guest"):format(kind), function()
      -- In the guest a cycle is a nanosecond.
      local samples, stats, used = sample_brief(kind, { event = not support.in_guest and "cpu-clock" or nil })
      assert.equal("bpf", stats.backend)
      assert.near(1, samples:sum("period") / used, 0.1)
    end)
  end

  it("keeps the clocks of two CPUs out of step, and gives their rows one period", function()
    support.skip_unless(support.run({ "taskset", "-c", "1", "true" }).status == 0, "it takes two CPUs")
    local both = 'taskset -c 0 "$0" deep 300 & taskset -c 1 "$0" deep 300; wait'
    local process = kperf.launch({ "sh", "-c", both, WALKED, cpus = "0-1" })
    local samples = kperf.sample({ target = process, event = "cpu-clock", period = "1ms" }):collect()
    -- The median, over stretches long enough that an interrupt's delay does not show.
    local function period_on(cpu)
      local rows, periods = samples:where({ cpu = cpu }), {}
      local time = rows:col("time")
      for i = 21, #rows do
        local span = tonumber(time[i] - time[i - 20])
        table.insert(periods, span / math.floor(span / (1e6 + 2000 * cpu) + 0.5))
      end
      table.sort(periods)
      return periods[math.ceil(#periods / 2)]
    end
    assert.near(2000, period_on(1) - period_on(0), 1000)
    assert.equal(0, samples:sum("period") % 1e6)
  end)

  it("takes the stack of a thread that has yet to run for whole", function()
    support.skip_unless(support.arch == "x86_64", "only there is a new thread told by its registers")
    local samples = sample_brief("threads", { event = "cpu-clock", hz = 9999, stack = true })
    local count = 0
    for row in samples:rows() do
      local funcs = table.concat(row.stack:funcs(), " ")
      if funcs:find("ret_from_fork") then
        count = count + 1
        assert.is_nil(funcs:find("[truncated]", 1, true), funcs)
      end
    end
    support.skip_unless(count > 0, "no thread was sampled that early")
  end)

  it("takes little memory for a short run", function()
    local code = [[kperf.sample({ stack = true }):collect()
      print(io.open("/proc/self/status"):read("*a"):match("VmHWM:%s*(%d+)"))]]
    local with_stacks = tonumber(support.kperf({ "-e", code, "--", "true" }).stdout)
    local without = tonumber(support.kperf({ "-e", (code:gsub("true", "false")), "--", "true" }).stdout)
    assert.is_true(with_stacks < without + 12 * 1024, ("%d KiB against %d"):format(with_stacks, without))
  end)

  it("of an attached target is not woken by each exec of a neighbour", function()
    local idle = support.spawn({ "sleep", "600" })
    local code =
      [[kperf.sample({ hz = 99 }); kperf.sleep("1100ms"); print("calm"); io.flush(); kperf.sleep("1m")]]
    local host = support.spawn({ support.binary, "-e", code, "-p", idle.pid })
    host:expect("calm")
    local function wakeups()
      local line = "grep -l kperf-collector /proc/$0/task/*/status | xargs grep ^voluntary"
      return tonumber(support.run({ "sh", "-c", line, host.pid }).stdout:match("(%d+)%s*$"))
    end
    local started, before = kperf.now(), wakeups()
    support.run({ "sh", "-c", "for i in $(seq 300); do /bin/true; done" })
    local count = wakeups() - before
    local rests = (kperf.now() - started) / 15e6
    host:close()
    idle:close()
    assert.is_true(count < 2 * rests + 20, ("%d wake-ups in %d times 15 ms"):format(count, rests))
  end)

  it("lets no sample of a neighbour through #guest", function()
    local neighbour = support.spawn({ support.workload("stack_shapes"), "plain", "60000" })
    local source, target = sampling.open({ WALKED, "deep", "50" }, { backend = "bpf", hz = 1999 })
    local counts = sampling.counts(source:collect(), "pid")
    neighbour:close()
    assert.is_true(counts[target.pid] > 20)
    -- Late in its exit a task has no id.
    assert.is_true((counts["nil"] or 0) < 5)
    counts[target.pid], counts["nil"] = nil, nil
    assert.same({}, counts)
  end)

  for option, value in pairs({ hz = 20000, period = "50us" }) do
    it(("reports as withheld only ticks that the target's periods include, by %s"):format(option), function()
      local neighbour = support.spawn({ "sh", "-c", "while :; do /bin/true; done" })
      local options = { event = "cpu-clock", backend = "bpf", stack = true, [option] = value }
      local source = sampling.open({ "sleep", "0.3" }, options)
      local samples = source:collect()
      neighbour:close()
      assert.equal((samples:sum("period") or 0) / 50e3 - #samples, source:stats().discarded)
    end)
  end

  it("can be paused and started before and after the command's exec", function()
    local command = { support.workload("stack_shapes"), "plain", "60000" }
    local source, target = sampling.open(command, { backend = "bpf", paused = true })
    source:start()
    support.wait_until(function()
      return #source:read() > 0
    end, "a sample")
    source:pause()
    source:read()
    kperf.sleep("50ms")
    assert.equal(0, #source:read())
    target:close()
  end)

  it("is refused for what must stay on threads", function()
    local ok, err = pcall(sampling.open, { "true" }, { backend = "bpf", read = { "page-faults" } })
    assert.is_false(ok)
    assert.matches("not the target's alone", tostring(err))
  end)
end)

describe("sampling on threads", function()
  it("says how much of the CPU time it missed", function()
    local samples, stats, used = sample_brief("threads", { event = "cpu-clock", backend = "perf" })
    assert.equal("perf", stats.backend)
    assert.equal(stats.counted, (samples:sum("period") or 0) + stats.unsampled)
    assert.is_true(stats.unsampled > used / 2 and stats.counted < used * 1.5)
  end)

  it("prints that share beside an unprivileged user's profile", function()
    local result =
      support.run(support.unprivileged({ support.binary, "profile", "--", WALKED, "threads", "500" }))
    assert.matches("%d+%% of the CPU time went unsampled", result.stdout .. result.stderr)
  end)
end)
