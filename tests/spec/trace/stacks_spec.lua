local binaries = require("support.binaries")
local support = require("support")
local tracing = require("support.tracing")

local function build(file, source, command)
  tracing.need_bpf()
  local directory = binaries.directory({ [file] = source })
  binaries.shell(directory, command)
  return directory .. "/case"
end

local function stacks_of(program, options)
  options.names, options.stack = "getppid", true
  local rows = tracing.collect("syscalls", { program }, options)
  return rows:group("stack"), rows:stats()
end

local DEEP = [[
#include <unistd.h>
__attribute__((noinline)) int dive(int depth) {
    volatile char room[2000] = {0};
    return (depth ? dive(depth - 1) : getppid()) + room[0];
}
int main(void) { return dive(49) < 0; }
]]

describe("a tracer's stack", function()
  it("goes on past what is copied, by frame pointers", function()
    support.need("cc")
    local stacks, stats =
      stacks_of(build("case.c", DEEP, "cc -O1 -fno-omit-frame-pointer -o case case.c"), {})
    local funcs = table.concat(stacks[1].stack:funcs(), " ")
    assert.equal(50, select(2, funcs:gsub("dive", "")))
    assert.matches("dive main ", funcs)
    assert.equal(funcs:find("truncated") and 1 or 0, stats.truncated)
  end)

  it("is whole at 100 KB without them, the first time that it is seen", function()
    support.need("cc")
    local stacks, stats = stacks_of(build("case.c", DEEP, "cc -O1 -fomit-frame-pointer -o case case.c"), {})
    local funcs = table.concat(stacks[1].stack:funcs(), " ")
    assert.matches("^getppid " .. ("dive "):rep(50) .. "main .*_start$", funcs)
    assert.equal(0, stats.truncated)
  end)

  it("says where it was cut, if it is too deep to copy and its rules are not known yet", function()
    support.need("cc")
    local program = build("case.c", DEEP:gsub("49", "1500"), "cc -O1 -fomit-frame-pointer -o case case.c")
    local stacks, stats = stacks_of(program, {})
    assert.matches("^getppid < dive .* dive < %[truncated%]$", table.concat(stacks[1].stack:funcs(), " < "))
    assert.equal(1, stats.truncated)
  end)

  it("that is cut has its cause named", function()
    support.need("cc")
    local source = DEEP:gsub("49", "1500"):gsub("getppid%(%)", "getppid() + getppid() + getppid()")
    local program = build("case.c", source, "cc -O1 -fomit-frame-pointer -o case case.c")
    local code =
      "print(kperf.trace.syscalls({ names = 'getppid', stack = true }):collect():stats().truncated_deep)"
    local result = support.kperf({ "-e", code, "--", program })
    assert.equal("3\n", result.stdout)
    assert.matches("they are deeper than a stack dump", result.stderr)
  end)

  it("of a goroutine is whole, and takes only its own bytes", function()
    support.need("go")
    local program = build(
      "case.go",
      [[
package main
import "syscall"
//go:noinline
func ask(done chan bool) { for i := 0; i < 500; i++ { syscall.Getppid() }; done <- true }
func main() { done := make(chan bool); go ask(done); <-done }
]],
      "GOCACHE=${GOCACHE:-$PWD/cache} go build -o case case.go"
    )
    -- 500 stacks of 62 KiB would not fit.
    local stacks, stats = stacks_of(program, { memory = "4MiB", keep = "1h" })
    assert.same({ 1, 500, 0 }, { #stacks, stacks[1].count, stats.truncated })
    assert.matches("main%.ask .*runtime%.goexit", table.concat(stacks[1].stack:funcs(), " "))
  end)
end)

describe("a 32-bit call", function()
  it("is counted as missed, and never given a 64-bit call's name", function()
    support.skip_unless(support.arch == "x86_64", "it is made with an x86 instruction")
    support.need("cc")
    local source = 'int main(void) { int nr = 64; __asm__ volatile("int $0x80" : "+a"(nr)); return 0; }'
    local program = build("case.c", source, "cc -o case case.c")
    support.skip_unless(support.run({ program }).status == 0, "this kernel runs no 32-bit calls")
    local code =
      "local t = kperf.trace.syscalls():collect(); print(#t:where({ syscall = 'semget' }), t:stats().missed)"
    local result = support.kperf({ "-e", code, "--", program })
    assert.equal("0\t1\n", result.stdout)
    assert.matches("32%-bit", result.stderr)
  end)
end)
