-- A program whose own name, its thread's, its function's and its file's would drive a terminal.
local binaries = require("support.binaries")
local support = require("support")

local NAME = "x\27[2J\r\n\255\226\128\174"

local SOURCE = [[
#include <fcntl.h>
#include <unistd.h>
#line 1 "x\033[2J.c"
char pages[1 << 20];
void work(const char *path) {
    for (int i = 0; i < sizeof pages; i += 4096) pages[i] = 1;
    usleep(write(creat(path, 0600), pages, 1) * 2000);
}
int main(int argc, char **argv) { work(argv[1]); return 0; }
]]

describe("hostile names", function()
  local directory

  lazy_setup(function()
    directory = binaries.directory({ ["case.c"] = SOURCE })
    binaries.shell(directory, "gcc -g -o case case.c")
    support.output({
      "objcopy",
      "--redefine-sym",
      "work=" .. NAME:gsub("[\r\n]", ""),
      "case",
      NAME,
      cwd = directory,
    })
  end)

  local FAULTS = { "-e", "page-faults:u", "-c", "1" }
  for _, case in ipairs({
    { "profile", "--stack", "fp", unpack(FAULTS) },
    { "top", unpack(FAULTS) },
    { "annotate", unpack(FAULTS) },
    { "stat", "--per", "thread" },
    { "files", needs_bpf = true },
    { "faults", needs_bpf = true },
    { "offcpu", needs_bpf = true },
    { "syscalls", needs_bpf = true },
  }) do
    it("are only shown by " .. case[1], function()
      support.skip_unless(support.is_root or not case.needs_bpf, "BPF needs root")
      local result = support.kperf(
        support.prefixed({ unpack(case) }, { "--", "./" .. NAME, NAME .. ".out", cwd = directory })
      )
      local said = result.stdout .. result.stderr
      assert.equal(0, result.status, said)
      assert.matches("x\\x1b[2J", said, 1, true)
      assert.not_matches("[\27\r\255]", said)
      assert.not_matches("\226\128\174", said)
    end)
  end
end)
