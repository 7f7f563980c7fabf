-- One of each kind of live source, for specs that hold for all of them.
local bpf = require("kperf.bpf")
local kperf = require("kperf")
local support = require("support")

local M = {}

-- Each kind but `block` has rows for this command, whose function `handle` the probes are on.
M.WORKLOAD = support.workload("brief_life")

local HANDLE = M.WORKLOAD .. ":handle"

local function with(open, options)
  return function(target)
    options.target = target
    return open(options)
  end
end

local function aggregation(target)
  local counts = bpf.count({ "stack" }, { target = target, max_keys = 100, ring = "1MiB" })
  local ok, err = pcall(bpf.on, "rawtp:sys_enter", function()
    counts:add(bpf.ustack())
  end, { target = target })
  return ok and counts or counts:close() or error(err, 0)
end

local function stream(target)
  local rows = bpf.stream({ "number" }, { target = target, ring = "1MiB" })
  local ok, err = pcall(bpf.on, "uprobe:" .. HANDLE, function(e)
    rows:emit(e.arg1)
  end, { target = target })
  return ok and rows or rows:close() or error(err, 0)
end

-- { name, open = function(target), bpf = whether it needs root }
M.ALL = {
  { name = "samples", open = with(kperf.sample, { event = "page-faults", period = 1, stack = true }) },
  { name = "counts", open = with(kperf.count, { events = { "task-clock", "faults" }, backend = "perf" }) },
  {
    name = "counts by thread",
    open = with(kperf.count, { events = { "faults" }, per = "thread", every = "5ms", backend = "perf" }),
  },
  {
    name = "counts through BPF",
    open = with(kperf.count, { events = { "faults" }, per = "thread", backend = "bpf" }),
    bpf = true,
  },
  { name = "spans", open = with(kperf.trace.spans, { call = HANDLE, ring = "1MiB" }), bpf = true },
  -- A command that has started, or that has such a source already, gets uprobes.
  { name = "the heap", open = with(kperf.trace.heap, { period = 1, ring = "4MiB" }), bpf = true },
  { name = "an aggregation", open = aggregation, bpf = true },
  { name = "a stream", open = stream, bpf = true },
}
for _, name in ipairs({ "files", "faults", "block", "offcpu", "syscalls" }) do
  local open = with(kperf.trace[name], { stack = true, ring = "4MiB" })
  table.insert(M.ALL, { name = name, open = open, bpf = true })
end

function M.named(name)
  for _, kind in ipairs(M.ALL) do
    if kind.name == name then
      return kind
    end
  end
end

-- Skips the running test if this user cannot open that kind.
function M.need(kind)
  support.skip_unless(support.is_root or not kind.bpf, "BPF needs root")
end

return M
