local binaries = require("support.binaries")
local bpf = require("kperf.bpf")
local kperf = require("kperf")
local probing = require("support.probing")
local support = require("support")

local SOURCE = [[
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

struct task_struct { int tgid; } __attribute__((preserve_access_index));
enum parity { EVEN, ODD };
struct event {
    __u32 number;
    enum parity parity;
    char comm[16];
    struct { short low, high[2]; } parts;
    int small : 5;
    unsigned flag : 1;
};
struct key { char comm[16]; __u8 odd; };
struct totals { __u64 calls; long last; };

const volatile int only_pid;
int step = 1;
struct totals all;
struct event *unused;

#define MAP(kind, key_type, value_type, name) struct { __uint(type, BPF_MAP_TYPE_##kind); \
    __uint(max_entries, 4); __type(key, key_type); __type(value, value_type); } name SEC(".maps")
MAP(HASH, struct key, struct totals, by_name);
MAP(PERCPU_ARRAY, __u32, __u32, by_cpu);
struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 65536); } events SEC(".maps");
struct { __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY); __uint(key_size, 4); __uint(value_size, 4); }
    samples SEC(".maps");

static int is_wanted(void) { return ((struct task_struct *)bpf_get_current_task_btf())->tgid == only_pid; }

SEC("uprobe") int on_call(void *context) {
    if (!is_wanted()) return 0;
    int n = all.calls;
    all.calls += step;
    struct event event = { n, n & 1, "", { -n, { 1, 2 } }, -n, n & 1 };
    bpf_get_current_comm(event.comm, sizeof event.comm);
    bpf_ringbuf_output(&events, &event, sizeof event, 0);
    bpf_perf_event_output(context, &samples, BPF_F_CURRENT_CPU, &event, sizeof event);
    struct key key = { "probed", n & 1 };
    struct totals *totals = bpf_map_lookup_elem(&by_name, &key);
    if (totals) { totals->calls++; totals->last = -n; }
    return 0;
}

SEC("raw_tp/sched_process_exec") int on_exec(void *context) {
    __u32 *count = bpf_map_lookup_elem(&by_cpu, &(__u32){2});
    if (count && is_wanted()) ++*count;
    return 0;
}

SEC("raw_tp/sched_process_exec") int faulty(void *context) {
    return *(int *)bpf_map_lookup_elem(&by_cpu, &step);
}

char LICENSE[] SEC("license") = "GPL";
]]

describe("bpf.load", function()
  local path

  support.skip_rest_unless(support.is_root, "BPF needs root")
  support.skip_rest_unless(support.which("clang"), "clang is not installed")

  before_each(function()
    if not path then
      local directory = binaries.directory({ ["own.c"] = SOURCE })
      binaries.shell(
        directory,
        "clang -target bpf -O2 -g -I/usr/include/$(cc -dumpmachine) -c own.c -o own.bpf.o"
      )
      path = directory .. "/own.bpf.o"
    end
  end)

  it("runs an object, and decodes its variables, maps and buffers", function()
    local process = kperf.launch({ probing.PROBED, "calls", 6 })
    local object = bpf.load(path, {
      target = process,
      globals = { only_pid = process.pid, step = 5 },
      attach = { on_call = "uprobe::square", faulty = false },
    })
    assert.same({ "faulty", "on_call", "on_exec" }, object.programs)
    assert.equal(5, object.globals.step)
    object.globals.step = 1
    object.maps.by_name:set({ comm = "probed", odd = 1 }, { calls = 100 })
    local ring, perf = object:stream("events", "struct event"), object:stream("samples", "event")

    for _, rows in ipairs({ ring:collect(), perf:collect():sort("number") }) do
      local row = rows[6]:copy()
      assert.is_true(#rows == 6 and row.time > 0)
      row.time = nil
      assert.same({
        number = 5,
        parity = "ODD",
        comm = "probed",
        ["parts.low"] = -5,
        ["parts.high.1"] = 1,
        ["parts.high.2"] = 2,
        small = -5,
        flag = 1,
      }, row)
    end
    assert.same({ calls = 6, last = 0 }, object.globals.all)
    assert.same({ comm = "probed", odd = 1, calls = 103, last = -5 }, object.maps.by_name:peek()[1]:copy())
    assert.same({ calls = 103, last = -5 }, object.maps.by_name:take({ comm = "probed", odd = 1 }))
    assert.is_nil(object.maps.by_name:get({ comm = "probed", odd = 1 }))
    assert.same(
      { [0] = 0, 0, 1, 0 },
      probing.by(object.maps.by_cpu:peek():group({ "key" }, { n = "sum(value)" }), "key", "n")
    )
    assert.equal(0, object.maps.by_cpu:get(0)[1])

    support.raises("usage", "is a constant", function()
      object.globals.only_pid = 1
    end)
    support.raises("usage", "fits 32 bits", function()
      object.globals.step = 2 ^ 31
    end)
    support.raises("usage", 'did you mean "comm"', object.maps.by_name.get, object.maps.by_name, { com = "" })
    support.raises("usage", "no buffer", object.stream, object, "by_name", "struct event")
    object:close()
    support.raises("usage", "closed", object.maps.by_cpu.peek, object.maps.by_cpu)
  end)

  it("says what is wrong with an object", function()
    support.raises("unsupported", "invalid mem access", bpf.load, path)
    support.raises("not_found", 'did you mean "step"', bpf.load, path, { globals = { stpe = 1 } })
    support.raises("not_found", 'did you mean "faulty"', bpf.load, path, { attach = { falty = false } })
    support.raises("not_found", "cannot read", bpf.load, path .. ".missing")
    support.raises("format", "clang -target bpf", bpf.load, probing.PROBED)
    local cut = support.write(path .. ".cut", support.read(path):sub(1, 2000))
    support.raises("format", "cannot read", bpf.load, cut)
  end)
end)
