-- Each tool and kind of probe, for a user who has CAP_PERFMON and CAP_BPF and nothing else.
local binaries = require("support.binaries")
local support = require("support")

local function capable(arguments)
  support.need("setpriv")
  support.skip_unless(support.is_root, "it takes root to grant capabilities")
  local paranoid = tonumber(support.read("/proc/sys/kernel/perf_event_paranoid"))
  support.skip_unless(paranoid <= 2, "kernel.perf_event_paranoid yields only to CAP_SYS_ADMIN")
  arguments.cwd = support.scratch()
  return support.run(support.prefixed({
    "setpriv",
    "--reuid=65534",
    "--regid=65534",
    "--clear-groups",
    "--inh-caps=-all,+perfmon,+bpf",
    "--ambient-caps=+perfmon,+bpf",
    support.public(support.binary),
  }, arguments))
end

local WRITER = { "--", "dd", "if=/dev/zero", "of=out", "bs=64k", "count=20", "conv=fsync", "status=none" }

local function probe(point)
  local code = ([[
    local bpf = require("kperf.bpf")
    local hits = bpf.count()
    bpf.on(%q, function() hits:add() end)
    print(hits:collect()[1].count)]]):format(point)
  return capable({ "-e", code, unpack(WRITER) })
end

-- The kernel or the machine's setup decides whether these two capabilities are enough.
local function assert_works_or_says(result, remedy)
  assert.matches(result.status == 0 and "%d" or remedy, result.status == 0 and result.stdout or result.stderr)
end

describe("with CAP_PERFMON and CAP_BPF alone", function()
  for _, case in ipairs({
    { "stat", shows = "%d +context%-switches" },
    { "stat", "--per", "thread", shows = "dd +[%d.]+ msec +task%-clock" },
    { "profile", "-e", "page-faults", "-c", "1", "-o", "a.db", shows = "_dl_relocate_object" },
    { "top", "-e", "page-faults", "-c", "1", shows = "ld%-linux" },
    { "annotate", "-e", "page-faults:u", "-c", "1", shows = "percent +count +instruction" },
    { "syscalls", shows = "\nfsync +1 " },
    { "files", shows = "\nwrite +20 " },
    { "faults", shows = "\npage_cache " },
    { "offcpu", shows = "%d+ waits?, " },
    { "block", shows = "%d+ requests?, " },
    { "doctor", shows = "\nok +BPF " },
  }) do
    it(table.concat(case, " ") .. " works", function()
      local result = capable(support.prefixed({ unpack(case) }, case[1] == "doctor" and {} or WRITER))
      assert.matches(case.shows, result.stdout .. result.stderr)
      assert.equal(0, result.status)
    end)
  end

  it("a trigger fires", function()
    local result = capable({ "when", "page-faults > 0", "--limit", "1", "--after", "0s", unpack(WRITER) })
    assert.matches("^hit 1 ", result.stdout)
  end)

  it("raw tracepoints and events can be probed", function()
    assert.is_true(tonumber(probe("rawtp:sys_enter").stdout) > 40)
    assert.is_true(tonumber(probe("event:page-faults:1").stdout) > 20)
  end)

  it("the rest works, or says what it lacks", function()
    assert_works_or_says(probe("tracepoint:syscalls:sys_enter_write"), "cannot .* tracefs")
    assert_works_or_says(probe("uprobe:libc:write"), "CAP_SYS_ADMIN")
    local listed = capable({ "list", "sched:sched_switch" })
    assert.matches(listed.status == 0 and "sched_switch" or "tracefs", listed.stdout .. listed.stderr)
  end)

  it("another user's process is sampled, and named as far as its files can be read", function()
    local directory = binaries.directory({ ["spin.c"] = "void outer(void) { for (;;); }" })
    binaries.shell(directory, "gcc -nostdlib -static -e outer -o spin spin.c")
    local child = support.spawn({ directory .. "/spin" })
    finally(function()
      child:close()
    end)
    support.wait_until(function()
      return support.read(("/proc/%d/comm"):format(child.pid)) == "spin\n"
    end)
    local code = [[
      for rows in kperf.sample({ event = "cpu-clock:u", hz = 5000 }):batches("50ms") do
        if #rows >= 20 then return rows:top("func"):print() end
      end]]
    local result = capable({ "-e", code, "-p", tostring(child.pid) })
    -- Older kernels show a process's mappings only to those who may trace it.
    assert.matches(result.stdout:find("outer") and "" or "CAP_SYS_PTRACE", result.stderr)
    binaries.shell(directory, "chmod 700 spin")
    assert.matches("CAP_SYS_PTRACE", capable({ "-e", code, "-p", tostring(child.pid) }).stderr)
  end)
end)
