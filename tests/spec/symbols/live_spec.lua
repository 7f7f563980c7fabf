local binaries = require("support.binaries")
local kperf = require("kperf")
local support = require("support")

-- 100 ms at 2 kHz, with room for a clock that a loaded host starves.
local ENOUGH = 100

-- Programs `right` and `wrong`, and libraries of the same names, each with a function of that name
-- at the same offset.
local function build_twins()
  local directory = support.scratch()
  local main = [[
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
void work(long ms) { NAME(ms); }
int main(int argc, char **argv) {
    puts("ready");
    fflush(stdout);
    if (argc > 2 && system(argv[2])) return 1;
    work(atoi(argv[1]));
}]]
  for _, name in ipairs({ "right", "wrong" }) do
    support.write(("%s/%s.c"):format(directory, name), binaries.spinner(name) .. main:gsub("NAME", name))
    binaries.shell(
      directory,
      (("gcc -g -fPIC -c N.c; gcc N.o -o N; gcc -shared N.o -o N.so"):gsub("N", name))
    )
  end
  return directory
end

local built

-- A new directory with the twins, and `case` as a copy of `right`.
local function twins()
  support.need("gcc")
  built = built or build_twins()
  local directory = support.scratch()
  binaries.shell(directory, ("cp %s/* .; cp right case; chmod a+rwx case"):format(built))
  return directory
end

local function assert_right(counts)
  assert.is_true(counts.right > ENOUGH, "only " .. counts.right)
  assert.equal(0, counts.wrong)
end

local function shell(directory, commands, env)
  return { "--", "sh", "-ec", commands, cwd = directory, env = env }
end

describe("the names of a binary", function()
  for _, user in ipairs({ "root", "a user" }) do
    local as_user = user ~= "root"
    local function directory_for_user()
      local paranoid = tonumber(support.read("/proc/sys/kernel/perf_event_paranoid"))
      support.skip_unless(
        as_user and paranoid <= 2 or not as_user and support.is_root,
        "cannot sample as " .. user
      )
      return twins()
    end

    it("survive its replacement during the run, for " .. user, function()
      local directory = directory_for_user()
      local command =
        { "--", directory .. "/case", "100", ("cd %s; rm -f case; cp wrong case"):format(directory) }
      assert_right(binaries.profile(command, as_user))
    end)

    it("survive its replacement before we attach, for " .. user, function()
      local directory = directory_for_user()
      local command =
        { directory .. "/case", "400", ("while [ ! -e %s/go ]; do sleep 0.01; done"):format(directory) }
      local child = support.spawn(as_user and support.unprivileged(command) or command)
      finally(function()
        child:close()
      end)
      child:expect("ready")
      binaries.shell(directory, "rm case; cp wrong case")
      assert_right(
        binaries.profile({ "-p", child.pid, env = { BEFORE = "touch " .. directory .. "/go" } }, as_user)
      )
    end)
  end

  it("survive its deletion between the run and the report", function()
    local counts, _, lines =
      binaries.profile(shell(twins(), "./case 100", { AFTER = "rm case; cp wrong case" }))
    assert_right(counts)
    assert.equal(4, lines.right)
  end)

  it("give way to offsets, and a count, once it is overwritten", function()
    local counts, result = binaries.profile(shell(twins(), "./case 100", { AFTER = "cp wrong case" }))
    assert.equal(0, counts.wrong)
    assert.is_true(counts["case+"] > ENOUGH)
    assert.matches("was overwritten", result.stderr)
  end)

  it("are its own when another takes its path and its inode number", function()
    local counts = binaries.profile(shell(twins(), "./case 100; rm case; cp wrong case; ./case 300"))
    assert.is_true(counts.right > ENOUGH)
    assert.near(0.25, counts.right / (counts.right + counts.wrong), 0.1)
  end)

  it("come from its own mount and pid namespaces", function()
    binaries.need_namespaces()
    local inside = "mount -t tmpfs none box; cp right box/case; box/case 100"
    local directory = twins()
    binaries.shell(directory, "mkdir box; cp wrong box/case")
    assert_right(binaries.profile({ "--", "unshare", "-mpf", "sh", "-ec", inside, cwd = directory }))
  end)

  it("come from an overlay, with a debug file that only its namespace has", function()
    binaries.need_namespaces()
    local directory = twins()
    binaries.shell(
      directory,
      [[
      mkdir box lower upper; gcc -static right.o -o static; objcopy --only-keep-debug static lower/case.debug
      objcopy --strip-all --add-gnu-debuglink=lower/case.debug static upper/case
    ]]
    )
    local mount = "mount -t overlay none -o lowerdir=upper:lower box"
    support.skip_unless(
      support.run({ "unshare", "-m", "sh", "-c", mount, cwd = directory }).status == 0,
      "no overlayfs"
    )
    local inside = mount .. "; chroot box /case 100"
    assert_right(binaries.profile({ "--", "unshare", "-m", "sh", "-ec", inside, cwd = directory }))
  end)

  it("come from the directory given as `symbols`", function()
    local directory = twins()
    binaries.shell(directory, "mkdir store; cp right store/case; strip case")
    assert_right(binaries.profile(shell(directory, "./case 100", { SYMBOLS = "store" })))
  end)

  it("are known for processes that live 3 ms", function()
    local counts = binaries.profile(shell(twins(), "for i in $(seq 50); do cp right $i; ./$i 3; done"))
    assert_right(counts)
    assert.equal(0, counts["1+"] + counts["25+"] + counts["50+"])
  end)

  it("are never those of its successor, however briefly it lived", function()
    local loop = "for i in $(seq 30); do cp right case; ./case 3; rm case; cp wrong case; done"
    assert.equal(0, binaries.profile(shell(twins(), loop)).wrong)
  end)

  it("follow dlclose and dlopen at one address", function()
    local directory = twins()
    support.write(
      directory .. "/host.c",
      [[
#include <dlfcn.h>
static void *run(const char *path, long ms) {
    void *library = dlopen(path, RTLD_NOW), (*work)(long) = dlsym(library, "work");
    work(ms);
    dlclose(library);
    return work;
}
int main(void) { void *first = run("./right.so", 100); return run("./wrong.so", 300) != first; }]]
    )
    binaries.shell(directory, "gcc host.c -o host -ldl")
    local counts = binaries.profile(shell(directory, "./host"))
    assert.near(0.25, counts.right / (counts.right + counts.wrong), 0.1)
  end)

  it("are not inherited through a reused pid", function()
    binaries.need_namespaces()
    support.skip_unless(support.exists("/proc/sys/kernel/ns_last_pid"), "pids cannot be chosen")
    local directory = twins()
    binaries.shell(directory, "gcc -no-pie right.o -o right; gcc -no-pie wrong.o -o wrong")
    -- The profiler itself runs in a namespace of ours, where we choose the next pid.
    local twice = [[
      for run in "right 100" "wrong 300"; do echo 499 > /proc/sys/kernel/ns_last_pid; ./$run; done; true
    ]]
    local script = [[
      for row in kperf.sample({ hz = 2000 }):collect():where({ pid = 500 }):top("func", 2):rows() do
        print(row.func, row.percent)
      end
    ]]
    local host = { "unshare", "-mpf", "--mount-proc", support.binary, "-e", script }
    local report = support.output(support.prefixed(host, shell(directory, twice)))
    assert.near(25, tonumber(report:match("right\t(%S+)")), 10)
    assert.near(75, tonumber(report:match("wrong\t(%S+)")), 10)
  end)

  it("are missed with the true cause when descriptors run out", function()
    support.need("prlimit")
    local script = 'print(#kperf.sample():collect():top("func", 5))'
    local limit = "--nofile=" .. 60 + 4 * #kperf.uv.cpu_info()
    local loop = "for i in $(seq %d); do cp right $i; ./$i 2; done"
    local command = shell(twins(), loop:format(40 + 2 * #kperf.uv.cpu_info()))
    local result = support.run(support.prefixed({ "prlimit", limit, support.binary, "-e", script }, command))
    assert.equal(0, result.status, result.stderr)
    assert.equal(1, select(2, result.stderr:gsub("too few file descriptors", "")))
  end)

  it("are all that a damaged symbol table costs", function()
    local directory = twins()
    local bytes = support.read(directory .. "/case")
    -- The offset of the section headers, which running does not need.
    support.write(directory .. "/case", bytes:sub(1, 40) .. ("\127"):rep(8) .. bytes:sub(49))
    local counts = binaries.profile(shell(directory, "./case 100; ./wrong 100"))
    assert.is_true(counts["case+"] > ENOUGH and counts.wrong > ENOUGH)
  end)
end)

describe("the vDSO", function()
  it("names the code that its entry points only jump to", function()
    support.need("gcc")
    local directory = binaries.directory({
      ["case.c"] = [[
#include <time.h>
int main(void) {
    struct timespec now;
    while (clock() < 100000)
        for (int i = 0; i < 10000; i++) clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}]],
    })
    binaries.shell(directory, "gcc -O2 case.c -o case")
    local counts = binaries.profile(shell(directory, "./case"))
    assert.is_true(counts.clock_gettime + counts.__kernel_clock_gettime > ENOUGH / 2)
    assert.is_true(counts["[vdso]+"] < 5)
  end)
end)

describe("code that is moved to anonymous pages", function()
  local MOVER = [[
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
asm(".section moved,\"ax\"\n.p2align 16\n.text");
__attribute__((noinline, section("moved"))) static void hot(void) {
    for (clock_t end = clock() + 150000; clock() < end;)
        for (volatile int i = 0; i < 50000; i++) {}
}
asm(".section moved,\"ax\"\n.p2align 16\n.text");
extern char __start_moved[], __stop_moved[];
void work(void) {
    size_t size = __stop_moved - __start_moved;
    char *copy = memcpy(malloc(size), __start_moved, size);
    mmap(__start_moved, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    memcpy(__start_moved, copy, size);
    mprotect(__start_moved, size, PROT_READ | PROT_EXEC);
    __builtin___clear_cache(__start_moved, __stop_moved);
    puts("ready");
    fflush(stdout);
    while (getenv("GO") && access(getenv("GO"), F_OK)) usleep(1000);
    hot();
}]]

  for where, build in pairs({
    program = "gcc -O1 -fno-toplevel-reorder main.c mover.c -o case",
    library = "gcc -O1 -fno-toplevel-reorder -fPIC -shared mover.c -o mover.so; gcc main.c $PWD/mover.so -o case",
  }) do
    local function built_mover()
      support.need("gcc")
      local directory = binaries.directory({
        ["mover.c"] = MOVER,
        ["main.c"] = "void work(void); int main(void) { work(); }",
      })
      binaries.shell(directory, build)
      return directory
    end

    it("keeps its names in a " .. where, function()
      assert.is_true(binaries.profile({ "--", built_mover() .. "/case" }).hot > ENOUGH)
    end)

    it("keeps its names in a " .. where .. " that moved it before we attach", function()
      local directory = built_mover()
      local child = support.spawn({ directory .. "/case", env = { GO = directory .. "/go" } })
      finally(function()
        child:close()
      end)
      support.wait_until(function()
        return child:stdout():find("ready")
      end, "the code to move")
      local symbols = kperf.symbols({ pid = child.pid })
      assert.equal("hot", symbols:func(symbols:address("hot")))
      assert.is_true(
        binaries.profile({ "-p", child.pid, env = { BEFORE = "touch " .. directory .. "/go" } }).hot > ENOUGH
      )
    end)
  end
end)

describe("the names of JIT code", function()
  local JIT = support.workload("jit")

  -- The shell commands get a /tmp and pids of their own.
  local function contained(commands)
    binaries.need_namespaces()
    local inside = "mount -t tmpfs none /tmp; " .. commands
    local directory = support.scratch()
    binaries.shell(directory, ("cp %s jit"):format(JIT))
    return { "--", "unshare", "-mpf", "sh", "-ec", inside, cwd = directory }
  end

  it("come from a perf map under the process's own pid and /tmp #guest", function()
    local counts = binaries.profile(contained("./jit map 'LazyCompile:*my function'"))
    assert.is_true(counts["LazyCompile:*my function"] > ENOUGH)
  end)

  it("are missed with the right advice when a buffered map names an address twice", function()
    local function advice(...)
      local command = contained(("./jit %s"):format(table.concat({ ... }, " ")))
      local arguments = support.prefixed({ "profile", "--stack", "fp" }, command)
      arguments.cwd = command.cwd
      return support.kperf(arguments).stderr
    end
    assert.matches("reused their addresses", advice("map", "first", "second"))
    assert.matches("have the runtime write", advice("none", "first"))
  end)

  it("follow a perf map that names an address again", function()
    local counts = binaries.profile(contained("./jit flush first second first"))
    assert.near(1 / 3, counts.second / (counts.first + counts.second), 0.1)
    assert.is_true(counts["[jit]+"] < ENOUGH * 2)
  end)

  it("are absent where a perf map does not show when an address changed hands", function()
    local counts = binaries.profile(contained("./jit map first second"))
    assert.equal(0, counts.first + counts.second)
    assert.is_true(counts["[jit]+"] > ENOUGH)
  end)

  it("may cover a file that is not ELF, in a last line without a line feed", function()
    assert.is_true(binaries.profile(contained("./jit file precompiled")).precompiled > ENOUGH)
  end)

  it("reach the screen and a streamed .db when they come at the exit", function()
    local command = contained("./jit map late late late late late late")
    local profile = { support.binary, "profile", "-n", "1", "--by", "func" }
    assert.matches(
      "\nlate ",
      support.output(support.prefixed(support.prefixed(profile, { "-o", "a.db" }), command))
    )
    local replay = support.output(support.prefixed(profile, { "-i", command.cwd .. "/a.db" }))
    assert.is_true(tonumber(replay:match("\nlate [^\n]- ([%d.]+)%%")) > 90, replay)
  end)

  it("never come from the map of an earlier process with that pid", function()
    local stale = "echo 0 ffffffffffff stale > /tmp/perf-1.map; touch -d '1 minute ago' /tmp/perf-1.map"
    local counts = binaries.profile(contained(stale .. "; exec ./jit none unknown"))
    assert.equal(0, counts.stale)
    assert.is_true(counts["[jit]+"] > ENOUGH)
  end)

  it("come from a jitdump by load time, with lines, even once it is deleted", function()
    local command = { "--", JIT, "dump", "first", "second", "first", cwd = support.scratch() }
    command.env = { AFTER = "rm jit-*.dump" }
    local counts, _, lines = binaries.profile(command)
    assert.near(1 / 3, counts.second / (counts.first + counts.second), 0.1)
    assert.is_true(counts["[jit]+"] < 15)
    assert.equal(20, lines.second)
  end)

  for _, flag in ipairs({ "--perf-basic-prof", "--perf-prof" }) do
    it("are right for node " .. flag, function()
      support.need("node")
      local command = contained(("cp hot.js /tmp; cd /tmp; node %s hot.js"):format(flag))
      support.write(
        command.cwd .. "/hot.js",
        [[
function hottest(n) { let sum = 0; for (let i = 0; i < n; i++) sum = (sum * 31 + i) | 0; return sum; }
const began = process.cpuUsage();
while (process.cpuUsage(began).user < 200000) hottest(2e6);]]
      )
      local counts, hot = binaries.profile(command), 0
      for name, count in pairs(counts) do
        hot = hot + (name:find("hottest") and count or 0)
      end
      assert.is_true(hot > ENOUGH and counts["[jit]+"] < hot / 10)
    end)
  end
end)
