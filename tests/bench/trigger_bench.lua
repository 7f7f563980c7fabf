local bench = require("bench")
local kperf = require("kperf")
local list_directory = require("kperf.internal.list_directory")
local support = require("support")

local PHASES = support.workload("phases")
local HZ = 20000

local function median(values)
  table.sort(values)
  return values[math.ceil(#values / 2)]
end

-- From the end of the row that hits to the first sample, which comes up to one period late.
local function our_delay()
  local target, delays = kperf.launch({ PHASES, "compute:60000" }), {}
  kperf
    .trigger({
      watch = kperf.count({ target = target, events = { "task-clock" }, every = "10ms" }),
      record = kperf.sample({ target = target, hz = HZ, paused = true }),
      after = "10ms",
      cooldown = "15ms",
      limit = 20,
      run = function(hit)
        table.insert(delays, #hit.table > 0 and hit.table[1].time - hit.time or math.huge)
      end,
    })
    :wait()
  target:close()
  return { delay = median(delays) }
end

-- The same for perf, from the moment that "enable" is written to its control pipe.
local function perfs_delay()
  local directory, asked, delays = support.scratch(), {}, {}
  support.output({ "mkfifo", directory .. "/control" })
  local target = support.spawn({ PHASES, "compute:60000" })
  local words = ("perf record -q -e cpu-clock -F %d -k monotonic -D -1 --control fifo:control -p %d"):format(
    HZ,
    target.pid
  )
  local perf = support.spawn({ "sh", "-c", "exec " .. words, cwd = directory })
  local control = assert(io.open(directory .. "/control", "w"))
  control:setvbuf("no")
  kperf.sleep("500ms")
  for round = 1, 20 do
    asked[round] = kperf.now()
    control:write("enable\n")
    kperf.sleep("15ms")
    control:write("disable\n")
    kperf.sleep("15ms")
  end
  control:write("stop\n")
  control:close()
  perf:finish()
  target:close()
  local samples = kperf.open(directory .. "/perf.data"):table("sample")
  for round, time in ipairs(asked) do
    local first = samples:where({ time = { min = time } })[1]
    delays[round] = first and first.time - time or math.huge
  end
  return { delay = median(delays) }
end

bench.case("From a hit until a paused source records", function()
  local ours, perf = bench.race({
    { name = "kperf-lua", run = our_delay },
    { name = "perf --control", run = perfs_delay, version = { "perf", "--version" } },
    repeats = 3,
    warmups = 0,
  })
  bench.ratio("delay", ours, perf, { unit = "ns" })
  bench.figure("delay", ours.delay, { unit = "ns", at_most = 1e6 })
end)

-- The CPU time and the wake-ups of all of a process's threads so far, and its resident size.
local function usage_of(pid)
  local usage = { time = kperf.now(), cpu = 0, wakes = 0 }
  for _, tid in ipairs((list_directory(("/proc/%d/task"):format(pid)))) do
    local thread = ("/proc/%d/task/%s/"):format(pid, tid)
    local status = support.read(thread .. "status")
    usage.cpu = usage.cpu + support.read(thread .. "schedstat"):match("%d+")
    usage.wakes = usage.wakes + status:match("\nvoluntary_ctxt_switches:%s*(%d+)")
    usage.memory = 1024 * status:match("VmHWM:%s*(%d+)")
  end
  return usage
end

-- What a command costs in the steady state, once its history is full.
local function watcher(name, command)
  local function run()
    local child = support.spawn(command)
    kperf.sleep("3500ms")
    local before = usage_of(child.pid)
    kperf.sleep("3s")
    local after = usage_of(child.pid)
    child:close()
    local seconds = (after.time - before.time) / 1e9
    return {
      share = (after.cpu - before.cpu) / 1e7 / seconds,
      wakes = (after.wakes - before.wakes) / seconds,
      memory = after.memory,
    }
  end
  return { name = name, run = run }
end

bench.case("Watching every 10 ms, with 2 s of whole stacks at 999 Hz", function()
  support.need("python3")
  local script = [[
    kperf.trigger({
      watch = kperf.count({ metrics = { "page_fault_rate" }, every = "10ms" }),
      when = kperf.conditions.above("page_fault_rate", 1e9),
      record = kperf.sample({ stack = true, keep = "2s" }),
      after = arg[1],
    })]]
  local busy = "import json\nwhile True: json.loads(json.dumps([{'a': 1}] * 100))"
  local target = support.spawn({ "python3", "-c", busy })
  local function ours(after)
    return watcher("after = " .. after, { support.binary, "-e", script, after, "-p", target.pid })
  end
  local perf = watcher(
    "perf stat -I 10, which only counts",
    { "perf", "stat", "-I", "10", "-x,", "-o", "/dev/null", "-e", "page-faults", "-p", target.pid }
  )
  perf.version = { "perf", "--version" }
  -- With `after`, as the tool `when` has by default, rows are judged several at a time.
  local patient, prompt, counting = bench.race({ ours("1s"), ours("0s"), perf, repeats = 3, warmups = 0 })
  target:close()
  for _, result in ipairs({ patient, prompt }) do
    bench.figure(result.name .. ": share of a core", result.share, { unit = "%", at_most = 1 })
    bench.figure("wake-ups", result.wakes, { unit = "a second" })
    bench.figure("memory", result.memory, { unit = "B", at_most = 80e6 })
  end
  bench.figure(counting.name .. ": share of a core", counting.share, { unit = "%" })
end)
