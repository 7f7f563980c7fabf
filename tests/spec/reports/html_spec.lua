-- Reports as a reader sees them in Chromium.
local annotate = require("kperf.annotate")
local browser = require("support.browser")
local internal = require("kperf.internal.table.internal")
local kperf = require("kperf")
local shapes = require("support.shapes")
local support = require("support")

local HOSTILE = "</script><img src=x onerror=alert(1)>&lt;\n\255\27"
local HOSTILE_SHOWN = "</script><img src=x onerror=alert(1)>&lt;\\x0a\\xff\\x1b"
local SECOND = 1e9
local ROOT = ".flame .status b"

describe("an HTML report", function()
  local page, faults

  setup(function()
    local number = 0
    -- A row each millisecond: `leaf` until 0.6 s, `inliner` until 0.9 s.
    faults = shapes.faults(shapes.renamed(HOSTILE), HOSTILE):sort("time"):with("time", function()
      number = number + 1
      return 5 * SECOND + (number - 1) * 1e6
    end, { unit = "ns" })
  end)

  teardown(function()
    if page then
      page:close()
    end
  end)

  local function open(path, options)
    support.need("chromium")
    page = page or browser.start()
    page:open(path, options)
    return path
  end

  local function show(tables, options)
    local path = support.scratch() .. "/report.html"
    kperf.save(path, tables, options)
    return open(path)
  end

  -- The frame that the keys lead to from the first graph's root.
  local function walk(...)
    page:focus("canvas")
    page:press("Escape", ...)
    return page:get("all('.flame .status')[0].querySelector('code').textContent"), page:text(ROOT)
  end

  -- Red, green and blue of the first graph, at a share of its width, in a row from 0.
  local function color(share, row)
    return unpack(page:run(([[
      const [canvas] = all("canvas");
      return [...canvas.getContext("2d").getImageData(canvas.width * %f, %d * 19 + 1, 1, 1).data];
    ]]):format(share, row)))
  end

  it("ranks functions, and shows the source lines of the chosen one", function()
    show({ faults = faults })
    local functions = page:rows(".functions")
    assert.same({ "60.0%", "60.0%", "600", "leaf", "call_shapes" }, functions[1])
    assert.same({ "10.0%", "10.0%", "100", HOSTILE_SHOWN, "call_shapes" }, functions[3])
    page:focus(".functions input")
    page:type("recurse")
    assert.same({ { "0.0%", "60.0%", "0", "recurse", "call_shapes" } }, page:rows(".functions"))

    show({ faults = faults }, { source = true })
    page:focus(".functions tbody tr")
    page:press("ArrowDown")
    assert.equal("inliner", page:text(".source .subject"))
    local faulting = { "100.0%", tostring(shapes.line()), "        *next_page = 1; // the faulting line" }
    assert.same(faulting, page:rows(".source")[4])
    page:push(".source", "instructions")
    local hottest = page:get("[...all('.source .hottest td')].map((cell) => cell.textContent)")
    local expected = annotate.instructions((annotate.find(faults, "inliner"))):sort("-count")[1]
    assert.same({ "100.0%", kperf.hex(expected.ip), expected.instruction }, hottest)
  end)

  it("holds no source text, instructions or run-time addresses of code unless asked", function()
    show({ faults = faults })
    assert.same({ { "100.0%", tostring(shapes.line()), "" } }, page:rows(".source"))
    local held = page:get("unpacked()")
    assert.matches("call_shapes.c", held, 1, true)
    for _, secret in ipairs({ "the faulting line", '"instruction"', '"ip"' }) do
      assert.is_nil(held:find(secret, 1, true), secret)
    end
  end)

  it("reads data that was compressed in several pieces", function()
    local copies = {}
    for i = 1, 150 do
      copies[i] = faults
    end
    show({ faults = kperf.concat(copies) })
    assert.matches("\n", page:get('text("#data")'))
    assert.same({ "all", "100.0% · 150,000 samples" }, { walk() })
  end)

  it("has a flame graph that zooms, searches, inverts and splits by thread", function()
    show({ faults = faults })
    assert.same({ "all", "100.0% · 1,000 samples" }, { walk() })
    local down = {}
    for depth = 1, #faults[1].stack:funcs() do
      down[depth] = "ArrowDown"
    end
    assert.same({ "leaf", "60.0% · 600 samples" }, { walk(unpack(down)) })
    page:press("/")
    page:type("recurse")
    assert.equal("Matched: 60.0%", page:text(".flame .matched"))
    page:type("|^inl")
    assert.equal("Matched: 90.0%", page:text(".flame .matched"))

    page:push(".flame", "Inverted")
    assert.same({ "inliner", "30.0% · 300 samples" }, { walk("ArrowDown", "ArrowRight") })
    page:drag("canvas", 0.95, 0.95, 19 + 9)
    -- Zoomed, the frame that was at the right edge lies under the left one too.
    page:drag("canvas", 0.05, 0.05, 19 + 9)
    assert.equal(HOSTILE_SHOWN, page:text(".flame .status code"))
    page:press("ArrowDown")
    assert.same({ "main", "10.0% · 100 samples" }, { page:text(".flame .status code"), page:text(ROOT) })

    page:push(".flame", "By thread")
    assert.equal(("call_shapes %d"):format(faults[1].tid), (walk("ArrowDown")))
    assert.equal("leaf", (walk("ArrowDown", "ArrowDown")))
  end)

  it("draws what grew in red and what shrank in blue", function()
    local before, after = faults:head(900), faults:tail(500)
    for _, tables in ipairs({ { before = before, after = after }, { changes = kperf.diff(before, after) } }) do
      show(tables)
      page:push(".flame", "Inverted")
      assert.same(
        { "inliner", "33.3% → 60.0% (+26.7 points) · 300 → 300 samples" },
        { walk("ArrowDown") }
      )
      local red, _, blue = color(0.25, 1)
      assert.is_true(red > blue + 50)
      red, _, blue = color(0.7, 1)
      assert.is_true(blue > red + 50)
    end
    assert.same({ "leaf", "66.7%", "20.0%", "−46.7", "yes" }, page:rows(".rows")[1])
    local headings = page:get("all('.rows th').map((heading) => heading.textContent)")
    assert.same({ "func", "before", "after", "change", "significant" }, headings)
    local fills =
      "new Set(all('.rows .meter').map((bar) => getComputedStyle(bar).getPropertyValue('--fill')))"
    assert.same({ "#86b6f9", "#f8918a" }, page:get(("[...%s]"):format(fills)))
  end)

  it("plots counters with the hits, and filters everything by a range of time", function()
    local intervals = {}
    for i = 1, 10 do
      intervals[i] = { 5 * SECOND + (i - 1) * 1e8, 1e8, 1, i * 100 }
    end
    local counts = kperf.table(intervals, { "time", "dur", "coverage", "misses" })
    show({
      faults = faults,
      counts = internal.with_defaults(counts, { misses = "sum" }),
      hits = kperf.table({ { number = 7, since = 5.6 * SECOND, time = 5.8995 * SECOND } }),
    })
    assert.equal("missespeak 10 k/s", page:get("all('.lane .label')[1].textContent"))
    assert.same({ { "misses", "5,500", "5,500/s", "" } }, page:rows(".counters"))
    assert.same(
      { "7", "60%", "29.95%" },
      page:get("[text('.hit'), all('.hit')[0].style.left, all('.hit')[0].style.width]")
    )

    page:push(".hits", "Hit 7")
    assert.same(
      { { "misses", "2,396", "7,998/s", "estimated: the range cuts an interval" } },
      page:rows(".counters")
    )
    assert.same({ "100.0%", "100.0%", "300", "inliner", "call_shapes" }, page:rows(".functions")[1])
    page:push(".flame", "Inverted")
    assert.same({ "inliner", "0.0% → 100.0% (+100.0 points) · 0 → 300 samples" }, { walk("ArrowDown") })
    page:push(".flame", "Against the rest")
    page:drag(".overlay", 0.1, 0.5)
    assert.near(1400, tonumber((page:rows(".counters")[1][2]:gsub(",", ""))), 5)
    assert.same({ "100.0%", "leaf" }, { page:rows(".functions")[1][1], page:rows(".functions")[1][4] })
    page:focus(".overlay")
    page:press("Escape", "+", "ArrowRight")
    assert.equal("100.0% · 500 samples", select(2, walk()))
    page:push(".top", "0.5")
    assert.equal("5,500", page:rows(".counters")[1][2])
  end)

  it("gives latencies by source, as t:group does", function()
    local loads = {}
    for i = 1, 1000 do
      local source = i % 10 == 0 and "dram" or "l1"
      loads[i] =
        { time = i, op = "load", source = source, latency = source == "dram" and 200 + i or 4 + i % 3 }
    end
    loads[1001] = { time = 1001, op = "branch", latency = 50000 }
    local t = internal.with_units(kperf.table(loads), { latency = "cycles" })
    show({ spe = t })
    local dram = t:group("source", { p50 = "p50(latency)", p99 = "p99(latency)" })[1]
    assert.same({ 700, 1190 }, { dram.p50, dram.p99 })
    assert.same({ "load dram", "94.0%", "100", "705", "700", "1,190", "1,200" }, page:rows(".latency")[2])
    page:focus(".latency tbody tr")
    page:press("ArrowDown", "ArrowDown")
    assert.same(
      { "4 to 5 cycles: 300 (33.3%)", "5 to 6 cycles: 300 (33.3%)", "6 to 7 cycles: 300 (33.3%)" },
      page:get("all('.histogram div').map((bar) => bar.ariaLabel).filter((label) => !label.includes(': 0 '))")
    )
  end)

  it("draws the buckets of each row of an aggregation", function()
    local t = kperf.table(
      { { "a", 7, "1024:3 1152:1 1280:3" }, { "b", 2, "5:2" } },
      { "key", "count", "buckets" }
    )
    show({ latency = internal.with_units(t, { buckets = "ns buckets" }) })
    local bars = "all('.histogram div').map((bar) => bar.ariaLabel)"
    assert.same({ "1.02 µs to 1.28 µs: 4 (57.1%)", "1.28 µs to 1.54 µs: 3 (42.9%)" }, page:get(bars))
    page:drag(".rows tbody tr:last-child", 0.5, 0.5)
    assert.equal("5 ns to 6 ns: 2 (100.0%)", page:get(bars .. ".at(-1)"))
  end)

  it("sorts any Table, with its values exact and what is missing last", function()
    local address = require("ffi").new("uint64_t", 2 ^ 63) + 1
    show({
      things = kperf.table({
        { "b", -3, 0.5, true, address, 2 ^ 52 + 1 },
        { nil, nil, 0 / 0, false, nil, 0 },
        { "a", 1234567, 1 / 0, nil, address + 1, -2 ^ 52 },
      }, { "name", "whole", "part", "flag", "addr", "large" }),
      nothing = kperf.table({}),
    })
    local b = { "b", "-3", "0.500", "yes", "0x8000000000000001", "4,503,599,627,370,497" }
    local none = { "–", "–", "–", "no", "–", "0" }
    local a = { "a", "1,234,567", "Infinity", "–", "0x8000000000000002", "-4,503,599,627,370,496" }
    assert.same({ b, none, a }, page:rows(".rows"))
    page:push("th", "whole")
    assert.same({ a, b, none }, page:rows(".rows"))
    page:press("Enter")
    assert.same({ b, a, none }, page:rows(".rows"))
    page:push("th", "name")
    assert.same({ a, b, none }, page:rows(".rows"))
  end)

  it("finds stacks under any name, and takes rows that were grouped by them", function()
    for _, t in ipairs({ faults:select({ ustack = "stack" }), faults:group({ "func", "stack" }) }) do
      show({ t = t })
      assert.same({ "60.0%", "60.0%", "600", "leaf", "call_shapes" }, page:rows(".functions")[1])
    end
  end)

  it("weighs grouped rows by all the rows that they stand for", function()
    local often, once = kperf.stack({ "often" }), kperf.stack({ "once" })
    local t = kperf.table({ { often, 20 }, { often, 20 }, { often, 20 }, { once, 40 } }, { "stack", "dur" })
    show({ t = t:group({ "stack", "dur" }) })
    local first = table.concat(page:rows(".functions")[1], " ")
    assert.matches("^60.0%% .* often", first)
    show({ t = t:select({ "stack", latency = "dur" }):group({ "stack", "latency" }) }, { weight = "latency" })
    assert.matches("^60.0%% .* often", table.concat(page:rows(".functions")[1], " "))
  end)

  it("says what was lost, cut and unnamed", function()
    show({ faults = internal.with_stats(faults, { lost = 250, truncated = 2 }) })
    assert.same(
      { "250 lost", "2 cut", "0 unnamed" },
      page:get("all('.chip').map((chip) => chip.textContent)")
    )
    assert.matches("^250 lost%. [^.]*%.$", page:text(".warnings"))
  end)

  it("never adds up samples of different events", function()
    show({
      sample = faults:with("event", function(row)
        return row.func == "leaf" and "one" or "other"
      end),
    })
    assert.same({ "sample: one", "sample: other" }, page:get("all('h2').map((title) => title.textContent)"))
    assert.same({ "75.0%", "75.0%", "300", "inliner", "call_shapes" }, page:rows("#section-2 .functions")[1])
  end)

  it("keeps hostile names as text wherever they stand", function()
    local named = faults:with("comm", function()
      return HOSTILE
    end)
    local readings = kperf.table({ { 1, 2, 3 }, { 2, 3, 4 } }, { "time", HOSTILE, "__proto__" })
    local path = show({
      [HOSTILE] = internal.with_stats(named, { event = HOSTILE }),
      constructor = internal.with_units(readings, { [HOSTILE] = "<b>" }),
    }, { title = HOSTILE .. "</title>%s" })
    page:run("for (const details of all('details')) details.open = true; await frame();")
    page:push(".flame", "By thread")
    assert.equal(HOSTILE_SHOWN .. " " .. faults[1].tid, (walk("ArrowDown")))
    assert.same({ HOSTILE_SHOWN .. "</title>%s", HOSTILE_SHOWN }, page:get("[document.title, text('h2')]"))
    assert.same({ HOSTILE_SHOWN, "2.50 <b>" }, { unpack(page:rows(".counters")[1], 1, 2) })
    assert.same({ 0, 2 }, page:get("[all('img').length, all('script').length]"))
    assert.is_nil(support.read(path):find("onerror=alert(1)>", 1, true))
  end)

  it("follows the system's theme until told otherwise, and fetches nothing", function()
    open(show({ faults = faults }), { dark = true })
    assert.is_true(color(0.5, 0) < 100)
    page:push(".top", "Light")
    assert.is_true(color(0.5, 0) > 200)
    assert.equal(0, page:get("performance.getEntriesByType('resource').length"))
  end)

  it("puts metrics under their parents, worked out from all their events", function()
    local directory = kperf.directory()
    for _, metric in ipairs({ { "report_whole", 2 }, { "report_part", 4, "report_whole" } }) do
      directory:add_metric({
        name = metric[1],
        parent = metric[3],
        unit = "share",
        description = "A share.",
        events = { "page-faults:u" },
        value = function(counts)
          return counts["page-faults:u"] > 0 and 1 / metric[2] or nil
        end,
      })
    end
    local target = kperf.launch({ support.workload("call_shapes") })
    show({ count = kperf.count({ target = target, metrics = { "report_part", "report_whole" } }):collect() })
    local shown = page:rows(".counters")
    assert.same({ "report_whole", "50.0%", "", "A share." }, shown[#shown - 1])
    assert.same({ "  report_part", "25.0%", "", "A share." }, shown[#shown])
  end)

  it("takes a recording's tree from the CPU that it was made on", function()
    local machines, path = require("support.machines"), support.scratch() .. "/v3.db"
    local counts = kperf.table({ { time = 0, dur = 1e8, coverage = 1 } })
    for _, name in ipairs({ "backend_mem_bound", "backend_bound" }) do
      counts = internal.with_computed(counts, name, {
        inputs = { "dur" },
        formula = "1",
        value = function()
          return 1
        end,
      })
    end
    machines.enter(machines.CPUS["neoverse-v3"])
    counts:save(path)
    machines.leave()
    show({ count = kperf.open(path):table() })
    local shown = page:rows(".counters")
    assert.same({ "backend_bound", "  backend_mem_bound" }, { shown[#shown - 1][1], shown[#shown][1] })
  end)

  it("adds up each thread's counts, over a time that includes their sleep", function()
    local counts = kperf.table({
      { 0, 1e8, 1, 7, 7, "a", 10 },
      { 0, 1e8, 1, 7, 8, "b", 50 },
      { 9e8, 1e8, 1, 7, 7, "a", 20 },
    }, { "time", "dur", "coverage", "pid", "tid", "comm", "misses" })
    show({ count = internal.with_defaults(counts, { misses = "sum" }) })
    assert.same({ { "misses", "80", "80/s", "" }, { "b 8", "50" }, { "a 7", "30" } }, page:rows(".counters"))
  end)

  it("comes from the tools' -o", function()
    local path, program = support.scratch() .. "/tool.html", support.workload("call_shapes")
    support.output({ support.binary, "profile", "-e", "page-faults:u", "-c", "1", "-o", path, "--", program })
    open(path)
    assert.same({ "call_shapes", "leaf" }, { page:text("h1"), page:rows(".functions")[1][4] })
    local csv =
      support.output({ support.binary, "stat", "--csv", "-e", "page-faults:u", "-o", path, "--", program })
    open(path)
    assert.equal(csv:match("%f[%d]1%d%d%d%f[%D]"), (page:rows(".counters")[1][2]:gsub(",", "")))
  end)
end)
