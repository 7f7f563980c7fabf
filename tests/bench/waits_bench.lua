local bench = require("bench")
local support = require("support")
local waits = require("support.waits")

local WAITS, REQUESTS = support.workload("waits"), support.workload("requests")

-- The workload's own CPU time for each of its events, from what it printed.
local function cost_of(printed)
  local events, cpu = printed:match("(%d+) in (%d+) ns")
  return { each = cpu / events }
end

local function ours(name, kind, options, command)
  return {
    name = name,
    run = function()
      local source, process, printed = waits.start(kind, options, { unpack(command) })
      for _ in source:batches() do
        collectgarbage("step")
      end
      process:wait()
      local figures = cost_of(printed())
      figures.lost = source:stats().lost
      source:close()
      return figures
    end,
  }
end

local function other(name, command)
  return {
    name = name,
    command = command,
    version = name ~= "alone" and { command[1], "--version" } or nil,
    figures = function(result)
      return cost_of(result.stdout)
    end,
  }
end

bench.case("A context switch under offcpu", function()
  support.need("perf")
  local volley = { WAITS, "volley", "50000" }
  local record = support.prefixed(
    { "perf", "record", "--no-bpf-event", "-B", "-N", "-o", "/dev/null" },
    { "-e", "sched:sched_switch", "--call-graph", "dwarf", "--" }
  )
  local alone, plain, short, stacks, perf = bench.race({
    other("alone", volley),
    ours("rows", "offcpu", {}, volley),
    ours("below min_dur", "offcpu", { stack = true, min_dur = "1s" }, volley),
    ours("whole stacks", "offcpu", { stack = true }, volley),
    other("perf record", support.prefixed(record, volley)),
    repeats = 3,
  })
  bench.figure("untraced", alone.each, { unit = "ns" })
  bench.figure("added with a row", plain.each - alone.each, { unit = "ns" })
  bench.figure("added below min_dur", short.each - alone.each, { unit = "ns" })
  bench.figure("added with a whole stack", stacks.each - alone.each, { unit = "ns", at_most = 3000 })
  bench.ratio("each", stacks, perf, { at_most = 1, unit = "ns" })
  bench.figure("most lost in a run", stacks.ranges.lost[2], { at_most = 0 })
end)

bench.case("The memory of each tracer, on `true`", function()
  for _, tool in ipairs({ "offcpu", "syscalls", "files", "faults", "block" }) do
    local result =
      bench.race({ { name = tool, command = { support.binary, tool, "--", "true" } }, repeats = 1 })
    bench.figure(tool, result.memory, { unit = "B", at_most = 40e6 })
  end
end)

bench.case("A call under spans", function()
  support.need("bpftrace")
  local calls = { REQUESTS, "plain", "50000" }
  local script = ([[
    uprobe:%s:handle { @began[tid] = nsecs; }
    uretprobe:%s:handle { @ns = hist(nsecs - @began[tid]); delete(@began[tid]); }
  ]]):format(REQUESTS, REQUESTS)
  local alone, spans, bpftrace = bench.race({
    other("alone", calls),
    ours("a row each", "spans", { call = "handle" }, calls),
    other("bpftrace's histogram", { "bpftrace", "-e", script, "-c", table.concat(calls, " ") }),
    repeats = 3,
  })
  bench.figure("untraced", alone.each, { unit = "ns" })
  bench.ratio("each", spans, bpftrace, { unit = "ns" })
end)
