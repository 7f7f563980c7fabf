local counting = require("support.counting")
local kperf = require("kperf")
local support = require("support")

-- Only emulated counters give the same count twice.
describe("hardware counters #guest", function()
  local program = support.workload("arithmetic")
  local by_perf = {}

  local function perf_stat(rounds)
    support.need_guest("counting cycles that repeat")
    if not by_perf[rounds] then
      local command = { "perf", "stat", "-x,", "-e", "cycles,instructions,instructions:u", program, rounds }
      by_perf[rounds] = {}
      for count, name in support.run(command).stderr:gmatch("(%d+),,([%a:]+),") do
        by_perf[rounds][name] = tonumber(count)
      end
    end
    return by_perf[rounds]
  end

  local function count(rounds, options)
    return counting.open(kperf.launch({ program, rounds }), options):collect()
  end

  local function many(event, how_many)
    local events = {}
    for i = 1, how_many do
      events["copy" .. i] = event
    end
    return events
  end

  local ROUNDS = 20000

  for _, backend in ipairs({ "perf", "bpf" }) do
    it("are within 1% of perf stat's on " .. backend, function()
      local expected = perf_stat(ROUNDS)
      local options = { backend = backend, events = { { "cycles", "instructions" }, "instructions:u" } }
      local row = count(ROUNDS, options)[1]
      for _, name in ipairs({ "cycles", "instructions", "instructions:u" }) do
        assert.near(expected[name], row[name], expected[name] * 0.01)
      end
      assert.equal(1, row.coverage)
    end)

    it("are within 2% when ten take turns on " .. backend, function()
      local expected = perf_stat(ROUNDS).instructions
      local row = count(ROUNDS, { backend = backend, events = many("instructions", 10), per = "thread" })[1]
      for name in pairs(many("instructions", 10)) do
        assert.near(expected, row[name], expected * 0.02)
      end
      assert.is_true(row.coverage > 0.1 and row.coverage < 0.9)
    end)

    it("are NaN, and not 0, in an interval without a turn on " .. backend, function()
      support.need_guest("multiplexing")
      local rows = count(2000, { backend = backend, events = many("instructions", 10), every = "1ms" })
      local starved = rows:where({ coverage = 0 })
      assert.is_true(#starved > 0)
      for row in starved:rows() do
        local missing = 0
        for name in pairs(many("instructions", 10)) do
          missing = missing + (row[name] ~= row[name] and 1 or 0)
        end
        assert.is_true(missing > 0)
      end
      assert.is_true(rows:stats().unscheduled > 0)
    end)
  end

  it("refuse a group that is too large", function()
    support.need_guest("a PMU with seven counters")
    support.raises("unsupported", "too large", count, 1, { events = { many("instructions", 10) } })
  end)

  it("give ipc", function()
    support.need_guest("a PMU that completes an instruction a cycle")
    assert.near(1, count(1000, { events = {}, metrics = "ipc" })[1].ipc, 0.01)
  end)
end)
