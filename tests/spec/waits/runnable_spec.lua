local kperf = require("kperf")
local states = require("kperf.trace.states")
local storage = require("support.storage")
local support = require("support")
local waits = require("support.waits")

describe("time in the run queue", function()
  it("is runnable, whatever the wait began as", function()
    local rows = states.split(kperf.table({
      { 100, 50, "sleeping", 30, 20 },
      { 200, 7, "runnable", 0, 7 },
      { time = 300, dur = 9, state = "sleeping" },
    }, { "time", "dur", "state", "blocked", "runqueue" }))
    assert.same({ 100, 130, 200, 300 }, waits.values(rows, "time"))
    assert.same({ 30, 20, 7, 9 }, waits.values(rows, "dur"))
    assert.same({ "sleeping", "runnable", "runnable", "sleeping" }, waits.values(rows, "state"))
  end)

  it("is runnable in a wall-clock profile, where it has no waker", function()
    local function as_rows(rows, names)
      local t = kperf.table(rows, names)
      for name, value in pairs({ pid = 1, tid = 1, comm = "app", stack = kperf.stack({ "main" }) }) do
        t = t:with(name, function()
          return value
        end)
      end
      return t
    end
    local samples = as_rows({ { 50 } }, { "time" }):with("period", function()
      return 10
    end, { unit = "ns" })
    local naps = as_rows({
      { 100, 50, "sleeping", 30, 20, "boss" },
      { 200, 7, "runnable", 0, 7 },
      { time = 300, dur = 9, state = "sleeping" },
    }, { "time", "dur", "state", "blocked", "runqueue", "waker_comm" })
    local rows = require("kperf.wall_clock").combine(samples, naps)
    assert.same({ 50, 100, 130, 200, 300 }, waits.values(rows, "time"))
    assert.same({ 10, 30, 20, 7, 9 }, waits.values(rows, "dur"))
    assert.same({ "running", "sleeping", "runnable", "runnable", "sleeping" }, waits.values(rows, "state"))
    assert.same({ 100 }, waits.values(rows:where({ waker_comm = "boss" }), "time"))
  end)

  it("is runnable for pprof, where a wait still counts once", function()
    local stack = kperf.stack({ "nap", "main" })
    local rows = kperf.table({
      { 100, 50, "sleeping", 30, 20, stack },
      { 200, 7, "runnable", 0, 7, stack },
    }, { "time", "dur", "state", "blocked", "runqueue", "stack" })
    local path = storage.saved(rows, "a.pb.gz")
    assert.matches(
      "accounting for 27ns,.* of 57ns total",
      storage.pprof(path, "-top", "-tagfocus=state=runnable")
    )
    assert.matches(" of 2 total", storage.pprof(path, "-top", "-sample_index=samples"))
  end)

  it("has its CPU and its preemptor, and is all that --only state=runnable shows #guest", function()
    local cpu = support.read("/proc/self/status"):match("Cpus_allowed_list:%s*(%d+)")
    local script = "timeout 0.3 sha256sum /dev/zero & timeout 0.3 md5sum /dev/zero; wait"
    local rows, own
    -- On a busy CPU, others may come between the two at every turn.
    support.wait_until(function()
      rows = waits.trace("offcpu", {}, { "taskset", "-c", cpu, "sh", "-c", script })
      own = rows:where({ comm = "md5sum", preemptor_comm = "sha256sum" })
      return #own > 0
    end, "one to preempt the other")
    assert.equal(#own, #own:where({ state = "runnable", cpu = tonumber(cpu) }))
    assert.equal(rows:where({ comm = "sha256sum" })[1].pid, own[1].preemptor_pid)
    assert.equal(0, #rows:where({ state = "sleeping", preemptor_comm = { match = "" } }))

    local db = support.scratch() .. "/waits.db"
    kperf.save(db, { offcpu = rows })
    local printed = support.output({ support.binary, "offcpu", "--only", "state=runnable", "-i", db })
    local queued = rows:where({ runqueue = { min = 1 } })
    local total = kperf.tool.amount(queued:sum("runqueue"), "ns")
    assert.equal(
      ("%s, %s in all"):format(kperf.tool.counted(#queued, "wait"), total),
      printed:match("^.- in all")
    )
  end)
end)
