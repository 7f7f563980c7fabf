local kperf = require("kperf")
local sampling = require("support.sampling")
local support = require("support")

local MILLISECONDS = support.in_guest and 40 or 80

local user_stack = sampling.user_stack

local function profile(command, options)
  options = options or {}
  options.target = kperf.launch(command)
  options.event, options.stack = options.event or "cpu-clock", options.stack or true
  options.hz = not options.period and 1999 or nil
  local samples = kperf.sample(options):collect()
  assert.equal(0, options.target:wait())
  return samples
end

local function profile_shape(program, shape, kib, options)
  return profile({ program, shape, tostring(MILLISECONDS), tostring(kib or 0) }, options)
end

-- Checks that every stack that ends in `leaf` matches `pattern`, and returns how many do.
local function assert_stacks(samples, leaf, pattern)
  local count = 0
  for row in samples:rows() do
    local stack = user_stack(row)
    if (";" .. stack):find(";" .. leaf .. "$") then
      assert.matches(pattern .. ";" .. leaf .. "$", stack)
      count = count + 1
    end
  end
  assert.is_true(count >= 10, ("only %d of %d samples are in %s"):format(count, #samples, leaf))
  return count
end

local function build(...)
  support.need((...))
  local program = support.scratch() .. "/stack_shapes"
  local source = support.root .. "/tests/workloads/stack_shapes.c"
  support.output(
    support.prefixed({ ... }, { "-D_GNU_SOURCE", "-O2", "-fomit-frame-pointer", "-o", program, source })
  )
  return program
end

-- Two functions of the C library lie between the entry point and main.
local MAIN = "^_start;[^;]+;[^;]+;main;"
local CUT = "^%[truncated%];"

describe("a user stack #guest", function()
  local program = support.workload("stack_shapes")

  for _, case in ipairs({
    { "plain", "without frame pointers", "leaf", MAIN .. "plain;inner" },
    { "realigned", "through a realigned frame", "leaf", MAIN .. "realigned;inner" },
    { "expression", "through a CFA expression", "leaf", MAIN .. "expression;switched;inner" },
    { "signalled", "through a signal frame", "leaf", MAIN .. "signalled;[%w_]*kill;[^;]+;handler;inner" },
    { "threaded", "in a thread", "leaf", "^[^;[]+;[^;]+;thread_main;inner" },
    { "in_vdso", "from the vDSO", "%[vdso%]", MAIN .. "in_vdso;.*clock_gettime[;%[vdso%]]*" },
    { "assembly", "through assembly without CFI", "leaf", MAIN .. "assembly;bare_framed;inner" },
    { "assembly_leaf", "from a leaf without CFI or a frame", "bare_leaf", MAIN .. "assembly_leaf" },
    { "jit", "through generated code", "leaf", MAIN .. "jit;[^;]+;inner" },
  }) do
    local shape, title, leaf, pattern = unpack(case)
    it("is whole " .. title, function()
      assert_stacks(profile_shape(program, shape, 0, { backend = "perf" }), leaf, pattern)
    end)
  end

  it("is whole at 60 KiB", function()
    assert_stacks(profile_shape(program, "deep", 60), "leaf", MAIN .. "deep;descend;[descn;]+;inner")
  end)

  it("is marked and counted when it is deeper than the dump", function()
    local samples = profile_shape(program, "deep", 100, { backend = "perf" })
    local cut = assert_stacks(samples, "leaf", CUT .. ("descend;"):rep(200) .. "[descn;]+;inner")
    assert.is_true(samples:stats().truncated >= cut)
  end)

  it("is marked and counted when an untouched page ends the dump", function()
    local samples = profile_shape(program, "untouched", 0, { backend = "perf" })
    -- An arm64 function has its return address below its buffers, so that much is still there.
    local cut = assert_stacks(
      samples,
      "leaf",
      CUT .. (support.arch == "aarch64" and "main;" or "") .. "untouched;inner"
    )
    assert.is_true(samples:stats().truncated >= cut)
  end)

  it("ends at the interrupted function when a handler has a stack of its own", function()
    local samples = profile_shape(program, "signal_stack", 0, { backend = "perf" })
    assert_stacks(samples, "leaf", CUT .. ".*kill;[^;]+;handler;inner")
  end)

  it("lies under the kernel's frames", function()
    support.skip_unless(support.is_root, "kernel frames need root")
    local count = 0
    for row in profile({ program, "threaded", "1" }, { event = "context-switches", period = 1 }):rows() do
      if user_stack(row):find(MAIN .. "threaded;") then
        assert.is_true(row.stack:frames()[1].kernel)
        count = count + 1
      end
    end
    assert.is_true(count > 0)
  end)

  it("is whole in the dynamic loader, before the program starts", function()
    local samples = profile({ program, "plain", "0" }, { event = "page-faults:u", period = 1 })
    local in_loader = samples:where(function(row)
      local frames = row.stack:frames()
      return #frames > 2 and frames[#frames].module:find("^ld%-")
    end)
    assert.is_true(#in_loader > 10)
    -- A fault that grows the stack leaves nothing to copy. And _init and its kin have no CFI.
    assert.is_true(samples:stats().truncated <= samples:stats().truncated_unreadable + 2)
  end)
end)

local GO_SOURCE = [[
package main
var total int
//go:noinline
func leaf() { for i := 0; i < 1000; i++ { total += i } }
//go:noinline
func inner() { for i := 0; i < 100000; i++ { leaf() } }
func main() { inner() }
]]

describe("unwinding", function()
  local function assert_right_at_every_instruction(program)
    assert.matches(" 0 wrong", support.output({ support.build .. "/unit/unwind_stepping", program }))
  end

  local ONLY_DEBUG_FRAME = { "gcc", "-g", "-fno-asynchronous-unwind-tables" }

  for title, compiler in pairs({
    ["a static program"] = { "gcc", "-static" },
    ["clang's code, and lld's PLT, which has no CFI"] = { "clang", "-fuse-ld=lld" },
    ["a fixed-address program with a PLT for branch tracking"] = { "gcc", "-no-pie", "-Wl,-z,ibtplt" },
    [".eh_frame without its header"] = { "gcc", "-Wl,--no-eh-frame-hdr" },
    [".debug_frame"] = ONLY_DEBUG_FRAME,
  }) do
    it("is right at every instruction of " .. title, function()
      assert_right_at_every_instruction(build(unpack(compiler)))
    end)
  end

  it("finds a compressed .debug_frame in a separate file", function()
    support.need("objcopy")
    local program = build(unpack(ONLY_DEBUG_FRAME))
    support.output({
      "objcopy",
      "--only-keep-debug",
      "--compress-debug-sections",
      program,
      program .. ".debug",
    })
    support.output({ "objcopy", "--strip-debug", "--add-gnu-debuglink=" .. program .. ".debug", program })
    assert_stacks(profile_shape(program, "plain"), "leaf", MAIN .. "plain;inner")
  end)

  it("reads the instructions of a program with neither CFI nor frame pointers", function()
    local samples = profile_shape(build("gcc", "-fno-asynchronous-unwind-tables"), "plain")
    assert_stacks(samples, "leaf", MAIN .. "plain;inner")
  end)

  it("goes on past the dump where there are frame pointers", function()
    support.need("gcc")
    local program = support.scratch() .. "/stack_shapes"
    support.output({
      "gcc",
      "-D_GNU_SOURCE",
      "-o",
      program,
      support.root .. "/tests/workloads/stack_shapes.c",
    })
    local samples = profile_shape(program, "untouched", 0, { backend = "perf" })
    assert_stacks(samples, "leaf", ";main;untouched;inner")
  end)

  it("ends a goroutine's stack at its start, with CFI and without", function()
    support.need("go")
    local directory = support.scratch()
    support.write(directory .. "/main.go", GO_SOURCE)
    for _, flags in ipairs({ "", "-s -w" }) do
      support.output({
        "go",
        "build",
        "-ldflags",
        flags,
        "-o",
        "spin",
        "main.go",
        cwd = directory,
        env = { GOCACHE = directory .. "/cache" },
      })
      local pattern = "^runtime%.goexit[.abi0]*;runtime%.main;main%.main;main%.inner"
      assert_stacks(profile({ directory .. "/spin" }), "main%.leaf", pattern)
    end
  end)

  it("passes through node's generated code", function()
    support.need("node")
    local script =
      "function spin() { while (process.cpuUsage().user < 4e5) for (let i = 0; i < 1e6; i++); } spin()"
    local generated, whole = 0, 0
    for row in profile({ "node", "-e", script }):rows() do
      if row.module == "[jit]" then
        generated = generated + 1
        whole = whole + (user_stack(row):find("^_start;") and 1 or 0)
      end
    end
    assert.is_true(generated > 50 and whole >= 0.99 * generated, ("%d of %d"):format(whole, generated))
  end)
end)
