-- A CPU that goes offline and comes back while sources run.
local support = require("support")

local SWITCH = "/sys/devices/system/cpu/cpu1/online"

-- A command runs on CPU 1 before that goes, and again once it is back. Prints for each source the
-- runs of which it has anything.
local SCRIPT = [[
  local bpf = require("kperf.bpf")
  local own, all = kperf.target({ self = true }), kperf.target({ all = true })
  local function switch(state)
    local file = assert(io.open(arg[1], "w"))
    assert(file:write(state))
    assert(file:close())
  end
  local function samples(target)
    return kperf.sample({ target = target, event = "page-faults", period = 1 })
  end
  local function counts(target, backend)
    return kperf.count({ target = target, events = "faults", per = "process", backend = backend })
  end
  local function probe(point)
    local hits = bpf.count({ "pid" }, { target = own, max_keys = 64 })
    bpf.on(point, function() if bpf.cpu() == 1 then hits:add(bpf.pid()) end end, { target = own })
    return hits
  end
  local sources = {
    own_samples = samples(own),
    all_samples = samples(all),
    perf_counts = counts(own, "perf"),
    bpf_counts = counts(own, "bpf"),
    tracepoint = probe("rawtp:sys_enter"),
    profile = probe("profile:1000"),
  }
  local function run()
    local process = kperf.launch({ arg[2], cpus = 1 })
    process:wait()
    return process.pid
  end
  local runs = { before = run() }
  switch("0")
  for _, source in pairs(sources) do source:peek() end
  sources.opened_meanwhile = samples(all)
  switch("1")
  sources.opened_later = samples(all)
  runs.after = run()
  for name, source in pairs(sources) do
    local rows = source:collect("0s")
    rows = rows:has("faults") and rows:where({ faults = { min = 16 } }) or rows
    for when, pid in pairs(runs) do
      if #rows:where({ pid = pid }) > 0 then print(name, when) end
    end
  end]]

describe("a CPU that goes and comes back #guest #smp", function()
  it("is warned of, and followed again by the sources whose events the kernel keeps", function()
    support.need_guest("CPU hotplug")
    finally(function()
      support.write(SWITCH, "1")
    end)
    local result = support.kperf({ "-e", SCRIPT, SWITCH, support.workload("brief_life") })
    assert.equal(0, result.status, result.stderr)
    local seen = { before = {}, after = {} }
    for name, when in result.stdout:gmatch("(%S+)\t(%S+)") do
      table.insert(seen[when], name)
      table.sort(seen[when])
    end
    assert.same({
      before = { "all_samples", "bpf_counts", "own_samples", "perf_counts", "profile", "tracepoint" },
      after = { "opened_later", "own_samples", "perf_counts", "tracepoint" },
    }, seen)
    assert.equal(1, select(2, result.stderr:gsub("CPU 1 came online meanwhile", "")), result.stderr)
  end)
end)
