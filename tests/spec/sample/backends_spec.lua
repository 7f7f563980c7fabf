local kperf = require("kperf")
local sampling = require("support.sampling")
local support = require("support")
local tracing = require("support.tracing")

local WALKED = support.workload("walked")
local COUNT = support.in_guest and "500" or "2000"

-- The samples of a workload, and the CPU time that it says it took.
local function sample_brief(kind, options)
  local output = support.scratch() .. "/output"
  options.target = kperf.launch({ WALKED, kind, COUNT, stdout = output })
  local source = kperf.sample(options)
  return source:collect(), source:stats(), tonumber(support.read(output))
end

describe("sampling on whole CPUs", function()
  before_each(tracing.need_bpf)

  for _, kind in ipairs({ "threads", "processes" }) do
    it(("adds up to the CPU time of %s that live less than a period #guest"):format(kind), function()
      -- In the guest a cycle is a nanosecond.
      local samples, stats, used = sample_brief(kind, { event = not support.in_guest and "cpu-clock" or nil })
      assert.equal("bpf", stats.backend)
      assert.near(1, samples:sum("period") / used, 0.1)
    end)
  end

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
