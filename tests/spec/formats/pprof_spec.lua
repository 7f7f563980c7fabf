-- Profiles, as `go tool pprof` reads them.
local kperf = require("kperf")
local sampling = require("support.sampling")
local storage = require("support.storage")
local support = require("support")

local function pprof(t, ...)
  return storage.pprof(storage.saved(t, "a.pb.gz"), ...)
end

describe("a .pb.gz file", function()
  local faults

  lazy_setup(function()
    faults = storage.faults(support.workload("call_shapes"))
  end)

  it("has each stack with its count, inlined functions and lines", function()
    local expected, found = {}, {}
    for row in faults:group("stack"):rows() do
      local lines = {}
      for i, frame in ipairs(row.stack:frames()) do
        local place = frame.file and (" %s:%d"):format(frame.file:match("[^/]*$"), frame.line) or ""
        lines[i] = kperf.printable(frame.func) .. place .. (frame.inlined and " (inline)" or "")
      end
      local key = table.concat(lines, "\n")
      expected[key] = (expected[key] or 0) + row.count
    end
    for block in pprof(faults, "-traces", "-lines", "-taghide=."):gmatch("%-%+%-+\n *(%d.-)\n%-%-") do
      local count, lines = block:match("^(%d+) +(.*)")
      local key = lines:gsub("\n +", "\n"):gsub(" %S*/([^/%s]*:%d+)", " %1")
      found[key] = (found[key] or 0) + tonumber(count)
    end
    assert.same(expected, found)
  end)

  it("names the program first, with its build id, also after a stay in a .db", function()
    support.need("readelf")
    local id = support.output({ "readelf", "-n", support.workload("call_shapes") }):match("Build ID: (%x+)")
    for _, t in ipairs({ faults, storage.reloaded(faults) }) do
      local text = pprof(t, "-top")
      assert.matches("File: call_shapes\nBuild ID: " .. id, text, 1, true)
      assert.matches("Type: page-faults", text, 1, true)
      assert.matches("Time: [^\n]*" .. os.date("%Y"), text)
    end
  end)

  it("has addresses that lead back to the binary", function()
    support.need("llvm-symbolizer")
    local text = pprof(faults, "-top", "-lines", "-symbolize=force:local", "-focus=leaf")
    assert.matches(("600 .*call_shapes.c:%d"):format(faults:where({ func = "leaf" })[1].line), text)
  end)

  it("weighs a clock as CPU time, and each of several events apart", function()
    local clock = sampling.collect(
      { support.workload("shares"), "30" },
      { event = "cpu-clock", period = "1ms" }
    )
    local period = pprof(clock, "-raw"):match("PeriodType: cpu nanoseconds\nPeriod: (%d+)\n")
    assert.near(clock:sum("period") / #clock, tonumber(period), 1)
    assert.matches(
      ("Total samples = %dms"):format(clock:sum("period") / 1e6),
      pprof(clock, "-top", "-unit=ms")
    )
    local both = kperf.concat({ faults, clock })
    assert.matches(("of %d total"):format(#faults), pprof(both, "-top", "-sample_index=page-faults"))
    assert.matches(("of %d total"):format(#both), pprof(both, "-top", "-sample_index=samples"))
  end)

  it("labels samples, and takes groups, durations and any weight", function()
    assert.matches("comm: Total " .. #faults .. "[^\n]*\n[^\n]*: call_shapes", pprof(faults, "-tags"))
    assert.matches(("of %d total"):format(#faults), pprof(faults:group("stack"), "-top"))
    local waits = faults:head(3):select({ "stack" }):with("dur", function()
      return 2e6
    end)
    assert.matches("Type: wall\n.*of 6ms total", pprof(waits, "-top"))
    local grouped = waits:group({ "stack", "dur" }):select({ "count", "dur", ustack = "stack" })
    assert.matches("Type: wall\n.*of 6ms total", pprof(grouped, "-top"))
    local path = storage.saved(faults:head(2), "a.pb.gz", { weight = "pid", title = "by \255" })
    assert.matches("by \\xff.*\nType: pid\n.*of " .. 2 * faults[1].pid, storage.pprof(path, "-top"))
  end)

  it("may be empty, but needs code addresses", function()
    assert.matches("samples/count page-faults/count", pprof(faults:head(0), "-raw"), 1, true)
    support.raises("usage", "without code addresses", storage.saved, faults:select({ "pid" }), "a.pb.gz")
  end)
end)
