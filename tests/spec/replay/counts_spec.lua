local cjson = require("cjson")
local internal = require("kperf.internal.table.internal")
local kperf = require("kperf")
local storage = require("support.storage")
local support = require("support")

local MS = 1e6

-- Counts as a source per thread gives them every 10 ms, from { interval, pid, tid, comm, faults }.
local function made_up(list)
  local rows = {}
  for i, row in ipairs(list) do
    rows[i] = { row[1] * 10 * MS, 10 * MS, 1, unpack(row, 2) }
  end
  local t = kperf.table(rows, { "time", "dur", "coverage", "pid", "tid", "comm", "faults" })
  t = internal.with_computed(internal.with_defaults(t, { coverage = "min", faults = "sum" }), "per_ms", {
    inputs = { "dur", "faults" },
    formula = "[2] / ([1] / 1e6)",
    value = function(counts)
      return counts.faults / (counts.dur / MS)
    end,
  })
  return storage.database({
    count = internal.with_stats(t, { backend = "bpf", every = "10ms", keys = "tid" }),
  })
end

describe("stored counts", function()
  local function counted(path, options)
    options.target, options.events = kperf.open(path), "faults"
    local list = {}
    for row in kperf.count(options):collect():rows() do
      local comm = options.per and row.comm or "-"
      table.insert(list, ("%g+%g %s %g %g"):format(row.time / MS, row.dur / MS, comm, row.faults, row.per_ms))
    end
    return list
  end

  it("are added up over keys, over intervals and over both, with their metrics anew", function()
    local path = made_up({
      { 0, 1, 1, "sh", 10 },
      { 0, 1, 2, "worker", 30 },
      { 1, 1, 1, "app", 20 },
      { 3, 1, 2, "worker", 40 },
      { 4, 7, 7, "child", 50 },
    })
    assert.same({ "0+50 - 150 3" }, counted(path, {}))
    assert.same({ "0+50 app 100 2", "0+50 child 50 1" }, counted(path, { per = "process" }))
    assert.same(
      { "0+10 - 40 4", "10+10 - 20 2", "20+10 - 0 0", "30+10 - 40 4", "40+10 - 50 5" },
      counted(path, { every = "10ms" })
    )
    assert.same({ "0+20 - 60 3", "20+20 - 40 2", "40+10 - 50 5" }, counted(path, { every = "20ms" }))
    assert.same(
      { "0+20 app 30 1.5", "0+20 worker 30 1.5", "20+20 worker 40 2", "40+10 child 50 5" },
      counted(path, { every = "20ms", per = "thread" })
    )
    assert.equal(5, #kperf.count({ target = kperf.open(path) }):collect())
  end)

  it("keep an interval whole that lies across two reads of the file", function()
    local list = {}
    for i = 0, 20999 do
      list[i + 1] = { math.floor(i / 7), 1, 1 + i % 7, "app", 1 }
    end
    local source = kperf.count({ target = kperf.open(made_up(list)), every = "30ms" })
    local sizes = {}
    for batch in source:batches() do
      for row in batch:rows() do
        sizes[row.faults] = (sizes[row.faults] or 0) + 1
      end
    end
    assert.same({ [21] = 1000 }, sizes)
  end)

  it("give each take what has happened since the last", function()
    local path = made_up({ { 0, 1, 1, "a", 1 }, { 1, 1, 1, "a", 2 }, { 2, 1, 1, "a", 4 } })
    local script = [[
      local counts = kperf.count({ events = "faults" })
      kperf.sleep("20ms")
      print(counts:peek()[1].faults, counts:read()[1].faults, counts:collect()[1].faults)]]
    assert.equal("3\t3\t4\n", support.output({ support.binary, "-e", script, "-i", path }))
  end)

  it("give the rates that they gave live, however they are added up", function()
    local job = kperf.launch({ "sh", "-c", "true & true & true & wait" })
    local rows = kperf.count({ target = job, metrics = "cpus_utilized", per = "process" }):collect()
    local due = rows:sum("task-clock") / rows[1].dur
    assert.near(due, rows:sum("cpus_utilized"), 1e-9)
    local target = kperf.open(storage.database({ count = rows }))
    for _, per in ipairs({ {}, { "process" } }) do
      local stored = kperf.count({ target = target, metrics = "cpus_utilized", per = per }):collect()
      assert.equal(per[1] and #rows or 1, #stored)
      assert.near(due, stored:sum("cpus_utilized"), 1e-9)
    end
  end)

  it("are printed by stat as they were live, or as their totals", function()
    local path, job = support.scratch() .. "/run.db", { support.workload("phases"), "faults:50" }
    local function stat(...)
      return support.output({ support.binary, "stat", ... })
    end
    local live = stat("-M", "page_fault_rate", "-e", "task-clock", "-o", path, "--", unpack(job))
    assert.equal(live, stat("-i", path))
    local defaults = support.scratch() .. "/defaults.db"
    assert.equal(stat("-o", defaults, "--", "true"), stat("-i", defaults))
    local runs = support.scratch() .. "/runs.db"
    assert.equal(stat("-r", "3", "-e", "faults", "-o", runs, "--", "true"), stat("-i", runs))
    assert.not_matches("faults", stat("-e", "task-clock", "-i", path))
    for refusal, words in pairs({
      ["not split, so they cannot be shown per cpu"] = { "--per", "cpu" },
      ["totals, so they cannot be shown every 1s"] = { "-I", "1s" },
      ['unknown column in the recording "cs"'] = { "-e", "cs" },
    }) do
      local result = support.kperf({ "stat", "-i", path, unpack(words) })
      assert.matches(refusal, result.stderr, 1, true)
      assert.same({ "", true }, { result.stdout, result.status ~= 0 })
    end

    live = stat("-j", "-I", "10", "--per", "thread", "-e", "faults", "-o", path, "--", unpack(job))
    assert.equal(live, stat("-j", "-I", "10", "--per", "thread", "-i", path))
    assert.equal(kperf.open(path):table():sum("faults"), cjson.decode(stat("-j", "-i", path)).value)
  end)
end)

describe("the stored takes of an aggregation", function()
  it("are one again, by key", function()
    local takes = kperf.table({ { "a", 1 }, { "b", 2 }, { "a", 4 } }, { "comm", "count" })
    local target = kperf.open(storage.database({ count = takes }))
    assert.same(
      { { comm = "a", count = 5 }, { comm = "b", count = 2 } },
      storage.rows(require("kperf.bpf").count("comm", { target = target }):collect())
    )
  end)
end)
