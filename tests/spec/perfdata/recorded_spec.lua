local kperf = require("kperf")
local perfdata = require("support.perfdata")
local sampling = require("support.sampling")
local support = require("support")
local uv = require("luv")

local PAGES = 300
local FAULTS = { "-e", "page-faults", "-c", "1" }

local function record(options, program, home)
  local command = { program or support.workload("touch_pages"), tostring(PAGES) }
  return perfdata.record(support.prefixed(FAULTS, options), command, home)
end

local function touches(rows)
  return sampling.counts(rows, "func").touch
end

describe("what perf records", function()
  it("is read with its data addresses, in every form", function()
    for form, options in pairs({ file = { "-d", "-z" }, directory = { "-d", "--threads", "-z" } }) do
      local rows, info = perfdata.load(record(options))
      assert.same({ form, PAGES }, { info.form, touches(rows) })
      assert.same({ pages = PAGES }, sampling.counts(rows:where({ func = "touch" }), "data_symbol"))
    end
  end)

  it("is read from a pipe, in either form, and more than once", function()
    support.need("perf")
    local count = [[local first = kperf.sample():collect():where({ func = "touch" })
      print(#first, #kperf.sample():collect():where({ func = "touch" }))]]
    local live = ("perf record --no-bpf-event -e page-faults -c 1 -o - %s %d"):format(
      support.workload("touch_pages"),
      PAGES
    )
    for _, feeder in ipairs({ live, "cat " .. record({}) }) do
      local output = support.output({ "sh", "-c", feeder .. ' | "$0" -e "$1" -i -', support.binary, count })
      assert.equal(("%d\t%d\n"):format(PAGES, PAGES), output)
    end
  end)

  it("has whole stacks from its dumps", function()
    sampling.need_large_ring()
    local rows = perfdata.load(record({ "--call-graph", "dwarf", "-m", "8M" })):where({ func = "touch" })
    assert.equal(PAGES, #rows)
    assert.matches("^ touch main .* _start $", sampling.names(rows[1]))
  end)

  it("has the names that perf gives the kernel, and tracepoints' fields", function()
    sampling.need_tracepoints()
    local path = perfdata.record({ "-e", "sched:sched_process_exec", "-g" }, { "/bin/true" })
    local row = perfdata.load(path)[1]
    assert.same({ "/bin/true", row.pid }, { row.filename, row.event_pid })
    local chosen = kperf.sample({ target = kperf.open(path), columns = "event_pid" }):collect()
    assert.equal(row.pid, chosen[1].event_pid)
    local theirs = perfdata.script(path, "ip,sym")
    for i = 1, 3 do
      assert.equal(theirs[i]:match(" (.*)"), row.stack:frames()[i].func)
    end
  end)

  it("is named by perf's cache once its program was replaced, and else not at all", function()
    local home, program = support.scratch(), support.scratch() .. "/program"
    assert(uv.fs_copyfile(support.workload("touch_pages"), program))
    local path = record({}, program, home)
    assert(uv.fs_unlink(program))
    assert(uv.fs_copyfile(support.workload("shares"), program))
    local function top(directory)
      local script = "print(kperf.sample():collect():where({ module = 'program' }):top('func', 1)[1].func)"
      return support.output({ "env", "HOME=" .. directory, support.binary, "-e", script, "-i", path })
    end
    assert.equal("touch\n", top(home))
    assert.matches("^program%+0x", top(support.scratch()))
    assert.equal(PAGES, touches(perfdata.load(path, {}, { symbols = home .. "/.debug" })))
  end)

  it("has its JIT code named by a jitdump, by time if the clocks agree", function()
    local directory, moved = support.scratch(), support.scratch()
    local function record_jit(clock, names, prefix)
      local line = ("cd %s; exec %s %s dump %s"):format(
        directory,
        prefix or "",
        support.workload("jit"),
        names
      )
      return perfdata.record({ "-e", "cpu-clock:u", "-F", "200", "-k", clock }, { "sh", "-c", line })
    end
    local function names(path, options)
      local rows = perfdata.load(path, {}, options):where({ module = "[jit]" })
      return ("%s:%s %s:%s"):format(rows[2].func, rows[2].line, rows[#rows].func, rows[#rows].line)
    end
    local path = record_jit("mono", "first second")
    assert.equal("first:10 second:20", names(path))
    support.output({ "sh", "-c", 'mv "$0"/jit-*.dump "$1"', directory, moved })
    assert.equal("first:10 second:20", names(path, { symbols = moved }))
    assert.equal("only:10 only:10", names(record_jit("boottime", "only")))
    assert.matches("^%[jit%]%S+ %[jit%]", names(record_jit("boottime", "first second")))
    support.skip_unless(support.is_root, "a time namespace needs root")
    local unshare = "unshare --time --fork --monotonic "
    assert.equal("only:10 only:10", names(record_jit("mono", "only", unshare .. "86400")))
    assert.matches("^%[jit%]%S+ %[jit%]", names(record_jit("mono", "first second", unshare .. "-5")))
  end)

  it("is read in batches without the memory to hold it", function()
    local script = [[local rows = 0
      for batch in kperf.sample():batches() do rows = rows + #batch end
      print(rows, io.open("/proc/self/status"):read("*a"):match("VmHWM:%s*(%d+)"))]]
    support.skip_unless(not os.getenv("KPERF_SANITIZED"), "the sanitizers hold on to freed memory")
    local path = perfdata.saved(perfdata.pipe({ {} }, {}))
    local file = assert(io.open(path, "ab"))
    for turn = 1, 100 do
      file:write(perfdata.sample(turn * 1e9, 1):rep(30000), perfdata.ROUND)
    end
    file:close()
    local rows, peak_kb = support.kperf({ "-e", script, "-i", path }).stdout:match("(%d+)\t(%d+)")
    uv.fs_unlink(path)
    assert.equal("3000000", rows)
    assert.is_true(tonumber(peak_kb) < 48000, peak_kb)
  end)
end)
