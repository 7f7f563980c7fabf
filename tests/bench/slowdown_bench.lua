-- How much slower a program runs while it is sampled. twin.c has the method.
local bench = require("bench")
local kperf = require("kperf")
local support = require("support")
local twins = require("bench.twins")

local show, under_command, under_source = twins.show, twins.under_command, twins.under_source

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
  show("a busy neighbour", under_source({ stack = true, backend = "bpf", target = asleep }))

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
  local directory = support.scratch()
  support.write(directory .. "/unit.c", "#include <stdio.h>\nint main(void) { return puts(__FILE__); }\n")
  support.write(directory .. "/Makefile", "all: $(shell seq 60)\n%:\n\t@cc -O2 -o out$@ unit.c\n")
  for _, job in ipairs({
    { "short threads", { support.workload("walked"), "threads", "5000" } },
    { "short processes", { support.workload("walked"), "processes", "3000" } },
    { "make -j", { "make", "-s", "-j4", "-r", "-C", directory } },
  }) do
    local command = support.prefixed({ bench.helper("measure"), directory .. "/used" }, job[2])
    command.stdout = false
    local samples = kperf.sample({ target = kperf.launch(command), event = "cpu-clock" }):collect()
    local used = tonumber(support.read(directory .. "/used"):match(" (%d+)"))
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
    return #require("kperf.internal.list_directory")(directory)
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
