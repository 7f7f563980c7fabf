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
    return kperf.sample({ target = target, event = "page-faults", period = 50 })
  end
  local function counts(target, backend)
    return kperf.count({ target = target, events = "faults", backend = backend })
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
  -- The command takes a few faults on CPU 0, before it moves.
  local function run(when)
    local process = kperf.launch({ arg[2], 3000, cpus = 1 })
    process:wait()
    for name, source in pairs(sources) do
      local rows = source:read()
      local seen
      if rows:has("faults") then
        seen = rows:sum("faults") >= 3000
      else
        seen = #rows:where({ pid = process.pid, cpu = rows:has("cpu") and 1 or nil }) > 0
      end
      if seen then print(name, when) end
    end
  end
  run("before")
  switch("0")
  for _, source in pairs(sources) do source:peek() end
  sources.opened_meanwhile = samples(all)
  switch("1")
  sources.opened_later = samples(all)
  for _, source in pairs(sources) do source:read() end
  run("after")]]

describe("a CPU that goes and comes back #guest #smp", function()
  it("is warned of, and followed again by the sources whose events the kernel keeps", function()
    support.need_guest("CPU hotplug")
    finally(function()
      support.write(SWITCH, "1")
    end)
    local result = support.kperf({ "-e", SCRIPT, SWITCH, support.workload("touch_pages") })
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
