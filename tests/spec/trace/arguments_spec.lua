local support = require("support")
local waits = require("support.waits")

local SCRIPT = [[
import os, socket
os.close(os.open("first", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o640))
os.rename("first", "second")
os.access("absent", os.R_OK | os.W_OK)
server = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(server.getsockname())
server.accept()
print(server.getsockname()[1], client.getsockname()[1], file=open("ports", "w"), flush=True)
socket.socket(socket.AF_UNIX).bind("door")
os.mkdir("empty")
os.rmdir("empty", dir_fd=os.open(".", os.O_RDONLY))
os.kill(os.getpid(), 18)
if os.fork() == 0: os._exit(0)
os.wait()
os.execv("/bin/true", ["true"])]]

describe("syscalls --list", function()
  it("shows paths, flags and socket addresses", function()
    waits.need_root()
    support.need("python3")
    local directory = support.scratch()
    local printed = support.output({
      support.binary,
      "syscalls",
      "-l",
      "--",
      "python3",
      "-c",
      SCRIPT,
      cwd = directory,
    })
    local server, client = support.read(directory .. "/ports"):match("(%d+) (%d+)")
    for _, line in ipairs({
      'openat [^\n]* AT_FDCWD, "first", O_WRONLY|O_CREAT|O_EXCL|O_CLOEXEC, 0640\n',
      'rename[^\n]*"first", [^\n]*"second"',
      'access[^\n]* ENOENT [^\n]*"absent", R_OK|W_OK',
      "socket [^\n]* AF_INET, SOCK_STREAM|SOCK_CLOEXEC, ",
      "connect [^\n]*, 127%.0%.0%.1:" .. server .. ", 16\n",
      "accept4 [^\n]*, 127%.0%.0%.1:" .. client .. ", ",
      'bind [^\n]*, "door", ',
      'unlinkat [^\n]*"empty", AT_REMOVEDIR\n',
      "kill [^\n]* %d+, SIGCONT\n",
      "wait4 +%d+ [^\n]* %-1, 0x",
      "mmap +0x%x+ ",
      'execve [^\n]* "/bin/true", 0x',
    }) do
      assert.matches(line, printed)
    end
  end)

  it("rests on columns that only the calls with such arguments have #guest", function()
    local rows = waits.trace("syscalls", { decode = true }, { "cat", "/dev/null" })
    assert.equal(1, #rows:where({ syscall = "openat", path = "/dev/null" }))
    for row in rows:where({ syscall = { "read", "close", "mmap" } }):rows() do
      assert.same({}, { row.path, row.path2, row.ip_address, row.port })
    end
  end)
end)
