local kperf = require("kperf")
local support = require("support")
local tracing = require("support.tracing")
local uv = require("luv")

local GETPPIDS = support.workload("getppids")

local function trace(target)
  tracing.need_bpf()
  return kperf.trace.syscalls({ target = kperf.target(target), names = "getppid" })
end

local function count_calls(source)
  return #source:collect("0s"):where({ comm = "getppids" })
end

describe("the scope of a tracer on", function()
  for children, expected in pairs({ [true] = 40, [false] = 0 }) do
    it(("a process has %d calls of a later child if children = %s"):format(expected, children), function()
      local line = "trap '\"$0\" 20 2; exit' USR1; echo ready; while :; do sleep 0.01; done"
      local shell = support.spawn({ "sh", "-c", line, GETPPIDS })
      shell:expect("ready")
      local source = trace({ pid = shell.pid, children = children })
      support.output({ GETPPIDS, 7 })
      shell:kill("USR1")
      shell:finish()
      assert.equal(expected, count_calls(source))
    end)
  end

  it("a process that starts threads without pause has each of their calls once", function()
    local churn = support.spawn({ support.workload("thread_churn") })
    churn:expect("ready")
    for round = 1, 5 do
      local source = trace({ pid = churn.pid })
      churn:kill("USR1")
      churn:expect("done " .. round .. "\n")
      assert.equal(50, #source:collect("0s"))
    end
    churn:close()
  end)

  it("one thread has only that one", function()
    local workload = support.spawn({ tracing.FILE_CALLS, "hang", support.scratch() .. "/fifo" })
    workload:expect("ready")
    tracing.wait_until_asleep(workload.pid, 2)
    tracing.need_bpf()
    local rows = kperf.trace.files({ target = kperf.target({ tid = workload.pid }) }):collect("0s")
    workload:close()
    assert.same({ workload.pid .. " read" }, tracing.lines(rows, { "tid", "type" }))
  end)

  it("the host has its script's calls, and none of its collector's", function()
    tracing.need_bpf()
    local source = kperf.trace.syscalls({ target = kperf.target({ self = true, children = false }) })
    uv.os_getppid()
    source:peek()
    local rows = source:collect("0s")
    assert.equal(1, #rows:where({ syscall = "getppid" }))
    assert.equal(0, #rows:where({ comm = "kperf-collector" }))
  end)

  it("a launched command is shared by its tracers, which outlast each other", function()
    local first, process = tracing.open("files", { GETPPIDS, 30 })
    local second = kperf.trace.syscalls({ target = process, names = "getppid" })
    first:close()
    assert.equal(30, #second:collect())
  end)

  it("a process on one CPU has only the calls made there", function()
    support.skip_unless(#uv.cpu_info() > 1, "there is only one CPU")
    support.need("taskset")
    local line =
      'trap \'taskset -c 0 "$0" 3; taskset -c 1 "$0" 5; exit\' USR1; echo ready; while :; do sleep 0.01; done'
    local shell = support.spawn({ "sh", "-c", line, GETPPIDS })
    shell:expect("ready")
    local source = trace({ pid = shell.pid, cpus = 1 })
    shell:kill("USR1")
    shell:finish()
    assert.equal(5, count_calls(source))
  end)

  it("the whole machine has everyone but the host #guest", function()
    support.need_guest("a whole-machine run")
    local source = trace({ all = true })
    uv.os_getppid()
    support.output({ GETPPIDS, 10, 2 })
    assert.equal(0, #source:peek():where({ pid = uv.os_getpid() }))
    assert.equal(20, count_calls(source))
  end)

  it("a cgroup has its members from when they join until they leave, but not the host #guest", function()
    support.need_guest("mounting cgroups")
    local line = [[
      mount -t cgroup2 none "$1" && mkdir -p "$1/spec/inner" || exit
      code='local s = kperf.trace.syscalls({ names = "getppid,write" }); kperf.uv.os_getppid()
        local t = s:collect(); print(#t:where({ comm = "getppids" }), #t:where({ comm = "kperf-lua" }))
        print(#t:where({ syscall = "write", ret = { min = 1 } }))'
      echo $$ >"$1/spec/cgroup.procs"
      "$0" -e "$code" -G spec -- sh -c '"$1" 1; echo $$ >"$0/cgroup.procs"; "$1" 20
        echo $$ >"$0/spec/inner/cgroup.procs"; "$1" 150 2' "$1" "$2"
      echo $$ >"$1/cgroup.procs"; rmdir "$1/spec/inner" "$1/spec"; umount "$1"
    ]]
    local result = support.run({ "sh", "-c", line, support.binary, support.scratch(), GETPPIDS })
    assert.same({ 0, "301\t0\n1\n" }, { result.status, result.stdout }, result.stderr)
  end)

  it("a process in the host's own pid namespace has the ids of that namespace #guest", function()
    tracing.need_bpf()
    support.need("unshare")
    local code = [[
      local launched = kperf.launch({ "unshare", "--pid", "--fork", arg[1], 5, 2 })
      local t = kperf.trace.syscalls({ target = launched, names = "getppid", stack = true }):collect()
      local pid = t[1].pid - launched.pid
      print(#t:where({ func = "syscall" }), pid, #t:where({ tid = { t[1].pid + 1, t[1].pid + 2 } }))

      local sleeper = kperf.launch({ "sleep", "1000" }):start()
      repeat kperf.sleep("2ms") until io.open("/proc/" .. sleeper.pid .. "/wchan"):read("*a"):find("nanosleep")
      t = kperf.trace.syscalls({ target = kperf.target({ pid = sleeper.pid }) }):collect("0s")
      print(#t, t[1].tid == sleeper.pid)
    ]]
    local script = support.write(support.scratch() .. "/inside.lua", 'local kperf = require("kperf")' .. code)
    local result =
      support.run({ "unshare", "--pid", "--fork", "--mount-proc", support.binary, script, GETPPIDS })
    assert.matches("^10\t[1-9]\t10\n1\ttrue\n$", result.stdout, nil, nil, result.stderr)
  end)
end)
