local bench = require("bench")
local kperf = require("kperf")
local loop = require("support.reading")
local support = require("support")
local tracing = require("support.tracing")

local reading, unwatched, beside, added = loop.contender, loop.unwatched, loop.beside, loop.added

local function traced(kind, options)
  return function(process)
    options.target = process
    local source = kperf.trace[kind](options)
    local reads = 0
    for batch in source:batches() do
      reads = reads + #batch
    end
    return function()
      local stats = source:stats()
      source:close()
      return { rows = reads, lost = stats.lost + (stats.lost_stacks or 0), truncated = stats.truncated }
    end
  end
end

bench.case("Tracing a tight loop of reads", function()
  local files, calls = bench.race({
    reading("files", 1500000, traced("files", {})),
    reading("syscalls", 1500000, traced("syscalls", {})),
    repeats = 3,
  })
  bench.figure("file rows", files.rate, { unit = "a second", at_least = 500000 })
  bench.figure("most lost in a run", files.ranges.lost[2], { at_most = 0 })
  bench.figure("system call rows", calls.rate, { unit = "a second" })
  bench.figure("most lost in a run", calls.ranges.lost[2], { at_most = 0 })
end)

bench.case("Tracing reads with whole stacks", function()
  local count = 300000
  local ours = bench.race({ reading("files", count, traced("files", { stack = true })), repeats = 3 })
  bench.figure("rows", ours.rate, { unit = "a second", at_least = 50000 })
  bench.figure("most rows or stacks lost in a run", ours.ranges.lost[2], { at_most = 0 })
  bench.figure("truncated stacks", ours.ranges.truncated[2], { at_most = 0 })

  local log = support.scratch() .. "/log"
  local perf = { "perf", "trace", "-e", "pread64", "--call-graph", "dwarf", "-o", log }
  local peer = bench.race({
    {
      name = "perf trace",
      command = support.prefixed(perf, { tracing.FILE_CALLS, "read", loop.file(), count }),
      version = { "perf", "--version" },
      figures = function()
        return { kept = select(2, support.read(log):gsub("pread64%(fd", "")) }
      end,
    },
    repeats = 1,
    warmups = 0,
  })
  bench.figure(("of %d calls, perf trace kept"):format(count), peer.kept)
end)

bench.case("A call that is below min_dur", function()
  support.need("stdbuf")
  local count = 400000
  local alone, files, calls, syscount = bench.race({
    reading("alone", count, unwatched),
    reading("trace.files", count, traced("files", { min_dur = "1s", stack = true })),
    reading("trace.syscalls", count, traced("syscalls", { min_dur = "1s", stack = true })),
    loop.syscount(count, "-L"),
  })
  bench.ratio("added", added(files, alone), added(syscount, alone), { unit = "ns", at_most = 1 })
  bench.ratio("added", added(calls, alone), added(syscount, alone), { unit = "ns", at_most = 1 })
end)

bench.case("A call of a process outside the target", function()
  local count = 400000
  local idle = support.spawn({ "sleep", "1000" })
  local alone, ours, empty = bench.race({
    reading("alone", count, unwatched),
    reading("trace.files", count, function()
      local source = kperf.trace.files({ target = idle.process })
      return function()
        source:close()
      end
    end),
    reading(
      "empty hooks",
      count,
      beside(function()
        return { bench.helper("empty_hooks") }
      end)
    ),
    repeats = 11,
  })
  idle:close()
  bench.ratio("added", added(ours, alone), added(empty, alone), { unit = "ns", at_most = 1.2 })
end)
