local counting = require("support.counting")
local kperf = require("kperf")
local support = require("support")

for _, backend in ipairs({ "perf", "bpf" }) do
  describe("the " .. backend .. " backend", function()
    local cpu, kept, neighbour = counting.cpus()[1], nil, nil
    local in_guest_too = backend == "bpf" and " #guest" or ""
    local children = support.in_guest and 12 or 200

    lazy_setup(function()
      kept = counting.keep_tracepoint()
    end)
    lazy_teardown(function()
      return kept and kept:close()
    end)
    after_each(function()
      neighbour = neighbour and neighbour:close()
    end)

    local function need_exit_reports()
      support.skip_unless(
        backend == "bpf" or counting.kernel_reports_exits(),
        "this kernel may not report exits"
      )
    end

    local function start_neighbour()
      counting.need_root()
      neighbour = counting.spawn({ "forever", cpus = cpu })
    end

    it("counts each thread's calls beside a neighbour that makes the same" .. in_guest_too, function()
      need_exit_reports()
      start_neighbour()
      local rows, claims, _, source = counting.run(
        { "family", 8, children, cpus = cpu },
        { backend = backend, per = "thread" }
      )
      assert.equal(8 + children + 1, #claims)
      assert.equal(#claims, #rows)
      assert.same(counting.claimed(claims, "tid"), counting.sums(rows, "tid"))
      assert.same(counting.claimed(claims, "name"), counting.sums(rows, "comm"))
      assert.same(counting.claimed(claims, "pid"), counting.sums(rows, "pid"))
      assert.equal(backend, source:stats().backend)
      assert.equal(0, source:stats().lost)
    end)

    it("keeps each thread's total when read every millisecond", function()
      need_exit_reports()
      start_neighbour()
      local rows, claims = counting.run(
        { "family", 8, children },
        { backend = backend, per = "thread", every = "1ms" }
      )
      assert.same(counting.claimed(claims, "tid"), counting.sums(rows, "tid"))
      assert.is_true(#rows:group("time") > 3)
      assert.equal(0, #rows:where({ calls = { max = -1 } }))
    end)

    it("keeps the first thread's count and the total, by thread or process, on any kernel #guest", function()
      start_neighbour()
      local has_processes = backend == "bpf" or require("support.kernel").is_at_least("5.13")
      for per, key in pairs({ thread = "tid", process = has_processes and "pid" or nil }) do
        local rows, claims, total = counting.run(
          { "family", 3, 5 },
          { backend = backend, per = per, every = "1ms" }
        )
        local first = claims[#claims].pid
        assert.equal(total, rows:sum("calls"))
        assert.equal(counting.claimed(claims, key)[first], counting.sums(rows, key)[first])
        assert.equal(counting.sums(rows, key).none ~= nil, rows:stats().merged > 0)
      end
    end)

    it("keeps the total of all when read every millisecond", function()
      start_neighbour()
      local rows, _, total = counting.run({ "family", 8, children }, { backend = backend, every = "1ms" })
      assert.equal(total, rows:sum("calls"))
      assert.is_true(#rows > 3)
      for i = 2, #rows do
        assert.equal(rows[i - 1].time + rows[i - 1].dur, rows[i].time)
      end
    end)

    it("splits by process, under each one's own name", function()
      need_exit_reports()
      counting.need_root()
      local rows, claims = counting.run({ "family", 3, 5 }, { backend = backend, per = "process" })
      assert.equal(6, #rows)
      assert.same(counting.claimed(claims, "pid"), counting.sums(rows, "pid"))
      assert.same({ main = 777 + 6300, child = 60 }, counting.sums(rows, "comm"))
    end)

    it("keeps a process's total while its threads take turns", function()
      need_exit_reports()
      counting.need_root()
      for _ = 1, 40 do
        local rows, _, total = counting.run({ "family", 3, 5 }, { backend = backend, per = "process" })
        assert.equal(total, rows:sum("calls"))
      end
    end)

    it("splits by thread and CPU at once", function()
      need_exit_reports()
      counting.need_root()
      local last = table.remove(counting.cpus())
      local rows, claims, total = counting.run(
        { "family", 3, 5, cpus = last },
        { backend = backend, per = { "thread", "cpu" } }
      )
      assert.same(counting.claimed(claims, "tid"), counting.sums(rows, "tid"))
      assert.same({ [last] = total }, counting.sums(rows, "cpu"))
    end)

    -- Counts a program whose threads are there already.
    local function attach(target_of, options)
      counting.need_root()
      local gate = support.scratch() .. "/gate"
      local child = counting.spawn({ "family", 4, 6, gate })
      options.backend = backend
      local source = counting.open(kperf.target(target_of(child.pid)), options)
      support.write(gate, "")
      local claims = counting.claims(child:finish().stdout)
      return source:collect(), claims, child.pid
    end

    it("attaches to present threads and follows later children" .. in_guest_too, function()
      need_exit_reports()
      local rows, claims = attach(function(pid)
        return { pid = pid }
      end, { per = "thread" })
      assert.equal(11, #claims)
      assert.same(counting.claimed(claims, "tid"), counting.sums(rows, "tid"))
    end)

    it("leaves children out when told to", function()
      local rows, claims, pid = attach(function(pid)
        return { pid = pid, children = false }
      end, {})
      assert.equal(counting.claimed(claims, "pid")[pid], rows:sum("calls"))
    end)

    it("counts single threads alone", function()
      local rows = attach(function(pid)
        return { tid = pid }
      end, { per = "thread" })
      assert.same({ main = 777 }, counting.sums(rows, "comm"))
    end)

    it("counts no thread twice that starts while it attaches", function()
      counting.need_root()
      local child = counting.spawn({ "churn" })
      local source = counting.open(kperf.target({ pid = child.pid }), { backend = backend })
      child:kill("USR1")
      assert.equal(1000, source:collect():sum("calls"))
    end)

    it("reports a later thread that outlives the source", function()
      need_exit_reports()
      counting.need_root()
      local output = support.write(support.scratch() .. "/stdout", "")
      local script = ("(%s family 0 0; exec %s idle 1); :"):format(counting.program, counting.program)
      local process = kperf.launch({ "sh", "-c", script, stdout = output })
      local options = { backend = backend, per = "thread", events = { calls = "syscalls:sys_enter_execve" } }
      local source = counting.open(process, options)
      support.wait_until(function()
        local shell =
          support.read(("/proc/%d/task/%d/children"):format(process.pid, process.pid)):match("%d+")
        return support.read(output):find("main.*ready")
          and support.read("/proc/" .. shell .. "/stat"):find("%) S ")
      end)
      local rows = source:stop():collect()
      process:close()
      assert.same({ calls = 1, main = 1 }, counting.sums(rows, "comm"))
    end)

    for _, per in ipairs({ "thread", "process" }) do
      it("gives rows to a later " .. per .. " while it runs, and counts none of it twice #guest", function()
        local has_processes = backend == "bpf" or require("support.kernel").is_at_least("5.13")
        support.skip_unless(per == "thread" or has_processes, "counting by process needs Linux 5.13")
        counting.need_root()
        local process = kperf.launch({ "sh", "-c", counting.program .. " forever; :", stdout = false })
        local whole = counting.open(process, { backend = "perf" })
        local source = counting.open(process, { backend = backend, per = per })
        local batches = {}
        local child = support.wait_until(function()
          table.insert(batches, source:read())
          local busy =
            kperf.concat(batches):where({ pid = { min = 1, except = process.pid }, calls = { min = 1 } })
          return #busy >= 3 and busy[1].pid
        end, "rows of the child")
        kperf.uv.kill(child, "sigterm")
        table.insert(batches, source:collect())
        assert.equal(whole:collect():sum("calls"), kperf.concat(batches):sum("calls"))
      end)
    end

    it("counts only on the CPUs that the target names", function()
      counting.need_root()
      local cpus = counting.cpus()
      support.skip_unless(#cpus > 1, "it takes two CPUs")
      local program = counting.stepper(cpus[1])
      local here = counting.open(kperf.target({ pid = program.pid, cpus = cpus[1] }), { backend = backend })
      local there = counting.open(kperf.target({ pid = program.pid, cpus = cpus[2] }), { backend = backend })
      program.step(123)
      program.close()
      assert.equal(123, here:collect()[1].calls)
      assert.equal(0, there:collect()[1].calls)
    end)

    it("counts a thread that never leaves its CPU", function()
      start_neighbour()
      local source = counting.open(kperf.target({ pid = neighbour.pid }), { backend = backend })
      local before = 0
      for _ = 1, 3 do
        before = support.wait_until(function()
          local calls = source:peek()[1].calls
          return calls > before and calls
        end)
      end
      assert.is_true(source:stop():collect()[1].calls >= before)
    end)

    it("counts the context switches that the kernel charges to the thread", function()
      counting.need_root()
      local program = counting.stepper()
      local function switches()
        return support.wait_until(function()
          local status = support.read("/proc/" .. program.pid .. "/status")
          local asleep = support.read("/proc/" .. program.pid .. "/syscall"):find("^%d")
          local voluntary, forced = status:match("ctxt_switches:%s*(%d+).-(%d+)")
          return asleep
            and status == support.read("/proc/" .. program.pid .. "/status")
            and voluntary + forced
        end)
      end
      local before = switches()
      local source = counting.open(kperf.target({ pid = program.pid }), { backend = backend, events = "cs" })
      for _ = 1, 5 do
        program.step(1)
      end
      assert.equal(switches() - before, source:read()[1].cs)
      program.close()
    end)

    it("takes groups and modifiers", function()
      counting.need_root()
      local events = { { "task-clock", counting.CALL }, "faults", "faults:u", "faults:k" }
      local rows, _, total = counting.run({ "family", 2, 3 }, { backend = backend, events = events })
      local row = rows[1]
      assert.equal(total, row[counting.CALL])
      assert.equal(row.faults, row["faults:u"] + row["faults:k"])
      assert.is_true(row["faults:u"] > row["faults:k"] and row["task-clock"] > 0)
      assert.equal(1, row.coverage)
    end)
  end)
end
