local binaries = require("support.binaries")
local bpf = require("kperf.bpf")
local kperf = require("kperf")
local probing = require("support.probing")
local support = require("support")

local PROBED, firings = probing.PROBED, probing.firings

local function refused(code, text, spelling)
  local on = probing.launch("calls", 0)
  support.raises(code, text, bpf.on, spelling, function() end, on)
  on.target:close()
end

local function count_squares(spelling, target)
  local counts = bpf.count()
  bpf.on(spelling, function()
    counts:add()
  end, { target = target })
  return counts
end

describe("the kernel's points", function()
  it("fire once for each event, and wildcards match several #guest", function()
    assert.same(
      {
        ["tracepoint:syscalls:sys_enter_getpriority"] = 10,
        ["tracepoint:syscalls:sys_exit_getpriority"] = 10,
        ["tracepoint:sched:sched_process_fork"] = 1,
        ["rawtp:sched_process_fork"] = 1,
      },
      firings(
        { "tracepoint:syscalls:sys_*_getpriority", "t:sched:sched_process_fork", "rawtp:sched_process_fo*" },
        { PROBED, "keys", 5, 1 }
      )
    )
    local wide = firings("tracepoint:syscalls:sys_enter_getp*", { PROBED, "keys", 5, 1 })
    assert.equal(10, wide["tracepoint:syscalls:sys_enter_getpriority"])
  end)

  it("have the same fields whether or not a raw tracepoint serves them #guest", function()
    local on, seen = probing.launch("keys", 3, 1), bpf.count({ "what", "value" })
    local number = require("kperf.native.syscalls").getpriority
    bpf.on("tracepoint:raw_syscalls:sys_enter", function(e)
      if e.id == number then
        seen:add("argument", bpf.cast("int", e.args[1]))
      end
    end, on)
    bpf.on("tracepoint:raw_syscalls:sys_exit", function(e)
      if e.id == number then
        seen:add("result", e.ret)
      end
    end, on)
    local rows = seen:collect()
    assert.same({ [-22] = 6 }, probing.by(rows:where({ what = "result" }), "value"))
    assert.equal(6, rows:where({ what = "argument" }):sum("count"))
  end)

  it("leave a tracepoint's hits to counters, inside the target and outside it #guest", function()
    local inside, outside = probing.launch("keys", 5, 1), probing.launch("keys", 5, 1)
    local lasting, seen = { target = kperf.target({ self = true }) }, bpf.count({ "zero" })
    local function uses_the_record(e)
      seen:add(e.args[1] == 0)
    end
    local probes = {
      bpf.on("tracepoint:raw_syscalls:sys_enter", uses_the_record, inside),
      bpf.on("tracepoint:raw_syscalls:sys_enter", uses_the_record, lasting),
    }
    local counters = {}
    for i, on in ipairs({ inside, outside }) do
      counters[i] = kperf.count({ events = { calls = "raw_syscalls:sys_enter" }, target = on.target })
    end
    assert.is_true(counters[1]:collect():sum("calls") > 10 and counters[2]:collect():sum("calls") > 10)
    probes[2]:close()
    seen:close()
  end)

  it("sample by time and by event #guest", function()
    local few = firings("event:page-faults:1", { PROBED, "requests", 1 })["event:page-faults:1"]
    local many = firings("event:page-faults:1", { PROBED, "requests", 101 })["event:page-faults:1"]
    assert.near(1100, many - few, 20)
    assert.is_true(firings("profile:hz:2000", { PROBED, "requests", 1000 })["profile:2000"] > 0)
  end)

  it("include functions, by kprobes or else say why not #guest", function()
    probing.need_bpf()
    if not support.exists("/sys/bus/event_source/devices/kprobe") then
      return refused("unsupported", "built without kprobes", "kprobe:vfs_read")
    end
    local name = support.arch == "aarch64" and "__arm64_sys_getpriority" or "__x64_sys_getpriority"
    assert.same(
      { ["kprobe:" .. name] = 10 },
      firings("kprobe:" .. name:sub(1, -2) .. "*", { PROBED, "keys", 5, 1 })
    )
    assert.same({ 10, -220 }, probing.results("kretprobe:" .. name, { PROBED, "keys", 5, 1 }))
    refused("not_found", 'did you mean "vfs_read"', "kprobe:vfs_raed")
  end)

  it("include functions, by fentry and fexit or else say why not #guest", function()
    local on, written = probing.launch("wait", 0), bpf.stats({ "name" })
    on.target:close()
    on.target = kperf.launch({ "sh", "-c", "printf 12345 >known", cwd = support.scratch() })
    local attached, err = pcall(bpf.on, "fexit:vfs_write", function(e)
      local entry = e.file.f_path.dentry
      if entry then
        written:add(bpf.str(entry.d_name.name), e.ret)
      end
    end, on)
    if not attached then
      assert.is_false(support.in_guest and require("support.kernel").is_at_least("6.4"), tostring(err))
      assert.is_true(err.code == "unsupported" or err.code == "permission", tostring(err))
      assert.matches("tracepoint", err.remedy)
      return on.target:close()
    end
    assert.same({ known = 5 }, probing.by(written:collect(), "name", "sum"))
    local command = { "sh", "-c", "printf 1 >a; printf 2 >b", cwd = support.scratch() }
    assert.equal(2, firings("fentry:vfs_writ*", command)["fentry:vfs_write"])
  end)

  it("are refused with the nearest right spelling", function()
    refused("usage", 'write "tracepoint:sched:sched_switch"', "sched:sched_switch")
    refused("usage", 'did you mean "uprobe"', "uporbe:libc:malloc")
    refused("usage", "write event:NAME:PERIOD", "event:page-faults")
    refused("usage", "write profile:HZ", "profile:0")
    refused("not_found", 'did you mean "sched:sched_switch"', "tracepoint:sched:sched_swich")
    refused("not_found", "no probe point matches", "tracepoint:sched:nothing*")
    refused("not_found", "this kernel has no", "rawtp:nothing")
    refused("not_found", 'did you mean "square"', "uprobe::sqare")
    refused("not_found", 'did you mean "shop:sale"', "usdt::shop:sail")
    refused("not_found", "cannot find the program or library", "uprobe:no-such-library:f")
    refused("format", "neither a program nor a shared library", "uprobe:/etc/passwd:f")
    refused("usage", "no instruction of the function starts there", "uprobe::square+1")
  end)

  it("need privilege #guest", function()
    probing.need_bpf()
    local script = 'require("kperf.bpf").on("rawtp:sys_enter", function() end)'
    local result =
      support.run(support.unprivileged({ support.public(support.binary), "-e", script, "--", "true" }))
    assert.equal(1, result.status)
    assert.matches("run as root", result.stderr)
  end)

  it("are listed with their fields", function()
    probing.need_bpf()
    local listing = support.output({
      support.binary,
      "list",
      "tracepoint:syscalls:sys_*_read",
      "rawtp:sched_wakeup",
      "usdt:" .. PROBED,
      "uprobe:" .. PROBED .. ":allocate_*",
    })
    assert.matches("sys_enter_read\n.-    fd: unsigned int\n    buf: char %*\n.*sys_exit_read\n", listing)
    assert.matches("rawtp:sched_wakeup\n    arg1: struct task_struct %*\n", listing)
    assert.matches("usdt:probed:shop:sale\n    arg1: uint64_t\n    arg2: int32_t\n", listing)
    assert.matches("uprobe:probed:allocate_small\n", listing)
    assert.equal(1, support.kperf({ "list", "rawtp:nothing" }).status)
  end)
end)

describe("a program's points", function()
  it("are found by path, name, pattern and address #guest", function()
    local address = kperf.hex(kperf.symbols(PROBED):address("greet"))
    assert.same(
      {
        ["uprobe:probed:square"] = 7,
        ["uprobe:probed:greet"] = 7,
        ["uprobe:probed:allocate_small"] = 7,
        ["uprobe:probed:allocate_large"] = 7,
      },
      firings(
        { "uprobe:" .. PROBED .. ":square", "uprobe:probed:allocate_*", "uprobe::" .. address },
        { PROBED, "calls", 7 }
      )
    )
  end)

  it("fire in later threads and children, and in no other process", function()
    local on, other = probing.launch("family", 10), kperf.launch({ PROBED, "family", 1000 })
    local counts = count_squares("uprobe::square", on.target)
    other:wait()
    assert.equal(30, counts:collect()[1].count)
  end)

  it("lead to the code that an indirect function picks", function()
    support.skip_unless(support.is_root, "reading mappings needs root")
    local place = require("kperf.internal.bpf.points").resolve("uretprobe:libc:strlen")[1]
    assert.is_false(place.func.is_indirect)
    assert.matches("^__strlen_", kperf.symbols(place.file.path):func(place.func.vaddr))
  end)

  it("are found in a running program that has been deleted", function()
    probing.need_bpf()
    local copy = support.scratch() .. "/gone"
    assert(require("luv").fs_copyfile(PROBED, copy))
    local child = support.spawn({ copy, "wait", 5 })
    child:expect("ready")
    os.remove(copy)
    local alone = kperf.target({ pid = child.pid, children = false })
    local by_name, by_path =
      count_squares("uprobe:gone:square", alone), count_squares("uretprobe:" .. copy .. ":square", alone)
    child:kill("USR1")
    assert.same({ 5, 5 }, { by_name:collect()[1].count, by_path:collect()[1].count })
  end)

  it("are found in a container #guest", function()
    probing.need_bpf()
    support.need("unshare")
    local directory = support.scratch()
    local inside = ("mount -t tmpfs none %s && cp %s %s/app && exec %s/app wait 5"):format(
      directory,
      PROBED,
      directory,
      directory
    )
    local child = support.spawn({ "unshare", "--mount", "sh", "-c", inside })
    child:expect("ready")
    assert.is_false(support.exists(directory .. "/app"))
    local counts = count_squares("uprobe:" .. directory .. "/app:square", kperf.target({ pid = child.pid }))
    child:kill("USR1")
    assert.equal(5, counts:collect()[1].count)
  end)

  it("have the host's ids inside a pid namespace #guest", function()
    probing.need_bpf()
    support.need("unshare")
    local script = [[
      local bpf = require("kperf.bpf")
      local process, counts = kperf.launch({ arg[1], "calls", 4 }), bpf.count({ "pid" })
      bpf.on("uprobe::square", function() counts:add(bpf.pid()) end, { target = process })
      local row = counts:collect()[1]
      print(row.pid == process.pid and row.pid < 20, row.count)]]
    local command = { "unshare", "--pid", "--fork", "--mount-proc", support.binary, "-e", script, PROBED }
    assert.equal("true\t4\n", support.output(command))
  end)

  it("include USDT probes, with arguments and a semaphore #guest", function()
    local on, sales = probing.launch("calls", 10), bpf.stats({ "name", "constant" })
    bpf.on("usdt::shop:sale", function(e)
      sales:add(bpf.ustr(e.arg1), e.arg3, e.arg2)
    end, on)
    local rows = sales:collect():where({ constant = 7 })
    assert.same({ ada = -20, brian = -25 }, probing.by(rows, "name", "sum"))
  end)

  it("go by demangled name in a library, with or without parameters", function()
    support.need("g++")
    local directory = binaries.directory({
      ["shop.cc"] = [[namespace shop { int price(int n) { return n; } int price(const char *s) { return *s; }
        template <class T> T half(T n) { return n / 2; } template int half(int); template long half(long); }]],
      ["main.cc"] = [[namespace shop { int price(int); int price(const char *); }
        int main() { return shop::price(0) + shop::price("") + shop::price(""); }]],
    })
    binaries.shell(
      directory,
      "g++ -O2 -shared -fPIC shop.cc -o libshop.so; g++ main.cc -L. -lshop -Wl,-rpath,$PWD -o main"
    )
    assert.equal(
      2,
      #require("kperf.internal.bpf.points").resolve("uprobe:" .. directory .. "/libshop.so:shop::half")
    )
    local function total(name)
      return firings("uprobe:shop:" .. name, { directory .. "/main" })["uprobe:libshop.so:shop::price"]
    end
    assert.same(
      { 3, 2, 1 },
      { total("shop::price"), total("shop::price(char const*)"), total("_ZN4shop5priceEi") }
    )
  end)
end)
