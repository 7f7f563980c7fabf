local kperf = require("kperf")
local support = require("support")
local waits = require("support.waits")

local PROGRAM = support.workload("requests")

local function calls_of(func, options, ...)
  options.call = PROGRAM .. ":" .. func
  return waits.trace("spans", options, { PROGRAM, ... })
end

describe("spans", function()
  it("are a row for each call, with its caller", function()
    local rows, stats, pid = calls_of("handle", { stack = true }, "plain", "200")
    assert.same({ 200, 0, 0 }, { #rows, stats.lost, stats.abandoned })
    assert.equal(
      200,
      #waits.under(rows:where({ func = "handle", tid = pid, depth = 0, unfinished = false }), "main")
    )
  end)

  it("below min_dur make no row", function()
    local rows = calls_of("handle", { min_dur = "39ms" }, "sleep", "200")
    assert.is_true(#rows >= 2)
    assert.equal(0, #rows:where({ dur = { max = "38ms" } }))
  end)

  it("nest with recursion, and leave the stacks of samples whole #guest", function()
    local source, process = waits.start("spans", { call = "descend" }, { PROGRAM, "recurse", "100" })
    local sampler = kperf.sample({ target = process, event = "cpu-clock", stack = true })
    local rows = source:collect()
    assert.equal(100, #rows)
    for i = 1, #rows do
      assert.equal(i - 1, rows[i].depth)
      assert.is_true(i == 1 or rows[i].time + rows[i].dur <= rows[i - 1].time + rows[i - 1].dur)
    end
    local inside = sampler:collect():during(rows:tail(1)):where({ func = "rebuild_index" })
    assert.is_true(#inside >= 10)
    assert.equal(#inside, #waits.under(inside, "main"))
  end)

  it("leave whole even the samples that fall in the probe itself #guest", function()
    local source, process = waits.start("spans", { call = "handle" }, { PROGRAM, "plain", "3000" })
    local sampler = kperf.sample({ target = process, event = "cpu-clock", hz = 10000, stack = true })
    local spans = source:collect()
    local inside = sampler:collect():during(spans)
    assert.is_true(#inside >= 20)
    assert.equal(#inside, #waits.under(waits.under(inside, "serve"), "main"))
  end)

  it("leave whole the samples in the trap of a return that other code follows", function()
    local program = support.scratch() .. "/trap"
    support.write(
      program .. ".c",
      [[
      __attribute__((noipa)) int other(int n) { return n; }
      __attribute__((noipa)) int handle(int n) { return n * other(__builtin_expect(n < 0, 0) ? other(n) : n); }
      int main(void) { for (int n = 0; n < 10000; n++) handle(n); }
    ]]
    )
    support.output({ "cc", "-O2", "-o", program, program .. ".c" })
    local source, process = waits.start("spans", { call = "handle" }, { program })
    local sampler = kperf.sample({ target = process, event = "cpu-clock", hz = 10000, stack = true })
    assert.equal(10000, #source:collect())
    local inside = waits.under(sampler:collect(), "handle")
    assert.is_true(#inside >= 20)
    assert.equal(#inside, #waits.under(inside, "main"))
  end)

  it("carry the thread's own counts #guest", function()
    local options = { events = { faults = "page-faults", "context-switches", "task-clock" } }
    local rows = calls_of("touch_and_nap", options, "events", "5"):tail(5)
    assert.same({ 10, 20, 30, 40, 50 }, waits.values(rows, "faults"))
    for i = 1, #rows do
      assert.is_true(rows[i]["context-switches"] >= i + 1 and rows[i]["context-switches"] < i + 10)
      assert.is_true(rows[i]["task-clock"] > 0 and rows[i]["task-clock"] < rows[i].dur - i * 1.5e6)
    end
    assert.equal("ns", rows:unit("task-clock"))
  end)

  it("carry hardware counts #guest", function()
    support.need_guest("counting instructions")
    local rows = calls_of("handle", { events = "instructions:u" }, "plain", "5")
    for row in rows:rows() do
      assert.near(5000, row["instructions:u"], 1100)
    end
  end)

  it("last through tail calls #guest", function()
    for _, func in ipairs({ "jump_within", "jump_to_library" }) do
      local rows = calls_of(func, {}, "jumps")
      assert.equal(1, #rows)
      assert.is_true(rows[1].dur >= 40e6)
    end
  end)

  local function until_it_hangs(...)
    local source, process, printed = waits.start(
      "spans",
      { call = "descend", stack = true },
      { PROGRAM, ... }
    )
    support.wait_until(function()
      return printed() ~= "" and support.read(("/proc/%d/wchan"):format(process.pid)) ~= "0"
    end, "it to hang")
    return source, process
  end

  it("that hang are unfinished, with the stack where they hang #guest", function()
    for _, ending in ipairs({ "stop", "KILL", "TERM" }) do
      local source, process = until_it_hangs("hang", "3")
      if ending == "stop" then
        source:stop()
      else
        process:kill(ending)
      end
      local rows = source:collect()
      process:close()
      assert.same({ 0, 1, 2 }, waits.values(waits.under(rows:where({ unfinished = true }), "hang"), "depth"))
    end
  end)

  it("that a longjmp leaves are counted, and not taken for hangs #guest", function()
    local source, process = until_it_hangs("leap")
    local rows = source:stop():collect()
    process:close()
    assert.same({ 0, 1, 2 }, waits.values(rows, "depth"))
    assert.same({ false, false, false }, waits.values(rows, "unfinished"))
    -- The baseline cannot count those that are left at the end.
    if not require("kperf.native.program").is_baseline() then
      assert.equal(6, source:stats().abandoned)
    end
  end)

  it("run between two probe points", function()
    local usdt = "usdt:" .. PROGRAM .. ":requests:"
    local rows = waits.trace(
      "spans",
      { from = usdt .. "begin", to = usdt .. "end" },
      { PROGRAM, "sleep", "100" }
    )
    assert.equal(100, #rows:where({ depth = 0 }))
    assert.is_true(rows[50].dur >= 40e6 and rows:sort("dur")[50].dur < 1e6)

    rows = waits.trace("spans", { from = usdt .. "begin", to = usdt .. "begin" }, { PROGRAM, "plain", "100" })
    assert.equal(99, #rows:where({ depth = 0, unfinished = false }))

    local tracepoint = "tracepoint:syscalls:sys_%s_clock_nanosleep"
    local options = { from = tracepoint:format("enter"), to = tracepoint:format("exit") }
    assert.equal(
      2,
      #waits.trace("spans", options, { PROGRAM, "sleep", "200" }):where({ dur = { min = "40ms" } })
    )

    options = { from = usdt .. "begin", to = "rawtp:sys_exit", min_dur = "39ms" }
    assert.equal(1, #waits.trace("spans", options, { PROGRAM, "sleep", "50" }):where({ unfinished = false }))
  end)

  it("time a function of the kernel #guest", function()
    support.need_guest("kprobes")
    local rows = waits.trace("spans", { call = "kprobe:hrtimer_nanosleep" }, { PROGRAM, "sleep", "200" })
    assert.equal(2, #rows:where({ dur = { min = "40ms" } }))
  end)

  it("leave a C++ exception unharmed", function()
    support.need("g++")
    local directory = support.scratch()
    support.write(
      directory .. "/throw.cc",
      [[
      #include <cstdio>
      #include <stdexcept>
      namespace db {
        __attribute__((noipa)) int query(int n) { return n % 10 ? n : throw std::runtime_error("no"); }
      }
      __attribute__((noipa)) int leave(char *text) { return std::puts(text); }
      int main(int, char **argv) {
        int caught = 0;
        for (int n = 0; n < 100; n++) try { db::query(n); } catch (std::exception &) { caught++; }
        leave(argv[0]);
        return caught != 10;
      }
    ]]
    )
    local program = directory .. "/throw"
    support.output({ "g++", "-O2", "-o", program, program .. ".cc" })
    local rows, stats = waits.trace("spans", { call = program .. ":db::query" }, { program })
    assert.same({ 90, 90, 10 }, { #rows, #rows:where({ depth = 0 }), stats.abandoned })
    assert.equal(90, #waits.trace("spans", { call = "db::query" }, { program }))
    assert.same({ false }, waits.values(waits.trace("spans", { call = "leave" }, { program }), "partial"))
  end)

  it("find a function under an ABI tag, and in the copy that the compiler has made of it", function()
    support.need("g++")
    local program = support.scratch() .. "/tags"
    support.write(
      program .. ".cc",
      [[
      #include <string>
      struct Shop { __attribute__((noinline)) std::string label(int n) { return std::to_string(n); } };
      int main() { for (int n = 0; n < 20; n++) Shop().label(n); }
    ]]
    )
    support.output({ "g++", "-O2", "-o", program, program .. ".cc" })
    assert.matches("Shop::label%[abi:cxx11%]%(int%) %[clone %.isra", support.output({ "nm", "-C", program }))
    for _, name in ipairs({ "Shop::label", "Shop::label(int)", "Shop::label[abi:cxx11]" }) do
      assert.equal(20, #waits.trace("spans", { call = name }, { program }))
    end
    local resolve = require("kperf.internal.bpf.points").resolve
    support.raises("not_found", "only as a copy", resolve, "uprobe:" .. program .. ":Shop::label")
  end)

  it("follow a goroutine as its stack grows and its thread changes", function()
    support.need("go")
    local program = support.scratch() .. "/grow"
    support.write(
      program .. ".go",
      [[
      package main
      import ("sync"; "time")
      //go:noinline
      func deep(n int) int {
        var pad [256]int
        pad[n%256] = n
        if n == 0 { time.Sleep(5 * time.Millisecond); return 0 }
        return deep(n-1) + pad[7]
      }
      func main() {
        var group sync.WaitGroup
        for i := 0; i < 8; i++ { group.Add(1); go func() { deep(49); group.Done() }() }
        group.Wait()
      }
    ]]
    )
    support.output({ "go", "build", "-o", program, program .. ".go" })
    local rows, stats = waits.trace("spans", { call = program .. ":main.deep" }, { program })
    assert.same({ 400, 0 }, { #rows:where({ dur = { min = "5ms" }, unfinished = false }), stats.abandoned })
    assert.equal(8, #rows:where({ depth = 49 }))
  end)

  it("explain wrong options", function()
    waits.need_root()
    local process = kperf.launch({ PROGRAM })
    finally(function()
      process:close()
    end)
    local function refuses(code, text, options)
      options.target = process
      support.raises(code, text, kperf.trace.spans, options)
    end
    refuses("usage", "either `call`", {})
    refuses("usage", "either `call`", { from = "rawtp:sys_enter" })
    refuses("not_found", 'did you mean "handle"', { call = PROGRAM .. ":handel" })
    refuses("usage", "give it as `from`", { call = "tracepoint:sched:sched_switch" })
    refuses("unsupported", "cannot begin at", { from = "profile:99", to = "rawtp:sys_enter" })
    refuses("usage", "of their own", { call = "handle", events = { depth = "task-clock" } })
  end)
end)
