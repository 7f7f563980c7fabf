-- Runs each entry of the table of bpftrace's tools on a program whose doings are known.
local support = require("support")

local DIRECTORY = support.root .. "/scripts/examples/recipes/"

local function shell(script)
  return { "sh", "-c", script }
end

local function python(script)
  return { "python3", "-c", "import socket\n" .. script }
end

local WRITE = shell('f=$(mktemp -p /var/tmp); dd if=/dev/zero of="$f" bs=64k count=4 oflag=direct; rm "$f"')
local CAT = { "cat", "/dev/null" }
local SPIN = shell("timeout 0.2 md5sum /dev/zero & timeout 0.2 md5sum /dev/zero; wait")
local CONNECT = python([[
server = socket.create_server(("127.0.0.1", 0), backlog=7)
clients = [socket.create_connection(server.getsockname()) for _ in range(3)]
clients[0].send(b"12345")
server.accept()]])
local OVERFLOW = python([[
full = socket.socket(type=socket.SOCK_DGRAM)
full.bind(("127.0.0.1", 0))
full.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
for _ in range(50): full.sendto(bytes(1000), full.getsockname())]])
local FIRST_CPU = support.read("/proc/self/status"):match("Cpus_allowed_list:%s*(%d+)")

-- A program, and what the recipe must print of it.
local TRIALS = {
  bashreadline = { shell("echo ': typed' | HISTFILE= bash --norc -i"), "%d+\t: typed\n" },
  biolatency = { WRITE, "data_write.*Durations", needs_disk = true },
  biosnoop = { WRITE, "dd [^\n]*data_write", needs_disk = true },
  biostacks = { WRITE, "By stack\n.*write <", needs_disk = true },
  bitesize = { WRITE, "dd\n.*64 KiB +128 KiB +4 ", needs_disk = true },
  capable = {
    { "chroot", "/", "true" },
    "chroot +18 +true +1\n",
    point = "tracepoint:capability:cap_capable",
  },
  cpuwalk = { { "taskset", "-c", FIRST_CPU, unpack(SPIN) }, "md5sum +" .. FIRST_CPU .. " " },
  execsnoop = { shell("cat /dev/null; :"), "cat /dev/null\n" },
  gethostlatency = { python('socket.getaddrinfo("127.0.0.1", 80)'), " 0 +127%.0%.0%.1\n" },
  killsnoop = { shell("sleep 9 & kill -TERM $!; wait"), "sh +%d+ +15 +0\n" },
  naptime = { { "sleep", "0.02" }, "sleep +1 +20.0 ms" },
  opensnoop = { CAT, "cat [^\n]*/dev/null" },
  pidpersec = { shell("/bin/true; /bin/true; :"), "sh +process +[12]\n" },
  runqlat = { { "taskset", "-c", FIRST_CPU, unpack(SPIN) }, "preempted" },
  -- The median is the one that waits, and whatever else the machine has queued there.
  runqlen = {
    { "taskset", "-c", FIRST_CPU, unpack(SPIN) },
    "p99\n +" .. FIRST_CPU .. (" +[%d.]+"):rep(5) .. " +[1-9]",
  },
  setuids = { { "setpriv", "--reuid", "1234", "true" }, "setresuid [^\n]* 1234, 1234, 1234\n" },
  statsnoop = { { "stat", "/dev/null" }, 'stat[^\n]*"/dev/null"' },
  swapin = { CAT, "^0 faults" },
  syncsnoop = { shell("touch file; sync file"), "sync [^\n]*/file" },
  syscount = { CAT, "\nopenat +%d+ " },
  tcpaccept = { CONNECT, "accept4 [^\n]* 127%.0%.0%.1:%d+" },
  tcpconnect = { CONNECT, "connect [^\n]* 127%.0%.0%.1:%d+" },
  tcpdrop = { OVERFLOW, "\n +4%d +%d+ +[%w_]*udp" },
  tcplife = { CONNECT, "client.*127%.0%.0%.1" },
  tcpretrans = { CONNECT, "retransmits.*127%.0%.0%.1" },
  tcpsynbl = { CONNECT, "\n *%d+ +7 +1 +3 " },
  threadsnoop = { { support.workload("requests"), "plain", "1" }, "hold_lock" },
  vfscount = { CAT, "\nopen " },
  vfsstat = { CAT, "\nopen " },
  xfsdist = { CAT, "Durations.*/dev/null" },
}

describe("the recipe for bpftrace's", function()
  local manual, count = support.read(support.root .. "/docs/recipes.md"), 0
  for tool, recipe in manual:match("### Its bundled tools(.-)\n## "):gmatch("\n| (%l+) | [^|]+ | `([^`]+)`") do
    count = count + 1
    it(tool .. " works", function()
      local trial = TRIALS[tool]
      support.skip_unless(support.is_root, "not run as root")
      if trial[1][1] == "python3" then
        support.need("python3")
      end
      if trial.point then
        local listed = support.run({ support.binary, "list", trial.point })
        support.skip_unless(listed.stdout:find(trial.point, 1, true), "this kernel lacks " .. trial.point)
      elseif trial.needs_disk then
        local device = support.output({ "findmnt", "-no", "SOURCE", "-T", "/var/tmp" })
        support.skip_unless(device:find("^/dev/"), "/var/tmp is not on a block device")
      end
      if recipe:find("%.lua$") then
        assert.is_true(select(2, support.read(DIRECTORY .. recipe):gsub("\n", "")) < 20)
      end
      local line = '"$0" ' .. (recipe:find("%.lua$") and '"$DIRECTORY"' or "") .. recipe .. ' -- "$@"'
      local command = support.prefixed({ "sh", "-c", line, support.binary }, trial[1])
      command.cwd, command.env = support.scratch(), { DIRECTORY = DIRECTORY }
      assert.matches(trial[2], support.output(command))
    end)
  end

  it("tools has a trial each", function()
    assert.equal(#require("kperf.check").sorted_keys(TRIALS), count)
  end)
end)
