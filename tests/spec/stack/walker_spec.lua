local binaries = require("support.binaries")
local bpf = require("kperf.bpf")
local kperf = require("kperf")
local sampling = require("support.sampling")
local support = require("support")
local uv = require("luv")

local SHAPES, WALKED = support.workload("stack_shapes"), support.workload("walked")
local MILLISECONDS = support.in_guest and "20" or "40"

local user_stack = sampling.user_stack

local launched = {}

-- Some never end.
after_each(function()
  while launched[1] do
    table.remove(launched):close()
  end
end)

-- On cycles where there are any.
local function open(command, options)
  options = options or { hz = 1999 }
  command.stdout = false
  options.target, options.stack = kperf.launch(command), true
  table.insert(launched, options.target)
  return kperf.sample(options)
end

local function profile(command, options)
  local source = open(command, options)
  local samples = source:collect()
  assert.equal("kernel", source:stats().unwinder)
  return samples, source:stats()
end

-- The distinct stacks that end in `leaf`, and how many rows have them.
local function stacks_in(samples, leaf)
  local seen, stacks, count = {}, {}, 0
  for row in samples:rows() do
    local stack = user_stack(row)
    if stack:find(";" .. leaf .. "$") then
      stacks[#stacks + 1] = not seen[stack] and stack or nil
      seen[stack], count = true, count + 1
    end
  end
  assert.is_true(count >= 10, ("only %d of %d samples are in %s"):format(count, #samples, leaf))
  return stacks, count
end

local MAIN = "^_start;[^;]+;[^;]+;main;"

-- How many instructions the verifier went through for the programs that this process has open.
local function verified_instructions()
  local count = 0
  for name in uv.fs_scandir_next, assert(uv.fs_scandir("/proc/self/fdinfo")) do
    local file = io.open("/proc/self/fdinfo/" .. name)
    count = count + (file and tonumber(file:read("*a"):match("verified_insns:%s*(%d+)")) or 0)
    if file then
      file:close()
    end
  end
  return count
end

describe("taking stacks", function()
  support.skip_rest_unless(support.is_root, "BPF needs root")
  support.skip_rest_unless(not support.is_root or sampling.kernel_walks(), "walking needs Linux 6.1")

  it("loads the walker only once enough stacks have come, and loses none to that #guest", function()
    local source = open({ SHAPES, "plain", "600000" }, { hz = 499, paused = true })
    local at_first = verified_instructions()
    kperf.sleep("300ms")
    assert.equal(at_first, verified_instructions())
    source:start()
    support.wait_until(function()
      local stats = source:stats()
      return stats.rows > stats.dumps + 20
    end, "stacks without a dump")
    assert.is_true(verified_instructions() > at_first)
    local samples = source:stop():read()
    assert.equal(0, source:stats().lost)
    for _, stack in ipairs((stacks_in(samples, "leaf"))) do
      assert.matches(MAIN .. "plain;inner;leaf$", stack)
    end
  end)

  for name, kind in pairs({ samples = kperf.sample, ["traced calls"] = kperf.trace.syscalls }) do
    it(("loads it for a script that reads %s and never waits"):format(name), function()
      local target = kperf.launch({ "sh", "-c", "while :; do : </dev/null; done" })
      table.insert(launched, target)
      local source = kind({ target = target, stack = true, paused = true })
      kperf.sleep("1ms")
      local at_first, rows = verified_instructions(), 0
      source:start()
      repeat
        uv.sleep(1)
        rows = rows + #source:read()
      until rows > 200
      assert.is_true(verified_instructions() > at_first)
      source:close()
    end)
  end

  it("loads a runtime's hooks at once for a script whose first line names it", function()
    local function verified_for(first_line)
      local script = binaries.directory({ job = first_line .. "\n# python3\n" }) .. "/job"
      assert(uv.fs_chmod(script, tonumber("755", 8)))
      local source = open({ script }, { paused = true })
      local count = verified_instructions()
      source:close()
      return count
    end
    local plain = verified_for("#!/bin/sh")
    assert.equal(plain, verified_for("#!/usr/bin/env sh"))
    assert.is_true(verified_for("#!/usr/bin/env python3") > plain)
  end)

  it("dumps nothing of the program that an exec has replaced #guest", function()
    local samples, stats = profile({ "true" }, { event = "page-faults", period = 1 })
    local loading = samples:where({ stack = { contains = "load_elf_binary" } })
    assert.is_true(#loading > 0)
    assert.is_true(stats.dumps <= #samples - #loading, ("%d dumps of %d"):format(stats.dumps, #samples))
    for row in loading:rows() do
      assert.equal("", user_stack(row))
    end
  end)

  it("leaves a signal stack from the first sample on #guest", function()
    local samples, stats = profile({ SHAPES, "signal_stack", MILLISECONDS })
    assert.is_true(stats.dumps > 0)
    for _, stack in ipairs((stacks_in(samples, "leaf"))) do
      assert.matches(MAIN .. "signal_stack;signalled;.*handler;inner;leaf$", stack)
    end
  end)
end)

describe("the kernel's walker", function()
  support.skip_rest_unless(support.is_root, "BPF needs root")
  support.skip_rest_unless(not support.is_root or sampling.kernel_walks(), "walking needs Linux 6.1")
  local keeper

  -- What it was taught lasts while any source uses it.
  before_each(function()
    keeper = open({ "sleep", "600" }, { paused = true })
  end)

  after_each(function()
    if keeper then
      keeper:close()
    end
  end)

  for _, case in ipairs({
    { "plain", "without frame pointers", "leaf", MAIN .. "plain;inner" },
    { "signalled", "through a signal frame", "leaf", MAIN .. "signalled;[%w_]*kill;[^;]+;handler;inner" },
    { "signal_stack", "off a signal stack", "leaf", MAIN .. "signal_stack;signalled;.*handler;inner" },
    { "untouched", "past an untouched page", "leaf", MAIN .. "untouched;inner" },
    { "threaded", "in a thread", "leaf", "^[^;[]+;[^;]+;thread_main;inner" },
    { "in_vdso", "from the vDSO", "%[vdso%]", MAIN .. "in_vdso;.*clock_gettime[;%[vdso%]]*" },
  }) do
    local shape, title, leaf, pattern = unpack(case)
    it(("needs no dump %s in a new process, once it is taught #guest"):format(title), function()
      local samples, stats
      for _ = 1, 6 do
        samples, stats = profile({ SHAPES, shape, MILLISECONDS })
        if stats.dumps < stats.rows / 4 then
          break
        end
      end
      assert.is_true(stats.dumps < stats.rows / 4, ("%d dumps of %d"):format(stats.dumps, stats.rows))
      for _, stack in ipairs((stacks_in(samples, leaf))) do
        assert.matches(pattern .. ";" .. leaf .. "$", stack)
      end
    end)
  end

  for shape, pattern in pairs({
    realigned = "realigned;inner",
    expression = "expression;switched;inner",
    assembly = "assembly;bare_framed;inner",
    jit = "jit;[^;]+;inner",
  }) do
    it(("leaves to the host what it cannot follow: %s #guest"):format(shape), function()
      for _ = 1, 3 do
        for _, stack in ipairs((stacks_in(profile({ SHAPES, shape, MILLISECONDS }), "leaf"))) do
          assert.matches(MAIN .. pattern .. ";leaf$", stack)
        end
      end
    end)
  end

  local function until_walked(source, count)
    support.wait_until(function()
      local stats = source:stats()
      return stats.rows > stats.dumps + count
    end, "stacks without a dump")
    return source:stop():read()
  end

  it("gives 1,000 frames in 1 MiB whole, from the first sample on #guest", function()
    local samples = until_walked(open({ WALKED, "deep", "600000" }, { hz = 299 }), 10)
    local stacks = stacks_in(samples, "compute")
    assert.equal(1, #stacks)
    assert.matches(MAIN .. ("descend;"):rep(1000) .. "compute$", stacks[1])
  end)

  it("loses no stack to a script that is busy", function()
    local source = open({ SHAPES, "plain", "200" })
    kperf.sleep("1ms")
    local ends = kperf.now() + 400e6
    repeat
    until kperf.now() > ends
    for _, stack in ipairs((stacks_in(source:collect(), "leaf"))) do
      assert.matches(MAIN .. "plain;inner;leaf$", stack)
    end
    assert.equal(0, source:stats().lost)
  end)

  it("is taught by a flight recorder, which decodes nothing", function()
    local source = open({ SHAPES, "plain", "60000" }, { hz = 1999, keep = "100ms" })
    kperf.sleep("2s")
    source:stop()
    local stats = source:stats()
    assert.is_true(stats.rows > 0 and stats.dumps < stats.rows / 2, stats.dumps .. " of " .. stats.rows)
  end)

  -- The libraries have the same code at the same offsets, but for the size of one frame.
  local LIBRARY = [[
    __attribute__((noinline)) void NAME(void (*spin)(void)) {
      volatile char room[SIZE]; room[0] = 0; spin(); room[1] = 0;
    }
    void enter(void (*spin)(void)) { NAME(spin); __asm__ volatile(""); }]]
  local LOADER = [[
    #include <dlfcn.h>
    #include <stdlib.h>
    #include <time.h>
    __attribute__((noinline)) void spin(void) {
      for (clock_t end = clock() + 40000; clock() < end;) for (volatile int i = 0; i < 100000; i++);
    }
    int main(int argc, char **argv) {
      for (int i = 1; i < argc; i += 2) {
        if (system(argv[i]) != 0) return 1;
        void *library = dlopen(argv[i + 1], RTLD_NOW);
        ((void (*)(void (*)(void)))dlsym(library, "enter"))(spin);
        dlclose(library);
      }
    }]]

  it("applies no rule to a library that takes another's address, or its file", function()
    support.need("cc")
    local directory = binaries.directory({ ["library.c"] = LIBRARY, ["loader.c"] = LOADER })
    binaries.shell(
      directory,
      [[cc -O1 -fomit-frame-pointer -shared -fPIC -DNAME=small -DSIZE=200 -o small.so library.c
        cc -O1 -fomit-frame-pointer -shared -fPIC -DNAME=large -DSIZE=600 -o large.so library.c
        cc -O1 -fomit-frame-pointer -o loader loader.c -ldl]]
    )
    local function paths(...)
      local stacks = stacks_in(profile({ directory .. "/loader", cwd = directory, ... }), "spin")
      for i, stack in ipairs(stacks) do
        stacks[i] = stack:match(MAIN .. "(.*)") or stack
      end
      return stacks
    end
    local small, large = "enter;small;spin", "enter;large;spin"
    assert.same({ small, large }, paths(":", "./small.so", ":", "./small.so", ":", "./large.so"))
    assert.same({ small }, paths("cp small.so one.so", "./one.so", ":", "./one.so"))
    assert.same({ large }, paths("cp large.so one.so", "./one.so"))
  end)

  -- `entry` has the CFI that linkers give a lazy PLT, and spins before its push and after.
  -- `bare` has no frame, so its own return address lies right above that of `probed`.
  local X86 = [[
    __asm__(".text; .p2align 4; .type entry, @function; entry: .cfi_startproc;"
            ".cfi_escape 0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22;"
            "1: dec %edi; jnz 1b; .fill 5, 1, 0x90; push $0; 2: loop 2b; jmp resolver;"
            ".cfi_endproc; .size entry, . - entry;"
            "resolver: .cfi_startproc; .cfi_def_cfa_offset 16; pop %rax; .cfi_def_cfa_offset 8; ret; .cfi_endproc;"
            ".globl probed; .type probed, @function; probed: .Lprobed:"
            ".cfi_startproc; push %rbx; .cfi_def_cfa_offset 16;"
            "nop; pop %rbx; .cfi_def_cfa_offset 8; ret; .cfi_endproc; .size probed, . - probed;"
            ".globl bare; .type bare, @function;"
            "bare: .cfi_startproc; call .Lprobed; ret; .cfi_endproc; .size bare, . - bare");
    void entry(long before, long, long, long after), bare(void);
    int main(int argc, char **argv) { for (;;) argc > 1 ? bare() : entry(50000, 0, 0, 10000); }]]

  local function build_x86()
    support.skip_unless(support.arch == "x86_64", "the code is x86-64's")
    support.need("cc")
    local directory = binaries.directory({ ["x86.c"] = X86 })
    binaries.shell(directory, "cc -O1 -o x86 x86.c && cc -O1 -shared -fPIC -o x86.so x86.c")
    return directory .. "/x86"
  end

  it("follows a PLT's rule on both sides of its push", function()
    local samples = until_walked(open({ build_x86() }), 300)
    local stacks = stacks_in(samples, "entry")
    assert.equal(1, #stacks)
    assert.matches(MAIN .. "entry$", stacks[1])
  end)

  local function probed_stacks(file, command)
    local options = { hz = 9999 }
    local source = open(command, options)
    local calls = bpf.count()
    local probe = bpf.on(("uprobe:%s:probed"):format(file), function()
      calls:add()
    end, { target = options.target })
    support.wait_until(function()
      return #source:peek():where({ stack = { contains = "bare" } }) > 1000
    end, "samples of the calls")
    local stacks = stacks_in(source:stop():read(), "probed")
    probe:close()
    assert.equal(1, #stacks, table.concat(stacks, "\n"))
    return stacks[1]
  end

  it("keeps the caller of a function whose probed push is yet to run", function()
    local program = build_x86()
    assert.matches(MAIN .. "bare;probed$", probed_stacks(program, { program, "probed" }))
  end)

  it("keeps that caller in a process with Python's frames too", function()
    support.skip_unless(support.exists("/usr/bin/python3"), "it needs the distribution's python3")
    local library = build_x86() .. ".so"
    local script = "import ctypes, sys\nbare = ctypes.CDLL(sys.argv[1]).bare\nwhile True: bare()"
    local stack = probed_stacks(library, { "/usr/bin/python3", "-c", script, library })
    assert.matches("^_start;.*<module>;.*;bare;probed$", stack)
  end)

  it("gives the frames that perf's dump of the same sample gives", function()
    -- Another on the PATH may be a script that starts several processes.
    local python = "/usr/bin/python3"
    support.skip_unless(support.exists(python), "it needs the distribution's python3")
    local script = "import argparse, difflib, json, unittest; keep = [str(i) * 50 for i in range(50000)]"
    local compared, dumps
    for _ = 1, 3 do
      local target = kperf.launch({ python, "-c", script })
      local options =
        { target = target, event = "minor-faults:u", period = 7, stack = true, runtimes = false }
      local walked = kperf.sample(options)
      options.backend, options.ring, options.runtimes = "perf", "32MiB", nil
      local dumped = kperf.sample(options)
      local ours, theirs = walked:collect(), dumped:collect()
      -- Each thread has an event on each CPU, so both sources count the same faults.
      assert.same({ 0, 0, #theirs }, { walked:stats().lost, dumped:stats().lost, #ours })
      compared, dumps = 0, walked:stats().dumps
      for i = 1, #ours do
        local expected = user_stack(theirs[i])
        if not expected:find("^%[truncated%]") then
          assert.equal(expected, user_stack(ours[i]))
          compared = compared + 1
        end
      end
    end
    assert.is_true(compared > 200 and dumps < compared / 2, ("%d dumps of %d"):format(dumps, compared))
  end)
end)
