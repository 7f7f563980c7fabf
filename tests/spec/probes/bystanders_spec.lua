local binaries = require("support.binaries")
local bpf = require("kperf.bpf")
local kperf = require("kperf")
local probing = require("support.probing")
local support = require("support")

describe("a point that fires in interrupts", function()
  it("is refused for a target, until the script says whose firings it wants", function()
    local on = probing.launch("calls", 1)
    for _, point in ipairs({
      "tracepoint:block:block_rq_complete",
      "rawtp:softirq_entry",
      "rawtp:sched_wakeup",
    }) do
      support.raises("usage", "any_task", bpf.on, point, function() end, on)
    end
    local span = { from = "rawtp:block_rq_issue", to = "rawtp:block_rq_complete", target = on.target }
    support.raises("unsupported", "any_task", kperf.trace.spans, span)
    on.any_task = false
    assert.same({ "rawtp:softirq_entry" }, bpf.on("rawtp:softirq_entry", function() end, on).points)
  end)

  it("is warned of when it is counted for a command", function()
    probing.need_bpf()
    local function warnings(event)
      return support.kperf({ "stat", "-e", event, "--", "true" }).stderr
    end
    assert.matches("fires in interrupts", warnings("block:block_rq_complete"))
    assert.equal("", warnings("block:block_rq_issue"))
  end)

  it("is found out at run time if it is not well known #guest", function()
    probing.need_bpf()
    local function warnings(point, any_task)
      local code = 'require("kperf.bpf").on(%q, function() end, { any_task = %s }) kperf.wait()'
      -- No point is known to it, and a sampler keeps a timer going.
      code = 'require("kperf.internal.source.interrupts").fires_in_any_task = function() end '
        .. 'kperf.sample({ event = "cpu-clock" }) '
        .. code:format(point, any_task)
      return support.kperf({ "-e", code, "--", support.workload("jit"), "none", "busy" }).stderr
    end
    assert.matches(
      " (%d+) of %1 firings were in interrupts.*any_task",
      warnings("rawtp:hrtimer_expire_entry", nil)
    )
    assert.not_matches("in interrupts", warnings("rawtp:hrtimer_expire_entry", false))
    assert.not_matches("in interrupts", warnings("rawtp:sched_switch", nil))
  end)
end)

describe("a uprobe that follows children", function()
  support.skip_rest_unless(support.is_root, "BPF needs root")
  local program, calls

  -- Other specs probe the workload itself.
  before_each(function()
    program, calls = support.scratch() .. "/probed", bpf.count()
    assert(kperf.uv.fs_copyfile(probing.PROBED, program))
  end)

  local function count_squares(target)
    return bpf.on(("uprobe:%s:square"):format(program), function()
      calls:add()
    end, { target = target })
  end

  it("is in them, and in no other process #guest", function()
    probing.need_inherited_uprobes()
    local untouched, seen = support.output({ program, "look", "0" }), support.scratch() .. "/seen"
    local job = kperf.launch({ "sh", "-c", '"$0" look 0; "$0" family 5; sleep 600', program, stdout = seen })
    finally(function()
      job:close()
    end)
    count_squares(job)
    support.wait_until(function()
      return calls:peek():sum("count") == 15
    end, "the calls of a child, its thread and its child")
    assert.not_equal(untouched, support.read(seen))
    assert.equal(untouched, support.output({ program, "look", "0" }))
  end)

  it("stays in each when its siblings exit #guest", function()
    count_squares(kperf.launch({ program, "brood", "20" }))
    assert.equal(8 * 20, calls:collect():sum("count"))
  end)

  it("reaches the later children of a running process", function()
    local gate = support.scratch() .. "/gate"
    local line = 'echo ready; until [ -e "$1" ]; do sleep 0.01; done; "$0" family 7; exit 0'
    local shell = support.spawn({ "sh", "-c", line, program, gate })
    shell:expect("ready")
    count_squares(kperf.target({ pid = shell.pid }))
    support.write(gate, "")
    assert.equal(21, calls:collect():sum("count"))
    shell:finish()
  end)

  it("reaches a program whose exec drops what it inherited", function()
    probing.need_inherited_uprobes()
    support.need("setpriv")
    local script = [[
      local kperf = require("kperf")
      local calls = kperf.bpf.count()
      kperf.bpf.on("uprobe:" .. arg[1] .. ":square", function() calls:add() end)
      repeat kperf.sleep("10ms") until calls:peek():sum("count") > 0]]
    local line = 'setpriv --ruid 65534 sh -pc \'while "$0" family 1; do :; done\' "$0"; exit 0'
    local path = support.write(support.scratch() .. "/script.lua", script)
    assert.matches("set%-user%-ID", support.kperf({ path, program, "--", "sh", "-c", line, program }).stderr)
  end)

  it("leaves no definition in tracefs, even after kill -9", function()
    probing.need_inherited_uprobes()
    support.need("unshare")
    local script = ('kperf.bpf.on("uprobe:%s:square", function() end) print("set") io.flush() kperf.wait()'):format(
      program
    )
    local read = 'mount -t tracefs none "$0" && cat "$0/uprobe_events"'
    for _, signal in ipairs({ "INT", "KILL" }) do
      local sleeper = support.spawn({ "sleep", "600" })
      local host = support.spawn({ support.binary, "-e", script, "-p", sleeper.pid })
      local function is_defined()
        return support
          .output({ "unshare", "-m", "sh", "-c", read, support.scratch() })
          :find(("/p%d_"):format(host.pid)) ~= nil
      end
      host:expect("set")
      assert.is_true(is_defined())
      host:kill(signal)
      support.wait_until(function()
        return not is_defined()
      end, "the definition to go")
      host:close()
      sleeper:close()
    end
  end)
end)

local ORPHANED = [[
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
static pthread_t first;
__attribute__((noipa)) void tick(void) { usleep(1000); }
static void *work(void *unused) {
  pthread_join(first, 0);
  puts("alone"), fflush(stdout);
  for (;;) tick();
}
int main(void) {
  pthread_t thread;
  first = pthread_self();
  pthread_create(&thread, 0, work, 0);
  pthread_exit(0);
}
]]

local function build_orphaned()
  probing.need_bpf()
  support.need("gcc")
  local directory = binaries.directory({ ["orphaned.c"] = ORPHANED })
  binaries.shell(directory, "gcc -O1 -pthread orphaned.c -o orphaned")
  return directory .. "/orphaned"
end

describe("a pid means its program", function()
  it("while it is held before its exec", function()
    local job, calls = probing.launch("calls", 12).target, bpf.count()
    support.raises("usage", "not started", kperf.symbols, { pid = job.pid })
    bpf.on("uprobe::square", function()
      calls:add()
    end, { target = kperf.target({ pid = job.pid, children = false }) })
    assert.equal(12, calls:collect():sum("count"))
  end)

  it("after its first thread has exited", function()
    local job = kperf.launch({ build_orphaned(), stdout = false })
    repeat
      kperf.sleep("10ms")
    until support.read(("/proc/%d/stat"):format(job.pid)):find("%) Z")
    assert.is_not_nil(kperf.symbols({ pid = job.pid }):address("tick"))
    local calls = bpf.count()
    bpf.on("uprobe::tick", function()
      calls:add()
    end, { target = kperf.target({ pid = job.pid, children = false }) })
    assert.is_true(calls:collect("300ms"):sum("count") > 0)
    job:close()
  end)

  it("when its first thread exits under a uprobe", function()
    local job, calls = kperf.launch({ build_orphaned(), stdout = false }), bpf.count()
    finally(function()
      job:close()
    end)
    bpf.on("uprobe::tick", function()
      calls:add()
    end, { target = kperf.target({ pid = job.pid, children = false }) })
    support.wait_until(function()
      return calls:peek():sum("count") > 50
    end, "calls of the remaining thread")
  end)
end)
