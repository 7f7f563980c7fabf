local browsers = require("support.browser")
local heap = require("kperf.heap")
local kperf = require("kperf")
local probing = require("support.probing")
local support = require("support")

local ALLOCS = support.workload("allocs")
local UNIT = 65536

local function trace(command, options)
  options = options or { period = 1 }
  local process = kperf.launch(command)
  options.target = process
  local rows = kperf.trace.heap(options):collect()
  assert.same({ 0, 0 }, { process:wait(), rows:stats().lost })
  return rows
end

-- Such as "8 freed, 100 live", in order of size.
local function sizes(rows, func)
  local parts = {}
  for row in rows:where({ func = func }):sort("size", "freed"):rows() do
    table.insert(parts, ("%d %s"):format(row.size, row.freed and "freed" or "live"))
  end
  return table.concat(parts, ", ")
end

local function build(compiler, name, text, ...)
  support.need(compiler)
  local directory = support.scratch()
  support.output({ compiler, "-o", directory .. "/built", support.write(directory .. "/" .. name, text), ... })
  return directory .. "/built"
end

local FORMS = [[
  #include <new>
  struct alignas(64) Wide { char bytes[64]; };
  extern "C" void forms() {
    delete new long; delete[] new char[77]; delete new Wide; delete new (std::nothrow) short;
    new int[25];
  }
  extern "C" int fails() {
    volatile unsigned long size = 1ul << 60;
    try { return !new char[size]; } catch (std::bad_alloc &) { return 0; }
  }
  int main(int count, char **) { int status = count > 1 ? fails() : 0; forms(); return status; }]]
local FORMS_GIVE = "2 freed, 8 freed, 64 freed, 77 freed, 100 live"

for _, method in ipairs({ "preload", "uprobes" }) do
  describe("the heap by " .. method, function()
    support.skip_rest_unless(support.is_root or method == "preload", "uprobes need root")

    it("counts each block with a period of 1, under whole stacks #guest", function()
      local rows = trace({ ALLOCS, "leak", 1000 }, { period = 1, method = method })
      assert.equal(1000, #rows:where({ func = "churn", freed = true }))
      assert.equal(2000, rows:where({ func = "leak", freed = false }):sum("bytes"))
      assert.equal(
        1010,
        #rows:where({ stack = { contains = "work" } }):where({ stack = { contains = "_start" } })
      )
      assert.same({ method, 0 }, { rows:stats().method, rows:stats().truncated })
    end)

    it("sees malloc's family, and the parts of mappings #guest", function()
      local rows = trace({ ALLOCS, "family" }, { period = 1, method = method })
      assert.equal(
        "1001 freed, 1002 freed, 1003 freed, 1004 freed, 1005 freed, 1008 freed, 1009 live",
        sizes(rows, "family")
      )
      assert.equal(
        ("%d live, %d freed, %d live, %d freed, %d live"):format(UNIT, UNIT, 2 * UNIT, 2 * UNIT, 3 * UNIT),
        sizes(rows, "mappings")
      )
    end)

    it("sees new and delete of the C++ library, jemalloc and tcmalloc", function()
      local program = build("g++", "forms.cc", FORMS)
      for _, library in ipairs({ false, "libjemalloc.so.2", "libtcmalloc_minimal.so.4" }) do
        local command =
          { program, method == "preload" and "throw" or nil, env = { LD_PRELOAD = library }, stderr = false }
        assert.equal(FORMS_GIVE, sizes(trace(command, { period = 1, method = method }), "forms"), library)
      end
    end)
  end)
end

describe("the preloaded library", function()
  it("sizes a leak among five million allocations", function()
    local rows = trace({ ALLOCS, "leak", 5000000 }, { period = "16KiB" })
    local leaks = heap.sites(rows:where({ freed = false }), "func")
    assert.same({ 1, "leak" }, { #leaks, leaks[1].func })
    assert.near(1e7, leaks[1].bytes, 2e6)
    assert.near(5e6, rows:where({ func = "churn" }):sum("blocks"), 2.5e5)
  end)

  it("is exact under threads, signals, fork and exec #guest", function()
    local rows = trace({ ALLOCS, "crowd", 3000 })
    assert.equal(4 * 3000 + 3 * 100, #rows:where({ func = "churn", freed = true }))
    assert.equal(4 * 30 + 3 * 2, #rows:where({ func = "leak", freed = false }))
    assert.equal(4, #rows:where({ func = "leak" }):group("pid"))
    assert.equal(0, #rows:where({ func = "on_alarm", freed = false }))
  end)

  it("serves a C++ plugin of a C program, and passes its exceptions on", function()
    local plugin = build("g++", "forms.cc", FORMS, "-shared", "-fPIC")
    local loader = [[
      #include <dlfcn.h>
      int main(int count, char **words) {
        void *plugin = dlopen(words[1], RTLD_NOW | RTLD_LOCAL);
        ((void (*)(void))dlsym(plugin, "forms"))();
        return ((int (*)(void))dlsym(plugin, "fails"))();
      }]]
    assert.equal(FORMS_GIVE, sizes(trace({ build("gcc", "loader.c", loader), plugin }), "forms"))
  end)

  it("runs in front of AddressSanitizer", function()
    local program = build("g++", "forms.cc", FORMS, "-fsanitize=address")
    local rows = trace({ program, env = { ASAN_OPTIONS = "detect_leaks=0" } })
    assert.equal(FORMS_GIVE, sizes(rows, "forms"))
  end)

  it("leaves a command working after its source has closed", function()
    local errors = support.scratch() .. "/stderr"
    local process = kperf.launch({ "sh", "-c", '"$0" leak 200000 && "$0" leak', ALLOCS, stderr = errors })
    local source = kperf.trace.heap({ target = process, period = 1 })
    process:start()
    support.wait_until(function()
      return source:stats().rows > 0
    end, "rows")
    source:close()
    assert.same({ 0, "" }, { process:wait(), support.read(errors) })
  end)

  it("leaves a command working after its host is killed", function()
    local go = support.scratch() .. "/go"
    -- The shell fills the rings, and then runs a program that can no longer get the library.
    local script = [[
      echo "under $PPID"; read word <"$1"
      i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); unset x; x=$i; done
      "$0" leak && echo finished]]
    support.output({ "mkfifo", go })
    local command = { "--", "sh", "-c", script, ALLOCS, go }
    local host =
      support.spawn(support.prefixed({ support.binary, "heap", "-c", "1", "--ring", "256KiB" }, command))
    -- The supervisor would end the command within a second.
    local uv, supervisor = require("luv"), tonumber(host:expect("under (%d+)"))
    uv.kill(supervisor, "sigstop")
    finally(function()
      uv.kill(supervisor, "sigcont")
      host:close()
    end)
    host:kill("KILL")
    support.write(go, "\n")
    host:expect("finished")
    assert.equal("", host:stderr())
  end)

  it("needs no version of any symbol", function()
    support.need("readelf")
    local command = { "sh", "-c", 'readelf -V "${LD_PRELOAD%%:*}"', stdout = support.scratch() .. "/out" }
    trace(command)
    assert.matches("No version information", support.read(command.stdout))
  end)

  it("gives the blocks that are live while the command runs", function()
    local process = kperf.launch({ ALLOCS, "endless", 100 })
    local source = kperf.trace.heap({ target = process, period = 1 })
    process:start()
    support.wait_until(function()
      return #heap.live(source):where({ func = "leak" }) >= 3
    end, "leaks")
    assert.equal(0, #source:read():where({ func = "leak" }))
    source:close()
    process:close()
  end)
end)

describe("uprobes", function()
  support.skip_rest_unless(support.is_root, "uprobes need root")

  it("serve a static program, and say what they cost", function()
    local text = support.read(support.root .. "/tests/workloads/allocs.c")
    local program = build("gcc", "allocs.c", text, "-static", "-D_GNU_SOURCE", "-pthread")
    local result = support.run({ support.binary, "heap", "-c", "1", "--leaks", "--", program })
    assert.matches("\nleak +1.95 KiB +%S+ +10 ", result.stdout)
    assert.matches("microseconds to each allocation", result.stderr)
  end)

  it("leave other processes' code as it is", function()
    local ffi = require("ffi")
    pcall(ffi.cdef, "void *valloc(size_t size);")
    local code = ffi.cast("const char *", ffi.C.valloc)
    local before, process = ffi.string(code, 4), kperf.launch({ ALLOCS })
    local source = kperf.trace.heap({ target = process, method = "uprobes" })
    assert.equal(before, ffi.string(code, 4))
    source:close()
    process:close()
  end)

  it("follow a command's children", function()
    probing.need_inherited_uprobes()
    local rows = trace({ "sh", "-c", '"$0" leak 1000; exit 0', ALLOCS }, { period = 1, method = "uprobes" })
    assert.equal(1000, #rows:where({ func = "churn", freed = true }))
  end)

  it("serve a process that is running", function()
    local process = kperf.launch({ ALLOCS, "endless", 100 }):start()
    finally(function()
      process:close()
    end)
    support.wait_until(function()
      return support.read(("/proc/%d/maps"):format(process.pid)):find("libc")
    end, "the C library")
    local source =
      kperf.trace.heap({ target = kperf.target({ pid = process.pid }), period = 1, method = "uprobes" })
    support.wait_until(function()
      return source:stats().rows > 300
    end, "rows")
    assert.is_true(#source:stop():read():where({ func = "leak", freed = false }) >= 2)
    support.raises("unsupported", "yet to start", kperf.trace.heap, { target = process, method = "preload" })
  end)
end)

describe("the tool heap", function()
  local path, live

  setup(function()
    path = support.scratch() .. "/heap"
    local outputs = { "-o", path .. ".db", "-o", path .. ".html" }
    local command = support.prefixed(
      { support.binary, "heap", "-c", "1", unpack(outputs) },
      { "--", ALLOCS, "spike", 20000 }
    )
    live = support.output(command)
  end)

  it("saves what diff compares by bytes, but not with samples", function()
    local before = path .. "-before.db"
    support.output({ support.binary, "heap", "-c", "1", "-o", before, "--", ALLOCS, "leak", 20000 })
    local report = support.output({ support.binary, "diff", before, path .. ".db" })
    assert.matches("b: [^\n]* 10.6 MiB allocated.*\nspike +0[.0]*%% +75%.%d%%", report)
    assert.matches(
      "only with another heap",
      support.kperf({ "diff", before, ALLOCS .. " leak 3000000" }).stderr
    )
  end)

  it("tells the total, the peak and the leak, and the same of its recording", function()
    assert.matches(
      "in 20,201 blocks\nAt the peak  8 MiB in 1 block\nNever freed  39.1 KiB in 200 blocks",
      live
    )
    assert.matches("Live at the peak\n[^\n]*\nspike ", live)
    assert.equal(live, support.output({ support.binary, "heap", "-i", path .. ".db" }))
  end)

  it("has the same figures on its page", function()
    support.need("chromium")
    local browser = browsers.start()
    finally(function()
      browser:close()
    end)
    browser:open(path .. ".html")
    assert.matches("all%s*10.6 MiB%s*20,201%s*8 MiB%s*39.1 KiB", browser:text(".heap"))
    assert.same({}, browser.problems)
  end)
end)

describe("blocks", function()
  it("keep growing only if they rise throughout", function()
    local rows = {}
    for i = 1, 1000 do
      table.insert(rows, { time = i * 1e6, dur = 2e9, bytes = 100, func = "leaks" })
      table.insert(rows, { time = i * 1e6, dur = 3e8, bytes = 900, func = "caches" })
    end
    local growth = heap.growth(kperf.table(rows), "func")
    assert.same({ 1, "leaks" }, { #growth, growth[1].func })
    assert.near(1e5, growth[1].per_second, 1e3)
  end)

  it("are joined to accesses as a plain search would", function()
    math.randomseed(7)
    local blocks, accesses = {}, {}
    for i = 1, 400 do
      local slot, turn = i % 20, math.floor(i / 20)
      local size = math.random(1, 2 ^ math.random(0, 11))
      blocks[i] =
        { time = turn * 100 + math.random(0, 40), dur = math.random(0, 59), pid = slot % 2 + 1, size = size }
      blocks[i].addr = 4096 * (1 + math.floor(slot / 2)) + math.random(0, 2047)
      blocks[i].stack = kperf.stack({ "site" .. i, "main" })
    end
    for i = 1, 4000 do
      local near = blocks[math.random(#blocks)]
      accesses[i] = { time = near.time + math.random(-1, 60), pid = math.random(2) }
      accesses[i].addr = near.addr + math.random(-1, near.size)
    end
    local joined, found = kperf.table(accesses):allocated_by(kperf.table(blocks)), 0
    for i, access in ipairs(accesses) do
      local wanted = {}
      for number, block in ipairs(blocks) do
        local offset, age = access.addr - block.addr, access.time - block.time
        if
          block.pid == access.pid
          and offset >= 0
          and offset < block.size
          and age >= 0
          and age < block.dur
        then
          wanted, found = { "site" .. number, block.size, offset }, found + 1
        end
      end
      assert.same(wanted, { joined[i].alloc_func, joined[i].alloc_size, joined[i].alloc_offset })
    end
    assert.is_true(found > 400)
    support.raises("usage", "must have numbers in `dur`", joined.allocated_by, joined, joined)
  end)

  it("name the site behind page faults", function()
    local process = kperf.launch({ ALLOCS, "spike", 1 })
    local blocks = kperf.trace.heap({ target = process })
    local faults =
      kperf.sample({ target = process, event = "page-faults:u", period = 1, fields = { "addr" } }):collect()
    local top = faults:allocated_by(blocks:collect()):where({ alloc_func = "spike" })
    assert.is_true(#top >= 4)
    assert.equal(8 * 2 ^ 20, top[1].alloc_size)
  end)
end)

describe("the allocation site", function()
  it("gives its type to accesses through untyped pointers", function()
    local text = [[
      #include <stdlib.h>
      struct order { char head[1 << 20]; long price; };
      __attribute__((noinline)) static void poke(void *any) { ((volatile char *)any)[1 << 20] = 1; }
      __attribute__((noinline)) static struct order *make(void) {
        struct order *order = malloc(sizeof *order);
        poke(order);
        return order;
      }
      int main(void) { return !make(); }]]
    local process = kperf.launch({ build("gcc", "order.c", text, "-O1", "-g") })
    local blocks = kperf.trace.heap({ target = process })
    local options = { target = process, event = "page-faults:u", period = 1, fields = { "addr" } }
    local poked = kperf.sample(options):collect():where({ func = "poke" })
    assert.is_nil(poked[1].data_field)
    local row = poked:allocated_by(blocks:collect())[1]
    assert.same({ "make", "order.price" }, { row.alloc_func, row.data_field })
  end)

  it("is ranked by spe, from a recording with a heap", function()
    local files, perfdata = require("support.spe_files"), require("support.perfdata")
    local packets = files.record({ op = 0x100, addr = 0x10008, latency = 300, tid = 1, ticks = 5 })
    local loads = kperf
      .open(perfdata.saved(files.file({ files.comm({ tid = 1 }, "one"), files.data({}, packets) })))
      :table()
    local block =
      { time = 0, dur = 1e15, pid = loads[1].pid, addr = 0x10000, size = 16, stack = kperf.stack({ "make" }) }
    local path = support.scratch() .. "/both.db"
    kperf.save(path, { spe = loads, heap = kperf.table({ block }) })
    assert.matches("By allocation site\n[^\n]*\nmake ", support.output({ support.binary, "spe", "-i", path }))
  end)
end)
