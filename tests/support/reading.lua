-- A tight loop of reads, as a contender of benchmarks that watch it.
local kperf = require("kperf")
local support = require("support")
local tracing = require("support.tracing")

local M = {}

local file

function M.file()
  file = file or support.write(support.scratch() .. "/data", "x")
  return file
end

-- Holds a loop of reads on a file of the usual depth, lets `watch` prepare for it, and runs it.
-- `watch` may return a function to call afterwards, which may give more figures.
function M.contender(name, count, watch)
  return {
    name = name,
    run = function()
      tracing.need_bpf()
      local output = support.scratch() .. "/output"
      local process = kperf.launch({ tracing.FILE_CALLS, "read", M.file(), count, stdout = output })
      local finish = watch(process)
      process:wait()
      local figures = finish and finish() or {}
      local wall, call = support.read(output):match("took (%d+), at best (%d+)")
      figures.rate, figures.call = count * 1e9 / wall, tonumber(call)
      return figures
    end,
  }
end

function M.unwatched() end

-- Starts a peer, and waits for its first words without letting the held loop begin.
function M.beside(command_for)
  return function(process)
    local peer = support.spawn(command_for(process))
    local deadline = kperf.now() + kperf.ns("20s")
    while peer:stdout() == "" do
      assert(kperf.now() < deadline, peer:stderr())
      kperf.uv.sleep(10)
    end
    return function()
      peer:kill("INT")
      peer:finish()
    end
  end
end

-- libbpf-tools' syscount with these options, watching the loop.
function M.syscount(count, ...)
  local options = { ... }
  local contender = M.contender(
    table.concat({ "syscount", ... }, " "),
    count,
    M.beside(function(process)
      return { "stdbuf", "-oL", "syscount", "-p", process.pid, unpack(options) }
    end)
  )
  contender.version = { "syscount", "--version" }
  return contender
end

-- What watching has added to each call. A busy machine slows whole runs by more than that, so it is
-- taken between the fastest stretches of all runs.
function M.added(result, alone)
  local added = result.ranges.call[1] - alone.ranges.call[1]
  return { name = result.name, added = added, ranges = { added = { added, added } } }
end

-- The loop under the probes that `attach(options)` sets. It gives a count to which each call adds.
function M.probed(calls, attach)
  return M.contender("kperf-lua", calls, function(process)
    local source = attach({ target = process })
    return function()
      assert(source:collect():sum("count") >= calls)
    end
  end)
end

-- It says "Attaching" before it has.
local READY = [[interval:ms:50 /!@said/ { printf("ready\n"); @said = 1; }]]

-- Watches a process with a program of bpftrace, in which PID stands for it.
function M.under_bpftrace(program)
  return M.beside(function(process)
    return { "bpftrace", "-q", "-B", "none", "-e", program:gsub("PID", process.pid) .. READY }
  end)
end

-- The loop under such a program.
function M.bpftrace(calls, program)
  local contender = M.contender("bpftrace", calls, M.under_bpftrace(program))
  contender.version = { "bpftrace", "--version" }
  return contender
end

return M
