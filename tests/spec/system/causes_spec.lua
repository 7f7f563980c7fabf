-- Each tool finds a cause that was planted for it, live and in its recording.
local kperf = require("kperf")
local support = require("support")

local CAUSES = support.workload("causes")

-- A tool's output, which its recording must give again, and the rows.
local function run(name, ...)
  local path, report = support.scratch() .. "/run.db", support.scratch() .. "/run.html"
  local text = support.output({ support.binary, name, "-o", path, "-o", report, ... })
  assert.equal(text, support.output({ support.binary, name, "-i", path }))
  assert.is_true(#support.read(report) > 1000)
  return text, kperf.open(path):table(name)
end

describe("the tool", function()
  support.skip_rest_unless(support.is_root, "BPF needs root")

  it("execs finds the slow step of a build #guest", function()
    local text, rows = run(
      "execs",
      "--",
      "sh",
      "-c",
      '/bin/true; "$0" spin 150; sh -c "kill -9 \\$\\$"; sh -c "exit 3"; exit 0',
      CAUSES
    )
    -- A file has them in batches, as they ended.
    rows = rows:sort("time")
    local build, step = rows[1], rows:sort("-cpu_time")[1]
    assert.same({ 5, 0, 137, 3 }, { #rows, build.status, rows[4].status, rows[5].status })
    assert.same(
      { CAUSES .. " spin 150", build.pid, "sh", 0 },
      { step.args, step.ppid, step.parent, step.status }
    )
    assert.is_true(step.cpu_time > 100e6 and step.cpu_time <= step.dur and step.dur < build.dur)
    assert.matches(" spin 150\n", text)
  end)

  it("locks finds a mutex that a background thread holds #guest", function()
    local text, rows = run("locks", "--", CAUSES, "lock", "5")
    assert.equal(5, #rows)
    for row in rows:rows() do
      assert.same({ "cache", "cache.lock", "janitor" }, { row.data_symbol, row.data_field, row.holder_comm })
      assert.matches("look_up", table.concat(row.stack:funcs(), " "))
      assert.matches("compact background", table.concat(row.holder_stack:funcs(), " "))
    end
    assert.is_true(rows:sum("dur") > 50e6)
    assert.matches("Holders' stacks\n[^\n]*\n[^\n]*compact < background", text)
  end)

  it("locks names a lock on the heap by its allocation", function()
    local text = run("locks", "--heap", "--", CAUSES, "heap", "2")
    assert.matches("Allocation sites\n[^\n]*\nmake_cache +8 +2 ", (text:gsub("8 B", "8")))
  end)

  it("locks finds the kernel's lock of an address space", function()
    support.skip_unless(#kperf.uv.cpu_info() > 1, "contention needs two CPUs")
    local _, rows = run("locks", "--kernel", "--", CAUSES, "map", "300")
    local waits = rows:where({ type = "rwsem:write" })
    assert.is_true(#waits:where({ stack = { match = "down_write" } }) > 0)
  end)

  it("execs has what still runs at the end", function()
    local _, rows = run("execs", "-d", "300ms", "--", "sleep", "60")
    assert.same({ 1, true, "sleep 60" }, { #rows, rows[1].unfinished, rows[1].args })
    assert.is_nil(rows[1].status)
  end)

  it("tcp names Nagle's algorithm against a delayed ACK, and only where it is on", function()
    local text, rows = run("tcp", "--", CAUSES, "nagle", "6")
    local client, server =
      rows:where({ type = "connection", role = "client" })[1],
      rows:where({ type = "connection", role = "server" })[1]
    assert.same(
      { 180, 42, "127.0.0.1", server.local_port, 0 },
      { client.sent, client.received, client.peer_ip, client.peer_port, client.retransmits }
    )
    assert.same({ 42, 180, "server" }, { server.sent, server.received, server.comm })
    assert.is_true(client.connect > 0 and client.connect < client.dur and client.rtt > 0)
    local stalls = rows:where({ cause = "Nagle and delayed ACK" })
    assert.is_true(#stalls >= 4 and #stalls <= 6 and stalls:sum("dur") > #stalls * 20e6)
    assert.matches("TCP_NODELAY", text)
    assert.not_matches("Nagle", (run("tcp", "--", CAUSES, "nodelay", "6")))
  end)

  it("sched finds a noisy neighbour #guest", function()
    support.need("taskset")
    local cpu = support.read("/proc/self/status"):match("Cpus_allowed_list:%s*(%d+)")
    local neighbour = kperf.launch({ "taskset", "-c", cpu, CAUSES, "spin", "60000" }):start()
    finally(function()
      neighbour:close()
    end)
    local text, rows = run("sched", "--", "taskset", "-c", cpu, CAUSES, "spin", "100")
    local behind = rows:where({ ran_pid = neighbour.pid, cause = "preempted", cpu = tonumber(cpu) })
    assert.is_true(behind:sum("dur") > 20e6)
    assert.matches("Who ran instead\n.*" .. neighbour.pid .. "  causes", text)
  end)

  it("sched tells a cgroup's quota from a neighbour #guest", function()
    support.need_guest("making cgroups")
    local cgroup = "/sys/fs/cgroup/limited"
    support.write("/sys/fs/cgroup/cgroup.subtree_control", "+cpu")
    assert(kperf.uv.fs_mkdir(cgroup, tonumber("755", 8)))
    finally(function()
      kperf.uv.fs_rmdir(cgroup)
      support.write("/sys/fs/cgroup/cgroup.subtree_control", "-cpu")
    end)
    support.write(cgroup .. "/cpu.max", "10000 100000")
    local _, rows =
      run("sched", "--", "sh", "-c", 'echo 0 > "$0/cgroup.procs"; exec "$1" spin 50', cgroup, CAUSES)
    local throttled = rows:where({ cause = "throttled" })
    assert.is_true(throttled:sum("dur") > 200e6 and throttled:sum("dur") > 0.8 * rows:sum("dur"))
    assert.is_nil(throttled[1].ran_comm)
  end)

  it("has a source that a trigger can watch and record", function()
    local target = kperf.launch({ CAUSES, "nagle", "6" })
    local causes, history = {}, require("kperf.trace.sched").open({ target = target, keep = "5s" })
    kperf
      .trigger({
        watch = require("kperf.trace.tcp").open({ target = target }),
        when = function(row)
          return row.cause == "Nagle and delayed ACK"
        end,
        record = { sched = history },
        after = "10ms",
        limit = 1,
        run = function(hit)
          causes = hit.before.sched:group("cause"):where({ cause = "wakeup" })
        end,
      })
      :wait()
    target:wait()
    assert.equal(1, #causes)
  end)
end)
