local kperf = require("kperf")
local support = require("support")

local MS = 1e6

-- A row of 10 ms for each character: "x" is bad, "." is good, and "?" is NaN.
local function rows_of(pattern, extra)
  local rows = {}
  for i = 1, #pattern do
    local mark = pattern:sub(i, i)
    rows[i] =
      { time = (i - 1) * 10 * MS, dur = 10 * MS, ipc = mark == "x" and 0.3 or mark == "?" and 0 / 0 or 1 }
    for name, value in pairs(extra or {}) do
      rows[i][name] = value
    end
  end
  return kperf.table(rows)
end

local function is_bad(row)
  return row.ipc < 0.7
end

-- Each hit as "since-time", in milliseconds.
local function hits_of(options)
  local hits = {}
  options.when = options.when or is_bad
  options.run = function(hit)
    assert.equal(#hits + 1, hit.number)
    table.insert(
      hits,
      ("%s%d-%d"):format(options.per and hit.row.tid .. ":" or "", hit.since / MS, hit.time / MS)
    )
  end
  assert.equal(kperf.trigger(options):wait(), #hits)
  return table.concat(hits, " ")
end

describe("a trigger over a Table", function()
  it("hits at each true row unless told otherwise", function()
    assert.equal("10-20 20-30 40-50", hits_of({ watch = rows_of(".xx.x") }))
  end)

  it("holds from the first true row to the end of the latest, and starts over at a false one", function()
    assert.equal("40-70", hits_of({ watch = rows_of(".xx.xxx.xx?x"), hold = "30ms" }))
  end)

  it("starts the cooldown when `after` ends", function()
    local watch = rows_of(("x"):rep(20))
    assert.equal("0-10 10-60 60-110 110-160", hits_of({ watch = watch, cooldown = "50ms" }))
    assert.equal("0-10 10-90 90-170", hits_of({ watch = watch, cooldown = "50ms", after = "30ms" }))
  end)

  it("gives one hit an incident with `edge`", function()
    assert.equal("0-20 70-90", hits_of({ watch = rows_of("xxxxxx.xxxxx"), hold = "20ms", edge = true }))
  end)

  it("ends at its limit, and when it is closed", function()
    assert.equal("0-10 10-20", hits_of({ watch = rows_of("xxxxx"), limit = 2 }))
    local trigger
    trigger = kperf.trigger({
      watch = rows_of("xxxxx"),
      run = function()
        trigger:close()
      end,
    })
    assert.equal(1, trigger:wait())
  end)

  it("keeps hold, cooldown and limit_per_key apart for each key", function()
    local watch = kperf.concat({ rows_of("xx.xxxxxx", { tid = 1 }), rows_of(".xxx..xxx", { tid = 2 }) })
    local options = { watch = watch, per = "thread", hold = "20ms", cooldown = "40ms" }
    assert.equal("1:0-20 2:10-30 1:30-60 2:60-80", hits_of(options))
    options.limit_per_key = 1
    assert.equal("1:0-20 2:10-30", hits_of(options))
  end)

  it("has no hit of any key during `after`", function()
    local watch = kperf.concat({ rows_of("x....", { tid = 1 }), rows_of(".xxx.", { tid = 2 }) })
    assert.equal("1:0-10 2:10-40", hits_of({ watch = watch, per = "tid", after = "20ms" }))
  end)

  it("takes rows in the order that they end, and distant ones as separate incidents", function()
    local calls = kperf.table({ { 0, 500 * MS }, { 100 * MS, 50 * MS }, { 900 * MS, MS } }, { "time", "dur" })
    assert.equal("100-150 0-500 900-901", hits_of({ watch = calls, when = tostring }))
  end)

  it("captures several sources over one window, split where the condition began", function()
    local ticks = {}
    for ms = 0, 199 do
      ticks[ms + 1] = { time = ms * MS }
    end
    local watch, seen = rows_of("..........xxx......."), nil
    local trigger = kperf.trigger({
      watch = watch,
      when = is_bad,
      hold = "30ms",
      record = { ticks = kperf.table(ticks), counts = watch },
      before = "50ms",
      after = "20ms",
      run = function(hit)
        seen = hit
      end,
    })
    assert.equal(1, trigger:wait())
    assert.same({ 71, 20, 51 }, { #seen.table.ticks, #seen.before.ticks, #seen.after.ticks })
    assert.same({ 80 * MS, 100 * MS }, { seen.before.ticks[1].time, seen.after.ticks[1].time })
    assert.same({ 2, 5 }, { #seen.before.counts, #seen.after.counts })
  end)

  it("captures what it watches if given only `before`, or says that it cannot", function()
    local seen
    local function run(hit)
      seen = hit
    end
    kperf.trigger({ watch = rows_of("..........x..."), when = is_bad, before = "50ms", run = run }):wait()
    assert.same({ 60 * MS, 4 }, { seen.table[1].time, #seen.before })

    local script = [[
      local target = kperf.launch({ "sleep", "0.05" })
      local watch = kperf.count({ target = target, events = "task-clock", every = "10ms", %s })
      kperf.trigger({ watch = watch, before = "1s", limit = 1, run = function(hit) print(hit.table ~= nil) end })]]
    local kept, taken =
      support.kperf({ "-e", script:format('keep = "1s"') }), support.kperf({ "-e", script:format("") })
    assert.same({ "true\n", "false\n" }, { kept.stdout, taken.stdout })
    assert.not_matches("no earlier rows", kept.stderr)
    assert.matches("`before` finds no earlier rows", taken.stderr)
  end)

  it("forgets keys that have gone", function()
    local rows = {}
    for i = 1, 60000 do
      rows[i] = { i * 1e9, 10 * MS, i }
    end
    local watch, most = kperf.table(rows, { "time", "dur", "tid" }), 0
    local memories = setmetatable({}, { __mode = "k" })
    local function when(row, memory)
      memories[memory] = true
      if row.tid % 20000 == 0 then
        collectgarbage()
        local alive = 0
        for _ in pairs(memories) do
          alive = alive + 1
        end
        most = math.max(most, alive)
      end
    end
    kperf.trigger({ watch = watch, per = "tid", when = when }):wait()
    assert.is_true(most > 0 and most < 1100, most)
  end)

  it("has no hits without rows", function()
    assert.equal(0, kperf.trigger({ watch = kperf.table({}) }):wait())
  end)

  it("refuses what it cannot run", function()
    support.raises("usage", "nothing to watch", kperf.trigger, {})
    support.raises("usage", "a source or a Table", kperf.trigger, { watch = { 1 } })
    support.raises("usage", "has no `time`", kperf.trigger, { watch = kperf.table({ { x = 1 } }) })
    support.raises(
      "usage",
      'did you mean "cooldown"',
      kperf.trigger,
      { watch = rows_of("x"), cooldwn = "1s" }
    )
    support.raises("usage", "a duration", kperf.trigger, { watch = rows_of("x"), hold = 30 })
    local live = kperf.count({ events = { "task-clock" }, target = kperf.target({ self = true }) })
    support.raises("usage", "cannot mix live rows", kperf.trigger, { watch = rows_of("x"), record = live })
    live:close()
  end)
end)

describe("a condition", function()
  local conditions = kperf.conditions

  local function verdicts(condition, values)
    local marks = {}
    for i, value in ipairs(values) do
      marks[i] = condition({ time = i * 1e8, x = value }) and "x" or "."
    end
    return table.concat(marks)
  end

  it("with `clear` stays met until the value is back there", function()
    local values = { 1, 0.75, 0.6, 0.75, 0 / 0, 0.79, 0.8, 0.75 }
    assert.equal("..xx.x..", verdicts(conditions.below("x", 0.7, { clear = 0.8 }), values))
    assert.equal("..x.....", verdicts(conditions.below("x", 0.7), values))
    assert.equal(
      ".xx..",
      verdicts(conditions.above("x", "1ms", { clear = "1us" }), { 1e6, 2e6, 2e3, 1e3, 2e3 })
    )
  end)

  it("finds a drop against the usual level, which an incident does not drag down", function()
    local values = { 2, 1, 2, 2, 2, 1.5, 1.1, 1.1, 1.1, 1.1, 1.1, 2 }
    assert.equal("......xxxxx.", verdicts(conditions.drop("x", "30%", { warmup = 3 }), values))
    assert.equal("...x.", verdicts(conditions.rise("x", 1, { warmup = 3 }), { 1, 1, 1, 2.1, 1.9 }))
  end)

  it("follows a slow drift, and takes a lasting change as usual in the end", function()
    local drift, step = {}, {}
    for i = 1, 600 do
      drift[i], step[i] = 0.995 ^ i, i < 100 and 2 or 1
    end
    assert.is_nil(verdicts(conditions.drop("x", 0.3, { over = "2s" }), drift):find("x"))
    assert.truthy(verdicts(conditions.drop("x", 0.3, { over = "2s" }), step):find("^%.+x+%.+$"))
  end)

  it("keeps a baseline for each key", function()
    local fast, slow =
      rows_of(("."):rep(30), { tid = 1, ipc = 3 }), rows_of(("."):rep(29) .. "x", { tid = 2 })
    local when = conditions.drop("ipc", "30%")
    assert.equal("2:290-300", hits_of({ watch = kperf.concat({ fast, slow }), per = "tid", when = when }))
  end)

  it("combines with all and any, each seeing every row", function()
    local function sticky()
      return conditions.above("x", 5, { clear = 1 })
    end
    local values = { 9, 3, 0, 3 }
    assert.equal(".x..", verdicts(conditions.all(conditions.below("x", 4), sticky()), values))
    assert.equal("xxx.", verdicts(conditions.any({ sticky(), conditions.below("x", 1) }), values))
  end)

  it("refuses a level that makes no sense", function()
    support.raises("usage", "at least 0.7", conditions.below, "x", 0.7, { clear = 0.5 })
    support.raises("usage", 'write "30%" or 0.3', conditions.drop, "x", 30)
    support.raises("usage", "one or more", conditions.all)
  end)
end)

describe("a condition as typed", function()
  local compile = require("kperf.trigger.expression").compile

  it("tells events from metrics, and names from arithmetic", function()
    local expression =
      compile("instructions:u/cycles<0.6 AND msr/tsc/ - page-faults >= 1e3 or ipc drops 30 %")
    assert.same({ "instructions:u", "cycles", "msr/tsc/", "page-faults" }, expression.events)
    assert.same({ "ipc" }, expression.metrics)
    local row =
      { time = 0, ["instructions:u"] = 5, cycles = 10, ["msr/tsc/"] = 1002, ["page-faults"] = 2, ipc = 1 }
    assert.is_true(expression.when(row))
    row["page-faults"] = 3
    assert.is_false(expression.when(row))
  end)

  it("wants a unit of time beside dur", function()
    for _, text in ipairs({ "dur > 200", "2e5 <= dur", "id > 1 and dur < 5%" }) do
      support.raises("usage", "has no unit of time", compile, text)
    end
    assert.is_true(compile("dur > 0 and dur < 200us and id < 200").when({ dur = 1e5, id = 1 }))
  end)

  it("takes percentages, durations and sizes", function()
    for text, bound in pairs({ ["5%"] = 0.05, ["2 ms"] = 2e6, ["1GiB"] = 2 ^ 30 }) do
      local when = compile("task-clock ≥ " .. text).when
      assert.same(
        { true, false },
        { when({ ["task-clock"] = bound }), when({ ["task-clock"] = bound * 0.99 }) }
      )
    end
  end)

  it("says how to write one", function()
    for _, text in ipairs({ "ipc", "ipc = 1", "ipc < 0,7", "1 < ipc < 2", "ipc <", "1 < 2", "faults > 5k" }) do
      support.raises("usage", "write as in 'ipc < 0.7'", compile, text)
    end
  end)
end)
