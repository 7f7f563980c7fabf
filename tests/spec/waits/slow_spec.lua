local kperf = require("kperf")
local slow = require("kperf.slow")
local support = require("support")
local waits = require("support.waits")

local PROGRAM = support.workload("requests")

describe("of 1,000 requests, the 10 slow ones", function()
  local DETOURS = {
    compute = { func = "rebuild_index", state = "running" },
    sleep = { func = "back_off", state = "sleeping", waker = "[timer]" },
    lock = { func = "take_lock", state = "sleeping", waker = "holder" },
  }
  for mode, expected in pairs(DETOURS) do
    it(("are found, and their %s is named #guest"):format(mode), function()
      local source, process = waits.start("spans", { call = PROGRAM .. ":handle" }, { PROGRAM, mode, "1000" })
      local clock = require("kperf.wall_clock").open({ target = process })
      local spans = source:collect()
      local report = slow.explain(spans, clock:collect(), "p99")
      assert.same({ 10, 990 }, { #report.slow, #report.fast })
      local detoured, found = {}, 0
      for i = 50, 1000, 100 do
        detoured[spans[i].time] = true
      end
      for call in report.slow:rows() do
        -- On a busy machine, a call that was kept off its CPU is truly among the slowest.
        local queued =
          report.during_slow:during(report.slow:where({ time = call.time })):where({ state = "runnable" })
        assert.is_true(detoured[call.time] or not support.in_guest and queued:sum("dur") > call.dur / 2)
        found = found + (detoured[call.time] and 1 or 0)
      end
      assert.is_true(found >= 7)
      local cause = report.causes:where({ state = { except = "runnable" } })[1]
      assert.same(expected, { func = cause.func, state = cause.state, waker = cause.waker })
      assert.matches("^handle < ", cause.callers)
      if mode == "compute" then
        local running = { state = "running" }
        local change = kperf
          .diff(report.during_fast:where(running), report.during_slow:where(running), "func")
          :sort("-delta")[1]
        assert.equal("rebuild_index", change.func)
      end
      assert.near(report.slow:sum("dur") / 10, report.states:sum("slow"), 1000)
      assert.near(45e6, cause.extra, 20e6)
      assert.equal(expected.state, report.states:where({ state = { except = "runnable" } })[1].state)
    end)
  end

  it("are shown by the tool, live and from its recording", function()
    waits.need_root()
    local directory = support.scratch()
    local db, folded = directory .. "/slow.db", directory .. "/slow.folded"
    local live = support.output({
      support.binary,
      "slow",
      "handle",
      "-o",
      db,
      "-o",
      folded,
      "--",
      PROGRAM,
      "sleep",
      "1000",
    })
    assert.matches("^1000 calls of handle, 0 lost\n10 slow, over ", live)
    assert.matches("spend more:\n[^\n]*\nback_off +sleeping", live)
    assert.matches("handle;back_off;", support.read(folded))
    assert.equal(live, support.output({ support.binary, "slow", "-i", db }))
    assert.matches(
      "\n0 slow, over 3600 s",
      support.output({ support.binary, "slow", "--over", "1h", "-i", db })
    )
  end)
end)

describe("slow", function()
  it("counts a recursive call once", function()
    waits.need_root()
    local printed =
      support.output({ support.binary, "slow", "descend", "--over", "1ms", "--", PROGRAM, "recurse", "5" })
    assert.matches("^1 call of descend, 0 lost\n1 slow", printed)
  end)

  it("gives short calls their true time, and says when too few samples fell in them", function()
    local source, process = waits.start("spans", { call = "handle" }, { PROGRAM, "plain", "300" })
    local clock = require("kperf.wall_clock").open({ target = process })
    local spans = source:collect()
    local report = slow.explain(spans, clock:collect(), "p50")
    for _, side in ipairs({ "slow", "fast" }) do
      assert.near(report[side]:sum("dur") / #report[side], report.states:sum(side), 1)
    end
    local printed = support.output({
      support.binary,
      "slow",
      "handle",
      "--over",
      "1ns",
      "-F",
      "9",
      "--",
      PROGRAM,
      "plain",
      "1",
    })
    assert.matches("%[not sampled%] +running", printed)
    assert.is_truthy(printed:find("Too few samples (0)", 1, true) or printed:find("runnable"))
  end)

  it("says why no call is slow", function()
    waits.need_root()
    local db = support.scratch() .. "/few.db"
    local printed =
      support.output({ support.binary, "slow", "handle", "-o", db, "--", PROGRAM, "plain", "30" })
    assert.matches(
      "\nIt takes 100 calls for one to be over p99: trace for longer, or give %-%-over p96.\n$",
      printed
    )
    assert.matches("\n1 slow", support.output({ support.binary, "slow", "--over", "p96", "-i", db }))
    assert.matches(
      "\nThe slowest took %d",
      support.output({ support.binary, "slow", "--over", "1h", "-i", db })
    )
  end)

  it("says so when nothing was called", function()
    waits.need_root()
    assert.equal(
      "0 calls of handle, 0 lost\n",
      support.output({ support.binary, "slow", "handle", "--", PROGRAM })
    )
  end)

  it("refuses a limit that is neither a percentile nor a duration", function()
    for _, over in ipairs({ "99", "p100", "pp", "" }) do
      support.raises("usage", 'such as "p99"', slow.check_over, over, "--over")
    end
    assert.equal("p99.9", slow.check_over(" P99.9", "--over"))
    support.raises("usage", "wall-clock profile", slow.explain, kperf.table({}), kperf.table({}))
  end)
end)
