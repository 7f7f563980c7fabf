local bench = require("bench")
local bpf = require("kperf.bpf")
local kperf = require("kperf")
local probing = require("support.probing")
local support = require("support")

local BPFTRACE_VERSION = { "bpftrace", "--version" }
local CALLS = 1000000

-- Holds a loop of getppid, lets `watch` prepare for it, and runs it. `watch` may return a function to
-- call afterwards, which may give more figures.
local function calling(name, watch)
  return {
    name = name,
    run = function()
      probing.need_bpf()
      local report = support.scratch() .. "/report"
      local process = kperf.launch({ bench.helper("measure"), report, support.workload("getppids"), CALLS })
      local finish = watch(process)
      process:wait()
      local figures = finish and finish() or {}
      local wall, cpu = support.read(report):match("(%d+) (%d+)")
      figures.rate, figures.call = CALLS * 1e9 / wall, cpu / CALLS
      return figures
    end,
  }
end

return calling
