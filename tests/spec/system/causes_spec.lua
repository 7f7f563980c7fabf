-- Each tool finds a cause that was planted for it, live and in its recording.
local binaries = require("support.binaries")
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

-- Each holds each of its locks until another thread has long been waiting for it.
local CPP = [[
#include <mutex>
#include <shared_mutex>
#include <thread>
#include <atomic>
#include <fstream>
#include <unistd.h>
#include <sys/syscall.h>
pthread_mutex_t bare;
pthread_rwlock_t table;
std::mutex plain;
std::shared_mutex shared;
namespace shop { struct Store { long hits; std::mutex guard; } store; }
template <class Take, class Drop> void hold(Take take, Drop drop) {
  std::atomic<long> tid{0};
  take();
  std::thread waiter([&] { tid = syscall(SYS_gettid); take(); drop(); });
  for (long call = -1; call != SYS_futex; usleep(5000))
    if (tid) std::ifstream("/proc/self/task/" + std::to_string(tid) + "/syscall") >> call;
  drop();
  waiter.join();
}
#define HOLD(m) hold([] { m.lock(); }, [] { m.unlock(); })
int main() {
  hold([] { pthread_mutex_lock(&bare); }, [] { pthread_mutex_unlock(&bare); });
  hold([] { pthread_rwlock_wrlock(&table); }, [] { pthread_rwlock_unlock(&table); });
  HOLD(plain), HOLD(shared), HOLD(shop::store.guard);
}
]]

local RUST = [[
use std::sync::{Mutex, RwLock};
use std::{fs, thread, time::Duration};
struct Store { hits: u64, items: Mutex<u64> }
static CACHE: Mutex<u64> = Mutex::new(0);
static TABLE: RwLock<u64> = RwLock::new(0);
static STORE: Store = Store { hits: 1, items: Mutex::new(0) };
fn is_asleep(task: fs::DirEntry) -> bool {
  fs::read_to_string(task.path().join("stat")).unwrap_or_default().contains("(waiter) S")
}
fn hold<G: 'static>(take: fn() -> G) {
  let guard = take();
  let waiter = thread::Builder::new().name("waiter".into()).spawn(move || drop(take())).unwrap();
  let mut seen = 0;
  while seen < 3 {
    thread::sleep(Duration::from_millis(5));
    seen += fs::read_dir("/proc/self/task").unwrap().flatten().any(is_asleep) as i32;
  }
  drop(guard);
  waiter.join().unwrap();
}
fn main() {
  hold(|| CACHE.lock());
  hold(|| TABLE.write());
  hold(|| STORE.items.lock());
  println!("{}", STORE.hits);
}
]]

local SPLIT_REPLIES = [[
import socket
listener = socket.create_server(("127.0.0.1", 0))
print("port", listener.getsockname()[1], flush=True)
peer = listener.accept()[0]
while peer.recv(1):
  peer.send(b"head")
  peer.send(b"body")]]

local REQUESTS = [[
import socket, sys
peer = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
for _ in range(12):
  peer.send(b"?")
  peer.recv(8, socket.MSG_WAITALL)]]

-- The names of the locks that a program waits for, in order, and that each has a holder.
local function locks_of(file, source, compile)
  support.need(compile:match("%S+"))
  local directory, names = binaries.directory({ [file] = source }), {}
  binaries.shell(directory, compile)
  local rows = require("kperf.trace.locks")
    .open({ target = kperf.launch({ directory .. "/case", stdout = false }) })
    :collect()
  for row in rows:where({ holder_comm = "case", lock = { match = "." } }):sort("time"):rows() do
    names[#names + 1] = row.lock ~= names[#names] and not row.lock:find("arena") and row.lock or nil
  end
  return names
end

it("locks gives each lock's 99th percentile", function()
  local rows = {}
  for i = 1, 1200 do
    local is_hot = i <= 1000
    local dur = is_hot and (i <= 990 and i * 1e3 or 5e8) or 2e3
    rows[i] =
      { time = i, dur = dur, lock = is_hot and "hot" or nil, addr = is_hot and 8 or 16, type = "futex" }
  end
  local path = support.scratch() .. "/run.db"
  kperf.save(path, { locks = kperf.table(rows) })
  local text = support.output({ support.binary, "locks", "-i", path })
  assert.matches(
    "mean +p99 +longest[^\n]*\nhot [^\n]* 990 us +500 ms [^\n]*\n%- [^\n]* 2.00 us +2.00 us +2.00 us ",
    text
  )
end)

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

  it("execs has the CPU time of commands that are shorter than a tick", function()
    local _, rows = run("execs", "--", "sh", "-c", 'for i in $(seq 40); do "$0" brief 500; done', CAUSES)
    local brief = rows:where({ comm = "causes" })
    assert.equal(40, #brief)
    assert.is_true(#brief:where({ cpu_time = { min = 450e3 } }) >= 30)
    assert.is_true(brief:sum("cpu_time") < 1.1 * brief:sum("dur"))
  end)

  it("execs marks a command line that is too long, and does not warn", function()
    local result = support.kperf({ "execs", "-l", "--", "true", ("x"):rep(2000) })
    assert.equal("", result.stderr)
    assert.matches(" true " .. ("x"):rep(1016) .. "%.%.%.\n", result.stdout)
  end)

  it("locks blames the long hold for a whole queue, not the waiters who wake each other", function()
    local _, rows = run("locks", "--", CAUSES, "queue", "1000")
    rows = rows:where({ lock = "cache.lock", dur = { min = 500e6 } })
    assert.equal(4, #rows)
    for row in rows:rows() do
      assert.equal(row.pid, row.holder_tid)
      assert.matches("hold_up_queue", table.concat(row.holder_stack:funcs(), " "))
    end
  end)

  it("locks finds a mutex that a background thread holds #guest", function()
    local text, rows = run("locks", "--", CAUSES, "lock", "5")
    assert.equal(5, #rows)
    for row in rows:rows() do
      assert.same({ "cache", "cache.lock", "janitor" }, { row.data_symbol, row.lock, row.holder_comm })
      assert.matches("look_up", table.concat(row.stack:funcs(), " "))
      assert.matches("compact background", table.concat(row.holder_stack:funcs(), " "))
    end
    assert.is_true(rows:sum("dur") > 50e6)
    assert.matches("Holders' stacks\n[^\n]*\n[^\n]*compact < background", text)
  end)

  it("locks names those of pthreads and C++ by their variables", function()
    assert.same(
      { "bare", "table", "plain", "shared", "shop::store.guard" },
      locks_of("case.cc", CPP, "g++ -std=c++17 -O1 -g -pthread case.cc -o case")
    )
  end)

  it("locks finds Rust's Mutex and RwLock", function()
    assert.same(
      { "case::CACHE", "case::TABLE", "case::STORE.items" },
      locks_of("case.rs", RUST, "rustc -g case.rs -o case")
    )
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

  it("locks gives only the cause when it cannot start", function()
    assert.not_matches("closed", support.kperf({ "locks", "--by", "nonsense", "--", "true" }).stderr)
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
    assert.equal(0, #rows:where({ cause = { match = "^peer" } }))
    assert.matches("TCP_NODELAY", text)
    assert.not_matches("Nagle", (run("tcp", "--", CAUSES, "nodelay", "6")))
  end)

  it("tcp finds the Nagle stalls of a peer that is not traced", function()
    support.need("python3")
    local server = support.spawn({ "python3", "-c", SPLIT_REPLIES })
    local port = server:expect("port (%d+)\n")
    local text, rows = run("tcp", "--", "python3", "-c", REQUESTS, port)
    local stalls = rows:where({ cause = "peer's Nagle and delayed ACK", dur = { min = 20e6 } })
    assert.is_true(#stalls >= 5 and #stalls <= 12, #stalls)
    assert.matches("TCP_NODELAY", text)
  end)

  it("tcp says why a connection failed", function()
    local text, rows = run("tcp", "--", CAUSES, "refused")
    assert.same({ 1, "ECONNREFUSED" }, { #rows, rows[1].errno, rows[1].connect, rows[1].rtt })
    assert.matches("ECONNREFUSED", text)
  end)

  it("tcp tells a retransmit from a slow reply", function()
    local text, rows = run("tcp", "--", CAUSES, "lossy", "1")
    local stalls = rows:where({ type = "stall" })
    assert.same({ 1, "retransmit" }, { #stalls, stalls[1].cause })
    local client = rows:where({ type = "connection", role = "client" })[1]
    assert.same({ 4, 2, true }, { client.sent, client.received, client.retransmits > 0 })
    assert.matches("Stalls\n[^\n]*\nretransmit ", text)
  end)

  for mode, ip in pairs({ slow = "127.0.0.1", slow6 = "::1" }) do
    it("tcp finds slow replies from " .. ip, function()
      local has_ipv6, addresses = pcall(support.read, "/proc/net/if_inet6")
      support.skip_unless(mode == "slow" or has_ipv6 and addresses:find(" lo\n"), "loopback has no IPv6")
      local _, rows = run("tcp", "--", CAUSES, mode, "3")
      local stalls =
        rows:where({ type = "stall", cause = "slow reply", role = "client", dur = { min = 30e6 } })
      assert.same({ 3, 5 }, { #stalls, #rows:where({ local_ip = ip, peer_ip = ip }) })
    end)
  end

  it("tcp lists its rows, or adds them up by a column", function()
    local path = support.scratch() .. "/run.db"
    local listed = support.output({ support.binary, "tcp", "-l", "-o", path, "--", CAUSES, "slow", "2" })
    assert.same(
      { 2, 2 },
      { select(2, listed:gsub("slow reply", "")), (select(2, listed:gsub("connection", ""))) }
    )
    local summed = support.output({ support.binary, "tcp", "--by", "peer_ip", "-i", path })
    assert.matches("Connections by peer_ip\n[^\n]*\n127.0.0.1 +2 +12 B ", summed)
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

  it("sched shares the blame among neighbours that take turns", function()
    support.need("taskset")
    local cpu = support.read("/proc/self/status"):match("Cpus_allowed_list:%s*(%d+)")
    local neighbours = {}
    for i = 1, 3 do
      neighbours[i] = kperf.launch({ "taskset", "-c", cpu, CAUSES, "spin", "60000" }):start()
    end
    local _, rows = run("sched", "--", "taskset", "-c", cpu, CAUSES, "spin", "400")
    local blame = {}
    for i, neighbour in ipairs(neighbours) do
      blame[i] = rows:where({ ran_pid = neighbour.pid }):sum("dur") or 0
      neighbour:close()
    end
    assert.is_true(math.min(unpack(blame)) > 0.2 * math.max(unpack(blame)), table.concat(blame, " "))
  end)

  it("sched has the waits that end as the host itself leaves the CPU", function()
    support.need("taskset")
    local cpu = support.read("/proc/self/status"):match("Cpus_allowed_list:%s*(%d+)")
    local script = [[
      local waits = require("kperf.trace.sched").open()
      kperf.sleep("10ms")
      local began = os.clock()
      repeat until os.clock() - began > 0.3
      print(#waits:stop():collect():where({ ran_pid = kperf.uv.os_getpid() }) > 0)]]
    local command = { "taskset", "-c", cpu, support.binary, "-e", script, "--", CAUSES, "spin", "60000" }
    assert.equal("true\n", support.output(command))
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

  for name, case in pairs({
    locks = { words = { "lock", "3" }, column = "lock", value = "cache.lock" },
    tcp = { words = { "slow", "3" }, column = "cause", value = "slow reply" },
    sched = { words = { "slow", "3" }, column = "cause", value = "wakeup" },
    execs = { words = { "slow", "1" }, column = "args", value = CAUSES .. " slow 1" },
  }) do
    it(name .. " has rows that a trigger can watch and record, live and in a replay", function()
      local open, path = require("kperf.trace." .. name).open, support.scratch() .. "/run.db"
      local function first_hit(target, watched)
        local found
        kperf
          .trigger({
            watch = watched,
            when = function(row)
              return row[case.column] == case.value
            end,
            record = { rows = open({ target = target, keep = "1m" }) },
            before = "30s",
            after = "30s",
            limit = 1,
            run = function(hit)
              local around = kperf.concat({ hit.before.rows, hit.after.rows })
              found = { hit.row[case.column], #around:where({ [case.column] = case.value }) > 0 }
            end,
          })
          :wait()
        return found
      end
      local target = kperf.launch({ CAUSES, unpack(case.words) })
      local saved = open({ target = target })
      assert.same({ case.value, true }, first_hit(target, open({ target = target })))
      kperf.save(path, { [name] = saved:collect() })
      local recording = kperf.open(path)
      assert.same({ case.value, true }, first_hit(recording, open({ target = recording })))
    end)
  end
end)
