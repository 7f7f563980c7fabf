-- Rows that stand for many, and rates over rows of the same moment.
local internal = require("kperf.internal.table.internal")
local kperf = require("kperf")
local storage = require("support.storage")
local support = require("support")

local function saved(t, name, options)
  local path = support.scratch() .. "/" .. name
  t:save(path, options)
  return support.read(path)
end

describe("rows that were grouped by a number", function()
  local rows = {}
  math.randomseed(7)
  for i = 1, 500 do
    local k = ({ "a", "b", "c" })[math.random(3)]
    local dur = k == "b" and math.random(50) == 1 and 900 or 10 * math.random(k == "a" and 9 or 3)
    rows[i] = { k = k, dur = dur, stack = kperf.stack({ k, "main" }) }
  end
  local raw = kperf.table(rows)
  local grouped = raw:group({ "k", "stack", "dur" })
  local forms = {
    ["as they are"] = grouped,
    ["grouped twice"] = grouped:group({ "stack", "dur", "k" }),
    ["cut up and joined"] = kperf.concat({ grouped:head(4), grouped:tail(#grouped - 4) }):sort("dur"),
    ["read from a file"] = storage.reloaded(grouped),
  }

  for name, t in pairs(forms) do
    it("give the answers of the rows that they stand for, " .. name, function()
      local aggregates = {}
      for _, how in ipairs({ "sum", "mean", "stddev", "min", "max", "median", "p90", "distinct" }) do
        aggregates[how] = how .. "(dur)"
      end
      local expected, actual = raw:group("k", aggregates), t:group("k", aggregates)
      for row = 1, 3 do
        for _, column in ipairs({ "count", unpack(expected:names(), 3) }) do
          assert.near(expected[row][column], actual[row][column], 1e-9, column)
        end
      end
      assert.equal(raw:sum("dur"), t:sum("dur"))
      assert.equal(raw:top("k"):format(), t:top("k"):format())
      assert.equal(
        raw:top("func", { inclusive = true }):format(),
        t:top("func", { inclusive = true }):format()
      )
      assert.equal(raw:callees("main"):format(), t:callees("main"):format())
      assert.equal(raw:hist("dur"):format(), t:hist("dur"):format())
      local other = raw:head(200)
      assert.equal(kperf.diff(raw, other, "k"):format(), kperf.diff(t, other, "k"):format())
      assert.equal(saved(raw, "a.folded", { weight = "dur" }), saved(t, "a.folded", { weight = "dur" }))
      assert.equal(saved(raw, "a.svg"), saved(t, "a.svg"))
      local recording = kperf.open(storage.saved(t:select("stack", "dur", "count"), "a.data"))
      assert.equal(raw:sum("dur"), recording:table():sum("period"))
    end)
  end

  it("do not multiply a total, nor what another Table or a function adds", function()
    local totals = raw:group("k", { dur = "sum(dur)" })
    assert.equal(raw:sum("dur"), totals:sum("dur"))
    assert.equal(raw:sum("dur"), totals:group("dur"):sum("dur"))
    assert.equal(raw:sum("dur") / 3, totals:group({}, { m = "mean(dur)" })[1].m)
    local sizes = kperf.table({ { k = "a", size = 5 } }):group({ "k", "size" }):select("k", "size")
    assert.equal(5, totals:join(sizes, "k"):sum("size"))
    local by_hand = grouped:with("dur", function(row)
      return row.dur * row.count
    end)
    assert.equal(raw:sum("dur"), by_hand:sum("dur"))
  end)

  it("keep the spread of integers that a double cannot tell apart", function()
    local large = require("ffi").new("int64_t", 2 ^ 62)
    local t = kperf.table({ { v = large + 1 }, { v = large + 2 }, { v = large + 3 } })
    assert.equal(1, t:group({}, { s = "stddev(v)" })[1].s)
  end)
end)

describe("a rate", function()
  local function rates(rows, names)
    return internal.with_computed(kperf.table(rows, names), "rate", {
      inputs = { "dur", "n" },
      formula = "[2] / [1]",
      value = function(counts)
        return counts.n / counts.dur
      end,
    })
  end
  local NAMES = { "time", "dur", "tid", "n" }
  -- Thread 1 skips the second interval, and nothing is counted from 30 to 100.
  local t = rates(
    { { 0, 10, 1, 10 }, { 0, 10, 2, 30 }, { 10, 10, 2, 20 }, { 20, 10, 1, 40 }, { 100, 10, 3, 60 } },
    NAMES
  )

  it("of simultaneous rows is their total, and of successive ones their mean", function()
    assert.equal(4, t:group("time")[1].rate)
    assert.equal(2.5, t:group("tid")[1].rate)
    assert.equal(4, t:sum("rate"))
    assert.equal(4, t:top("time", { weight = "rate" }):where({ time = 0 })[1].weight)
  end)

  it("does not depend on the steps by which rows are added up", function()
    local by_thread = t:sort("-time"):select("tid", "rate"):group("tid")
    assert.equal(4, by_thread:sum("rate"))
    assert.equal(4, t:group("time"):group({}):sum("rate"))
    assert.equal(4, storage.reloaded(by_thread):sum("rate"))
    assert.equal(4, storage.reloaded(t:select({ speed = "rate" })):sum("speed"))
    assert.equal(4, kperf.concat({ t:head(2):group("tid"), t:tail(3) }):sum("rate"))
  end)

  it("of rows without times is over the sum of their durations", function()
    assert.equal(2, rates({ { 10, 10 }, { 10, 30 } }, { "dur", "n" }):sum("rate"))
  end)
end)
