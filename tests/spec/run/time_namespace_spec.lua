local binaries = require("support.binaries")
local kperf = require("kperf")
local support = require("support")

local function shifted(seconds, command)
  support.skip_unless(support.is_root, "a time namespace needs root")
  support.need("unshare")
  support.skip_unless(support.exists("/proc/self/ns/time"), "this kernel has no time namespaces")
  return support.prefixed({ "unshare", "--time", "--fork", "--monotonic", tostring(seconds) }, command)
end

local SCRIPT = [[
local began = kperf.now()
local job = kperf.launch({ "sh", "-c", "sleep 0.05; head -c 20000000 /dev/zero | sha256sum", stdout = false })
local sources = {
  kperf.sample({ target = job }),
  kperf.count({ target = job, events = "task-clock", every = "10ms" }),
  kperf.trace.syscalls({ target = job, names = "*sleep" }),
}
for _, source in ipairs(sources) do
  local rows = source:collect():sort("time")
  assert(rows[1].time >= began and rows[#rows].time <= kperf.now())
  assert(source ~= sources[2] or #rows > 1)
end
kperf.sleep("10ms")
print(("%.0f %.0f"):format(began, kperf.wall(began)))
]]

-- It puts two functions at one address in turn, and stamps each by its own clock.
local JIT = [[
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
static uint64_t read_clock(clockid_t id) {
  struct timespec t;
  clock_gettime(id, &t);
  return t.tv_sec * 1000000000ull + t.tv_nsec;
}
#ifdef __x86_64__
static const unsigned char COUNT_DOWN[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#else
static const uint32_t COUNT_DOWN[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#endif
int main(int argc, char **argv) {
  char path[4096], *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, COUNT_DOWN, sizeof COUNT_DOWN);
  __builtin___clear_cache(code, code + sizeof COUNT_DOWN);
  sprintf(path, "%s/jit-%d.dump", argv[1], getpid());
  int dump = open(path, O_CREAT | O_RDWR, 0600);
  uint64_t header[] = {1ull << 32 | 0x4A695444, 40, 0, read_clock(CLOCK_MONOTONIC), 0};
  write(dump, header, sizeof header);
  mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0);
  for (int i = 0; i < 2; i++) {
    uint64_t load[10] = {80ull << 32, read_clock(CLOCK_MONOTONIC), 0, (uint64_t)code, (uint64_t)code, 16, i};
    strcpy((char *)&load[7], i ? "second" : "first");
    write(dump, load, sizeof load);
    for (uint64_t end = read_clock(CLOCK_THREAD_CPUTIME_ID) + 150000000; read_clock(CLOCK_THREAD_CPUTIME_ID) < end;)
      ((void (*)(long))code)(1000000);
  }
}
]]

--- Prints the clock ticks of CPU time that the thread which watches perf maps has taken.
local WATCHER_TICKS = [[
local directory = %q
kperf.sample({ target = kperf.launch({ directory .. "/jit", directory }) }):collect()
for task in require("luv").fs_scandir_next, require("luv").fs_scandir("/proc/self/task") do
  local file = io.open("/proc/self/task/" .. task .. "/stat")
  local stat = file and file:read("*a") or ""
  local user, system = stat:match("%%(kperf%%-jit%%-maps%%)" .. (" %%S+"):rep(11) .. " (%%d+) (%%d+)")
  if user then
    print(user + system)
  end
end
]]

describe("a time namespace", function()
  it("that is ahead does not make the host spin while it watches for a perf map", function()
    support.need("gcc")
    local directory = binaries.directory({ ["jit.c"] = JIT })
    binaries.shell(directory, "gcc -w -O1 jit.c -o jit")
    local printed = support.output(shifted(86400, { support.binary, "-e", WATCHER_TICKS:format(directory) }))
    -- The target takes 30 ticks, and a thread that spins beside it about as many.
    assert.is_true(tonumber(printed:match("(%d+)\n$")) < 15, printed)
  end)

  for direction, seconds in pairs({ ahead = 86400, behind = -5 }) do
    it(
      ("that is %s leaves the host's rows, timers and dates on the kernel's clock"):format(direction),
      function()
        local before = kperf.now()
        local printed = support.output(shifted(seconds, { support.binary, "-e", SCRIPT }))
        local began, date = printed:match("(%d+) (%d+)\n$")
        assert.is_true(before < tonumber(began) and tonumber(began) < kperf.now())
        assert.near(kperf.wall(tonumber(began)), tonumber(date), 1)
      end
    )

    it(("that is %s does not confuse the functions of a target's jitdump"):format(direction), function()
      support.need("gcc")
      local directory = binaries.directory({ ["jit.c"] = JIT })
      binaries.shell(directory, "gcc -w -O1 jit.c -o jit")
      local rows = kperf
        .sample({ target = kperf.launch(shifted(seconds, { directory .. "/jit", directory })) })
        :collect()
      local first, second = rows:where({ func = "first" }), rows:where({ func = "second" })
      assert.is_true(#first > 75 and #second > 75)
      assert.is_true(first[#first].time < second[1].time)
    end)
  end
end)
