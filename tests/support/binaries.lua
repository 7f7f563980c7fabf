-- Builds small programs whose names are known, for the specs of symbols.
local support = require("support")

local M = {}

-- Runs shell commands in `directory`; they must succeed.
function M.shell(directory, commands)
  return support.output({ "sh", "-ec", commands, cwd = directory })
end

-- A new directory with these files in it.
function M.directory(files)
  local directory = support.scratch()
  for name, content in pairs(files) do
    support.write(directory .. "/" .. name, content)
  end
  return directory
end

-- `outer` has `middle` inlined at line 12, and that has `inner` inlined at line 8.
M.NESTED = [[
#include <unistd.h>
volatile int counter;
long table[64] = {1};
#define INLINE static inline __attribute__((always_inline))
INLINE void inner(void) { counter++; }
INLINE void middle(void) {
    counter *= 3;
    inner();
    counter *= 5;
}
__attribute__((noinline)) static void outer(void) {
    middle();
    counter ^= 9;
}
__attribute__((noinline, section(".far"))) void distant(void) { counter--; }
int main(void) { outer(); distant(); return getpid() == table[counter & 1]; }
]]

-- The deepest frames of `outer`, such as "inner:5 middle:8 outer:12"; nil if it has no name.
function M.deepest(symbols)
  local start, deepest = symbols:address("outer"), {}
  for offset = 0, start and 127 or -1 do
    local frames = symbols:resolve(start + offset)
    if #frames > #deepest and frames[#frames].func == "outer" then
      deepest = frames
    end
  end
  local parts = {}
  for index, frame in ipairs(deepest) do
    parts[index] = frame.line and frame.func .. ":" .. frame.line or frame.func
  end
  return start and table.concat(parts, " "), deepest
end

M.WHOLE = "inner:5 middle:8 outer:12"

-- C that defines NAME(ms), which spends that much CPU time in its own code.
function M.spinner(name)
  return ([[
#include <time.h>
__attribute__((noinline)) void NAME(long ms) {
    for (clock_t end = clock() + ms * 1000; clock() < end;)
        for (volatile int i = 0; i < 50000; i++) {}
}
]]):gsub("NAME", name) .. ""
end

local PROFILE = [[
  local source = kperf.sample({ event = "cpu-clock:u", hz = 2000, symbols = os.getenv("SYMBOLS") })
  assert(os.execute(os.getenv("BEFORE") or "true") == 0)
  local rows = source:collect()
  assert(os.execute(os.getenv("AFTER") or "true") == 0)
  for row in rows:group({ "func", "line" }):rows() do
    print(row.count, row.line, row.func)
  end
]]

-- Samples a target, given as on the command line, in a host of its own, between the shell commands
-- `env.BEFORE` and `env.AFTER`, and only then asks for names. Returns each function's count, with those
-- like "case+0x1f" under "case+", then the result of the run, then a line of each function.
function M.profile(arguments, as_user)
  local command = support.prefixed(
    { as_user and support.public(support.binary) or support.binary, "-e", PROFILE },
    arguments
  )
  local result = support.run(as_user and support.unprivileged(command) or command)
  assert(result.status == 0, result.stderr)
  local counts, lines = {}, {}
  for count, line, name in result.stdout:gmatch("(%d+)\t(%w+)\t([^\n]*)") do
    name = name:gsub("%+0x%x+$", "+")
    counts[name], lines[name] = (counts[name] or 0) + count, tonumber(line)
  end
  return setmetatable(counts, {
    __index = function()
      return 0
    end,
  }), result, lines
end

-- Skips the running test unless we may make mount and pid namespaces.
function M.need_namespaces()
  support.need("unshare")
  support.skip_unless(support.run({ "unshare", "-mpf", "true" }).status == 0, "no right to make namespaces")
end

function M.build_id(path)
  return assert(support.output({ "readelf", "-n", path }):match("Build ID: (%x+)"))
end

return M
