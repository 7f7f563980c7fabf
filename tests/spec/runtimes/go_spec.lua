-- Goroutines. The program prints the ids that its runtime gives them.
local kperf = require("kperf")
local support = require("support")
local waits = require("support.waits")

local program = require("support.go").program

local function ids_in(printed)
  local ids = {}
  for role, id in printed:gmatch("(%a+) (%d+)") do
    ids[role] = tonumber(id)
  end
  return ids
end

local function goroutines_of(rows)
  return waits.values(rows:group("goroutine"), "goroutine")
end

describe("goroutines", function()
  it("are in the rows of spans, samples, tracers and probes, and choose those of `during` #guest", function()
    local spans, target, printed = waits.start("spans", { call = "main.handle" }, { program() })
    local samples = kperf.sample({ target = target, event = "cpu-clock", hz = 999, stack = true })
    local calls = kperf.trace.syscalls({ target = target })
    local bpf = require("kperf.bpf")
    local answers = bpf.stream({ "one" }, { target = target })
    bpf.on("uprobe::main.answer", function()
      answers:emit(1)
    end, { target = target })
    spans, samples, calls = spans:collect(), samples:collect(), calls:collect()
    local ids = ids_in(printed())
    assert.same({ ids.handler }, goroutines_of(spans))
    assert.same({ ids.handler }, goroutines_of(answers:collect()))
    assert.same({ ids.handler }, goroutines_of(calls:where({ syscall = "getppid" })))
    local others = samples:where({ func = "main.bystander" })
    assert.same({ ids.bystander }, goroutines_of(others))
    assert.is_true(#others:during(spans:select("time", "dur")) > 0)
    assert.same({ 0, 0 }, { #others:during(spans), #others:during(spans[1]) })
    assert.equal(5, #calls:during(spans):where({ syscall = "getppid" }))
  end)

  it("wait with a stack, a reason and a waker #guest", function()
    local rows, stats, _, printed = waits.trace("goroutines", { stack = true }, { program() })
    local ids, locked = ids_in(printed), waits.under(rows, "main.handle")
    assert.same({ 5, 0, 0 }, { #locked, stats.lost, stats.lost_stacks })
    for wait in locked:rows() do
      assert.same({ "parked", ids.handler, ids.holder }, { wait.state, wait.goroutine, wait.waker_goroutine })
      assert.is_true(wait.reason == "semacquire" or wait.reason == "sync.Mutex.Lock", wait.reason)
      assert.equal(wait.dur, wait.blocked + wait.runqueue)
    end
    assert.equal(5, #rows:where({ goroutine = ids.holder, reason = "sleep", dur = { min = "59ms" } }))
    assert.is_true(#rows:where({ goroutine = ids.bystander, state = "runnable" }) > 0)
    assert.equal(1, #rows:where({ goroutine = ids.handler, unfinished = true }))
  end)

  it("keep their own spans between two points", function()
    local options = { from = "uprobe::main.handle", to = "uprobe::main.answer" }
    local rows, stats, _, printed = waits.trace("spans", options, { program() })
    assert.same({ 5, 0, { ids_in(printed).handler } }, { #rows, stats.abandoned, goroutines_of(rows) })
  end)

  it("let `slow` blame the mutex and not a bystander, live and from a recording", function()
    local saved = support.scratch() .. "/slow.db"
    for _, arguments in ipairs({ { "-o", saved, "main.handle", "--", program() }, { "-i", saved } }) do
      local printed = support.output({ support.binary, "slow", "--over", "5ms", unpack(arguments) })
      assert.matches("main%.handle +parked +s[%w.]+ [^\n]*Mutex", printed)
      assert.is_nil(printed:find("main.bystander", 1, true), printed)
    end
  end)

  it("are in `offcpu` and `profile --wall` on request, live and from a recording", function()
    for _, tool in ipairs({ { "offcpu" }, { "profile", "--wall", "--by", "reason", "--by", "stack" } }) do
      local saved = support.scratch() .. "/waits.db"
      for _, input in ipairs({
        { "-o", saved, "--go-program", program(), "--", "env", program() },
        { "-i", saved },
      }) do
        local result = support.kperf(support.prefixed(tool, { "--goroutines", "-n", "99", unpack(input) }))
        assert.equal(0, result.status, result.stderr)
        assert.matches("chan receive", result.stdout)
        assert.matches("Mutex[^\n]*main%.handle", result.stdout)
      end
      assert.matches("%-%-goroutines", support.kperf({ tool[1], tool[2] or "-l", "--", program() }).stderr)
    end
  end)

  it("are left out of a version that is not known, with one warning", function()
    local future = support.scratch() .. "/future"
    support.write(future, (support.read(program()):gsub("go1%.%d%d", "go1.99")))
    support.output({ "chmod", "+x", future })
    local result = support.run({ support.binary, "slow", "main.handle", "--", future })
    assert.same({ 0, 1 }, { result.status, select(2, result.stderr:gsub("built with Go 1%.99", "")) })
    assert.is_nil(result.stdout:find("goroutine"))
  end)

  it("give no column to other programs", function()
    assert.is_false(waits.trace("syscalls", {}, { "true" }):has("goroutine"))
    support.raises("unsupported", "no Go program", waits.start, "goroutines", {}, { "true" })
  end)
end)

describe("`during`", function()
  it("tells apart the goroutines of two processes, and goes by thread for a span without one", function()
    local spans = kperf.table({
      { time = 0, dur = 10, pid = 1, tid = 1, goroutine = 7 },
      { time = 0, dur = 10, pid = 3, tid = 3 },
    })
    local rows = kperf.table({
      { time = 1, pid = 1, tid = 5, goroutine = 7 },
      { time = 2, pid = 1, tid = 1, goroutine = 8 },
      { time = 3, pid = 2, tid = 2, goroutine = 7 },
      { time = 4, pid = 1, tid = 1 },
      { time = 5, pid = 3, tid = 3, goroutine = 7 },
    })
    assert.same({ 1, 5 }, waits.values(rows:during(spans), "time"))
  end)
end)
