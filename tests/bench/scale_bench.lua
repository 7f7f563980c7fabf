local bench = require("bench")
local scale = require("support.scale")
local support = require("support")

local TIMES = 10
-- A peak that is flat still moves a little with what the allocator happens to reuse.
local FLAT = 1.25

-- The host's own costs, without those of a program that it launches.
local EPILOGUE = [[

local usage = kperf.uv.getrusage()
local cpu = (usage.utime.sec + usage.stime.sec) * 1e9 + (usage.utime.usec + usage.stime.usec) * 1e3
print(("%d %d %d"):format(found, cpu, usage.maxrss * 1024))]]

-- A script that knows `size`, and must set `found` to the same.
local function contender(script, size, arguments)
  local code = ("local size, found = %d, nil\n%s%s"):format(size, script, EPILOGUE)
  return {
    name = ("%d:"):format(size),
    command = support.prefixed({ support.binary, "-e", code }, arguments),
    figures = function(result)
      local found, cpu, memory = result.stdout:match("(%d+) (%d+) (%d+)\n$")
      assert(tonumber(found) == size, ("found %s of %d\n%s"):format(found, size, result.stderr))
      return { cpu = tonumber(cpu), memory = tonumber(memory) }
    end,
  }
end

-- Runs each job's script at the usual size and at ten times that. `prepare` gives the arguments for
-- a size, and maybe a file to remove afterwards.
local function compare(usual, prepare, jobs)
  local small_arguments, small_file = prepare(usual)
  local large_arguments, large_file = prepare(TIMES * usual)
  for _, job in ipairs(jobs) do
    print(" " .. job[1])
    local small, large = bench.race({
      contender(job[2], usual, small_arguments),
      contender(job[2], TIMES * usual, large_arguments),
      warmups = 0,
      repeats = 3,
    })
    bench.ratio("cpu", large, small, { at_most = TIMES })
    bench.ratio("memory", large, small, { at_most = job.flat and FLAT or TIMES })
  end
  if small_file then
    os.remove(small_file)
    os.remove(large_file)
  end
end

local function as_input(path)
  return { "-i", path }, path
end

local FOLDED = ("%q"):format(support.scratch() .. "/stacks.folded")

bench.case("SPE records", function()
  compare(2e6, function(count)
    return as_input(scale.spe_recording(count))
  end, {
    { "collected and grouped", 'found = kperf.spe():collect():group("func"):sum("count")' },
    {
      "through batches",
      'found = 0; for t in kperf.spe():batches() do found = found + t:group("func"):sum("count") end',
      flat = true,
    },
  })
end)

bench.case("Samples with call chains", function()
  compare(1e6, function(count)
    return as_input(scale.recording({ samples = count, cpus = 4, threads = 16, modules = 16 }))
  end, {
    { "collected and folded", "local t = kperf.sample():collect(); t:save(" .. FOLDED .. "); found = #t" },
    {
      "through batches",
      'found = 0; for t in kperf.sample():batches() do found = found + t:group("func"):sum("count") end',
      flat = true,
    },
  })
end)

bench.case("Threads of a recording, with 100 samples each", function()
  compare(1000, function(count)
    return as_input(scale.recording({ samples = 100 * count, threads = count }))
  end, {
    { "grouped", 'found = #kperf.sample():collect():group({ "tid", "comm" })' },
  })
end)

local SAMPLE_TOUCHES = 'kperf.sample({ event = "page-faults", period = 1, stack = "fp", target = target })'

-- Makes `script`, which opens `source` on `target` and later counts in `rows`, attach to the crowd.
-- A sampler needs a descriptor for each thread on each CPU, so the crowd keeps to one.
local function attached(open, count)
  return ([[
    local said = os.tmpname()
    local crowd = kperf.launch({ %q, tostring(size), "wait", stdout = said, cpus = "0" }):start()
    repeat kperf.sleep("100ms") until kperf.uv.fs_stat(said).size > 0
    os.remove(said)
    local target = kperf.target({ pid = crowd.pid, cpus = "0" })
    local source = %s
    crowd:kill("USR1")
    local rows = source:collect()
    found = %s]]):format(support.workload("crowd"), open, count)
end

bench.case("Live threads", function()
  local jobs = {}
  for _, source in ipairs({
    { "sampled", SAMPLE_TOUCHES, '#rows:where({ func = "touch" }):group("tid")' },
    {
      "counted one by one",
      'kperf.count({ events = { "page-faults" }, per = "thread", target = target })',
      "#rows:where(function(row) return row.tid ~= row.pid end)",
    },
    { "traced", 'kperf.trace.syscalls({ names = { "getppid" }, target = target })', '#rows:group("tid")' },
  }) do
    local launched =
      "local target = kperf.launch({ %q, tostring(size) }); local rows = %s:collect(); found = %s"
    local name, open, count = unpack(source)
    table.insert(jobs, { name .. ", launched", launched:format(support.workload("crowd"), open, count) })
    table.insert(jobs, { name .. ", attached to", attached(open, count) })
  end
  compare(1000, function()
    return {}
  end, jobs)
end)

local NAMED = "local t = source:collect(); t:save("
  .. FOLDED
  .. [[)
  found = #t:where({ func = { match = "^plugin_" } }):group({ "module", "func", "line" })]]

bench.case("Modules of a recording, with 200 samples each", function()
  compare(500, function(count)
    return as_input(scale.recording({ samples = 200 * count, modules = count }))
  end, {
    { "folded, and named down to the line", "local source = kperf.sample()\n" .. NAMED },
  })
end)

bench.case("Modules of a live process", function()
  compare(500, function(count)
    return { "--", support.workload("plugins"), scale.plugins(count), tostring(count) }
  end, {
    {
      "unwound, folded, and named down to the line",
      'local source = kperf.sample({ event = "page-faults", period = 1, stack = "dwarf" })\n' .. NAMED,
    },
  })
end)

-- Each key twice, out of order. Making the Table counts too, and takes little.
local KEYS = [[
  local parts = {}
  for first = 0, 2 * size - 1, 10000 do
    local rows = {}
    for i = 1, 10000 do
      rows[i] = { (first + i) * 7919 % size * 1000003, i }
    end
    table.insert(parts, kperf.table(rows, { "key", "period" }))
  end
  local t = kperf.concat(parts)
]]

bench.case("Keys of a Table", function()
  compare(1e5, function()
    return {}
  end, {
    { "group", KEYS .. 'found = #t:group("key", { total = "sum(period)", slow = "p99(period)" })' },
    { "top", KEYS .. 'found = #t:top("key", size)' },
    { "join", KEYS .. 'found = #t:join(t:group("key"), "key") / 2' },
    { "diff", KEYS .. 'found = #kperf.diff(t, t:head(size), "key")' },
  })
end)

bench.case("Keys of a BPF aggregation", function()
  local script = [[
    local bpf = require("kperf.bpf")
    local counts = bpf.count({ "moment" }, { max_keys = size })
    bpf.on("tracepoint:syscalls:sys_enter_getppid", function() counts:add(bpf.now()) end)
    found = #counts:collect()]]
  compare(1e5, function(count)
    return { "--", support.workload("getppids"), tostring(count) }
  end, { { "counted", script } })
end)
