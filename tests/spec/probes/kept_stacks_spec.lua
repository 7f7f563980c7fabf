local binaries = require("support.binaries")
local bpf = require("kperf.bpf")
local kperf = require("kperf")
local support = require("support")

local SOURCE = [[
#define NOINLINE __attribute__((noipa))
volatile int sink;
NOINLINE void acquire(int id) { sink = id; }
NOINLINE void release(int id) { sink = id; }
NOINLINE void tidy(int id) { acquire(id); sink++; }
NOINLINE void leaky(int id) { acquire(id); sink++; }
int main(void) {
  for (int id = 0; id < 30; id++) (id % 10 ? tidy : leaky)(id);
  for (int id = 0; id < 30; id++) if (id % 10) release(id);
}]]

it("a whole stack is kept in a map, for a later key and for the script", function()
  support.skip_unless(support.is_root, "BPF needs root")
  support.need("gcc")
  local directory = binaries.directory({ ["kept.c"] = SOURCE })
  binaries.shell(directory, "gcc -O2 -fomit-frame-pointer kept.c -o kept")
  local on = { target = kperf.launch({ directory .. "/kept" }) }
  local held, released = bpf.map({ "id" }), bpf.count({ "stack" })
  local latest, seen = bpf.per_thread(), bpf.stream({ "stack" })
  bpf.on("uprobe::acquire", function(e)
    held:set(bpf.cast("int", e.arg1), { time = bpf.now(), stack = bpf.ustack() })
    latest:set(bpf.ustack())
  end, on)
  bpf.on("uprobe::release", function(e)
    local entry, last = held:take(bpf.cast("int", e.arg1)), latest:take()
    if entry then
      released:add(entry.stack)
    end
    if last then
      seen:emit(last)
    end
  end, on)
  local function names(row)
    return table.concat(row.stack:funcs(), " ", 1, 3)
  end
  local freed, rows = released:collect(), seen:collect()
  assert.same({ 1, 27, "acquire tidy main" }, { #freed, freed[1].count, names(freed[1]) })
  assert.same({ 1, "acquire tidy main" }, { #rows, names(rows[1]) })
  local leaks = held:peek():sort("id")
  assert.same({ 3, 20, "acquire" }, { #leaks, leaks[3].id, leaks[3].func })
  for row in leaks:rows() do
    assert.equal("acquire leaky main", names(row))
  end
  held:close()
end)

it("a probe that is compiled again for a later one still counts its faults", function()
  support.skip_unless(support.is_root, "BPF needs root")
  local script = [[
    local bpf = require("kperf.bpf")
    local on = { target = kperf.launch({ "sh", "-c", "/bin/true; exec sleep 60" }) }
    local forked, seen, sums = bpf.per_thread(), bpf.stream({ "stack" }), bpf.stats()
    local keeper = bpf.on("rawtp:sched_process_fork", function(e)
      forked:set(bpf.ustack())
      sums:add(math.floor(bpf.pid() / (bpf.pid() - bpf.tid())))
    end, on)
    repeat kperf.sleep("10ms") until keeper:stats().abandoned > 0
    bpf.on("rawtp:sched_process_exit", function()
      local stack = forked:take()
      if stack then seen:emit(stack) end
    end, on)
    print(keeper:stats().zero_divisions)
    on.target:kill()]]
  local result = support.kperf({ "-e", script })
  assert.equal("1\n", result.stdout, result.stderr)
  assert.matches("1 firing was abandoned", result.stderr)
end)

it("a probe of the kernel keeps stacks for a later one", function()
  support.skip_unless(support.is_root, "BPF needs root")
  local on = { target = kperf.launch({ "sh", "-c", "/bin/true; /bin/true; :" }) }
  local forked, seen = bpf.per_thread(), bpf.stream({ "stack" })
  bpf.on("rawtp:sched_process_fork", function()
    forked:set(bpf.ustack())
  end, on)
  bpf.on("rawtp:sched_process_exit", function()
    local stack = forked:take()
    if stack then
      seen:emit(stack)
    end
  end, on)
  local rows = seen:collect()
  assert.equal(1, #rows)
  assert.matches("fork", table.concat(rows[1].stack:funcs(), " "):lower())
end)
