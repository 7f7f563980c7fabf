local binaries = require("support.binaries")
local bpf = require("kperf.bpf")
local kperf = require("kperf")
local probing = require("support.probing")
local support = require("support")
local waits = require("support.waits")

-- Two coroutines yield to a scheduler that naps, inside functions that end in tail calls.
local SWITCHER = [[
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>
#define KEPT __attribute__((noipa))
static ucontext_t scheduler, coroutines[2];
static char stacks[2][1 << 16];
static int current;
long totals[2];
KEPT int yield(int n) { swapcontext(&coroutines[current], &scheduler); return n + 1; }
int (*volatile next)(int) = yield;
KEPT int step(int n) { return next(n); }
KEPT int hidden_step(int n) { return next(n); }
int (*volatile hidden)(int) = hidden_step;
KEPT long measure(const char *text) { if (!*text) return 1; yield(0); return strlen(text); }
KEPT long relay(const char *text) { return measure(text); }
static void even(void) { for (int n = 0; n < 5; n++) totals[0] += step(n) + relay("four"); }
static void odd(void) { for (int n = 0; n < 5; n++) totals[1] += 100 * step(n) + hidden(n) + relay(""); }
int main(void) {
  for (int i = 0; i < 2; i++) {
    getcontext(&coroutines[i]);
    coroutines[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = sizeof stacks[i]};
    coroutines[i].uc_link = &scheduler;
    makecontext(&coroutines[i], i ? odd : even, 0);
  }
  for (int turn = 0; turn < 22; turn++) {
    current = turn % 2;
    swapcontext(&scheduler, &coroutines[current]);
    usleep(1000);
  }
  return totals[0] != 35 || totals[1] != 1520;
}
]]

local OBJECT = [[
#define SEC(name) __attribute__((section(name), used))
SEC("uretprobe/%s:step") int on_return(void *context) { return 0; }
char program_license[] SEC("license") = "GPL";
]]

describe("a program that switches coroutines", function()
  local function build()
    probing.need_bpf()
    support.need("gcc")
    local directory = binaries.directory({ ["switcher.c"] = SWITCHER })
    binaries.shell(directory, "gcc -O2 switcher.c -o switcher")
    return directory .. "/switcher"
  end

  it("has its tail calls timed to the end, or marked as partial", function()
    local program = build()
    local rows = waits.trace("spans", { call = "step" }, { program })
    assert.equal(10, #rows:where({ partial = false, depth = 0, dur = { min = "2ms" } }))
    rows = waits.trace("spans", { call = "hidden_step" }, { program })
    assert.equal(5, #rows:where({ partial = true }))
  end)

  it("gets the kernel's return probe only around a function that calls none of its code", function()
    local program = build()
    assert.same({ 10, 25 }, probing.results("uretprobe::measure", { program }))
    assert.same({ 10, 25 }, probing.results("uretprobe::relay", { program }))
    local on = { target = kperf.launch({ program }) }
    support.raises("unsupported", "unsafe = true", bpf.on, "uretprobe::step", function() end, on)
  end)

  it("is as safe from the sections of an object written in C", function()
    support.need("clang")
    local program = build()
    local directory = binaries.directory({ ["object.c"] = OBJECT:format(program) })
    binaries.shell(directory, "clang -target bpf -O2 -g -c object.c -o object.o")
    local on = { target = kperf.launch({ program }) }
    support.raises("unsupported", "unsafe = true", bpf.load, directory .. "/object.o", on)
  end)
end)
