local bpf = require("kperf.bpf")
local compiling = require("support.compiling")
local kernel = require("support.kernel")
local kperf = require("kperf")
local support = require("support")
local uv = require("luv")

local PROGRAM = support.workload("probe_values")

-- Runs a command under the probes that `attach(on, out)` sets, and gives each row of `out` as a list.
local function observe(names, attach, command)
  compiling.need_bpf()
  local target, probes = kperf.launch(command or { PROGRAM }), {}
  local out = bpf.stream(names, { target = target })
  attach(function(point, fn)
    table.insert(probes, bpf.on(point, fn, { target = target, any_task = false }))
  end, out)
  local rows = {}
  for row in out:collect():rows() do
    local values = {}
    for i, name in ipairs(names) do
      values[i] = row[name]
    end
    table.insert(rows, values)
  end
  local stats = probes[1]:stats()
  for _, probe in ipairs(probes) do
    probe:close()
  end
  return rows, stats, target
end

describe("a search in a probe's string", function()
  local TEXTS = { "/a/b.log", "b.log.1", ".log", "log", "/var/cache/cachecache/x$", ("y"):rep(252) .. ".log" }

  for _, search in ipairs({ { "%.log$" }, { "cachecache/" }, { "g.", 1, true }, { "^log$" }, { "x%$" } }) do
    it("finds what Lua finds: " .. search[1], function()
      local command = { "sh", "-c", 'for text; do printf %s "$text"; done', "sh", unpack(TEXTS) }
      command.stdout = false
      local rows = observe({ "is_found", "first", "last" }, function(on, out)
        on("tracepoint:syscalls:sys_enter_write", function(e)
          local first, last = bpf.str(e.buf, e.count):find(unpack(search))
          out:emit(first and true or false, first, last)
        end)
      end, command)
      assert.equal(#TEXTS, #rows)
      for i, text in ipairs(TEXTS) do
        assert.same({ text:find(unpack(search)) ~= nil, text:find(unpack(search)) }, rows[i])
      end
    end)
  end
end)

describe("in a probe #guest", function()
  it("a function's arguments and result are there, from registers and from the stack", function()
    local rows = observe({ "a", "b", "c", "d" }, function(on, out)
      on("uprobe:" .. PROGRAM .. ":many", function(e)
        out:emit(bpf.cast("int", e.arg2), bpf.ustr(e.arg3), e.arg6 * 100 + e.arg7 * 10 + e.arg9, nil)
        out:emit(bpf.cast("int", e.arg10), bpf.str(e.arg3):sub(8), bpf.cast("char *", e.arg3)[e.arg1], true)
      end)
      on("uretprobe:" .. PROGRAM .. ":many", function(e)
        out:emit(bpf.cast("long", e.ret), e.probe:match("^%a+"), 0, false)
      end)
    end)
    local expected =
      { { -2, "hello, probe", 679 }, { -100, "probe", 101, true }, { -62, "uretprobe", 0, false } }
    assert.same(expected, rows)
  end)

  it("a USDT probe's arguments are there, wherever the compiler left them", function()
    local rows = observe({ "a", "b", "c", "d", "e", "f" }, function(on, out)
      on("usdt:" .. PROGRAM .. ":values:mark", function(e)
        out:emit(e.arg1, e.arg2, bpf.ustr(e.arg3), e.arg4, e.arg5, e.arg6)
      end)
    end)
    assert.same({ { -5, -9, "hello, probe", 123456, -40, -77 } }, rows)
  end)

  it("a string that is cut or cannot be read is counted", function()
    local rows, stats = observe({ "text", "length", "start" }, function(on, out)
      on("uprobe:" .. PROGRAM .. ":text", function(e)
        local text = bpf.ustr(e.arg1, bpf.cast("long", e.arg2))
        out:emit(text, #text, bpf.ustr(e.arg1, 3))
      end)
    end)
    local a, b = ("a"):rep(256), ("b"):rep(256)
    assert.same({ { "hello", 5, "hel" }, { a, 256, "aaa" }, { b, 256, "bbb" }, { "", 0, "hel" } }, rows)
    assert.same({ 1, 1 }, { stats.failed_reads, stats.cut_strings })
  end)

  it("a system call has the same fields by its own tracepoint as by the raw one", function()
    local rows = observe({ "a", "b", "c" }, function(on, out)
      local function enter(e)
        out:emit(e.dfd, bpf.str(e.pathname), e.flag)
      end
      on("tracepoint:syscalls:sys_enter_unlinkat", enter)
      on("tracepoint:raw_syscalls:sys_enter", function(e)
        if e.args[2] == 0x200 and bpf.cast("int", e.args[e.args[2] % 2]) == -100 then
          out:emit(-100, bpf.str(e.args[1]), e.args[2])
        end
      end)
      on("tracepoint:syscalls:sys_exit_unlinkat", function(e)
        out:emit(e.ret, "exit", 0)
      end)
      on("tracepoint:syscalls:sys_enter_nanosleep", function(e)
        out:emit(e.rqtp.tv_nsec, e.rmtp == nil and "NULL" or "set", 0)
      end)
    end)
    local call = { -100, "/no/such/file", 0x200 }
    assert.same({ call, call, { -2, "exit", 0 }, { 1234, "NULL", 0 } }, rows)
  end)

  it("the current task and a tracepoint's strings are those of the target", function()
    local before = kperf.now()
    local rows, _, target = observe({ "a", "b", "c", "d", "e", "f" }, function(on, out)
      on("tracepoint:sched:sched_process_exec", function(e)
        local is_late = bpf.now() > before and bpf.cpu() >= 0 and bpf.cgroup() > 0
        out:emit(
          e.filename,
          bpf.comm(),
          bpf.pid(),
          bpf.tid(),
          bpf.uid(),
          is_late and bpf.is_target(bpf.task())
        )
      end)
    end)
    assert.same({ { PROGRAM, "probe_values", target.pid, target.pid, uv.getuid(), true } }, rows)
  end)

  it("kernel structs have their nested fields, arrays, bit fields and enums", function()
    local rows = observe({ "a", "b", "c" }, function(on, out)
      on("rawtp:sched_process_exec", function(e)
        local task, binary = e.arg1, e.arg3
        local dentry = binary.file and binary.file.f_path.dentry
        local name = dentry and bpf.str(dentry.d_name.name)
        out:emit(name, binary.argc, bpf.is_target(task.real_parent))
        out:emit(task.comm, task.in_execve * 10 + task.in_iowait, binary.interpreter ~= nil)
        out:emit("limit", task.signal.rlim[binary.argc + 4].rlim_cur, #task.signal.rlim == 16)
      end)
      on("rawtp:hrtimer_start", function(e)
        if bpf.comm() == "probe_values" and e.arg1._softexpires > 0 and e.arg2 == "HRTIMER_MODE_REL" then
          out:emit("timer", e.arg2, true)
        end
      end)
    end, { "bash", "-c", 'ulimit -Sn 777; exec "$0" one two', PROGRAM })
    assert.same({ "probe_values", 3, false }, rows[4])
    assert.same({ "probe_values", 10, false }, rows[5])
    assert.same({ "limit", 777, true }, rows[6])
    assert.same({ "timer", 1, true }, rows[7])
  end)

  it("a map and a per_thread give back what they were given, with its type", function()
    local names, files, sizes = bpf.map({ "key", "label" }), bpf.per_thread(), bpf.per_thread()
    local rows = observe({ "a", "b", "c" }, function(on, out)
      on("rawtp:sched_process_exec", function(e)
        out:emit(names:get(1, "name") or "none", sizes:get(), files:get() ~= nil)
        names:set(1, "name", bpf.str(e.arg3.filename))
        files:set(e.arg1.mm.exe_file)
        sizes:set(0)
      end)
      on("uprobe:" .. PROGRAM .. ":many", function()
        local file = files:take()
        if file then
          out:emit(bpf.str(file.f_path.dentry.d_name.name), sizes:get(), files:get() ~= nil)
        end
        sizes:set(nil)
        out:emit(names:take(1, "name"), sizes:get(), names:take(1, "name") ~= nil)
      end)
    end)
    assert.same({ { "none", nil, false }, { "probe_values", 0, false }, { PROGRAM, nil, false } }, rows)
  end)
end)

describe("a kernel function's probe #guest", function()
  it("has untyped arguments as a kprobe", function()
    support.need_guest("kprobes")
    local rows = observe({ "a", "b" }, function(on, out)
      on("kprobe:do_rmdir", function(e)
        out:emit(bpf.cast("int", e.arg1), bpf.str(bpf.cast("struct filename *", e.arg2).name))
      end)
      on("kretprobe:do_rmdir", function(e)
        out:emit(bpf.cast("int", e.ret), "")
      end)
    end)
    assert.same({ { -100, "/no/such/file" }, { -2, "" } }, rows)
  end)

  it("has typed and named ones as fentry and fexit", function()
    support.need_guest("fentry")
    support.skip_unless(kernel.is_at_least("6.4"), "on arm64, fentry needs Linux 6.4")
    local rows = observe({ "a", "b" }, function(on, out)
      on("fentry:do_rmdir", function(e)
        out:emit(e.dfd, bpf.str(e.arg2.name))
      end)
      on("fexit:do_rmdir", function(e)
        out:emit(e.ret + e.arg1, bpf.cast("uint64_t", e.name) % 8 == 0 and "aligned" or "")
      end)
    end)
    assert.same({ { -100, "/no/such/file" }, { -102, "aligned" } }, rows)
  end)

  it("has the types of a module", function()
    support.skip_unless(kernel.is_at_least("5.11"), "modules have types from Linux 5.11 on")
    kernel.load("loop")
    local point = { kind = "fexit", name = "fexit:loop_control_ioctl", target = "loop_control_ioctl" }
    local fields = require("kperf.internal.bpf.compiler").fields(point)
    assert.same({ "ret", "long int" }, { fields[1].name, fields[1].type })
    local attached = kernel.is_at_least("6.4") and point.name or "kretprobe:loop_control_ioctl"
    local rows = observe({ "is_free", "offset" }, function(on, out)
      on(attached, function(e)
        local lock = bpf.cast("struct loop_device *", 0).lo_lock
        out:emit(bpf.cast("long", e.ret) >= 0, bpf.cast("uint64_t", lock) > 64)
      end)
    end, { "losetup", "--find", stdout = false })
    assert.same({ { true, true } }, rows)
  end)
end)
