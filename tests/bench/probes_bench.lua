local bench = require("bench")
local bpf = require("kperf.bpf")
local kperf = require("kperf")
local loop = require("support.reading")
local probing = require("support.probing")
local support = require("support")

local CALLS = 500000
local ENTER, EXIT = "tracepoint:raw_syscalls:sys_enter", "tracepoint:raw_syscalls:sys_exit"

local function ours(attach)
  return loop.probed(CALLS, attach)
end

local function bpftrace(program)
  return loop.bpftrace(CALLS, program)
end

local function compare_costs(...)
  support.need("stdbuf")
  local alone, own, traced, by_hand =
    bench.race({ loop.contender("alone", CALLS, loop.unwatched), repeats = 9, ... })
  own = loop.added(own, alone)
  bench.ratio("added", own, loop.added(traced, alone), { unit = "ns", at_most = 0.5 })
  bench.ratio("added", own, loop.added(by_hand, alone), { unit = "ns", at_most = 1 })
end

bench.case("Starting a script of one probe", function()
  probing.need_bpf()
  local script = ([[
    local bpf = require("kperf.bpf")
    local calls = bpf.count({ "comm" })
    bpf.on("%s", function() calls:add(bpf.comm()) end)
    calls:collect():print()]]):format(ENTER)
  local own, peer = bench.race({
    { name = "kperf-lua", command = { support.binary, "-e", script, "--", "/bin/true" } },
    {
      name = "bpftrace",
      command = { "bpftrace", "-e", ENTER .. " /pid == cpid/ { @[comm] = count(); }", "-c", "/bin/true" },
      version = { "bpftrace", "--version" },
    },
    repeats = 11,
  })
  bench.ratio("cpu", own, peer, { at_most = 0.1 })
  bench.ratio("memory", own, peer, { at_most = 0.2 })
  bench.ratio("wall", own, peer)
end)

bench.case("Counting system calls by number", function()
  compare_costs(
    ours(function(on)
      local calls = bpf.count({ "id" })
      bpf.on(ENTER, function(e)
        calls:add(e.id)
      end, on)
      return calls
    end),
    bpftrace(ENTER .. " /pid == PID/ { @[args->id] = count(); }"),
    loop.syscount(CALLS)
  )
end)

bench.case("A histogram of system calls' latency", function()
  compare_costs(
    ours(function(on)
      local began, latency = bpf.per_thread(), bpf.hist({ "id" })
      bpf.on(ENTER, function()
        began:set(bpf.now())
      end, on)
      bpf.on(EXIT, function(e)
        local t0 = began:take()
        if t0 then
          latency:add(e.id, bpf.now() - t0)
        end
      end, on)
      return latency
    end),
    bpftrace(
      ENTER
        .. " /pid == PID/ { @began[tid] = nsecs; }"
        .. EXIT
        .. " /@began[tid]/ { @[args->id] = hist(nsecs - @began[tid]); delete(@began[tid]); }"
    ),
    loop.syscount(CALLS, "-L")
  )
end)

bench.case("Streaming tight loops of system calls", function()
  probing.need_bpf()
  local getppids, point = support.workload("getppids"), "tracepoint:syscalls:sys_enter_getppid"
  local calls = 4 * CALLS
  local function streaming(loops)
    local function run()
      local process, stream = kperf.launch({ getppids, calls / loops, loops }), bpf.stream({ "call" })
      bpf.on(point, function(e)
        stream:emit(e.__syscall_nr)
      end, { target = process })
      local rows, first, last = 0, nil, nil
      for batch in stream:batches() do
        rows, first, last = rows + #batch, first or batch[1].time, batch[#batch].time
      end
      stream:close()
      return { lost = calls - rows, rate = rows * 1e9 / (last - first) }
    end
    return { name = "kperf-lua", run = run }
  end

  local printed = support.scratch() .. "/printed"
  local program = point .. [[ /pid == cpid/ { printf("%lu %d\n", nsecs, args->__syscall_nr); }]]
  local peer = {
    name = "bpftrace",
    command = { "bpftrace", "-q", "-B", "full", "-o", printed, "-e", program, "-c", getppids .. " " .. CALLS },
    version = { "bpftrace", "--version" },
    figures = function()
      local rows, first, last = 0, math.huge, 0
      for time in support.read(printed):gmatch("(%d+) %d+\n") do
        rows, first, last = rows + 1, math.min(first, time), math.max(last, time)
      end
      return { lost = CALLS - rows, rate = rows * 1e9 / (last - first) }
    end,
  }
  local alone = { name = "alone", command = { getppids, calls } }

  local one, two, theirs, untraced = bench.race({ streaming(1), streaming(2), peer, alone, repeats = 3 })
  -- A loop sets the rate itself: it offers no more rows than it has time to make.
  bench.figure("calls of one untraced loop", calls * 1e9 / untraced.wall, { unit = "a second" })
  bench.figure("rows of one loop", one.rate, { unit = "a second", at_least = 1e6 })
  bench.figure("rows of two loops", two.rate, { unit = "a second", at_least = 1e6 })
  bench.figure("most lost in a run", math.max(one.ranges.lost[2], two.ranges.lost[2]), { at_most = 0 })
  bench.ratio("rate", one, theirs, { unit = "a second" })
  bench.figure("bpftrace lost", 100 * theirs.lost / CALLS, { unit = "%" })
end)
