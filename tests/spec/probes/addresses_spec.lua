-- An address gives names because of its type, whichever source it comes from.
local binaries = require("support.binaries")
local bpf = require("kperf.bpf")
local kperf = require("kperf")
local probing = require("support.probing")
local support = require("support")

local PROGRAM = [[
long first = 1, second;
__attribute__((noinline)) void take(long *lock, void (*then)(void)) { ++*lock; then(); }
static void after(void) {}
int main(void) {
  long local = 0;
  for (int i = 0; i < 3; i++) take(&first, after);
  for (int i = 0; i < 2; i++) take(&second, after);
  take(&local, after);
}
]]

local OBJECT = [[
#include <linux/bpf.h>
#include <asm/ptrace.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>
struct event { void *addr; __u64 then; __u32 tgid; } *unused;
struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 65536); } events SEC(".maps");
const volatile __u32 pid;
SEC("uprobe") int on_take(struct pt_regs *regs) {
    struct event event = { (void *)PT_REGS_PARM1(regs), PT_REGS_PARM2(regs), pid };
    return bpf_ringbuf_output(&events, &event, sizeof event, 0);
}
char LICENSE[] SEC("license") = "GPL";
]]

local EXPECTED = { first = 3, second = 2, stack = 1 }

local function counts_by_name(rows)
  local counts = {}
  for row in rows:rows() do
    local name = row.data_symbol or row.data_region
    counts[name] = (counts[name] or 0) + (rows:has("count") and row.count or 1)
  end
  return counts
end

describe("the addresses of probes", function()
  local function build()
    probing.need_bpf()
    support.need("cc")
    local directory = binaries.directory({ ["locks.c"] = PROGRAM })
    binaries.shell(directory, "cc -O0 -g locks.c -o locks")
    return directory .. "/locks"
  end

  local function launch()
    return kperf.launch({ build() })
  end

  it("name variables in keys and streams, also once saved", function()
    local as_address, as_data = { types = { addr = "address" } }, { types = { lock = "data" } }
    local keyed, streamed = bpf.count({ "addr" }, as_address), bpf.stream({ "addr" }, as_address)
    local renamed, unwound = bpf.count({ "lock" }, as_data), bpf.count({ "lock", "stack" }, as_data)
    local called = bpf.count({ "next" }, { types = { next = "code" } })
    bpf.on("uprobe::take", function(e)
      keyed:add(e.arg1)
      streamed:emit(e.arg1)
      renamed:add(e.arg1)
      unwound:add(e.arg1, bpf.ustack())
      called:add(e.arg2)
    end, { target = launch() })
    for _, source in ipairs({ keyed, streamed, renamed, unwound }) do
      local rows, path = source:collect(), support.scratch() .. "/rows.db"
      assert.same(EXPECTED, counts_by_name(rows))
      rows:save(path)
      assert.same(EXPECTED, counts_by_name(kperf.open(path):table()))
    end
    assert.same({ after = 6 }, probing.by(called:collect(), "func"))
  end)

  it("name variables in each of several targets", function()
    local as_data = { types = { lock = "data" } }
    local keyed, streamed = bpf.count({ "lock" }, as_data), bpf.stream({ "lock" }, as_data)
    local program = build()
    for _ = 1, 2 do
      bpf.on("uprobe::take", function(e)
        keyed:add(e.arg1)
        streamed:emit(e.arg1)
      end, { target = kperf.launch({ program }) })
    end
    for _, source in ipairs({ keyed, streamed }) do
      assert.same({ first = 6, second = 4, stack = 2 }, counts_by_name(source:collect()))
    end
  end)

  it("name variables and functions in the ring of an object that is written in C", function()
    support.need("clang")
    local directory = binaries.directory({ ["own.c"] = OBJECT })
    local flags = "-D__TARGET_ARCH_" .. (jit.arch == "x64" and "x86" or "arm64")
    binaries.shell(directory, "clang -target bpf -O2 -g -I/usr/include/$(cc -dumpmachine) -c own.c " .. flags)
    local process = launch()
    local object = bpf.load(directory .. "/own.o", {
      target = process,
      globals = { pid = process.pid },
      attach = { on_take = "uprobe::take" },
    })
    support.raises("usage", "tgid", object.stream, object, "events", "event", { types = { tgid = "code" } })
    local rows = object:stream("events", "event", { types = { ["then"] = "code" } }):collect()
    assert.same(EXPECTED, counts_by_name(rows))
    assert.same({ after = 6 }, probing.by(rows:group({ "func" }), "func"))
    object:close()
  end)

  it("name the keys of a map in the process that set them", function()
    local locks, program = bpf.map({ "lock" }, { types = { lock = "data", value = "int" } }), build()
    local processes = { kperf.launch({ program }), kperf.launch({ program }) }
    for _, process in ipairs(processes) do
      bpf.on("uprobe::take", function(e)
        locks:set(e.arg1, (locks:get(e.arg1) or 0) + 1)
      end, { target = process })
    end
    for _, process in ipairs(processes) do
      process:wait()
    end
    local rows, counts = locks:peek(), {}
    for row in rows:rows() do
      local name = row.data_symbol or row.data_region
      counts[name] = (counts[name] or 0) + row.value
      assert.equal(row.value, locks:get(row.lock))
    end
    assert.same({ first = 6, second = 4, stack = 2 }, counts)
    locks:set(16, 7)
    assert.is_nil(locks:peek():where({ value = 7 })[1].data_symbol)
    locks:close()
  end)
end)
