local kperf = require("kperf")
local sampling = require("support.sampling")
local support = require("support")

local function launch(...)
  return kperf.launch({ support.workload("phases"), ... })
end

local function watch_faults(target)
  return kperf.count({
    target = target,
    events = { faults = "page-faults", busy = "task-clock" },
    every = "10ms",
  })
end

-- By CPU time, so that it holds on a loaded machine. A row without any says nothing, and so leaves
-- the answer as it was.
local function storming()
  local storms = false
  return function(row)
    storms = row.busy < 1e6 and storms
      or row.busy >= 1e6 and row.faults / row.busy > 2e-5 and row.faults > 150
    return storms
  end
end

local function share_in(rows, func)
  local inside = rows:where(function(row)
    return sampling.names(row):find(" " .. func .. " ", 1, true)
  end)
  return #inside / #rows
end

local function hits_of(options)
  local hits = {}
  options.run = function(hit)
    table.insert(hits, hit)
  end
  kperf.trigger(options):wait()
  return hits
end

describe("a live trigger", function()
  it("gives one hit for one incident, with the function before it and the slow one", function()
    local target = launch("compute:300", "faults:300")
    local record = kperf.sample({ target = target, stack = true, keep = "5s", hz = 4000 })
    local hits = hits_of({
      watch = watch_faults(target),
      when = storming(),
      hold = "30ms",
      cooldown = "1m",
      record = record,
      after = "200ms",
    })
    assert.equal(1, #hits)
    assert.is_true(share_in(hits[1].before, "compute") > 0.9)
    -- The first interval has both phases, and without privilege the storm's kernel time has no samples.
    local later = hits[1].after:where(function(row)
      return row.time > hits[1].time
    end)
    assert.is_true(share_in(later, "fault_storm") > 0.9)
    assert.equal(#hits[1].table, #hits[1].before + #hits[1].after)
    assert.is_true(hits[1].table:tail(1)[1].time <= hits[1].time + 200e6)
  end)

  it("starts a paused source at each hit, and pauses it again", function()
    local target = launch("compute:50", "faults:150", "compute:300", "faults:150", "compute:100")
    local record = kperf.sample({ target = target, stack = true, paused = true, hz = 4000 })
    local hits = hits_of({
      watch = watch_faults(target),
      when = storming(),
      hold = "20ms",
      edge = true,
      record = record,
      after = "80ms",
    })
    assert.equal(2, #hits)
    for _, hit in ipairs(hits) do
      assert.equal(0, #hit.before)
      assert.is_true(#hit.after > 0 and share_in(hit.after, "fault_storm") > 0.9)
    end
    assert.is_true(record:stats().rows < 4000 * 0.4)
  end)

  it("gives no hit and no error for a sleeping target", function()
    local script = [[
      local watch = kperf.count({ metrics = { "major_fault_ratio" }, every = "10ms" })
      local record = kperf.sample({ keep = "1s" })
      local when = kperf.conditions.below("major_fault_ratio", 0.7)
      print(kperf.trigger({ watch = watch, when = when, record = record }):wait(), watch:stats().rows > 5)]]
    local sleeper = support.spawn({ "sleep", "1000" })
    support.wait_until(function()
      return support.read("/proc/" .. sleeper.pid .. "/stat"):find("%(sleep%) S")
    end)
    local result = support.kperf({ "-e", script, "-p", tostring(sleeper.pid), "-d", "200ms" })
    sleeper:close()
    result.stderr = support.beyond_privilege(result.stderr)
    assert.same({ status = 0, stdout = "0\ttrue\n", stderr = "" }, result)
  end)

  it("shares its watch and its paused source with another", function()
    local target = launch("compute:400")
    local watch, record = watch_faults(target), kperf.sample({ target = target, paused = true, hz = 4000 })
    local hits, triggers = {}, {}
    for i, after in ipairs({ "50ms", "200ms" }) do
      local function keep_hit(hit)
        hits[i] = hit
      end
      triggers[i] =
        kperf.trigger({ watch = watch, limit = 1, record = record, after = after, run = keep_hit })
    end
    assert.same({ 1, 1 }, { triggers[1]:wait(), triggers[2]:wait() })
    assert.equal(hits[1].time, hits[2].time)
    assert.equal(#hits[1].table, #hits[2].table:where({ time = { max = hits[1].time + 50e6 } }))
    assert.is_true(#hits[2].table > #hits[1].table)
    target:close()
  end)

  it("watches a counter of the script's own, and fires nothing while `run` waits", function()
    local depth = 0
    kperf.directory():add_counter({
      name = "spec_queue_depth",
      category = "os:memory",
      class = "absolute",
      read = function()
        depth = depth + 1
        return depth
      end,
    })
    local watch =
      kperf.count({ target = kperf.target({ self = true }), events = { "spec_queue_depth" }, every = "5ms" })
    local times = {}
    local function run(hit)
      table.insert(times, hit.time)
      kperf.sleep("60ms")
    end
    kperf
      .trigger({ watch = watch, when = kperf.conditions.above("spec_queue_depth", 3), limit = 2, run = run })
      :wait()
    watch:close()
    assert.is_true(times[2] - times[1] > 60e6)
  end)

  it("keeps a finished script alive, and ends at kperf.stop in `run`", function()
    local script = [[
      local watch = kperf.count({ events = { "task-clock" }, every = "1ms" })
      kperf.trigger({ watch = watch, run = function(hit)
        print(hit.number)
        if hit.number == 3 then kperf.stop() end
      end })]]
    assert.equal("1\n2\n3\n", support.output({ support.binary, "-e", script, "--", "sleep", "1000" }))
  end)

  it("has flat memory and descriptors over 10,000 hits while processes come and go", function()
    local script = [[
      local function used()
        collectgarbage()
        local listing, count = kperf.uv.fs_scandir("/proc/self/fd"), 0
        while kperf.uv.fs_scandir_next(listing) do count = count + 1 end
        return { collectgarbage("count") * 1024, kperf.uv.resident_set_memory(), count }
      end
      local early, named = nil, 0
      kperf.trigger({
        watch = kperf.sample({ name = "faults", event = "page-faults", period = 8 }),
        record = kperf.sample({ stack = true, keep = "20ms" }),
        limit = 10000,
        run = function(hit)
          named = named + (hit.number % 100 == 0 and #hit.table:top("module") or 0)
          early = hit.number == 4000 and used() or early
        end,
      }):wait()
      local late = used()
      print(named, late[1] - early[1], late[2] - early[2], late[3] - early[3])]]
    local output =
      support.output({ support.binary, "-e", script, "--", "sh", "-c", "while :; do env true; done" })
    local named, lua_bytes, resident, descriptors = output:match("(%S+)\t(%S+)\t(%S+)\t(%S+)")
    assert.is_true(tonumber(named) > 0 and tonumber(lua_bytes) < 1e6 and tonumber(descriptors) <= 2, output)
    assert.is_true(os.getenv("KPERF_SANITIZED") ~= nil or tonumber(resident) < 12e6, output)
  end)
end)

describe("a flight recorder", function()
  it("holds only the latest rows, and names them after the process has gone", function()
    local directory = support.scratch()
    assert(kperf.uv.fs_copyfile(support.workload("phases"), directory .. "/gone"))
    local target = kperf.launch({ "sh", "-c", "./gone compute:200; rm gone; sleep 1.8", cwd = directory })
    local long = kperf.sample({ target = target, stack = true, keep = "1m" })
    local short = kperf.sample({ target = target, keep = "100ms" })
    assert.is_true(share_in(long:collect():where({ comm = "gone" }), "compute") > 0.9)
    assert.equal(0, #short:collect():where({ comm = "gone" }))
    assert.is_true(short:stats().rows < 100, "old samples were decoded")
  end)

  it("holds the latest intervals of counters, also without `every`", function()
    local counts =
      kperf.count({ target = launch("sleep:400"), events = { "task-clock" }, keep = "100ms" }):collect()
    local last = counts[#counts]
    assert.is_true(#counts > 1 and counts[1].time + counts[1].dur >= last.time + last.dur - 100e6)
  end)

  it("does not age while it is paused", function()
    local target = launch("compute:60000")
    local source = kperf.sample({ target = target, keep = "200ms" })
    support.wait_until(function()
      return #source:peek() > 10
    end)
    local held = #source:pause():peek()
    kperf.sleep("250ms")
    assert.is_true(held > 0 and held == #source:read())
    target:close()
  end)

  it("warns once when its memory cannot hold the time asked for", function()
    local script =
      'local s = kperf.sample({ stack = true, keep = "10s", memory = "300KiB", hz = 4000 }):collect() print(#s)'
    local result = support.kperf({ "-e", script, "--", support.workload("phases"), "compute:700" })
    assert.matches("memory held only [%d.e-]+ s of the 10 s to keep\n  raise `memory`", result.stderr)
    assert.equal(1, select(2, result.stderr:gsub("held only", "")))
    assert.is_true(tonumber(result.stdout) > 0 and tonumber(result.stdout) < 2000)
  end)
end)
