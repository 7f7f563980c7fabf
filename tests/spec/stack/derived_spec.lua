-- Stacks through code that ordinary CFI does not describe.
local binaries = require("support.binaries")
local kperf = require("kperf")
local support = require("support")

-- The functions of a row's user stack, outermost first, with ";" after each.
local function user_stack(row)
  local names = {}
  for _, frame in ipairs(row.stack:frames()) do
    if not frame.kernel and not frame.inlined then
      table.insert(names, 1, (frame.func or "?"):gsub("%.abi0$", "") .. ";")
    end
  end
  return table.concat(names)
end

local function start(command, backend)
  local target = kperf.launch(command)
  return kperf.sample({ target = target, event = "cpu-clock", hz = 1999, stack = true, backend = backend })
end

-- Checks that the stacks of all samples in `leaf` match `pattern`, but for so many.
local function assert_stacks(samples, leaf, pattern, share)
  local rows, wrong = samples:where({ func = leaf }), {}
  for row in rows:rows() do
    wrong[#wrong + 1] = not user_stack(row):find(pattern) and user_stack(row) or nil
  end
  assert.is_true(#rows >= 10, ("only %d of %d samples are in %s"):format(#rows, #samples, leaf))
  assert.is_true(#wrong <= (share or 0) * #rows, ("%d of %d like %s"):format(#wrong, #rows, wrong[1]))
end

local function compile(files, command)
  local directory = binaries.directory(files)
  binaries.shell(directory, command)
  return directory .. "/program"
end

local BACKENDS = { "perf", support.is_root and "bpf" or nil }
local MAIN = "^_start;[^;]+;[^;]+;main;"

describe("a stack without CFI #guest", function()
  local program = support.workload("odd_frames")

  it("is whole through assembly that uses the frame pointer for data", function()
    assert_stacks(start({ program, "saving" }):collect(), "leaf", MAIN .. "saving;leaf;$")
  end)

  it("is whole through generated code that a jitdump describes", function()
    local samples = start({ program, "jitdump", support.scratch() .. "/jit-1.dump" }):collect()
    assert_stacks(samples, "leaf", MAIN .. "run_copy;copied;leaf;$")
  end)

  it("is whole through a trampoline whose records are still buffered", function()
    local source = start({ program, "late_jitdump", support.scratch() .. "/jit-2.dump" })
    while #source:peek() < 40 do
      kperf.sleep("20ms")
    end
    assert_stacks(source:peek(), "leaf", MAIN .. "run_copy;[^;]+;leaf;$")
    source:close()
  end)
end)

local MUSL_SOURCE = [[
#include <pthread.h>
#include <stdlib.h>
static int numbers[60000];
int compare(const void *a, const void *b) { for (volatile int i = 0; i < 20; i++); return *(int *)a - *(int *)b; }
void *sort(void *unused) {
  for (int i = 0; i < 60000; i++) numbers[i] = rand();
  qsort(numbers, 60000, sizeof(int), compare);
  return unused;
}
int main(void) { pthread_t thread; pthread_create(&thread, 0, sort, 0); pthread_join(thread, 0); sort(0); }
]]

local GMP_SOURCE = [[
#include <gmp.h>
int main(void) {
  static mp_limb_t a[20] = { 3, 5 }, b[20] = { 7, 9 }, product[40];
  for (int i = 0; i < 300000; i++) mpn_mul(product, a, 20, b, 12);
}
]]

local GO_SOURCE = [[
package main
// __attribute__((noinline)) void in_c(void) { for (volatile long i = 0; i < 60000000; i++); }
import "C"
import "sync"
//go:noinline
func spawn(group *sync.WaitGroup) { for i := 0; i < 100; i++ { group.Add(1); go group.Done() } }
func main() {
  C.in_c()
  var group sync.WaitGroup
  for i := 0; i < 20000; i++ { spawn(&group); group.Wait() }
}
]]

local SHA_COMMAND = "head -c 100000000 /dev/zero | openssl dgst -sha512 >/dev/null"

describe("a stack whose CFA is in the red zone", function()
  local function skip_unless_x86()
    support.skip_unless(support.arch == "x86_64", "arm64 has no red zone")
  end

  it("is whole in the kernel's walker", function()
    skip_unless_x86()
    support.skip_unless(support.is_root, "BPF needs root")
    local samples = start({ support.workload("odd_frames"), "red_zone" }, "bpf"):collect()
    assert_stacks(samples, "in_red_zone", MAIN .. "in_red_zone;$")
    support.need("openssl")
    local rows =
      start({ "sh", "-c", SHA_COMMAND }, "bpf"):collect():where({ module = { match = "^libcrypto" } })
    local cut = rows:where(function(row)
      return user_stack(row):find("^%[truncated") ~= nil
    end)
    assert.is_true(#rows > 50 and #cut <= #rows / 50, ("%d of %d are cut"):format(#cut, #rows))
  end)

  it("is cut in a dump, with a warning that says why", function()
    skip_unless_x86()
    local script = support.scratch() .. "/dump.lua"
    support.write(script, 'require("kperf").sample({ stack = true, backend = "perf" }):collect()')
    local command = ("%s %s -- %s red_zone 2>&1"):format(
      support.binary,
      script,
      support.workload("odd_frames")
    )
    assert.matches("end in %[truncated%].*red zone", support.output({ "sh", "-c", command }))
  end)
end)

describe("a stack", function()
  it("is whole through musl, in the first thread and in another", function()
    support.need("musl-gcc")
    local program = compile({ ["a.c"] = MUSL_SOURCE }, "musl-gcc -O1 -fno-inline a.c -o program")
    assert_stacks(start({ program }):collect(), "compare", "^[^[]+;sort;qsort_r;.*compare;$")
  end)

  it("is whole from GMP's assembly", function()
    support.need("cc")
    local program = compile({ ["a.c"] = GMP_SOURCE }, "cc -O1 a.c -lgmp -o program")
    assert_stacks(start({ program }):collect(), "__gmpn_mul_basecase", MAIN)
  end)

  it("goes from Go's system stack back to the goroutine's", function()
    support.need("go")
    local program = compile(
      { ["main.go"] = GO_SOURCE },
      ("GOCACHE=%s/go-cache go build -o program main.go"):format(support.build)
    )
    local main = "^runtime%.goexit;runtime%.main;main%.main;"
    local spawning = main .. "main%.spawn;[%w.;]*runtime%.systemstack;runtime%.newproc%.func1;"
    for _, backend in ipairs(BACKENDS) do
      local samples = start({ program }, backend):collect()
      assert_stacks(samples, "in_c", main .. ".*_Cfunc_in_c;.*runtime%.asmcgocall;.*in_c;$")
      assert_stacks(samples, "runtime.newproc1", spawning, 0.05)
      for row in samples:rows() do
        assert.is_nil(user_stack(row):find("newproc;runtime%.systemstack;runtime%.[^n]"), user_stack(row))
      end
    end
  end)
end)
