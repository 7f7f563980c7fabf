local sampling = require("support.sampling")
local support = require("support")

local BURST = support.workload("unwatched_burst")

local TRACEPOINT = ("event = %q"):format(sampling.GETPPID)

-- The totals and warnings of the samples of so many calls, each with a dump, that come while the host cannot run.
local function sample(options, calls)
  local code = ([[
    local target = kperf.launch({ %q, kperf.uv.os_getpid(), %d })
    local stats = kperf.sample({ target = target, stack = true, %s }):collect():stats()
    print(stats.rows, stats.lost_stacks, stats.truncated, stats.truncated_deep)
  ]]):format(BURST, calls, options)
  local result = support.kperf({ "-e", code })
  local figures = { result.stdout:match("(%d+)%s(%d+)%s(%d+)%s(%d+)") }
  local totals = {}
  for i, name in ipairs({ "rows", "lost_stacks", "truncated", "truncated_deep" }) do
    totals[name] = tonumber((assert(figures[i], result.stderr)))
  end
  return totals, result.stderr
end

describe("a burst of a tracepoint's samples", function()
  support.skip_rest_unless(support.is_root, "tracepoints need root")
  support.skip_rest_unless(not support.is_root or sampling.kernel_walks(), "walking needs Linux 6.1")

  it("has whole stacks before any rule is taught", function()
    assert.same({ rows = 600, lost_stacks = 0, truncated = 0, truncated_deep = 0 }, (sample(TRACEPOINT, 600)))
  end)

  it("does not call the stacks that found no room too deep", function()
    local totals, warnings = sample(TRACEPOINT .. ', ring = "128KiB"', 600)
    assert.is_true(totals.lost_stacks > 0)
    assert.same({ totals.lost_stacks, 0 }, { totals.truncated, totals.truncated_deep })
    assert.matches("have lost their user stacks", warnings)
    assert.is_nil(warnings:find("[truncated]", 1, true))
  end)
end)

describe("a burst of a clock's samples", function()
  support.skip_rest_unless(support.is_root, "BPF needs root")
  support.skip_rest_unless(not support.is_root or sampling.kernel_walks(), "walking needs Linux 6.1")

  it("keeps more of them, with short dumps, once the ring is nearly full", function()
    support.skip_unless(#require("luv").cpu_info() <= 8, "the ring grows with the CPUs, and would have room")
    local totals = sample('event = "cpu-clock", hz = 10000, ring = "1MiB"', 2000000)
    assert.is_true(totals.truncated_deep > totals.rows / 4, totals.truncated_deep .. " of " .. totals.rows)
    assert.near(totals.truncated, totals.truncated_deep, 2)
  end)
end)
