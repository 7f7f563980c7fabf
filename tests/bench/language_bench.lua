-- What each construct of the probe language adds to a system call, and what `locks` costs a program.
local bench = require("bench")
local bpf = require("kperf.bpf")
local kperf = require("kperf")
local loop = require("support.reading")
local support = require("support")

local CALLS, ENTER = 500000, "tracepoint:raw_syscalls:sys_enter"

-- `make(calls)` gives the probe's function, which adds to that count once a firing.
local function compare(title, make, body)
  bench.case(title, function()
    support.need("stdbuf")
    local alone, own, peer = bench.race({
      loop.contender("alone", CALLS, loop.unwatched),
      loop.probed(CALLS, function(on)
        local calls = bpf.count({ "key" })
        bpf.on(ENTER, make(calls), on)
        return calls
      end),
      loop.bpftrace(CALLS, ("%s /pid == PID/ { %s }"):format(ENTER, body)),
      repeats = 9,
    })
    bench.ratio("added", loop.added(own, alone), loop.added(peer, alone), { unit = "ns", at_most = 0.5 })
  end)
end

compare("A record as a thread's value", function(calls)
  local latest = bpf.per_thread()
  return function(e)
    local before = latest:get()
    latest:set({ id = e.id, time = bpf.now() })
    calls:add(before and before.id or 0)
  end
end, "$before = @latest[tid]; @latest[tid] = (args->id, nsecs); @[$before.0] = count();")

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
  "$n = 0; $hash = args->id; while ($n < 16) { $n++; $hash = ($hash * 31 + $n) & 0xffff; } @[$hash] = count();"
)

compare("An IP address as a key", function(calls)
  return function(e)
    calls:add(bpf.ip(e.id))
  end
end, "@[ntop(2, (uint32)args->id)] = count();")

compare("Raw bytes as a key", function(calls)
  return function()
    calls:add(bpf.bytes(bpf.task(), 8))
  end
end, "@[buf(curtask, 8)] = count();")

bench.case("A lock-heavy program under locks", function()
  support.skip_unless(support.is_root, "BPF needs root")
  local function contender(name, open)
    local function run()
      local process = kperf.launch({ support.workload("causes"), "heavy", "200000" })
      local source, began = open and open({ target = process }), kperf.now()
      assert(process:wait() == 0)
      local took = kperf.now() - began
      return { wall = took, waits = source and #source:collect() or 0 }
    end
    return { name = name, run = run }
  end
  local alone, traced =
    bench.race({ contender("alone"), contender("locks", require("kperf.trace.locks").open) })
  bench.figure("waits", traced.waits * 1e9 / traced.wall, { unit = "a second" })
  bench.ratio("wall", traced, alone, { at_most = 1.05 })
end)
