local bench = require("bench")
local scale = require("support.scale")
local support = require("support")

local CPUS = { 2, 16, 64, 256 }
local SAMPLES = 2 ^ 20

-- Races a contender for each number of CPUs. One that is O(log CPUs) adds about as much with each
-- doubling; a search through all of them would add 32 times as much at the end as at the start.
local function show_growth(contender_for)
  local contenders = { repeats = 3 }
  for i, cpus in ipairs(CPUS) do
    contenders[i] = contender_for(cpus)
    contenders[i].name = cpus .. " CPUs"
    contenders[i].figures = function(result)
      return { each = tonumber(result.stdout) }
    end
  end
  local results = { bench.race(contenders) }
  for i, result in ipairs(results) do
    bench.figure(result.name .. ", a record", result.each, { unit = "ns" })
    if i > 1 then
      local added = (result.each - results[i - 1].each) / math.log(CPUS[i] / CPUS[i - 1], 2)
      bench.figure("  added by each doubling", added, { unit = "ns" })
    end
  end
  return results[#results].each - results[1].each
end

bench.case("Reading a made-up perf.data, all the way to rows", function()
  local script = "local rows = 0; for t in kperf.sample():batches() do rows = rows + #t end; "
    .. "print(os.clock() * 1e9 / rows)"
  show_growth(function(cpus)
    return {
      command = { support.binary, "-e", script, "-i", scale.recording({ samples = SAMPLES, cpus = cpus }) },
    }
  end)
end)

local merging_ns = 0

bench.case("The merge of live capture alone, on made-up records", function()
  merging_ns = show_growth(function(cpus)
    return { command = { bench.helper("merge_queues"), tostring(cpus) } }
  end)
end)

-- Prints each thread's CPU time a sample while it counts samples by function. That is the median of
-- the batches, since a few of them pay for reading symbols. One CPU stands for ten at 999 Hz.
local FOLLOW = [[
local function spent()
  local total = { loop = 0, collector = 0 }
  for tid in kperf.uv.fs_scandir_next, (kperf.uv.fs_scandir("/proc/self/task")) do
    local thread = tonumber(tid) == kperf.uv.os_getpid() and "loop" or "collector"
    total[thread] = total[thread] + io.lines("/proc/self/task/" .. tid .. "/schedstat", "*n")()
  end
  return total
end
local source, collector, loop = kperf.sample({ hz = 9999, stack = %s }), {}, {}
local before = spent()
for t in source:batches("500ms") do
  t:group("func")
  local after = spent()
  table.insert(collector, (after.collector - before.collector) / #t)
  table.insert(loop, (after.loop - before.loop) / #t)
  before = after
end
table.sort(collector)
table.sort(loop)
print(collector[math.ceil(#loop / 2)], loop[math.ceil(#loop / 2)], source:stats().lost)]]

-- Prints the size of the largest ring.
local RING = [[
local source, most = kperf.sample({ hz = %d, stack = %s }), 0
for from, to in io.open("/proc/self/maps"):read("*a"):gmatch("(%%x+)%%-(%%x+)[^\n]*perf_event") do
  most = math.max(most, tonumber(to, 16) - tonumber(from, 16))
end
print(most)
source:close()]]

local function read_costs(result)
  local collector, loop, lost = result.stdout:match("(%S+)\t(%S+)\t(%S+)")
  return { collector = tonumber(collector), loop = tonumber(loop), lost = tonumber(lost) }
end

bench.case("How many busy CPUs one host can follow, with stacks of 20 frames", function()
  print(
    "  Costs are measured on one CPU at 9,999 Hz. The numbers of CPUs are extrapolated from them: they add"
  )
  print(
    "  the merge's cost at 256 CPUs, and leave the busier thread half idle. Rings in other sockets' memory"
  )
  print(
    "  and more varied programs will cost more. All rings together take 256 MiB at most, up to 1,024 CPUs."
  )
  for _, mode in ipairs({
    { "no stacks", "false" },
    { "frame pointers", '"fp"' },
    { "whole stacks", '"dwarf"' },
  }) do
    local name, stack = unpack(mode)
    local command =
      { support.binary, "-e", FOLLOW:format(stack), "--", support.workload("call_paths"), "4000" }
    local costs =
      bench.race({ { name = name, command = command, figures = read_costs }, warmups = 0, repeats = 1 })
    print(" " .. name)
    bench.figure("measured: the collector thread, a sample", costs.collector, { unit = "ns" })
    bench.figure("measured: the loop thread, a sample", costs.loop, { unit = "ns" })
    bench.figure("measured: samples lost", costs.lost)
    for _, hz in ipairs({ 99, 999 }) do
      local ring = support.output({ support.binary, "-e", RING:format(hz, stack), "--", "true" })
      bench.figure(("measured: a CPU's ring at %d Hz"):format(hz), tonumber(ring), { unit = "B" })
      local busier = math.max(costs.collector, costs.loop + merging_ns)
      bench.figure(("extrapolated: CPUs at %d Hz"):format(hz), math.floor(0.5e9 / (hz * busier)))
    end
  end
end)
