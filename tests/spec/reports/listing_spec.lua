local binaries = require("support.binaries")
local kperf = require("kperf")
local listing = require("kperf.internal.listing")
local support = require("support")
local uv = require("luv")

-- The lines of the file `name`, which a program built just now says that it came from.
local function read(directory, name)
  local path = directory .. "/" .. name
  local code = '#line 1 "%s"\nint main(void) { for (volatile int i = 0; i < 20000000; i++); }\n'
  support.write(directory .. "/main.c", code:format(path))
  binaries.shell(directory, "gcc -g -o main main.c")
  local target = kperf.launch({ directory .. "/main" })
  local rows = kperf.sample({ target = target, event = "cpu-clock:u", hz = 5000 }):collect()
  assert.is_true(#rows:where({ file = path }) > 0)
  return listing.reader(rows)(path)
end

describe("source text", function()
  support.skip_rest_unless(support.which("gcc"), "gcc is not installed")

  it("reads the same with a byte order mark, tabs and Windows line ends", function()
    local directory = support.scratch()
    support.write(directory .. "/a.C", "\239\187\191int\tx;\r\n\r\n\t\ty;")
    assert.same({ "int     x;", "", "                y;" }, read(directory, "a.C"))
  end)

  it("comes only from regular files that are named like source code", function()
    local directory = support.scratch()
    uv.fs_symlink(support.write(directory .. "/notes", "private\n"), directory .. "/link.c")
    support.output({ "mkfifo", directory .. "/pipe.c" })
    for _, name in ipairs({ "notes", "link.c", "pipe.c", "absent.c" }) do
      assert.same({}, read(directory, name))
    end
  end)
end)
