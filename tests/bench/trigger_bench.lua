local bench = require("bench")
local kperf = require("kperf")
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
  local folder, asked, delays = support.scratch(), {}, {}
  support.output({ "mkfifo", folder .. "/control" })
  local target = support.spawn({ PHASES, "compute:60000" })
  local words = ("perf record -q -e cpu-clock -F %d -k monotonic -D -1 --control fifo:control -p %d"):format(
    HZ,
    target.pid
  )
  local perf = support.spawn({ "sh", "-c", "exec " .. words, cwd = folder })
  local control = assert(io.open(folder .. "/control", "w"))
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
  local samples = kperf.open(folder .. "/perf.data"):table("sample")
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

-- With `after`, as the tool `when` has by default, rows are judged several at a time.
for _, after in ipairs({ "1s", "0s" }) do
  bench.case("Watching every 10 ms, with 2 s of whole stacks at 999 Hz, and after = " .. after, function()
    local script = [[
      kperf.trigger({
        watch = kperf.count({ metrics = { "page_fault_rate" }, every = "10ms" }),
        when = kperf.conditions.above("page_fault_rate", 1e9),
        record = kperf.sample({ stack = true, keep = "2s" }),
        after = arg[1],
      })
      kperf.sleep("3500ms")
      local cpu, time = os.clock(), kperf.now()
      kperf.sleep("3s")
      print(100 * (os.clock() - cpu) * 1e9 / (kperf.now() - time))
      kperf.stop()]]
    support.need("python3")
    local busy = "import json\nwhile True: json.loads(json.dumps([{'a': 1}] * 100))"
    local target = support.spawn({ "python3", "-c", busy })
    local ours = bench.race({
      {
        name = "kperf-lua",
        command = { support.binary, "-e", script, after, "-p", tostring(target.pid) },
        figures = function(result)
          return { percent = tonumber(result.stdout) }
        end,
      },
      repeats = 3,
      warmups = 0,
    })
    target:close()
    bench.figure("the host's share of a core", ours.percent, { unit = "%", at_most = 1 })
    bench.figure("memory", ours.memory, { unit = "B", at_most = 80e6 })
  end)
end
