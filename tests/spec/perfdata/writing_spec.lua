local kperf = require("kperf")
local perfdata = require("support.perfdata")
local sampling = require("support.sampling")
local support = require("support")

local COLUMNS = { "time", "cpu", "pid", "tid", "comm", "event", "period", "ip", "func", "module" }

local function saved(rows)
  local path = support.scratch() .. "/saved.data"
  rows:save(path)
  return path
end

local function assert_survives(rows, more)
  local path, columns = saved(rows), support.prefixed(COLUMNS, more or {})
  assert.is_true(#rows > 0)
  assert.same(perfdata.texts(rows, columns), perfdata.texts(perfdata.load(path), columns))
  return path
end

-- The samples of each function, by `perf report`.
local function report(path)
  local counts = {}
  local text =
    perfdata.perf({ "report", "-i", path, "--stdio", "-n", "--no-children", "-g", "none", "-s", "sym" })
  for count, name in text:gmatch("%% +(%d+) +%[.%] (%S+)") do
    counts[name] = (counts[name] or 0) + tonumber(count)
  end
  return counts
end

local function faults(options)
  options.event, options.period = "page-faults", 1
  return sampling.collect({ support.workload("touch_pages"), "200" }, options)
end

describe("samples that are saved as perf.data", function()
  it("keep their stacks and data addresses, for us and for perf #guest", function()
    local rows = faults({ stack = true, fields = { "addr" } })
    local path = assert_survives(rows, { "stack", "addr", "data_symbol", "data_region" })
    assert.equal(200, report(path).touch)
    local text = table.concat(perfdata.script(path, "comm,event,ip,sym"), "\n")
    assert.equal(200, select(2, text:gsub("touch_pages page%-faults:\n%x+ touch\n%x+ main\n", "")))
    local id = support.output({ "perf", "buildid-list", "-i", support.workload("touch_pages") }):match("%x+")
    assert.matches(
      id .. " " .. support.workload("touch_pages"),
      perfdata.perf({ "buildid-list", "-i", path }),
      1,
      true
    )
  end)

  it("may be filtered, sorted, loaded from a file, or none", function()
    local rows = faults({ stack = true })
    local some = rows:where({ func = "touch" }):sort("-time"):head(50)
    assert.same({ touch = 50 }, report(saved(some)))
    assert.same({ touch = 50 }, report(saved(perfdata.load(saved(some)))))
    local db = support.scratch() .. "/rows.db"
    some:save(db)
    assert.same({ touch = 50 }, report(saved(kperf.open(db):table())))
    assert.same({ touch = 200 }, report(saved(rows:where({ func = "touch" }):select({ "stack" }))))
    assert.same({}, report(saved(rows:head(0))))
    assert.equal(0, #perfdata.load(saved(rows:head(0))))
  end)

  it("keep the counters that were read, also when they are saved again or out of order", function()
    local rows = faults({ read = { "minor-faults", spent = "task-clock" } })
    local columns = { "minor-faults", "spent" }
    local path = assert_survives(rows:where({ func = "touch" }), columns)
    assert_survives(perfdata.load(path), columns)
    local theirs, ours = 0, 0
    for _, line in ipairs(perfdata.script(path, "period,event")) do
      theirs = theirs + (line:match("^(%d+) spent:") or 0)
    end
    for row in rows:where({ func = "touch" }):rows() do
      ours = ours + row.spent
    end
    assert.same({ ours, true }, { theirs, ours > 0 })

    local stream = require("kperf.internal.export").stream(path)
    stream:append("sample", rows:where({ time = { min = rows[101].time } }))
    stream:append("sample", rows:head(100))
    stream:close()
    assert.same(perfdata.texts(rows, columns), perfdata.texts(perfdata.load(path), columns))
  end)

  it("follow a thread through its names and programs", function()
    local command =
      { "sh", "-c", support.workload("touch_pages") .. " 30; exec " .. support.workload("renames") .. " a b" }
    local rows = sampling.collect(command, { event = "page-faults", period = 1, stack = true })
    local path = assert_survives(rows, { "stack" })
    local theirs = perfdata.script(path, "comm,tid", "-G")
    assert.same(perfdata.texts(rows, { "comm", "tid" }), theirs)
    assert.equal(30, report(path).touch)
  end)

  it("keep a tracepoint's fields and the kernel's names", function()
    sampling.need_tracepoints()
    local rows = sampling.collect({ "sleep", "0.01" }, { event = "sched:sched_switch", stack = true })
    local path = assert_survives(rows, { "stack", "prev_comm", "prev_pid", "prev_state", "next_comm" })
    assert.equal(#rows, report(path)[rows[1].func])
    assert.matches("sleep", perfdata.script(path, "trace")[1])
    local db = support.scratch() .. "/rows.db"
    rows:save(db)
    assert.equal(#rows, report(saved(kperf.open(db):table()))[rows[1].func])

    local execs = sampling.collect({ "env", "true" }, { event = "sched:sched_process_exec" })
    local both = kperf.concat({ rows, execs })
    path = assert_survives(both, { "filename", "event_pid", "prev_pid" })
    assert.matches(
      "filename=" .. execs[#execs].filename,
      table.concat(perfdata.script(path, "trace")),
      1,
      true
    )
  end)

  it("keep the names of a JIT's map", function()
    local rows = sampling.collect({ support.workload("jit"), "map", "compiled" }, { event = "cpu-clock" })
    finally(function()
      os.remove(("/tmp/perf-%d.map"):format(rows[1].pid))
    end)
    assert.equal(sampling.counts(rows, "func").compiled, report(assert_survives(rows)).compiled)
  end)

  it("keep branches, memory sources and the recorded machine", function()
    assert_survives(perfdata.load(support.data("perfdata/quipper-branch-4.14.data")), { "branches" })
    assert_survives(
      perfdata.load(support.data("perfdata/quipper-weight_struct.data")),
      { "addr", "latency", "source" }
    )
    local rows = perfdata.load(support.data("perfdata/quipper-callgraph-3.8.data"))
    assert_survives(rows, { "stack" })
    local _, info = perfdata.load(saved(perfdata.load(support.data("perfdata/lpd-sleep.compressed.data"))))
    assert.same({ "aarch64", "6.5.0-1024-aws" }, { info.arch, info.kernel })
  end)

  it("are refused without addresses, and warned of if columns are left out", function()
    local path = support.write(support.scratch() .. "/kept.data", "old")
    support.raises(
      "usage",
      'no sampled "ip"',
      kperf.table({ { a = 1 } }).save,
      kperf.table({ { a = 1 } }),
      path
    )
    assert.equal("old", support.read(path))
    local script = ("kperf.sample():collect():with('mine', function() return 1 end):save(%q)"):format(path)
    assert.matches("without mine", support.kperf({ "-e", script, "-i", saved(faults({})) }).stderr)
  end)
end)

describe("a perf.data of ours", function()
  it("tells perf how many samples were lost", function()
    local path = support.scratch() .. "/lossy.data"
    local stream, rows = require("kperf.internal.export").stream(path), faults({})
    stream:append("sample", rows, { lost = 2 })
    stream:append("sample", rows, { lost = 7 })
    stream:close()
    assert.matches("Total Lost Samples: 7\n", perfdata.perf({ "report", "-i", path, "--stdio" }))
    assert.equal(7, perfdata.load(path):stats().lost)
  end)
end)

describe("samples that are streamed to a perf.data", function()
  it("are readable after each append, with events that come later", function()
    local path = support.scratch() .. "/stream.data"
    local stream = require("kperf.internal.export").stream(path)
    assert.same({}, report(path))
    local rows = faults({}):where({ func = "touch" })
    for turn = 1, 3 do
      stream:append("sample", rows:head(turn), { lost = turn })
      assert.equal(turn * (turn + 1) / 2, report(path).touch)
    end
    stream:append(
      "more",
      rows:with("event", function()
        return "other"
      end),
      { lost = 0 }
    )
    local read = perfdata.load(path)
    stream:close()
    assert.same({ ["page-faults"] = 6, other = 200 }, sampling.counts(read, "event"))
    assert.equal(3, read:stats().lost)
  end)

  it("are readable by us and by perf after kill -9", function()
    local path = support.scratch() .. "/killed.data"
    local script = ("kperf.sample({ event = 'cpu-clock', stack = true }):record(%q) kperf.wait()"):format(
      path
    )
    local host = support.spawn({ support.binary, "-e", script, "--", support.workload("shares"), "60000" })
    support.wait_until(function()
      local ok, rows = pcall(perfdata.load, path)
      return ok and #rows > 100
    end)
    host:kill("KILL")
    host:finish()
    local rows, info = perfdata.load(path)
    local top = rows:top("func", 1)[1]
    assert.same({ "shares", false }, { rows[#rows].comm, info.truncated })
    assert.equal(top.count, report(path)[top.func])
  end)
end)
