local ffi = require("ffi")
local internal = require("kperf.internal.table.internal")
local kperf = require("kperf")
local support = require("support")

local NAN = 0 / 0
local KERNEL = ffi.new("uint64_t") - 2 ^ 31

local function values(t, name)
  local list, column = {}, t:col(name)
  for i = 1, #column do
    local value = column[i]
    list[i] = type(value) == "nil" and "nil" or value ~= value and "nan" or value
  end
  return list
end

local function of(name, list)
  local rows = {}
  for i, value in ipairs(list) do
    rows[i] = value == "nil" and {} or { value }
  end
  return kperf.table(rows, { name })
end

local calls = kperf.table({
  { "xz", "load", 2e6, true },
  { "xz", "store", 1e6, false },
  { "gzip", "load", 500 },
  { nil, "branch" },
}, { "comm", "op", "dur", "hit" })

describe("a Table", function()
  it("gives back its values, with nil where there is none", function()
    assert.same({ "comm", "op", "dur", "hit" }, calls:names())
    assert.same({ comm = "xz", op = "store", dur = 1e6, hit = false }, calls[2]:copy())
    assert.same({ op = "branch" }, calls[4]:copy())
    assert.same({ 4, "ns" }, { #calls, calls:unit("dur") })
    assert.is_nil(calls[0] or calls[5] or calls[1.5])
    assert.same({ "a\0b", "" }, values(of("x", { "a\0b", "" }), "x"))
  end)

  it("tells neighbouring kernel addresses apart", function()
    local t = of("ip", { KERNEL + 1, KERNEL, KERNEL + 1 })
    assert.same({ 1, 2 }, values(t:group("ip"), "count"))
    assert.equal("0xffffffff80000000", kperf.hex(t:sort("ip")[1].ip))
    assert.equal(2, #t:where({ ip = KERNEL + 1 }))
    assert.equal(2, #t:where({ ip = { min = "0xffffffff80000001" } }))
    assert.equal(1, #t:where({ ip = { max = KERNEL } }))
  end)

  it("compares 64-bit integers exactly", function()
    local big = ffi.cast("int64_t", 2 ^ 60)
    local t = of("n", { big, big + 1, -big })
    assert.equal(1, #t:where({ n = big + 1 }))
    assert.equal(2, #t:where({ n = { max = big } }))
    assert.equal(1, #t:where({ n = { min = -0.5, max = big } }))
  end)

  it("keeps rows and columns valid after the Table is dropped", function()
    local row, column = of("x", { 7.5 })[1], of("x", { 8.5 }):col("x")
    for _ = 1, 3 do
      collectgarbage()
      of("x", { 0.5 })
    end
    assert.same({ 7.5, 8.5 }, { row.x, column[1] })
  end)

  it("lets a function wait between rows", function()
    local function slowly(row)
      kperf.sleep("1us")
      return row.hit
    end
    assert.equal(1, #calls:with("again", slowly):where(slowly))
  end)

  it("is collected by its real size", function()
    -- In a host of its own: the collector's pace goes by the heap, which other specs have grown.
    local script = [[
      local big = kperf.table({ { x = 1 } })
      for _ = 1, 17 do big = kperf.concat({ big, big }) end
      local alive, count = setmetatable({}, { __mode = "k" }), 0
      for _ = 1, 300 do alive[big:head(#big - 1)] = true end
      for _ in pairs(alive) do count = count + 1 end
      print(count)]]
    local count = tonumber(support.output({ support.binary, "-e", script }))
    assert.is_true(count < 20, count .. " dead Tables of 1 MB")
  end)

  it("refuses wrong use with the way out", function()
    local function refuses(text, code)
      support.raises(
        "usage",
        text,
        assert(loadstring("local t, kperf = ...; local _ = " .. code)),
        calls,
        kperf
      )
    end
    refuses('did you mean "comm"', "t[1].com")
    refuses('did you mean "dur"', "t:sort('-dru')")
    refuses('did you mean "where"', "t:were({})")
    refuses('did you mean "mean"', "t:group({}, { x = 'maen(dur)' })")
    refuses('did you mean "min"', "t:where({ dur = { mim = 1 } })")
    refuses("with a colon", "t.head(1)")
    refuses('t:col("dur")', "t.dur")
    refuses("from 1 to 4", "t:col('dur')[0]")
    refuses("from 1 to 4", "t:col('dur')[5]")
    refuses("from 1 to 4", "t:col('dur')[1.5]")
    refuses("cannot be changed", "0; t[1].dur = 1")
    refuses("needs numbers", "t:sum('comm')")
    refuses("must be a string", "t:where({ comm = 5 })")
    refuses("with a unit", "t:where({ dur = { min = '5' } })")
    refuses("no Lua pattern", "t:where({ comm = { match = '[' } })")
    refuses("no percentile", "t:group({}, { x = 'p999(dur)' })")
    refuses("both a key", "t:group('op', { op = 'max(dur)' })")
    refuses("a string in row 2", "kperf.table({ { x = 1 }, { x = 'a' } })")
    refuses("without a name", "kperf.table({ { 1 } })")
    refuses("different kinds", "kperf.concat({ t, kperf.table({ { op = 1 } }) })")
    refuses("cannot join", "t:join(kperf.table({ { op = 1 } }), 'op')")
    refuses("must be a Table", "t:join({}, 'op')")
    refuses('no sampled "stack"', "t:select({ func = 'op' }):top('func', 1, { inclusive = true })")
  end)

  it("filters by value, list, bounds, pattern and exception", function()
    local function ops(test)
      return table.concat(values(calls:where(test), "op"), " ")
    end
    assert.equal("load store", ops({ comm = "xz", op = { "load", "store" }, dur = { min = "1ms" } }))
    assert.equal("store load", ops({ dur = { max = "1ms" } }))
    assert.equal("load", ops({ comm = { match = "^g" } }))
    assert.equal("load branch", ops({ comm = { except = "xz" } }))
    assert.equal("branch", ops({ comm = { except = { match = "z" } } }))
    assert.equal("store", ops({ hit = false }))
    assert.equal("", ops({ op = {} }))
    assert.equal(0, #kperf.table({}, { "comm" }):where({ comm = "xz" }))
  end)

  it("skips NaN in aggregates and bounds, and sorts it last", function()
    local t = of("x", { 2, NAN, "nil", -1.5 })
    assert.same({ 2, -1.5, "nan", "nil" }, values(t:sort("-x"), "x"))
    assert.same({ count = 4, low = -1.5, m = 0.25 }, t:group({}, { low = "min(x)", m = "mean(x)" })[1]:copy())
    assert.equal(2, #t:where({ x = { max = math.huge } }))
    assert.same({ "nan" }, values(of("x", { NAN }):group({}, { s = "sum(x)" }), "s"))
    assert.equal(0, t:head(0):sum("x"))
  end)

  it("takes percentiles by nearest rank, and sums past 64 bits", function()
    local list = {}
    for i = 1, 1000 do
      list[i] = 1001 - i
    end
    local got = of("x", list):group({}, { a = "p99.9(x)", b = "median(x)", c = "p7(x)" })[1]
    assert.same({ 999, 500, 70 }, { got.a, got.b, got.c })
    assert.equal(2 ^ 64 + 2 ^ 62, of("x", { 2 ^ 62, 2 ^ 62, 2 ^ 62, 2 ^ 62, 2 ^ 62 }):sum("x"))
  end)

  it("weighs the top by period, else dur, else count, else 1", function()
    local t = kperf.table({ { "a", 1, 30, 1 }, { "b", 3, 10, 9 } }, { "k", "period", "dur", "count" })
    assert.same({ k = "b", count = 1, weight = 3, percent = 75 }, t:top("k", 1)[1]:copy())
    assert.equal("a", t:select("k", "dur"):top("k")[1].k)
    assert.equal("a", t:top("k", 1, { weight = "dur" })[1].k)
    local counted = kperf.table({ { k = "a", count = 1 }, { k = "b", count = 9 } })
    assert.same({ k = "b", count = 9, weight = 9, percent = 90 }, counted:top("k")[1]:copy())
    assert.same({ 50, 25, 25 }, values(calls:select("op"):top("op"), "percent"))
  end)

  it("does not take a tracepoint's field `count` for a number of rows", function()
    local writes = kperf.table({ { period = 1, count = 4096 }, { period = 1, count = 4096 } })
    assert.equal(2, writes:select("count"):group({})[1].count)
    assert.same({ count = 4096, rows = 2 }, writes:group("count")[1]:copy())
    assert.equal(2, writes:group({}, { period = "sum(period)" }):group({})[1].count)
  end)

  it("makes histograms without gaps", function()
    local powers = of("x", { -3, 0, 1, 7, 4, "nil", NAN }):hist("x")
    assert.same({ -4, -2, -1, 0, 1, 2, 4 }, values(powers, "from"))
    assert.same({ -2, -1, 0, 1, 2, 4, 8 }, values(powers, "to"))
    assert.same({ 1, 0, 0, 1, 1, 0, 2 }, values(powers, "count"))
    assert.same({ 1, 0, 1 }, values(of("x", { 0.1, 0.3 }):hist("x", { step = 0.1 }), "count"))
    assert.same({ 0, 1e6, 2e6 }, values(calls:hist("dur", { step = "1ms" }), "from"))
    assert.same({ 2, 1, 1 }, values(calls:hist("op"), "count"))
    assert.equal(0, #calls:head(0):hist("dur"))
  end)

  it("concatenates unlike columns, and adds up losses", function()
    local a = internal.with_stats(kperf.table({ { x = 1, s = "a" } }), { lost = 2, event = "e" })
    local b = internal.with_stats(kperf.table({ { x = 0.5, y = true, s = "b" } }), { lost = 3, event = "e" })
    local both = kperf.concat({ a, kperf.table({}, { "s" }), b })
    assert.same({ { x = 1, s = "a" }, { x = 0.5, y = true, s = "b" } }, { both[1]:copy(), both[2]:copy() })
    assert.same({ 5, "e", 2 }, { both:stats().lost, both:stats().event, both:stats().rows })
    assert.equal(0, #kperf.concat({}))
  end)

  it("keeps both sides' columns in a join", function()
    local joined = calls:join(kperf.table({ { op = "store", dur = 9 } }), "op")
    assert.same({ comm = "xz", op = "store", dur = 1e6, hit = false, dur_2 = 9 }, joined[1]:copy())
  end)

  it("recomputes a metric from its events, even when they were left out", function()
    local counts = kperf.table(
      { { 0, 10, 10 }, { 0, 10, 30 }, { 0, 99, NAN }, { 1, 6, 2 } },
      { "cpu", "ins", "cyc" }
    )
    counts = internal.with_computed(internal.with_defaults(counts, { ins = "sum" }), "ipc", {
      inputs = { "ins", "cyc" },
      value = function(events)
        return events.ins / events.cyc
      end,
    })
    assert.same({ "cpu", "ins", "cyc", "ipc" }, counts:names())
    assert.same({ cpu = 0, count = 3, ins = 119, ipc = 0.5 }, counts:group("cpu")[1]:copy())
    local narrow = kperf.concat({ counts:sort("-cpu"), counts:head(0) }):where({}):select("cpu", "ipc")
    assert.same({ 0.5, 3 }, values(narrow:group("cpu"), "ipc"))
    assert.equal(26 / 42, narrow:group("cpu"):group({})[1].ipc)
    assert.equal(26 / 42, narrow:sum("ipc"))
  end)
end)

describe("what could be dropped or misread", function()
  it("is refused if it is a value without a column", function()
    support.raises("usage", "row 1 has more values", kperf.table, { { 1, 2, 3 } }, { "x", "y" })
  end)

  it("is understood if it is SQL's name for the mean", function()
    assert.equal(2, kperf.table({ { x = 1 }, { x = 3 } }):group({}, { m = "avg(x)" })[1].m)
  end)
end)
