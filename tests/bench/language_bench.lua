-- What each construct of the probe language costs a firing, and what `locks` costs a program. `empty` is what a probe
-- that does nothing adds to a call, which is mostly the kernel's hook. `full` is that with the construct, and
-- `construct` the difference.
local bench = require("bench")
local bpf = require("kperf.bpf")
local kperf = require("kperf")
local loop = require("support.reading")
local support = require("support")

local LAPS, LAP_CALLS = support.workload("laps"), 250
-- On the first CPU, which has its perf event, bpftrace takes 200 ns more.
local LAST_CPU = support.read("/proc/self/status"):match("Cpus_allowed_list:[^\n]-(%d+)\n")

-- A probe runs the construct in every other lap of the workload, and is empty in the rest.
local SYSCALL = {
  point = "tracepoint:raw_syscalls:sys_enter",
  words = { "syscall", 1000 },
  predicate = "args.id == 1001",
  test = function(e)
    return e.id == 1001
  end,
}
local UPROBE = {
  point = ("uprobe:%s:price"):format(LAPS),
  words = { "call", 200 },
  predicate = "arg0 != 0",
  test = function(e)
    return e.arg1 ~= 0
  end,
}

local function contender_at(at, name, watch)
  local function run()
    local output = support.scratch() .. "/output"
    local process = kperf.launch({ LAPS, at.words[1], at.words[2], stdout = output, cpus = LAST_CPU })
    local finish = watch(process)
    process:wait()
    finish()
    local full, empty = support.read(output):match("(%d+) (%d+)")
    return { full = full / 1000, empty = empty / 1000, construct = (full - empty) / 1000 }
  end
  return { name = name, run = run }
end

-- `make(calls)` gives the construct: a function that adds to that count once.
local function ours(at, make)
  return contender_at(at, "kperf-lua", function(process)
    local calls = bpf.count({ "key" })
    local construct, test = make(calls), at.test
    bpf.on(at.point, function(e)
      if test(e) then
        construct(e)
      end
    end, { target = process })
    return function()
      assert(calls:collect():sum("count") == at.words[2] * LAP_CALLS)
    end
  end)
end

local function theirs(at, body)
  local program = ("%s /pid == PID/ { if (%s) { %s } }"):format(at.point, at.predicate, body)
  return contender_at(at, "bpftrace", loop.under_bpftrace(program))
end

local function unwatched()
  return function() end
end

-- The fastest laps of all runs, less those of the loop alone.
local function beyond(result, alone, figure)
  local added = result.ranges[figure][1] - alone.ranges[figure][1]
  return { name = result.name, [figure] = added, ranges = { [figure] = { added, added } } }
end

local function compare(title, make, body, at)
  at = at or SYSCALL
  bench.case(title, function()
    support.skip_unless(support.is_root, "BPF needs root")
    support.need("bpftrace")
    local alone, own, peer = bench.race({
      contender_at(at, "alone", unwatched),
      ours(at, make),
      theirs(at, body),
      warmups = 0,
      repeats = 3,
    })
    local half = { unit = "ns", at_most = 0.5 }
    bench.ratio("empty", beyond(own, alone, "empty"), beyond(peer, alone, "empty"), { unit = "ns" })
    bench.ratio("full", beyond(own, alone, "full"), beyond(peer, alone, "full"), half)
    bench.ratio("construct", own, peer, half)
  end)
end

compare("A count by a number, which each of the others has too", function(calls)
  return function(e)
    calls:add(e.id)
  end
end, "@[args.id] = count();")

-- bpftrace needs the type of a map's value before it is read.
local RECORD = [[if (0) { @latest[0] = (args.id, nsecs); }
  $before = @latest[tid]; @latest[tid] = (args.id, nsecs); @[$before.0] = count();]]

compare("A record as a thread's value", function(calls)
  local latest = bpf.per_thread()
  return function(e)
    local before = latest:get()
    latest:set({ id = e.id, time = bpf.now() })
    calls:add(before and before.id or 0)
  end
end, RECORD)

compare("A stack of frame pointers as a thread's value", function(calls)
  local latest = bpf.per_thread()
  return function(e)
    latest:set(bpf.ustack("fp"))
    calls:add(e.id)
  end
end, "@latest[tid] = ustack; @[args.id] = count();")

compare(
  "A while loop of 16 turns",
  function(calls)
    return function(e)
      local n, hash = 0, e.id
      while n < 16 do
        n, hash = n + 1, bit.band(hash * 31 + n, 0xffff)
      end
      calls:add(hash)
    end
  end,
  "$n = 0; $hash = args.id; while ($n < 16) { $n++; $hash = ($hash * 31 + $n) & 0xffff; } @[$hash] = count();"
)

compare("A string as a key", function(calls)
  return function()
    calls:add(bpf.comm())
  end
end, "@[comm] = count();")

compare("A search in a string", function(calls)
  return function()
    calls:add(bpf.comm():find("aps") and 1 or 0)
  end
end, '@[strcontains(comm, "aps")] = count();')

compare("An IP address as a key", function(calls)
  return function(e)
    calls:add(bpf.ip(e.id))
  end
end, "@[ntop(2, (uint32)args.id)] = count();")

compare("A port in network order", function(calls)
  return function(e)
    calls:add(bpf.ntohs(e.id))
  end
end, "@[bswap((uint16)args.id)] = count();")

compare("Raw bytes as a key", function(calls)
  return function()
    calls:add(bpf.bytes(bpf.task(), 8))
  end
end, "@[buf(curtask, 8)] = count();")

-- Debian's bpftrace cannot read DWARF, so it is given the offsets.
compare("A parameter's field by its DWARF name", function(calls)
  return function(e)
    calls:add(e.order.buyer.id)
  end
end, "@[*(int64 *)*(uint64 *)(arg0 + 8)] = count();", UPROBE)

bench.case("A lock-heavy program under locks", function()
  support.skip_unless(support.is_root, "BPF needs root")
  local function contender(name, open)
    local function run()
      local process = kperf.launch({ support.workload("causes"), "heavy", "1500000" })
      local source, began = open and open({ target = process }), kperf.now()
      assert(process:wait() == 0)
      local took = kperf.now() - began
      return { wall = took, waits = source and #source:collect() or 0 }
    end
    return { name = name, run = run }
  end
  local alone, traced =
    bench.race({ contender("alone"), contender("locks", require("kperf.trace.locks").open), warmups = 0 })
  bench.figure("waits", traced.waits * 1e9 / traced.wall, { unit = "a second" })
  bench.ratio("wall", traced, alone, { at_most = 1.05 })
end)
