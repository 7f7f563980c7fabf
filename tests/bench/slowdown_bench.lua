-- How much slower a program runs while it is sampled. twin.c has the method.
local bench = require("bench")
local support = require("support")

local SLICES = 80

-- For each slice, the time that passed for a unit of running.
local function read_paces(text)
  local paces = {}
  for ran, lost in text:gmatch("(%d+) (%d+)") do
    paces[#paces + 1] = (ran + lost) / ran
  end
  assert(#paces == SLICES, "a twin did not finish")
  return paces
end

-- The median slowdown of a twin under `profiler`, and half of its 95% confidence interval, in percent.
local function slowdown(profiler)
  local folder = support.scratch()
  local there, back = folder .. "/there", folder .. "/back"
  support.output({ "mkfifo", there, back })
  local twin = bench.helper("twin")
  local left_alone = support.spawn({ twin, "second", there, back, tostring(SLICES) })
  local profiled =
    read_paces(support.output(support.prefixed(profiler, { twin, "first", back, there, tostring(SLICES) })))
  local plain = read_paces(left_alone:finish().stdout)

  local percents = {}
  for slice = 1, SLICES do
    percents[slice] = 100 * (profiled[slice] / plain[slice] - 1)
  end
  table.sort(percents)
  local middle, spread = SLICES / 2, math.ceil(math.sqrt(SLICES))
  return percents[middle], (percents[middle + spread] - percents[middle - spread]) / 2
end

local function show(label, profiler, target)
  local percent, margin = slowdown(profiler)
  bench.figure(("%s (to within %.2f)"):format(label, margin), percent, { unit = "%", at_most = target })
  return percent
end

local function ours(stack)
  return { support.binary, "-e", ("kperf.sample({ hz = 999, stack = %s }):collect()"):format(stack), "--" }
end

bench.case("Slowdown of a busy thread with 32 frames in 4 KiB, sampled at 999 Hz", function()
  support.need("perf", "mkfifo")
  local data = support.scratch() .. "/perf.data"
  show("no profiler", {})
  local timer = show("the timer interrupt alone", { bench.helper("bare_timer"), "999" })
  show("kperf-lua without stacks", ours("false"))
  show("kperf-lua with frame pointers", ours('"fp"'))
  local whole = show("kperf-lua with whole stacks", ours("true"), 1)
  bench.figure("of that, the timer interrupt's share", 100 * timer / whole, { unit = "%" })
  local record =
    { "perf", "record", "--no-bpf-event", "-B", "-N", "-e", "cpu-clock", "-F", "999", "-o", data }
  show("perf record --call-graph dwarf", support.prefixed(record, { "--call-graph", "dwarf", "--" }))
end)
