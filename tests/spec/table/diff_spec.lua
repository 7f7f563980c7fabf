local kperf = require("kperf")
local support = require("support")

local function counted(counts)
  local rows = {}
  for func, count in pairs(counts) do
    table.insert(rows, { func = func, count = count })
  end
  return kperf.table(rows)
end

local function significant(diff)
  local keys = {}
  for row in diff:where({ significant = true }):sort("func"):rows() do
    table.insert(keys, row.func)
  end
  return table.concat(keys, " ")
end

-- `size` draws of 200 functions, of which f1 has the share `first` and the rest follow Zipf's law.
local function draw(size, first)
  local counts = {}
  for _ = 1, size do
    local func = math.random() < first and "f1" or "f" .. math.floor(2 * 100 ^ math.random())
    counts[func] = (counts[func] or 0) + 1
  end
  return counted(counts)
end

describe("kperf.diff", function()
  it("gives the shares of the keys of either side, largest change first", function()
    local diff = kperf.diff(counted({ x = 600, y = 400 }), counted({ x = 100, y = 250, z = 150 }), "func")
    assert.same({ "func", "a", "b", "delta", "significant" }, diff:names())
    assert.same({ func = "x", a = 60, b = 20, delta = -40, significant = true }, diff[1]:copy())
    assert.same({ func = "z", a = 0, b = 30, delta = 30, significant = true }, diff[2]:copy())
    assert.equal("y", diff[3].func)
  end)

  it("respects the sizes of the samples", function()
    assert.equal("", significant(kperf.diff(counted({ x = 6, y = 4 }), counted({ x = 2, y = 8 }))))
    assert.equal("x y", significant(kperf.diff(counted({ x = 600, y = 400 }), counted({ x = 200, y = 800 }))))
  end)

  it("agrees with Fisher's exact test on the lady tasting tea", function()
    local right, wrong = counted({ milk = 4 }), counted({ tea = 4 })
    -- Each key has the chance 2/70, and Holm's method doubles that.
    assert.equal("milk tea", significant(kperf.diff(right, wrong, "func", { level = 4 / 70 + 1e-9 })))
    assert.equal("", significant(kperf.diff(right, wrong, "func", { level = 4 / 70 - 1e-9 })))
  end)

  it("asks more of a change among many keys", function()
    local few_a, few_b = { x = 100, y = 9900 }, { x = 155, y = 9845 }
    local many_a, many_b = { x = 100 }, { x = 155 }
    for i = 1, 55 do
      many_a[i .. ""], many_b[i .. ""] = 180, 179
    end
    assert.equal("x y", significant(kperf.diff(counted(few_a), counted(few_b))))
    assert.equal("", significant(kperf.diff(counted(many_a), counted(many_b))))
  end)

  it("rarely finds a change in a steady workload, and finds a shift of 5 points", function()
    math.randomseed(6)
    local false_alarms, found = 0, 0
    for _ = 1, 100 do
      local steady = draw(10000, 0.3)
      false_alarms = false_alarms + (significant(kperf.diff(steady, draw(10000, 0.3))) ~= "" and 1 or 0)
      found = found + (significant(kperf.diff(steady, draw(10000, 0.35))):find("^f1%f[%D]") and 1 or 0)
    end
    assert.is_true(false_alarms <= 3, false_alarms)
    assert.equal(100, found)
  end)

  it("weighs rows, and is not convinced by one heavy one", function()
    local usual, once, often = {}, {}, {}
    for i = 1, 1000 do
      usual[i], once[i] =
        { func = "work", dur = 1 }, { func = i == 1 and "wait" or "work", dur = i == 1 and 1000 or 1 }
      often[i] = { func = i % 10 == 0 and "wait" or "work", dur = i % 10 == 0 and 10 or 1 }
    end
    local diff = kperf.diff(kperf.table(usual), kperf.table(once))
    assert.near(50, diff:where({ func = "wait" })[1].b, 0.1)
    assert.equal("", significant(diff))
    assert.equal("wait work", significant(kperf.diff(kperf.table(usual), kperf.table(often))))
  end)

  it("matches the stacks and addresses of different sources", function()
    local path = support.scratch() .. "/same.db"
    local target = kperf.launch({ support.workload("phases"), "compute:100" })
    local live = kperf.sample({ target = target, stack = true }):collect()
    live:save(path)
    for _, key in ipairs({ "stack", "ip" }) do
      local diff = kperf.diff(live, kperf.open(path):table(), key)
      assert.equal(0, diff[1].delta)
      local heaviest = diff:sort("-a")[1]
      assert.matches("compute$", key == "ip" and heaviest.func or heaviest.stack)
    end
  end)

  it("calls nothing significant against an empty side", function()
    local rows = counted({ x = 1000 })
    assert.same(
      { func = "x", a = 0, b = 100, delta = 100, significant = false },
      kperf.diff(rows:head(0), rows)[1]:copy()
    )
    assert.equal(0, #kperf.diff(rows:head(0), rows:head(0)))
  end)

  it("names a wrong key or argument", function()
    support.raises("usage", 'did you mean "func"', kperf.diff, counted({ x = 1 }), counted({ x = 1 }), "fnuc")
    support.raises("usage", "must be a Table", kperf.diff, counted({ x = 1 }), {})
  end)
end)

describe("t:during", function()
  local function times(rows)
    local list = {}
    for row in rows:rows() do
      table.insert(list, row.time)
    end
    return list
  end

  it("keeps what a plain search keeps, each row once", function()
    math.randomseed(8)
    for round = 1, 50 do
      local rows, spans, wanted = {}, {}, {}
      for i = 1, 20 do
        local tid = round % 2 == 0 and i % 7 > 0 and math.random(3) or nil
        spans[i] = { time = math.random(300), dur = math.random(0, 25), tid = tid }
      end
      for i = 1, 300 do
        rows[i] = { time = i, tid = math.random(3) }
        for _, span in ipairs(spans) do
          if span.time <= i and i < span.time + span.dur and (span.tid or rows[i].tid) == rows[i].tid then
            wanted[#wanted + (wanted[#wanted] == i and 0 or 1)] = i
          end
        end
      end
      assert.same(wanted, times(kperf.table(rows):during(kperf.table(spans))))
    end
  end)

  it("says what the spans or the rows lack", function()
    local rows = kperf.table({ { time = 1 } })
    support.raises("usage", "needs numbers in `time` and `dur`", rows.during, rows, rows)
    support.raises(
      "usage",
      "spans:select",
      rows.during,
      rows,
      kperf.table({ { time = 0, dur = 2, tid = 1 } })
    )
  end)
end)
