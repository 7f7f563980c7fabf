local kperf = require("kperf")
local support = require("support")
local tracing = require("support.tracing")

local GETPPIDS = support.workload("getppids")

-- The totals and warnings of a script whose options are these, on so many calls.
local function overflow(options, count)
  tracing.need_bpf()
  local code = ([[
    local process = kperf.launch({ %q, %d })
    local source = kperf.trace.syscalls({ target = process, names = "getppid", %s })
    process:start()
    while kperf.uv.fs_readlink("/proc/" .. process.pid .. "/exe") do end
    local rows, stats = source:collect(), source:stats()
    local with_stacks = rows:has("stack") and #rows:where({ func = "syscall" }) or 0
    print(#rows, stats.lost, stats.lost_to_memory, stats.lost_stacks or 0, with_stacks)
  ]]):format(GETPPIDS, count, options)
  local result = support.kperf({ "-e", code })
  local totals = { result.stdout:match("(%d+)%s(%d+)%s(%d+)%s(%d+)%s(%d+)") }
  local names = { "rows", "lost", "lost_to_memory", "lost_stacks", "with_stacks" }
  for i, name in ipairs(names) do
    totals[name] = tonumber((assert(totals[i], result.stderr)))
  end
  return totals, result.stderr
end

describe("a tracer's ring", function()
  it("counts each row that finds it full, and warns", function()
    local totals, warnings = overflow('ring = "4KiB"', 50000)
    assert.is_true(totals.lost > 0)
    assert.equal(50000, totals.rows + totals.lost)
    assert.matches("lost %d+ of 50000 rows.*raise `ring`", warnings)
  end)

  it("counts each row that a busy script has no memory for", function()
    local totals, warnings = overflow('memory = "1MiB"', 40000)
    assert.is_true(totals.lost_to_memory > 0)
    assert.equal(40000, totals.rows + totals.lost)
    assert.matches("raise `memory`", warnings)
  end)

  it("keeps a row whose stack found it full, and never gives it another's", function()
    local totals, warnings = overflow('ring = "8KiB", stack = true', 10000)
    assert.is_true(totals.lost_stacks > 0)
    assert.equal(totals.rows, totals.with_stacks + totals.lost_stacks)
    assert.matches("have lost their stacks", warnings)
  end)

  it("gives batches in order of their rows' ends, and each row once", function()
    local source = tracing.open("syscalls", { GETPPIDS, 20000, 3 }, { names = "getppid", ring = "32MiB" })
    local total, late, latest = 0, 0, 0
    for batch in source:batches("3ms") do
      local time, dur, before = batch:col("time"), batch:col("dur"), latest
      for i = 1, #batch do
        latest = math.max(latest, time[i] + dur[i])
        late = late + (time[i] + dur[i] < before and 1 or 0)
      end
      total = total + #batch
    end
    -- Only a thread that is held up for long between a row's end and its sending is late.
    assert.is_true(late <= 20, late .. " were late")
    assert.equal(60000, total)
  end)

  it("makes no rows while it is paused", function()
    tracing.need_bpf()
    local target = kperf.target({ self = true, children = false })
    local source = kperf.trace.syscalls({ target = target, names = "getppid", paused = true })
    for _, verb in ipairs({ "start", "pause", "start", "pause" }) do
      kperf.uv.os_getppid()
      source[verb](source)
    end
    assert.equal(2, #source:collect("0s"))
  end)

  it("holds only the latest rows with `keep`, and their stacks", function()
    tracing.need_bpf()
    local target = kperf.target({ self = true, children = false })
    local source = kperf.trace.syscalls({ target = target, names = "getp*id", keep = "500ms", stack = true })
    kperf.uv.os_getppid()
    kperf.sleep("600ms")
    kperf.uv.os_getpid()
    local rows = source:collect("0s"):where({ func = { match = "getp+id" } })
    assert.same({ "getpid" }, tracing.lines(rows:group({ "syscall" }), { "syscall" }))
  end)

  it("is filtered from a recording as it would have been in the kernel", function()
    local path = support.scratch() .. "/calls.db"
    tracing.collect("syscalls", { "sleep", "0.05" }):save(path)
    local function replay(options)
      options.target = kperf.open(path)
      return kperf.trace.syscalls(options):collect()
    end
    assert.same({ "exit_group" }, tracing.lines(replay({ names = "exit*" }), { "syscall" }))
    local slow = replay({ min_dur = "40ms" })
    assert.same(
      { 1, 0 },
      { #slow:where({ syscall = "clock_nanosleep" }), #slow:where({ dur = { max = "39ms" } }) }
    )
  end)

  it("can be watched by a trigger, recorded and replayed", function()
    local path = support.scratch() .. "/calls.db"
    local source = tracing.open("files", { "cat", "/absent", stderr = false }, { stack = true })
    source:record(path)
    local paths = {}
    kperf
      .trigger({
        watch = source,
        when = function(row)
          return row.path == "/absent"
        end,
        run = function(hit)
          table.insert(paths, hit.row.path .. " " .. hit.row.errno)
        end,
      })
      :wait()
    source:close()
    assert.same({ "/absent ENOENT" }, paths)
    local replayed = kperf.trace.files({ target = kperf.open(path) }):collect():where({ path = "/absent" })
    assert.matches("open", replayed[1].func)
  end)
end)
