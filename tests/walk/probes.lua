-- The walk's calls on tracers and on kperf.bpf. Loading a program is slow, so these are rare.
local binaries = require("support.binaries")
local bpf = require("kperf.bpf")
local pool = require("walk.pool")
local support = require("support")
local target = require("walk.targets")

local get, maybe, one_of = pool.get, pool.maybe, pool.one_of

local HANDLE = support.workload("server") .. ":handle"

local OBJECT = [[
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
struct event { __u32 number; char text[4]; short pair[2]; int small : 5; } last;
struct { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 4); __type(key, int);
         __type(value, struct event); } by_key SEC(".maps");
struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } events SEC(".maps");
SEC("uprobe") int on_call(void *context) {
    last.number++;
    return bpf_ringbuf_output(&events, &last, sizeof last, 0), 0;
}
char LICENSE[] SEC("license") = "GPL";
]]

local function nothing() end

local function tracer()
  return target.options({ stack = maybe(true), min_dur = maybe("1us"), ring = "1MiB" })
end

local function aggregation()
  return { "k" }, target.options({ every = maybe("5ms"), max_keys = 64, types = maybe({ k = "int" }) })
end

local function key()
  return math.random(5)
end

local function event()
  return { number = 1, text = "abc", pair = { 1, 2 }, small = -1 }
end

local function probe_function()
  local counts, values, map = get("counts"), get("values"), get("map")
  local stream, state = get("stream"), get("per_thread")
  return one_of(function()
    counts:add(bpf.cpu())
  end, function()
    values:add(1, bpf.tid())
  end, function()
    map:set(bpf.cpu(), 1)
  end, function()
    stream:emit(bpf.cpu())
  end, function()
    state:set(bpf.now())
  end)
end

local function as_source(kind)
  return function()
    return get(kind)
  end
end

local calls = {
  ["trace.files -> source x0.1 tame"] = tracer,
  ["trace.faults -> source x0.1 tame"] = tracer,
  ["trace.block -> source x0.05 tame"] = tracer,
  ["trace.offcpu -> source x0.1 tame"] = tracer,
  ["trace.syscalls -> source x0.1 tame"] = tracer,
  ["trace.spans -> source x0.1 tame"] = function()
    return target.options({ call = HANDLE, events = maybe({ "page-faults" }), ring = "1MiB" })
  end,

  ["bpf.count -> counts x0.4 tame"] = aggregation,
  ["bpf.stats -> values x0.2 tame"] = aggregation,
  ["bpf.hist -> values x0.2 tame"] = aggregation,
  ["bpf.stream -> stream x0.3 tame"] = function()
    return { "k" }, target.options({ ring = "64KiB", units = maybe({ k = "bytes" }) })
  end,
  ["counts source -> source x0.3"] = as_source("counts"),
  ["values source -> source x0.3"] = as_source("values"),
  ["stream source -> source x0.3"] = as_source("stream"),
  ["counts:add x0.1"] = key,
  ["stream:emit x0.1"] = key,
  ["bpf.buckets x0.2"] = function()
    return get("row")
  end,
  ["bpf.per_thread -> per_thread x0.2"] = nothing,
  ["per_thread:get x0.1"] = nothing,
  ["bpf.now x0.1"] = nothing,
  ["bpf.map -> map x0.3 tame"] = function()
    return { "k" }, { max_keys = 4, types = maybe({ k = "int", value = "int" }) }
  end,
  ["map:get x0.5"] = key,
  ["map:take x0.3"] = key,
  ["map:set"] = function()
    return key(), maybe(7, 0.8)
  end,
  ["map:peek -> table x0.3"] = nothing,
  ["map:read -> table x0.3"] = nothing,
  ["map:stats x0.3"] = nothing,
  ["map:close x0.1"] = nothing,
  ["bpf.on -> probe"] = function()
    local point =
      one_of("rawtp:sys_enter", "rawtp:sched_switch", maybe("uprobe:" .. HANDLE) or "rawtp:sys_exit")
    return point, probe_function(), { target = target.live(), paused = maybe(true) }
  end,
  ["probe:stats x0.3"] = nothing,
  ["probe:explain x0.2"] = nothing,
  ["probe:start x0.3"] = nothing,
  ["probe:pause x0.2"] = nothing,
  ["probe:close x0.2"] = nothing,

  ["object:attach x0.1 tame"] = function()
    return "on_call", "uprobe:" .. HANDLE
  end,
  ["object:stream -> source x0.3"] = function()
    return "events", "struct event", target.options({})
  end,
  ["object:close x0.1"] = nothing,
  ["object globals x0.5"] = function(object)
    object.globals.last = maybe(pool.spoil(event()), 0.5) or event()
    return object.globals.last
  end,
  ["object map -> own_map x0.3"] = function(object)
    return object.maps[one_of("by_key", "by_key", "events")]
  end,
  ["own_map:get x0.3"] = key,
  ["own_map:take x0.2"] = key,
  ["own_map:set x0.5"] = function()
    return key(), event()
  end,
  ["own_map:peek -> table x0.2"] = nothing,
}

if support.which("clang") then
  local directory = binaries.directory({ ["own.c"] = OBJECT })
  binaries.shell(
    directory,
    "clang -target bpf -O2 -g -I/usr/include/$(cc -dumpmachine) -c own.c -o own.bpf.o"
  )
  calls["bpf.load -> object x0.2"] = function()
    return directory .. "/own.bpf.o",
      { attach = false, globals = maybe({ last = event() }), target = target.live() }
  end
end

return calls
