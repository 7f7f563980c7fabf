local kperf = require("kperf")
local support = require("support")

describe("tasks", function()
  it("run at once, take turns at waits, and give their results #guest", function()
    local log = {}
    local task = kperf.task(function(first)
      table.insert(log, first)
      kperf.sleep("1ms")
      table.insert(log, "task again")
      return 1, nil, 3
    end, "task")
    table.insert(log, "script")
    assert.same({ 1, nil, 3 }, { task:wait() })
    assert.same({ "task", "script", "task again" }, log)
    assert.equal("userdata", type(task))
    assert.equal(1, (task:wait()))
  end)

  it("wake in the order of their deadlines, and never early", function()
    local woken, tasks = {}, {}
    local start = kperf.now()
    for i, ms in ipairs({ 300, 100, 200 }) do
      tasks[i] = kperf.task(function()
        kperf.sleep(ms .. "ms")
        table.insert(woken, ms)
        return kperf.now() - start >= ms * 1e6
      end)
    end
    for _, task in ipairs(tasks) do
      assert.is_true(task:wait())
    end
    assert.same({ 100, 200, 300 }, woken)
  end)

  it("end where they wait when closed, also by themselves", function()
    local steps = 0
    local other = kperf.task(function()
      kperf.sleep("1ms")
      steps = steps + 100
    end)
    other:close()
    local own
    own = kperf.task(function()
      kperf.sleep("1ms")
      own:close()
      steps = steps + 1
      kperf.sleep("1ms")
      steps = steps + 100
    end)
    assert.equal(0, select("#", other:wait()))
    own:wait()
    kperf.sleep("10ms")
    assert.equal(1, steps)
  end)

  it("refuse to wait where they could not be resumed", function()
    support.raises("usage", "coroutine of your own", coroutine.wrap(kperf.sleep), "1ms")
    support.raises("usage", "called from C", string.gsub, "1ms", ".+", kperf.sleep)
    local task
    task = kperf.task(function()
      kperf.sleep("0s")
      return support.raises("usage", "cannot wait for itself", task.wait, task)
    end)
    assert.truthy(task:wait())
  end)

  it("say so when a method is called without a colon", function()
    support.raises("usage", "with a colon", kperf.task(function() end).wait)
  end)
end)

describe("timers", function()
  it("tick on a grid, without overlapping a call that waits", function()
    local start, ticks, inside = kperf.now(), {}, false
    local timer = kperf.every("10ms", function(timer)
      assert.is_false(inside)
      inside = true
      table.insert(ticks, kperf.now() - start)
      kperf.sleep("15ms")
      inside = false
      if #ticks == 4 then
        timer:close()
      end
    end)
    timer:wait()
    assert.equal(4, #ticks)
    for i, tick in ipairs(ticks) do
      assert.is_true(tick >= (2 * i - 1) * 10e6)
    end
  end)

  it("need an interval with a unit, above zero", function()
    support.raises("usage", 'as in "10ms"', kperf.every, 10, print)
    support.raises("usage", "above zero", kperf.every, "0ms", print)
  end)
end)

describe("small helpers", function()
  it("read durations as people type them", function()
    for text, ns in pairs({
      ["10ms"] = 1e7,
      [" 1.5 S "] = 1.5e9,
      ["250µs"] = 25e4,
      ["250μs"] = 25e4,
      ["250\194\160us"] = 25e4,
      [".5min"] = 30e9,
      ["1e3ns"] = 1e3,
      ["2h"] = 7200e9,
    }) do
      assert.equal(ns, kperf.ns(text))
    end
    for _, wrong in ipairs({ 10, "10", "ms", "-1s", "1,5s", "1.2.3s", "1 fortnight", "1e30s", "" }) do
      support.raises("usage", "must be a duration", kperf.ns, wrong)
    end
  end)

  it("write addresses in full", function()
    assert.equal(
      "0xffffffff81000001",
      kperf.hex(require("kperf.internal.address").from_halves(0xffffffff, 0x81000001))
    )
    assert.equal("0x0", kperf.hex(0))
    assert.equal("0xffffffffffffffff", kperf.hex(-1))
    support.raises("usage", "must be an address", kperf.hex, "main")
  end)

  it("turn a time into one of the calendar", function()
    assert.near(os.time() - 100, kperf.wall(kperf.now() - 100e9), 2)
  end)

  it("offer luv without run and walk", function()
    assert.is_nil(kperf.uv.run)
    assert.is_nil(kperf.uv.walk)
    assert.equal(support.binary, kperf.uv.exepath())
  end)
end)
