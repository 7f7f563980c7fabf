local kperf = require("kperf")
local support = require("support")
local tracing = require("support.tracing")

local GETPPIDS = support.workload("getppids")

describe("kperf.trace.syscalls", function()
  it("has the calls that strace sees, in order, with their errors #guest", function()
    tracing.need_bpf()
    support.need("strace")
    local log = support.scratch() .. "/log"
    -- How often the loader trims a mapping depends on the random address that it gets.
    support.run({ "strace", "-e", "!munmap", "-o", log, "cat", "/absent" })
    local expected = {}
    for name, outcome in support.read(log):gmatch("\n([%w_]+)%([^\n]* = ([^\n]*)") do
      table.insert(expected, name .. " " .. (outcome:match("^%-1 (%u+)") or "-"))
    end
    local rows = tracing.collect("syscalls", { "cat", "/absent", stderr = log })
    assert.same(
      expected,
      tracing.lines(rows:where({ syscall = { except = "munmap" } }), { "syscall", "errno" })
    )
    assert.same({ "exit_group", 1 }, { rows[#rows].syscall, tonumber(rows[#rows].arg1) })
    assert.is_nil(rows[#rows].ret)
  end)

  it("keeps to `names`, however they are written, and gives an exec its caller's stack #guest", function()
    local command = { "sh", "-c", 'exec "$0" 25 2', GETPPIDS }
    local rows =
      tracing.collect("syscalls", command, { names = { "SYS_getpp*", "execve, sync" }, stack = true })
    assert.same({ "execve", "getppid" }, tracing.lines(rows:group({ "syscall" }), { "syscall" }))
    assert.equal(50, #tracing.under(rows, "call"))
    assert.same({ "execve 0" }, tracing.lines(rows:where({ syscall = "execve" }), { "func", "ret" }))
  end)

  it("shows a call that hangs as unfinished #guest", function()
    local source, process = tracing.open("syscalls", { "sleep", "1000" }, { stack = true })
    support.wait_until(function()
      return support.read(("/proc/%d/wchan"):format(process.pid)):find("nanosleep")
    end)
    local rows = source:collect("0s"):where({ unfinished = true })
    process:close()
    assert.same({ "clock_nanosleep -" }, tracing.lines(rows, { "syscall", "ret" }))
    assert.matches("nanosleep", rows[1].func)
  end)

  it("refuses a name that is no call, with the nearest", function()
    local target = kperf.target({ self = true })
    support.raises("usage", '"futex"', kperf.trace.syscalls, { target = target, names = "futx" })
    support.raises("usage", "names no call", kperf.trace.syscalls, { target = target, names = {} })
    support.raises("usage", "must be a duration", kperf.trace.syscalls, { target = target, min_dur = 5 })
  end)

  it("says what it needs of a user without privilege", function()
    local command = { support.public(support.binary), "-e", "kperf.trace.syscalls()", "--", "true" }
    local result = support.run(support.unprivileged(command))
    assert.equal(1, result.status)
    assert.matches("CAP_BPF", result.stderr)
  end)
end)
