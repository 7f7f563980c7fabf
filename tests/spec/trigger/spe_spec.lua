local kperf = require("kperf")
local spe = require("support.spe")
local support = require("support")

describe("a drop in user-mode IPC #guest", function()
  teardown(spe.unplug)

  local function hit_with(spe_options)
    spe.plug()
    local target = kperf.launch({ support.workload("phases"), "compute:100", "calls:120" })
    spe_options.target, spe_options.loads = target, true
    local hits = {}
    local trigger = kperf.trigger({
      watch = kperf.count({ target = target, events = { work = "instructions:u", "cycles" }, every = "10ms" }),
      when = function(row)
        return row.work / row.cycles < 0.6
      end,
      hold = "30ms",
      cooldown = "1m",
      record = kperf.spe(spe_options),
      after = "50ms",
      run = function(hit)
        table.insert(hits, hit)
      end,
    })
    assert.equal(1, trigger:wait())
    return hits[1]
  end

  local function hottest(rows)
    return rows:where({ module = { match = "phases" } }):top("func", 1)[1]
  end

  it("starts SPE, and the capture is of the slow function", function()
    local hit = hit_with({ paused = true, period = 20480 })
    assert.equal(0, #hit.before)
    assert.same({ "call_storm", 0 }, { hottest(hit.after).func, #hit.after:where({ func = "compute" }) })
  end)

  it("has the function before the drop with `keep`, and perf reads the saved file", function()
    local hit = hit_with({ keep = "100ms", period = 20480 })
    assert.same({ "compute", "call_storm" }, { hottest(hit.before).func, hottest(hit.after).func })
    local path = support.scratch() .. "/drop.data"
    hit.table:save(path)
    local report = spe.perf({ "report", "--stdio", "-i", path })
    assert.matches("compute", report)
    assert.matches("call_storm", report)
  end)
end)
