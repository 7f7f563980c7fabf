-- The one selection of a report, the views that follow it, and the SVG, as seen in Chromium and Firefox.
local hotspots = require("kperf.spe.hotspots")
local internal = require("kperf.internal.table.internal")
local kperf = require("kperf")
local shapes = require("support.shapes")
local support = require("support")

local SECOND, MILLISECOND = 1e9, 1e6

local program, browser, page, faults

local function show(tables, options)
  support.need(program)
  local path = support.scratch() .. "/report.html"
  kperf.save(path, tables)
  page = page or browser.start()
  page:open(path, options)
  return path
end

local function percent(value)
  return ("%.1f%%"):format(value)
end

local function chips()
  return page:get("all('.filter span').map((chip) => chip.textContent).join()")
end

local function type_range(from, to)
  page:run(([[
    const inputs = all(".timeline input");
    [inputs[0].value, inputs[1].value] = [%q, %q];
    inputs[1].dispatchEvent(new Event("change"));]]):format(from, to))
end

-- One thread sleeps for 2 s while another computes.
local function wall_clock()
  local rows = { { 0, 2 * SECOND, 7, 8, "sleeper", "sleeping", kperf.stack({ "nanosleep", "nap", "main" }) } }
  local computing = kperf.stack({ "compute", "main" })
  for i = 0, 1999 do
    table.insert(rows, { i * MILLISECOND, MILLISECOND, 7, 7, "worker", "running", computing })
  end
  local t = kperf.table(rows, { "time", "dur", "pid", "tid", "comm", "state", "stack" })
  return internal.with_units(t, { time = "ns", dur = "ns" })
end

local function counts()
  local t = kperf.table(
    { { 0, SECOND, 1, 1000 }, { SECOND, SECOND, 1, 5000 } },
    { "time", "dur", "coverage", "misses" }
  )
  return internal.with_defaults(t, { misses = "sum" })
end

local function in_any_browser(its_program, its_driver)
  setup(function()
    program, browser, page = its_program, its_driver, nil
    faults = faults or shapes.faults(shapes.renamed("third"), "third")
  end)

  teardown(function()
    if page then
      page:close()
    end
  end)

  it("counts only the part of a wait or an interval that lies in the range", function()
    show({ wall = wall_clock(), counts = counts() })
    type_range("1.0", "1.1")
    assert.same(
      { "all", "200 ms", "100 ms · 50.0%", "0 ns · 0.0%", "100 ms · 50.0%" },
      page:rows(".states")[1]
    )
    assert.same({ "500", "5,000/s" }, { unpack(page:rows(".counters")[1], 2, 3) })
    assert.same({ "50.0%", "50.0%" }, { page:rows(".functions")[1][1], page:rows(".functions")[2][1] })
    page:focus("canvas")
    assert.equal("100.0% · 101 events · 200 ms", page:text(".flame .status b"))
    page:push(".flame", "Against the rest")
    page:focus("canvas")
    page:press("ArrowDown")
    assert.matches("^50.0%% → 50.0%% %(.*0.0 points%)", page:text(".flame .status b"))
  end)

  it("refuses a range that is backward or outside the run", function()
    local path = show({ wall = wall_clock() })
    type_range("0.5", "1")
    for reason, ends in pairs({
      ["does not end after"] = { "1.5", "1.2" },
      ["outside the run"] = { "1", "9" },
    }) do
      type_range(unpack(ends))
      assert.matches(reason, page:text("[role=alert]"))
      assert.equal("0.5000 to 1.0000 s", chips())
    end
    page:open(path, { state = "from=3&to=4" })
    assert.matches("outside the run", page:text("[role=alert]"))
    assert.equal("", chips())
  end)

  it("narrows every section by a thread, and says which cannot follow", function()
    local path = show({ wall = wall_clock(), counts = counts() })
    assert.same({ "worker 7", "sleeper 8" }, page:get("all('.thread b').map((name) => name.textContent)"))
    page:focus(".states tbody tr:last-child .narrow")
    page:press("Enter")
    local function check()
      assert.equal("thread: sleeper 8", chips())
      assert.same({ "100.0%", "nanosleep" }, { page:rows(".functions")[1][1], page:rows(".functions")[1][4] })
      assert.equal(1, page:get("all('.thread').length"))
      assert.matches("^Not narrowed by thread", page:text(".unfollowed:not([hidden])"))
    end
    check()
    assert.equal("narrow", page:get("document.activeElement.className"))

    page:push(".top", "Dark")
    page:open(path, { state = page:get("location.hash.slice(1)") })
    check()
    assert.equal("dark", page:get("document.documentElement.dataset.theme"))
    page:push(".filters", "thread")
    assert.equal("", chips())
    assert.is_true(page:get("document.activeElement.closest('.filters') !== null"))
    page:run("history.back(); while (!all('.filter').length) await frame();")
    check()
  end)

  it("narrows by state, function and search, and opens a row to its stack and fields", function()
    local path = show({ wall = wall_clock() })
    for state, summary in pairs({
      ["only.state=running"] = "2,000 of 2,001 events",
      ["func=nap"] = "1 of 2,001 events",
      ["search=SLEEPER"] = "1 of 2,001 events",
      ["search=^nap$"] = "1 of 2,001 events",
      ["search=nap&only.tid=7"] = "0 of 2,001 events",
    }) do
      page:run(
        ("location.hash = %q; await new Promise((done) => addEventListener('hashchange', done))"):format(
          state
        )
      )
      assert.equal(summary, page:text(".summary"), state)
    end
    page:open(path, { state = "search=nap&row.1=0" })
    page:run("while (!all('.details').length) await frame();")
    assert.same(
      { "nanosleep", "nap", "main" },
      page:get("all('.details li code').map((name) => name.textContent)")
    )
    assert.matches("commsleeperstatesleeping", page:text(".details dl"))
  end)

  it("gives a function's callers and callees as a Table does, and folds recursion", function()
    show({ faults = faults }, { state = "view.1=recurse" })
    for _, kind in ipairs({ "callers", "callees" }) do
      local expected, shown = {}, {}
      for row in faults[kind](faults, "recurse"):rows() do
        expected[row.func] = percent(100 * row.count / #faults)
      end
      for _, row in ipairs(page:rows("." .. kind)) do
        shown[row[2]] = row[1]
      end
      assert.is_not_nil(expected.recurse)
      assert.same(expected, shown)
    end
    page:push(".flame", "Inverted")
    page:push(".flame", "Fold recursion")
    page:focus("canvas")
    page:press("ArrowDown", "ArrowDown", "ArrowDown", "Enter")
    assert.matches("zoom.1=leaf%%0Arecurse%%0Amain$", page:get("location.hash"))
  end)

  it("shows inlined functions when asked", function()
    show({ faults = faults })
    page:push(".flame", "Inlined")
    local top = faults:top("inline_func")[1]
    local first = page:rows(".functions")[1]
    assert.same({ percent(top.percent), top.inline_func }, { first[1], first[4] })
    assert.not_equal(faults:top("func")[1].func, top.inline_func)
    assert.equal(faults:callers(top.inline_func)[1].func, page:rows(".callers")[1][2])
  end)

  it("marks and steps through matches that are too thin to draw", function()
    local t = kperf.table({
      { 1e6, kperf.stack({ "wide", "main" }) },
      { 2, kperf.stack({ "needle", "x", "main" }) },
      { 1, kperf.stack({ "needle", "y", "main" }) },
    }, { "count", "stack" })
    show({ t = t }, { state = "find.1=needle" })
    -- The graph is laid out again a frame after the page has got its width.
    local corner =
      "all('canvas')[0].getContext('2d').getImageData(all('canvas')[0].width - 2, 45, 1, 1).data.join()"
    support.wait_until(function()
      return page:get(corner) == "229,138,250,255"
    end, "the mark's colour at the graph's right edge")
    page:focus(".flame input")
    for _, caller in ipairs({ "x", "y", "x" }) do
      page:press("Enter")
      assert.equal("needle", page:text(".flame .status code"))
      assert.matches("zoom.1=main%%0A" .. caller .. "$", page:get("location.hash"))
    end
  end)

  it("opens a trigger's page on what changed", function()
    local sorted = faults:sort("time")
    local hits = kperf.table({ { number = 1, since = sorted[500].time, time = sorted[1000].time } })
    local before, after = sorted:head(900), sorted:tail(500)
    show({ hits = hits, before = before, after = after })
    assert.equal("What changed", page:text("main h3"))
    local most = kperf.diff(before, after)[1]
    assert.same(
      { percent(most.a), percent(most.b), "−46.7", most.func, "call_shapes" },
      page:rows(".changes")[1]
    )
  end)

  it("cuts a long path at its start", function()
    show({ files = kperf.table({ { path = ("/directory"):rep(40) .. "/name.txt" } }) })
    assert.is_true(page:run([[
      const [range, letters] = [document.createRange(), all(".path bdi")[0].firstChild];
      range.setStart(letters, letters.length - "name.txt".length);
      range.setEnd(letters, letters.length);
      const [name, cell] = [range, all(".rows td").at(0)].map((one) => one.getBoundingClientRect());
      return name.left > cell.left && name.right <= cell.right;]]))
  end)

  it("ranks the variables and sources of memory accesses as the terminal does", function()
    local target = kperf.launch({ support.workload("call_shapes") })
    local number = 0
    local rows = kperf
      .sample({ target = target, event = "page-faults:u", period = 1, fields = { "addr" } })
      :collect()
      :with("latency", function()
        number = number + 1
        return number % 97
      end, { unit = "cycles" })
      :with("op", function(row)
        return row.latency % 3 == 0 and "other" or "load"
      end)
      :with("source", function(row)
        return row.latency > 80 and "dram" or "l1"
      end)
    show({ spe = rows })
    for index, keys in ipairs({ { "data_symbol", "data_region" }, { "op", "source" } }) do
      local top = hotspots.accesses(rows, keys)[1]
      local shown = page:rows(index == 1 and ".latency:has(+ .latency)" or ".latency + .latency")[2]
      local name = (top[keys[1]] and top[keys[1]] .. " " or "")
        .. (index == 1 and "in " or "")
        .. top[keys[2]]
      assert.same(
        { name, percent(top.percent), top.count, top.p99 },
        { shown[1], shown[2], tonumber((shown[3]:gsub(",", ""))), tonumber(shown[6]) }
      )
    end
  end)

  it("keeps the order of a list in the address", function()
    local path = show({ faults = faults })
    local function first()
      return page:rows(".functions")[1][4]
    end
    page:push(".functions", "Function")
    page:press("Enter")
    local state, last = page:get("location.hash.slice(1)"), first()
    assert.same({ "sort.functions.1=-Function", "third" }, { state, last })
    page:run("history.back(); while (!all('[aria-sort=ascending]').length) await frame();")
    assert.not_equal(last, first())
    page:open(path, { state = state })
    assert.same({ last, "Function" }, { first(), page:text("[aria-sort=descending]") })
  end)

  it("in SVG finds a frame by keyboard", function()
    show({ t = faults:head(1) })
    local path = support.scratch() .. "/a.svg"
    faults:save(path)
    page:open(path)
    page:focus("#search")
    page:press("l", "e", "a", "f", "Enter")
    assert.same(
      { "Matched: 60.0%", "60.00%, 600 samples: leaf" },
      { page:text("#matched"), page:text("#details") }
    )
  end)
end

describe("a page in Chromium", function()
  in_any_browser("chromium", require("support.browser"))

  it("in SVG zooms and searches by keyboard, and has a dark theme", function()
    show({ t = faults:head(1) })
    local path = support.scratch() .. "/a.svg"
    faults:save(path)
    page:open(path, { dark = true })
    local function share(name)
      return page:run(([[
        const frameOf = (name) => all("g").find((g) => g.textContent.startsWith(name + "\n"));
        const width = (name) => frameOf(name)?.children[1].width.baseVal.value ?? 0;
        return Math.round(100 * width(%q) / width("all"));]]):format(name))
    end
    assert.same({ 60, 30 }, { share("leaf"), share("inliner") })
    assert.equal("rgb(21, 24, 30)", page:get("getComputedStyle(all('#page')[0]).fill"))
    page:press("/")
    page:type("^(leaf|inl)")
    assert.equal("Matched: 90.0%", page:text("#matched"))
    page:press("Enter", "Enter")
    assert.same({ 0, 100, 100 }, { share("leaf"), share("inliner"), share("main") })
    page:focus("#frames")
    page:press("ArrowDown")
    assert.equal("100.00%, 1,000 samples: main", page:text("#details"))
    page:press("Escape")
    assert.equal(60, share("leaf"))

    kperf
      .table({ { 1e6, kperf.stack({ "wide" }) }, { 1, kperf.stack({ "thin" }) } }, { "count", "stack" })
      :save(path)
    page:open(path)
    page:press("/")
    page:type("thin")
    assert.equal("Matched: at least 0.0%", page:text("#matched"))
  end)

  it("in SVG stays small, however many and long its names", function()
    local rows = {}
    for i = 1, 4000 do
      local names = {}
      for depth = 1, 20 do
        names[depth] = ("std::vector<int>::"):rep(10) .. (i * depth % 997)
      end
      rows[i] = { stack = kperf.stack(names) }
    end
    local path = support.scratch() .. "/a.svg"
    kperf.table(rows):save(path)
    assert.is_true(#support.read(path) < 500000)
  end)
end)

describe("a page in Firefox", function()
  in_any_browser("firefox-esr", require("support.firefox"))
end)
