local counting = require("support.counting")
local kperf = require("kperf")
local support = require("support")

describe("the columns of kperf.count", function()
  it("come in the order asked for, with units", function()
    local rows = counting.run({ "family", 0, 0 }, { events = { "faults", "task-clock" }, per = "cpu" })
    assert.same(
      { "time", "dur", "coverage", "cpu", "core", "socket", "node", "faults", "task-clock" },
      rows:names()
    )
    assert.equal("ns", rows:unit("task-clock"))
  end)

  it("take cores, sockets and nodes from sysfs", function()
    local cpus = counting.cpus()
    support.skip_unless(#cpus > 1, "it takes two CPUs")
    local events, root = require("kperf.native.events"), support.scratch()
    for i, cpu in ipairs(cpus) do
      local directory = ("%s/sys/devices/system/cpu/cpu%d"):format(root, cpu)
      support.output({ "mkdir", "-p", directory .. "/topology", directory .. "/node" .. (i == 1 and 2 or 5) })
      support.write(directory .. "/topology/cluster_id", 10 * i .. "\n")
      support.output({ "mkdir", directory .. "/cpufreq" })
      support.write(directory .. "/cpufreq/scaling_cur_freq", (i == 2 and 3000000 or 1000000) .. "\n")
      support.write(directory .. "/topology/core_id", "7\n")
      support.write(directory .. "/topology/thread_siblings_list", table.concat(cpus, ",") .. "\n")
      support.write(directory .. "/topology/physical_package_id", "3\n")
    end
    events.set_root(root)
    finally(function()
      events.set_root(nil)
    end)
    local function count(per)
      local rows = counting.run(
        { "family", 0, 0, cpus = cpus[2] },
        { events = { calls = "faults" }, per = per }
      )
      return rows:where({ calls = { min = 1 } })
    end
    local cores = count("core")
    assert.same({ 1, 7, 3 }, { #cores, cores[1].core, cores[1].socket })
    assert.equal(3, count("socket")[1].socket)
    assert.equal(5, count("node")[1].node)
    local clusters = count("cluster")
    assert.same({ 1, 20, 3 }, { #clusters, clusters[1].cluster, clusters[1].socket })

    for _, options in ipairs({
      { events = "cpu.frequency" },
      { events = "faults,cpu.frequency", every = "1ms" },
    }) do
      options.per = "cpu"
      local rows = counting.run({ "family", 0, 0 }, options)
      assert.is_true(#rows >= #cpus)
      for row in rows:rows() do
        assert.equal(row.cpu == tonumber(cpus[2]) and 3e9 or 1e9, row["cpu.frequency"])
      end
    end
    local socket = counting.run({ "family", 0, 0 }, { events = "cpu.frequency", per = "socket" })
    assert.same({ "time", "dur", "coverage", "socket", "cpu.frequency" }, socket:names())
    assert.near(1e9 + 2e9 / #cpus, socket[1]["cpu.frequency"], 1)

    events.set_root(support.scratch())
    local major, minor = require("luv").os_uname().release:match("^(%d+)%.(%d+)")
    local cause = major * 1000 + minor < 5016 and "needs Linux 5.16" or "no clusters of cores on this machine"
    support.raises("unsupported", cause, count, "cluster")
  end)

  it("include metrics, which `group` works out anew", function()
    kperf.directory():add_metric({
      name = "spec_faults_per_ms",
      events = { "faults", "task-clock" },
      value = function(counts)
        return counts.faults / counts["task-clock"] * 1e6
      end,
    })
    local rows = counting.run(
      { "family", 2, 3 },
      { events = {}, metrics = "spec_faults_per_ms", per = "thread" }
    )
    assert.equal(rows[1].faults / rows[1]["task-clock"] * 1e6, rows[1].spec_faults_per_ms)
    local process = rows:where({ pid = rows[1].pid })
    assert.equal(3, #process)
    assert.near(
      process:sum("faults") / process:sum("task-clock") * 1e6,
      process:group("pid")[1].spec_faults_per_ms,
      1e-9
    )
  end)

  describe("of a script's counters", function()
    local requests = 500
    lazy_setup(function()
      kperf.directory():add_category("spec:counting")
      kperf.directory():add_counter({
        category = "spec:counting",
        name = "spec_requests",
        read = function()
          return requests
        end,
      })
    end)

    local function open(options)
      return counting.open(kperf.target({ self = true }), options)
    end

    it("hold the change while it ran", function()
      local source = open({ events = { "spec_requests", "task-clock" } })
      requests = requests + 3
      assert.equal(3, source:peek()[1].spec_requests)
      source:pause()
      requests = requests + 100
      source:start()
      requests = requests + 4
      assert.equal(7, source:read()[1].spec_requests)
      requests = requests + 1
      assert.equal(1, source:stop():collect()[1].spec_requests)
    end)

    it("add up over intervals", function()
      local source = open({ events = "spec_requests", every = "1ms" })
      for _ = 1, 10 do
        requests = requests + 2
        kperf.sleep("1ms")
      end
      assert.near(20, source:stop():collect():sum("spec_requests"), 1e-9)
    end)

    it("hold a level as it is", function()
      local resident = support.read("/proc/self/status"):match("VmRSS:%s*(%d+)") * 1024
      assert.near(resident, open({ events = "memory.rss" }):stop():collect()[1]["memory.rss"], resident / 2)
    end)

    it("cannot be split", function()
      support.raises("usage", "cannot be split per cpu", open, { events = "spec_requests", per = "cpu" })
    end)
  end)
end)
