local kperf = require("kperf")
local support = require("support")
local tracing = require("support.tracing")
local uv = require("luv")

local FILE_CALLS = tracing.FILE_CALLS

describe("kperf.trace.files, on known calls, #guest", function()
  local rows, directory

  local function lines_under(func, columns)
    if not rows then
      directory = uv.fs_realpath(support.scratch())
      local input = support.write(directory .. "/inherited", "")
      rows = tracing.collect("files", { FILE_CALLS, "known", directory, stdin = input }, { stack = true })
    end
    local lines = tracing.lines(tracing.under(rows, func), columns)
    for i, line in ipairs(lines) do
      lines[i] = line:gsub(directory:gsub("%p", "%%%0"), "~"):gsub("%[%d+%]", "[N]")
    end
    return lines
  end

  it("follows a file through a relative path, dup, rename and unlink", function()
    assert.same({
      "open openat 3 ~/data - 3",
      "write write 3 ~/data 100 100",
      "write pwrite64 3 ~/data 50 50",
      "write writev 3 ~/data 7 7",
      "sync fsync 3 ~/data - 0",
      "sync fdatasync 3 ~/data - 0",
      "close close 3 ~/data - 0",
      "read pread64 40 ~/data 150 150",
      "read read 40 ~/inner/moved 10 10",
      "close close 40 ~/inner/moved (deleted) - 0",
    }, lines_under("use_file", { "type", "syscall", "fd", "path", "size", "ret" }))
    local write = rows:where({ syscall = "pwrite64" })[1]
    assert.same({ 3, 50, 100 }, { tonumber(write.arg1), tonumber(write.arg3), tonumber(write.arg4) })
  end)

  it("gives failures their errno, and the path that was tried", function()
    assert.same({
      "open - ~/missing - -2 ENOENT",
      "open 3 ~/inner - 3 -",
      "open - ~/inner/a/b - -2 ENOENT",
      "open - /proc/none - -2 ENOENT",
      "write 3 ~/inner - -9 EBADF",
      "read 99 - - -9 EBADF",
    }, lines_under("fail", { "type", "fd", "path", "size", "ret", "errno" }))
  end)

  it("labels what is no file, and crosses mounts", function()
    assert.same({
      "pipe:[N] 5",
      "socket:[N] 6",
      "anon_inode:[eventfd] 8",
      "/memfd:notes (deleted) 7",
      "/dev/zero -",
      "/dev/zero 9",
    }, lines_under("use_others", { "path", "size" }))
  end)

  it("names an inherited descriptor, and unwinds past untouched pages", function()
    assert.same({ "0 ~/inherited" }, lines_under("read_under_buffer", { "fd", "path" }))
    assert.equal(1, #tracing.under(tracing.under(rows, "read_under_buffer"), "_start"))
    assert.equal(0, rows:stats().truncated)
  end)
end)

describe("kperf.trace.files", function()
  it("has every call of every thread, with its whole stack #guest", function()
    local count = support.in_guest and 100 or 1000
    local rows = tracing.collect("files", { FILE_CALLS, "read", "/dev/zero", count, 3 }, { stack = true })
    local reads = rows:where({ syscall = "pread64", path = "/dev/zero", size = 1 })
    local each = tostring(count)
    assert.same({ each, each, each }, tracing.lines(reads:group({ "tid" }), { "count" }))
    for group in reads:group({ "stack" }):rows() do
      local funcs = table.concat(group.stack:funcs(), " ")
      assert.equal(10, select(2, funcs:gsub("read_often", "")), funcs)
      assert.not_matches("truncated", funcs)
    end
  end)

  it("agrees with strace on tar #guest", function()
    tracing.need_bpf()
    support.need("strace", "tar")
    local directory = uv.fs_realpath(support.scratch())
    local command = { "tar", "-cf", directory .. "/out.tar", "-C", support.root, "tests/workloads", "absent" }
    local chosen = "trace=openat,creat,close,read,write,pread64"
    support.run(support.prefixed({ "strace", "-y", "-s0", "-e", chosen, "-o", directory .. "/log" }, command))
    local expected = {}
    for name, arguments, result, rest in
      support.read(directory .. "/log"):gmatch("(%w+)(%b()) *= (%-?%d+)([^\n]*)")
    do
      local path = rest:match("^<(.*)>") or arguments:match("^%(%d+<(.-)>[,)]")
      if result == "-1" and name == "openat" then
        local from, given = arguments:match('<(.-)>, "(.-)"')
        path = given:find("^/") and given or from .. "/" .. given
      end
      table.insert(
        expected,
        table.concat({ name, path, result == "-1" and rest:match("%u+") or result }, " ")
      )
    end
    command.stdin, command.stdout, command.stderr = false, directory .. "/stdout", directory .. "/stderr"
    local rows = tracing.collect("files", command):with("outcome", function(row)
      return row.errno or tostring(row.ret)
    end)
    local function comparable(lines)
      for i, line in ipairs(lines) do
        lines[i] = line:gsub("%S*/std(%a+)", "%1"):gsub("/proc/%d+", "/proc/N"):gsub("%[%d+%]", "[N]")
      end
      return lines
    end
    assert.is_true(#expected > 50)
    assert.same(comparable(expected), comparable(tracing.lines(rows, { "syscall", "path", "outcome" })))
  end)

  it("gives a long path whole, and marks one that is too long", function()
    local name = ("n"):rep(200)
    local line = ('for i in $(seq 25); do mkdir %s && cd -P %s && : > "f$i"; done'):format(name, name)
    support.need("bash")
    local directory = uv.fs_realpath(support.scratch())
    local rows =
      tracing.collect("files", { "bash", "-c", line .. "; cd /; rm -r $0/n*", directory, cwd = directory })
    assert.equal(
      directory .. ("/" .. name):rep(19) .. "/f19",
      rows:where({ path = { match = "/f19$" } })[1].path
    )
    assert.matches("^%.%.%./n+/", rows:where({ path = { match = "/f25$" } })[1].path)
  end)

  for _, attaches in ipairs({ "before", "after" }) do
    it(("shows calls that hang as unfinished, attached %s they began #guest"):format(attaches), function()
      tracing.need_bpf()
      local directory = uv.fs_realpath(support.scratch())
      local process = kperf.launch({ FILE_CALLS, "hang", "fifo", cwd = directory, stdout = false })
      local options = { target = process, stack = true, min_dur = "20ms" }
      local source = attaches == "before" and kperf.trace.files(options)
      tracing.wait_until_asleep(process:start().pid, 2)
      source = source or kperf.trace.files(options)
      local rows = source:collect("30ms"):where({ unfinished = true }):sort("type")
      process:close()
      local read = tracing.under(rows, "hang_in_read")[1]
      assert.same({ "open - -", "read - -" }, tracing.lines(rows, { "type", "ret", "errno" }))
      assert.equal(directory .. "/fifo", tracing.under(rows, "hang_in_open")[1].path)
      assert.matches("^pipe:", read.path)
      assert.same({ process.pid, "file_calls", true }, { read.tid, read.comm, read.dur >= 20e6 })
    end)
  end

  it("puts a failed open under the root that a program has changed to", function()
    local directory = uv.fs_realpath(support.scratch())
    -- It leaves by _exit, since a sanitizer's search for leaks never ends without /proc.
    local script = [[
      local ffi = require("ffi")
      ffi.cdef("int chroot(const char *); void _exit(int);")
      ffi.C.chroot(arg[1])
      io.open("/made", "w")
      io.open("/missing")
      ffi.C._exit(0)]]
    local command = { support.binary, "-e", script, directory }
    local rows = tracing.collect("files", command):where({ type = "open", path = { match = "/m[ai]%l+$" } })
    assert.same(
      { directory .. "/made -", directory .. "/missing ENOENT" },
      tracing.lines(rows:tail(2), { "path", "errno" })
    )
  end)

  it("drops what is shorter than min_dur", function()
    local command = { "sh", "-c", "(sleep 0.4; echo) | cat" }
    local rows = tracing.collect("files", command, { min_dur = "1ms" })
    assert.equal(0, #rows:where({ dur = { max = 1e6 - 1 } }))
    assert.equal(1, #rows:where({ comm = "cat", type = "read", size = 1, path = { match = "^pipe:" } }))
  end)
end)
