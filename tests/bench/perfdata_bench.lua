local bench = require("bench")
local perfdata = require("support.perfdata")
local support = require("support")

local SAMPLES = 1e6
local PERIOD_NS = 10000

local path

-- A real recording by perf, of about a million samples with call chains.
local function recording()
  if not path then
    -- The kernel may sample less often than asked, so a short run shows for how long to go on.
    local function record(milliseconds)
      local options = { "-e", "cpu-clock", "-c", tostring(PERIOD_NS), "-g", "-m", "16M" }
      local file = perfdata.record(options, { support.workload("call_paths"), ("%d"):format(milliseconds) })
      return file, #perfdata.load(file)
    end
    local count
    path, count = record(1000 * SAMPLES / select(2, record(1000)))
    print(("  the file has %d samples"):format(count))
  end
  return path
end

local function ours(script)
  return { name = "kperf-lua", command = { support.binary, "-e", script, "-i", recording() } }
end

bench.case("A million samples with call chains to folded stacks", function()
  support.need("perf")
  local directory = support.scratch()
  local function report(name, options)
    local line = ('exec perf report -i "$0" --stdio %s >"$1"'):format(options)
    return { name = name, command = { "sh", "-c", line, recording(), directory .. "/perf.folded" } }
  end
  local kperf, perf, lean = bench.race({
    ours(("kperf.sample():collect():save(%q)"):format(directory .. "/ours.folded")),
    report("perf report -g folded", "-g folded"),
    -- With these, perf builds one tree and not one for each function.
    report("the same, --no-children -s comm", "--no-children -g folded,0,caller,count -s comm"),
    warmups = 0,
    repeats = 3,
  })
  for _, peer in ipairs({ perf, lean }) do
    bench.ratio("wall", peer, kperf, peer == perf and { at_least = 10 } or nil)
    bench.ratio("cpu", peer, kperf)
    bench.ratio("memory", kperf, peer, peer == perf and { at_most = 0.5 } or nil)
  end
end)

bench.case("A script that adds up each function's periods over those samples", function()
  support.need("perf")
  local handler = support.write(
    support.scratch() .. "/totals.py",
    [[
import collections
totals = collections.Counter()
def process_event(event):
    totals[event.get("symbol")] += event["sample"]["period"]
def trace_end():
    print(totals["emit"])
]]
  )
  local function total(result)
    return { total = tonumber(result.stdout) }
  end
  local loop = ours([[
    local totals = {}
    for row in kperf.sample():collect():rows() do
      totals[row.func] = (totals[row.func] or 0) + row.period
    end
    print(totals.emit)]])
  loop.figures = total
  local prefix = require("luv").fs_realpath(support.which("perf")):match("(.*)/bin/")
  local kperf, perf = bench.race({
    loop,
    {
      name = "perf script",
      -- A perf that was only unpacked has its Python beside it.
      command = { "perf", "script", "-i", recording(), "-s", handler, env = { PYTHONHOME = prefix } },
      figures = total,
    },
    warmups = 0,
    repeats = 1,
  })
  assert(kperf.total == perf.total, "the two scripts disagree")
  bench.ratio("wall", perf, kperf, { at_least = 50 })
  bench.ratio("cpu", perf, kperf)
  bench.ratio("memory", kperf, perf, { at_most = 0.5 })
end)
