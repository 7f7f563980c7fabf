local kperf = require("kperf")
local support = require("support")

local MS, START = 1e6, 5e12

-- A second of samples, one each millisecond, and of counts, one each ten; IPC drops twice.
local function make_recording()
  local samples, counts = {}, {}
  for ms = 0, 999 do
    samples[ms + 1] = { time = START + ms * MS, ms = ms }
  end
  for ms = 0, 990, 10 do
    table.insert(counts, { time = START + ms * MS, dur = 10 * MS, ipc = ms % 400 >= 300 and 0.2 or 1 })
  end
  local path = support.scratch() .. "/run.db"
  kperf.save(path, { sample = kperf.table(samples), count = kperf.table(counts) })
  return path
end

describe("with -i", function()
  local path
  setup(function()
    path = make_recording()
  end)

  local function replay(script, ...)
    return support.output({ support.binary, "-e", script, "-i", path, ... })
  end

  it("timers follow the file's time, and the run ends with the file", function()
    local script = [[
      local samples, start = kperf.sample(), kperf.now()
      kperf.every("300ms", function() io.write((kperf.now() - start) / 1e6, ":", #samples:read(), " ") end)
      kperf.sleep("1h")
      print(kperf.running(), (kperf.now() - start) / 1e6, #samples:collect())]]
    assert.equal("300:301 600:300 900:300 false\t1000\t99\n", replay(script))
  end)

  it("a source has the rows of the time that it is open and running", function()
    local script = [[
      kperf.sleep("100ms")
      local samples = kperf.sample()
      kperf.sleep("10ms"); samples:pause(); kperf.sleep("500ms"); samples:start()
      local rows = samples:collect("5ms")
      print(#rows, rows[1].ms, rows[#rows].ms)]]
    assert.equal("15\t101\t615\n", replay(script))
  end)

  it("-d ends the run early, and `keep` holds the last rows", function()
    assert.equal("251\n", replay("print(#kperf.sample():collect())", "-d", "250ms"))
    assert.equal("950\n", replay('print(kperf.sample({ keep = "50ms" }):collect()[1].ms)'))
  end)

  it("batches come at the interval, and lose no row", function()
    local script = 'for rows in kperf.sample():batches("400ms") do io.write(#rows, " ") end'
    assert.equal("401 400 199 ", replay(script))
  end)

  it("the recording can be read whole after the run's end", function()
    assert.equal("1000\n", replay("local s = kperf.sample(); kperf.stop(); print(#s:collect())"))
    assert.equal("1000\t100\n", replay("print(#kperf.sample():collect(), #kperf.count():collect())"))
  end)

  it("a loop that only polls comes to an end", function()
    local script =
      "local s, n = kperf.sample(), 0; while kperf.running() do n = n + #s:read() end; print(n + #s:read())"
    assert.equal("1000\n", replay(script))
  end)

  it("a trigger captures from flight recorders and paused sources", function()
    local script = [[
      kperf.trigger({
        watch = kperf.count({ metrics = { "ipc" }, every = "10ms" }),
        when = kperf.conditions.below("ipc", 0.7), hold = "30ms", cooldown = "100ms", after = "20ms",
        record = { kept = kperf.sample({ keep = "100ms" }), paused = kperf.sample({ paused = true }) },
        run = function(hit)
          print(hit.table.kept[1].ms, hit.after.kept[1].ms, hit.table.paused[1].ms, #hit.table.paused)
        end,
      })]]
    assert.equal("230\t300\t330\t21\n630\t700\t730\t21\n", replay(script))
  end)

  it("`record` alone copies the whole file, under the name that the copy's Table keeps", function()
    local copy, again = support.scratch() .. "/a copy.db", support.scratch() .. "/again.db"
    replay("kperf.sample():record(arg[1])", copy)
    kperf.open(copy):table():save(again)
    assert.equal(1000, #kperf.sample({ target = kperf.open(again) }):collect())
    support.raises("usage", "name one: count, sample", function()
      kperf.open(path):table()
    end)
  end)

  it("a trigger over a Table refuses a source on the file's clock", function()
    local script = "kperf.trigger({ watch = kperf.table({ { time = 1 } }), record = kperf.sample() })"
    assert.matches("follows the clock of -i", support.kperf({ "-e", script, "-i", path }).stderr, 1, true)
  end)

  it("a pipe has the same clock as its file, also before a source is open", function()
    local data = support.scratch() .. "/piped.data"
    kperf
      .sample({ target = kperf.launch({ support.workload("phases"), "compute:100" }) })
      :collect()
      :save(data)
    local script = 'print(kperf.now()); kperf.sleep("30ms"); print(#kperf.sample():collect(), kperf.now())'
    assert.equal(
      support.output({ support.binary, "-e", script, "-i", data }),
      support.output({ "sh", "-c", 'cat "$1" | "$2" -e "$3" -i -', "sh", data, support.binary, script })
    )
  end)

  it("rows without times are kept and judged, with a warning", function()
    local untimed = support.scratch() .. "/untimed.db"
    local rows = kperf.table({ { time = 1, n = 1 }, { n = 2 }, { n = 3 } }):tail(2)
    kperf.save(untimed, { sample = rows })
    local script = [[
      local kept = kperf.sample({ keep = "1s" })
      print(kperf.trigger({ watch = kperf.sample() }):wait(), #kept:collect())]]
    local result = support.kperf({ "-e", script, "-i", untimed })
    assert.equal("2\t2\n", result.stdout)
    assert.matches("the stored rows have no times", result.stderr)
  end)

  it("nothing live is opened, and a missing source is named", function()
    local result = support.kperf({ "-e", 'kperf.sample({ name = "other" })', "-i", path })
    assert.equal(1, result.status)
    assert.matches('holds no rows named "other"\n  it holds count, sample', result.stderr)
    result = support.kperf({ "profile", "-i", path .. ".gone" })
    assert.matches("run.db.gone", result.stderr, 1, true)
    assert.is_true(result.status ~= 0)
  end)
end)

describe("a recording that the script opens", function()
  it("gives each source all its rows, on a clock of its own", function()
    local recording = kperf.open(make_recording())
    assert.equal(101, #kperf.sample({ target = recording }):collect("100ms"))
    assert.equal(1000, #kperf.sample({ target = recording }):read())
    local rows = 0
    for batch in kperf.sample({ target = recording }):batches() do
      rows = rows + #batch
    end
    assert.equal(1000, rows)
    local kept = recording:table("count")
    recording:close()
    assert.equal(100, #kept)
    support.raises("usage", "is closed", kperf.sample, { target = recording })
  end)
end)

describe("a run that was recorded", function()
  it("hits at the same rows, with the same captures, when it is replayed", function()
    local path = support.scratch() .. "/live.db"
    local script = [[
      local counts = kperf.count({ metrics = { "page_fault_rate" }, every = "10ms" })
      local samples = kperf.sample({ stack = true, keep = "100ms" })
      if arg[1] then counts:record(arg[1]); samples:record(arg[1]) end
      kperf.trigger({
        watch = counts, record = samples, after = "20ms", hold = "20ms", cooldown = "30ms",
        when = kperf.conditions.above("page_fault_rate", 10000),
        run = function(hit)
          print(("%.0f %.0f"):format(hit.since, hit.time), #hit.before, #hit.after, hit.table:top("func", 1):format())
          print(#hit.table:where({ stack = { match = "fault" } }) .. " in faults")
        end,
      })]]
    local command =
      { "--", support.workload("phases"), "compute:150", "faults:200", "compute:100", "faults:100" }
    local live = support.output({ support.binary, "-e", script, path, unpack(command) })
    assert.matches("\n[1-9]%d* in faults", live)
    assert.equal(live, support.output({ support.binary, "-e", script, "-i", path }))
  end)

  it("refuses to give other rows than those asked for", function()
    local path = support.scratch() .. "/shape.db"
    local target = kperf.launch({ support.workload("phases"), "compute:30" })
    local counts = kperf.count({ target = target, events = { "task-clock" }, every = "10ms", per = "thread" })
    kperf.save(path, { sample = kperf.sample({ target = target }):collect(), count = counts:collect() })
    local function refusal(script)
      return support.kperf({ "-e", script, "-i", path }).stderr
    end
    assert.equal("", refusal('kperf.count({ every = "0.01s", per = "thread" }); kperf.sample()'))
    assert.matches(
      "of 10ms intervals, so they cannot be shown every 25ms",
      refusal('kperf.count({ every = "25ms" })')
    )
    assert.matches("per tid, so they cannot be shown per cpu", refusal('kperf.count({ per = "cpu" })'))
    assert.matches(
      'no rows of the event "page-faults"',
      refusal('kperf.sample({ event = "page-faults" })'),
      1,
      true
    )
  end)

  it("keeps a source that has ended when another joins its file, and starts anew for the same", function()
    local path = support.scratch() .. "/turns.db"
    local function record(name)
      local target = kperf.launch({ support.workload("phases"), "compute:30" })
      return #kperf.sample({ target = target, name = name }):record(path):collect()
    end
    local first, second = record("first"), record("second")
    local recording = kperf.open(path)
    assert.same({ first, second }, { #recording:table("first"), #recording:table("second") })
    assert.equal("compute", recording:table("first"):top("func", 1)[1].func)
    recording:close()
    record("first")
    assert.same({ "first" }, kperf.open(path):names())
  end)

  it("ends with one message when the disk is full", function()
    for _, name in ipairs({ "full.db", "full.data" }) do
      local script = "kperf.sample({ event = 'page-faults', period = 1, stack = true }):record(arg[1])"
      local result =
        support.run(support.prefixed({ "sh", "-c", 'trap "" XFSZ; ulimit -f 400; exec "$@"', "sh" }, {
          support.binary,
          "-e",
          script,
          support.scratch() .. "/" .. name,
          "--",
          support.workload("phases"),
          "faults:2000",
        }))
      assert.equal(1, result.status)
      assert.matches("cannot save", result.stderr)
      assert.not_matches("is closed", result.stderr)
    end
  end)

  it("is refused at once by a format that has no place for its rows", function()
    local path, target = support.scratch() .. "/counts.data", kperf.launch({ "true" })
    local counts = kperf.count({ target = target, events = { "task-clock" }, every = "10ms" })
    support.raises("usage", "record it to a .db", counts.record, counts, path)
    assert.is_false(support.exists(path))
    counts:collect()
  end)

  it("has all but the last second after kill -9", function()
    local path = support.scratch() .. "/killed.db"
    local script = [[
      kperf.sample():record(arg[1])
      kperf.sleep("1500ms")
      print(("%.0f"):format(kperf.now())); io.stdout:flush()
      kperf.uv.kill(kperf.uv.os_getpid(), "sigkill")]]
    local result = support.kperf({ "-e", script, path, "--", support.workload("phases"), "compute:60000" })
    assert.equal(128 + 9, result.status)
    local rows = kperf.open(path):table("sample")
    assert.is_true(tonumber(result.stdout) - rows[#rows].time < 1e9)
    assert.equal("compute", rows:top("func", 1)[1].func)
  end)

  it("is in the file whole, whatever the script took, and totals stay one row", function()
    local path, target =
      support.scratch() .. "/both.db", kperf.launch({ support.workload("phases"), "compute:100" })
    local samples, counts =
      kperf.sample({ target = target }), kperf.count({ target = target, events = { "task-clock" } })
    local taken = 0
    support.wait_until(function()
      return #samples:peek() > 0
    end)
    samples:record(path)
    counts:record(path)
    support.raises("usage", "already recorded", samples.record, samples, path)
    for batch in samples:batches("20ms") do
      taken = taken + #batch
    end
    local total, recording = counts:collect(), kperf.open(path)
    assert.same({ taken, 1 }, { #recording:table("sample"), #recording:table("count") })
    assert.equal(total[1]["task-clock"], recording:table("count")[1]["task-clock"])
  end)
end)
