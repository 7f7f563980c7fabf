local bench = require("bench")
local bpf = require("kperf.bpf")
local loop = require("support.reading")
local probing = require("support.probing")
local support = require("support")

local CALLS = 500000
local ENTER, EXIT = "tracepoint:raw_syscalls:sys_enter", "tracepoint:raw_syscalls:sys_exit"
-- It says "Attaching" before it has.
local READY = [[interval:ms:50 /!@said/ { printf("ready\n"); @said = 1; }]]

local function ours(attach)
  return loop.contender("kperf-lua", CALLS, function(process)
    local source = attach({ target = process })
    return function()
      assert(source:collect():sum("count") >= CALLS)
    end
  end)
end

local function bpftrace(program)
  local contender = loop.contender(
    "bpftrace",
    CALLS,
    loop.beside(function(process)
      return { "bpftrace", "-q", "-B", "none", "-e", program:gsub("PID", process.pid) .. READY }
    end)
  )
  contender.version = { "bpftrace", "--version" }
  return contender
end

local function syscount(...)
  local options = { ... }
  return loop.contender(
    table.concat({ "syscount", ... }, " "),
    CALLS,
    loop.beside(function(process)
      return { "stdbuf", "-oL", "syscount", "-p", process.pid, unpack(options) }
    end)
  )
end

local function compare_costs(...)
  support.need("syscount", "stdbuf")
  local alone, own, traced, by_hand =
    bench.race({ loop.contender("alone", CALLS, loop.unwatched), repeats = 5, ... })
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
    syscount()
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
    syscount("-L")
  )
end)

bench.case("Streaming a tight loop of system calls", function()
  local calls = 4 * CALLS
  local streamed = bench.race({
    loop.contender("kperf-lua", calls, function(process)
      local stream, rows = bpf.stream({ "fd", "size" }), 0
      bpf.on("tracepoint:syscalls:sys_enter_pread64", function(e)
        stream:emit(e.fd, e.count)
      end, { target = process })
      for batch in stream:batches() do
        rows = rows + #batch:where({ size = 1 })
      end
      stream:close()
      return function()
        return { lost = calls - rows }
      end
    end),
    repeats = 3,
  })
  bench.figure("rows", streamed.rate, { unit = "a second", at_least = 1e6 })
  bench.figure("most lost in a run", streamed.ranges.lost[2], { at_most = 0 })
end)
