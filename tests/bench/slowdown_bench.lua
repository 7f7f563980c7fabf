-- How much slower a program runs while it is sampled. twin.c has the method.
local bench = require("bench")
local kperf = require("kperf")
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

-- The median slowdown of one twin beside the other, and half of its 95% confidence interval, in percent.
local function compare(profiled, plain)
  local percents = {}
  for slice = 1, SLICES do
    percents[slice] = 100 * (profiled[slice] / plain[slice] - 1)
  end
  table.sort(percents)
  local middle, spread = SLICES / 2, math.ceil(math.sqrt(SLICES))
  return percents[middle], (percents[middle + spread] - percents[middle - spread]) / 2
end

local function fifos(count)
  local folder, paths = support.scratch(), {}
  for i = 1, count do
    paths[i] = folder .. "/" .. i
  end
  support.output({ "mkfifo", unpack(paths) })
  return unpack(paths)
end

local function twin(order, from, to)
  return { bench.helper("twin"), order, from, to, tostring(SLICES) }
end

-- For a profiler whose events are on the twin's thread.
local function under_command(profiler)
  local there, back = fifos(2)
  local left_alone = support.spawn(twin("second", there, back))
  local profiled = read_paces(support.output(support.prefixed(profiler, twin("first", back, there))))
  return compare(profiled, read_paces(left_alone:finish().stdout))
end

-- Events on whole CPUs would interrupt both twins. So the turn passes through this host, which has the
-- source running for the slices of only one. That is its target, unless `target` is.
local function under_source(options, target)
  local paths = { fifos(4) }
  local twins =
    { support.spawn(twin("second", paths[1], paths[2])), support.spawn(twin("second", paths[3], paths[4])) }
  local pipes = {}
  for i, path in ipairs(paths) do
    pipes[i] = assert(io.open(path, "r+"))
    pipes[i]:setvbuf("no")
  end
  local function take_turn(nth)
    pipes[2 * nth - 1]:write("t")
    pipes[2 * nth]:read(1)
  end
  options.target, options.hz, options.paused = target or kperf.target({ pid = twins[1].pid }), 999, true
  local source = kperf.sample(options)
  for _ = 1, SLICES do
    source:start()
    take_turn(1)
    source:pause():read()
    take_turn(2)
  end
  source:close()
  for _, pipe in ipairs(pipes) do
    pipe:close()
  end
  return compare(read_paces(twins[1]:finish().stdout), read_paces(twins[2]:finish().stdout))
end

local function show(label, percent, margin)
  bench.figure(("%s (to within %.2f)"):format(label, margin), percent, { unit = "%" })
  return percent
end

bench.case("Slowdown of a busy thread with 32 frames in 4 KiB, sampled at 999 Hz", function()
  support.need("perf", "mkfifo")
  show("no profiler", under_command({}))
  local timer = show("the timer interrupt alone", under_command({ bench.helper("bare_timer"), "999" }))
  show("kperf-lua without stacks", under_source({}))
  show("kperf-lua with frame pointers", under_source({ stack = "fp" }))
  show("kperf-lua with dumps, as without privilege", under_source({ stack = true, backend = "perf" }))
  local whole = show("kperf-lua with whole stacks", under_source({ stack = true, backend = "bpf" }))
  local record = { "perf", "record", "--no-bpf-event", "-B", "-N", "-e", "cpu-clock", "-F", "999" }
  record =
    support.prefixed(record, { "-o", support.scratch() .. "/perf.data", "--call-graph", "dwarf", "--" })
  local perf = show("perf record --call-graph dwarf", under_command(record))
  bench.figure("beyond the timer, ours over perf's", (whole - timer) / (perf - timer), { at_most = 0.5 })
end)

-- The local timer interrupts of all CPUs so far.
local function interrupts()
  local sum = 0
  for count in (support.read("/proc/interrupts"):match("LOC:([%d ]+)") or ""):gmatch("%d+") do
    sum = sum + count
  end
  return sum
end

bench.case("What others pay while a target is sampled on whole CPUs at 999 Hz", function()
  support.need("mkfifo")
  local asleep = kperf.launch({ "sleep", "600" })
  show("a busy neighbour", under_source({ stack = true, backend = "bpf" }, asleep))

  local function in_a_second()
    local before = interrupts()
    kperf.sleep("1s")
    return (interrupts() - before) / require("luv").available_parallelism()
  end
  local quiet = in_a_second()
  local source = kperf.sample({ target = asleep, stack = true, backend = "bpf" })
  bench.figure("more wake-ups of an idle CPU", in_a_second() - quiet, { unit = "a second" })
  source:close()
  asleep:close()
end)

bench.case("Samples beside CPU time, where tasks are brief", function()
  support.need("make", "cc")
  local folder = support.scratch()
  support.write(folder .. "/unit.c", "#include <stdio.h>\nint main(void) { return puts(__FILE__); }\n")
  support.write(folder .. "/Makefile", "all: $(shell seq 60)\n%:\n\t@cc -O2 -o out$@ unit.c\n")
  for _, job in ipairs({
    { "short threads", { support.workload("walked"), "threads", "5000" } },
    { "short processes", { support.workload("walked"), "processes", "3000" } },
    { "make -j", { "make", "-s", "-j4", "-r", "-C", folder } },
  }) do
    local command = support.prefixed({ bench.helper("measure"), folder .. "/used" }, job[2])
    command.stdout = false
    local samples = kperf.sample({ target = kperf.launch(command), event = "cpu-clock" }):collect()
    local used = tonumber(support.read(folder .. "/used"):match(" (%d+)"))
    bench.figure(
      job[1] .. ": off by",
      math.abs(100 * samples:sum("period") / used - 100),
      { unit = "%", at_most = 5 }
    )
  end
end)

bench.case("Attaching to 10,000 threads", function()
  local crowd = support.spawn({ support.workload("crowd"), "10000", "wait" })
  local function count(directory)
    return #require("kperf.internal.folder")(directory)
  end
  support.wait_until(function()
    return count(("/proc/%d/task"):format(crowd.pid)) >= 10000
  end, "its threads")
  local before = count("/proc/self/fd")
  local source = kperf.sample({ target = kperf.target({ pid = crowd.pid }), stack = true })
  bench.figure("descriptors", count("/proc/self/fd") - before, { at_most = 99 })
  source:close()
  crowd:close()
end)
