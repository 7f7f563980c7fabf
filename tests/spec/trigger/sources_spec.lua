local kperf = require("kperf")
local support = require("support")

local function launch(...)
  return kperf.launch({ support.workload("phases"), ... })
end

local function ticks(target, per)
  return kperf.count({ target = target, events = { "task-clock" }, every = "10ms", per = per })
end

-- A trigger with one hit; the second result is filled with it.
local function once(options)
  local got = {}
  options.limit = 1
  options.run = function(hit)
    got.table = hit.table
  end
  return kperf.trigger(options), got
end

describe("a source that a trigger records", function()
  it("can be collected during `after`, which ends with the last source", function()
    local target = launch("compute:100")
    local samples = kperf.sample({ target = target, keep = "1h" })
    local trigger, hit = once({ watch = ticks(target), record = samples, after = "1h" })
    local all = samples:collect()
    assert.equal(1, trigger:wait())
    assert.is_true(#all > 50)
    assert.equal(#all, #hit.table)
  end)

  it("can be closed before the hit, running or paused", function()
    local target = launch("compute:50")
    local record = {
      kept = kperf.sample({ target = target, keep = "1s" }),
      paused = kperf.sample({ target = target, paused = true }),
      sums = kperf.count({ target = target, events = { "task-clock" } }),
    }
    local trigger, hit = once({ watch = ticks(target), record = record, after = "10ms" })
    for _, source in pairs(record) do
      source:close()
    end
    assert.equal(1, trigger:wait())
    assert.same({ 0, 0, 0 }, { #hit.table.kept, #hit.table.paused, #hit.table.sums })
    target:wait()
  end)

  it("gives each row to the script once, and to the capture too", function()
    local target, taken = launch("compute:150"), 0
    local samples = kperf.sample({ target = target, keep = "1h" })
    local trigger, hit = once({ watch = ticks(target), record = samples, after = "1h" })
    for batch in samples:batches("10ms") do
      taken = taken + #batch
    end
    trigger:wait()
    assert.same({ taken, taken }, { samples:stats().rows, #hit.table })
  end)

  it("is the script's own again after the capture, if it was paused", function()
    local target = launch("compute:60000")
    local samples = kperf.sample({ target = target, paused = true })
    once({ watch = ticks(target), record = samples, after = "20ms" }):wait()
    samples:start()
    support.wait_until(function()
      return #samples:peek() > 20
    end)
    target:kill("sigkill")
    samples:close()
  end)

  it("gives one sum for the time of the capture, if it sums", function()
    local target = launch("compute:60000")
    local record = {
      running = kperf.count({ target = target, events = { "task-clock" } }),
      paused = kperf.count({ target = target, events = { "task-clock" }, paused = true }),
    }
    local trigger, hit = once({ watch = ticks(target), record = record, after = "600ms" })
    trigger:wait()
    target:kill("sigkill")
    assert.same({ 1, 1 }, { #hit.table.running, #hit.table.paused })
    assert.equal(3, #record.running:peek())
  end)

  it("can be an aggregation, which leaves out what came before the hit", function()
    support.skip_unless(kperf.uv.getuid() == 0, "probes need root")
    local bpf, target = require("kperf.bpf"), launch("calls:50", "sleep:60000")
    local calls = bpf.count({ "comm" }, { target = target })
    local probe = bpf.on("tracepoint:syscalls:sys_enter_getppid", function()
      calls:add(bpf.comm())
    end, { target = target })
    support.wait_until(function()
      return #calls:peek() > 0 and support.read("/proc/" .. target.pid .. "/stat"):find("%) S ")
    end)
    local trigger, hit = once({ watch = ticks(target), record = calls, after = "20ms" })
    trigger:wait()
    assert.equal(0, #hit.table)
    assert.is_true(calls:read():sum("count") > 0)
    probe:close()
    target:kill("sigkill")
  end)
end)

describe("a Table or a recording as `watch`", function()
  it("is split by the keys of the source that it came from", function()
    local phases, path = support.workload("phases"), support.scratch() .. "/threads.db"
    local target = kperf.launch({ "sh", "-c", '"$0" compute:50 & "$0" compute:50; wait', phases })
    local counts = ticks(target, "thread"):record(path):collect()
    local threads = #counts:group({ "tid" })
    assert.is_true(threads >= 2)
    for _, watch in ipairs({ counts, kperf.open(path):table(), kperf.count({ target = kperf.open(path) }) }) do
      assert.equal(threads, kperf.trigger({ watch = watch, limit_per_key = 1 }):wait())
    end
    assert.equal(1, kperf.trigger({ watch = counts:select({ "time", "dur" }), limit_per_key = 1 }):wait())
  end)
end)
