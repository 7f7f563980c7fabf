-- KPERF_JAVAS lists the homes of more JDKs to try, as the stage `runtimes` of scripts/test does.
local kperf = require("kperf")
local runtimes = require("support.runtimes")
local support = require("support")
local uv = require("luv")

local SOURCE, CLASSES = "tests/workloads/Shares.java", support.workload("java")
local DEBIAN = "/usr/lib/jvm/" .. (os.getenv("KPERF_GUEST") and "java-17-openjdk-arm64" or "default-java")

local collect = runtimes.collect
local line_of = runtimes.line_finder(SOURCE)

local function command(home, flags, ...)
  local words = { home .. "/bin/java", "-XX:-UsePerfData", "-cp", CLASSES, unpack(flags) }
  return support.prefixed(words, { "Shares", ... })
end

local function launch(words)
  words.stdout = false
  return kperf.launch(words)
end

-- The samples of a program from when it is warm, until there are so many or else it has ended.
local function attach(words, count)
  local child = support.spawn(words)
  finally(function()
    child:close()
  end)
  child:expect("ready")
  local options = { target = kperf.target({ pid = child.pid }), hz = 4999, stack = true }
  if not count then
    return collect(options)
  end
  local source = kperf.sample(options)
  runtimes.need_walker(source)
  support.wait_until(function()
    return source:stats().rows >= count
  end)
  local samples = source:pause():read()
  source:close()
  return samples
end

-- A row's user frames, outermost first; with `lines`, only Java's, and with their lines.
local function stack_of(row, lines)
  local names = {}
  for _, frame in ipairs(row.stack:frames()) do
    if not frame.kernel and (frame.lang == "java" or not lines) then
      table.insert(names, 1, (frame.func or "?") .. (lines and ":" .. (frame.line or 0) or ""))
    end
  end
  return table.concat(names, ";")
end

-- The percentage of rows whose stacks match.
local function share(rows, pattern, lines)
  local count = 0
  for row in rows:rows() do
    count = count + (stack_of(row, lines):find(pattern) and 1 or 0)
  end
  return 100 * count / #rows
end

-- The rows of the thread that runs `main`.
local function main_thread(rows)
  return rows:where({ tid = rows:where({ script_file = "Shares.java" }):top("tid")[1].tid })
end

local function assert_most(percent)
  assert.is_true(percent >= 99, percent)
end

-- A whole stack of the main thread.
local MAIN = "^[^[;][^;]*;.*;call_stub;Shares.main;Shares.repeat"

local function describe_version(home, tags)
  describe(home, function()
    support.skip_rest_unless(support.is_root, "BPF needs root")
    support.skip_rest_unless(support.exists(home .. "/bin/java"), home .. " is not installed")
    support.skip_rest_unless(support.exists(CLASSES), "javac was not there to build the workload")

    for mode, flags in pairs({
      ["in tiers" .. tags] = {},
      ["interpreted" .. tags] = { "-Xint" },
      ["by the first compiler"] = { "-XX:TieredStopAtLevel=1" },
      ["by the second, in one code heap"] = { "-XX:-TieredCompilation", "-XX:CompileThreshold=100" },
    }) do
      it("gives each method its share and its whole stack, " .. mode, function()
        local rows = main_thread(attach(command(home, flags, "shares", "60"), 5000))
        for name, expected in pairs({ sixty = 60, thirty = 30, ten = 10 }) do
          assert.near(expected, share(rows, MAIN .. ";Shares.shares;Shares." .. name .. ";Shares.spin"), 3)
        end
        assert_most(share(rows, MAIN))
        local lines = ("Shares.shares:%d;Shares.sixty:%d;Shares.spin:%d$"):format(
          line_of("// calling sixty"),
          line_of("long sixty"),
          line_of("// spinning")
        )
        assert.near(60, share(rows, lines, true), 3)
      end)
    end

    it("unwinds from stubs, prologues and epilogues" .. tags, function()
      local rows = main_thread(attach(command(home, {}, "calls", "60"), 1500))
      assert_most(share(rows, MAIN))
      assert.is_true(share(rows, MAIN .. ";Shares.calls;Shares%$%$Lambda[^;]*applyAsLong") > 10)
      assert.is_true(share(rows, MAIN .. ";Shares.calls;[iv]table [^;]*$") > 5)
      assert.equal(0, share(rows, "Shares.repeat;Shares%$%$Lambda"))
    end)

    it("names the line that waits on a lock, at its first wait" .. tags, function()
      local target = launch(command(home, {}, "locked", "0"))
      local waits = kperf.trace.offcpu({ target = target, stack = true }):collect()
      local wait = waits:where({ script_func = "Shares.locked" }):sort("-dur")[1]
      assert.same({ "Shares.java", line_of("// waiting") }, { wait.script_file, wait.script_line })
      assert.matches(MAIN .. ";Shares.locked;", stack_of(wait))
    end)

    it(
      "has names, inlined methods and lines though the VM ends before any stack is decoded" .. tags,
      function()
        local go = support.scratch() .. "/go"
        local flags = { "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Shares::spin" }
        local child = support.spawn(command(home, flags, "brief", go))
        finally(function()
          child:close()
        end)
        child:expect("ready")
        local source = kperf.sample({ target = kperf.target({ pid = child.pid }), hz = 4999, stack = true })
        runtimes.need_walker(source)
        support.write(go, "")
        -- Nothing is decoded while this holds the loop.
        repeat
          uv.sleep(5)
        until not uv.fs_readlink("/proc/" .. child.pid .. "/exe")
        local rows = source:collect():where({ script_func = { match = "." } })
        local known = 100 - share(rows, "unknown Java method")
        assert.is_true(known >= 95, known)
        assert.is_true(share(rows, ";Shares.main;Shares.brief;java%.time%.") > 0)
        local calling = ("^Shares.main:%%d+;Shares.brief:%%d+;Shares.repeat:%%d+;Shares.shares:%d;Shares.sixty"):format(
          line_of("// calling sixty")
        )
        assert.is_true(share(rows:where({ script_func = "Shares.spin" }), calling, true) > 40)
      end
    )

    it("has `offcpu` name the program's line where the library waits", function()
      local printed = support.output(
        support.prefixed({ support.binary, "offcpu", "--" }, command(home, {}, "parked", "0.1"))
      )
      for _, mark in ipairs({ "// parking", "// on a monitor" }) do
        assert.matches("\nShares.parked +Shares.java +" .. line_of(mark) .. " ", printed)
      end
    end)

    it("has native frames between Java's", function()
      support.need("cc")
      local library, include = support.scratch() .. "/libshares.so", "-I" .. home .. "/include"
      local source = "tests/spec/runtimes/hotspot_native.c"
      support.output({ "cc", "-O2", "-shared", "-fPIC", include, include .. "/linux", "-o", library, source })
      local rows = attach(command(home, {}, "native", "60", library), 1500)
      local between = ";Shares.outward;Java_Shares_outward;.*;call_stub;Shares.inward;Shares.spin"
      assert_most(share(rows:where({ script_func = "Shares.spin" }), MAIN .. between))
    end)

    it("gives a method of an unloaded class its own name or none", function()
      local rows = attach(command(home, { "-XX:+UseSerialGC", "-Xmx16m" }, "freed", "60"), 1500)
      assert.is_true(share(rows, "Shares.visit;[^;]+;Shares.spin") > 5)
      assert.equal(0, share(rows, "Shares.first;Shares.visit;Shares%$Guest[^1]"))
      assert.equal(0, share(rows, "Shares.second;Shares.visit;Shares%$Guest[^2]"))
    end)
  end)
end

-- These take seconds each.
local function describe_slowly(home)
  describe(home, function()
    support.skip_rest_unless(support.is_root, "BPF needs root")

    it("has the stacks and lines that the Flight Recorder sees", function()
      local path = support.scratch() .. "/a.jfr"
      local flags = { "-Xlog:jfr*=off", "-XX:StartFlightRecording=settings=profile,filename=" .. path }
      local rows = attach(command(home, flags, "shares", "3")):where({ script_func = "Shares.spin" })
      local printed =
        { home .. "/bin/jfr", "print", "--stack-depth", "9", "--events", "ExecutionSample", path }
      local theirs, agreed = {}, 0
      for trace in support.output(printed):gmatch("stackTrace = (%b[])") do
        local names = {}
        for name, line in trace:gmatch("([%w.]+)%b() +line: +(%d+)") do
          table.insert(names, 1, name .. ":" .. line)
        end
        theirs[table.concat(names, ";")] = true
      end
      for row in rows:rows() do
        agreed = agreed + (theirs[stack_of(row, true)] and 100 / #rows or 0)
      end
      assert_most(agreed)
    end)

    it("has whole stacks of javac, and its compilers' threads by name", function()
      local rows = collect({ target = launch({ home .. "/bin/javac", "-d", support.scratch(), SOURCE }) })
      assert_most(100 - share(rows, "^%[truncated%]"))
      assert.is_true(share(rows, "unknown Java method") < 2)
      assert.is_true(share(rows, "com.sun.tools.javac.Main.main;.*JavaCompiler.compile;") > 10)
      assert.is_true(#rows:where({ comm = "C1 CompilerThre" }) > 0)
    end)
  end)
end

describe_version(DEBIAN, " #guest")
for home in (os.getenv("KPERF_JAVAS") or ""):gmatch("[^:]+") do
  describe_version(home, "")
  describe_slowly(home)
end

describe("Java's frames", function()
  support.skip_rest_unless(support.is_root, "BPF needs root")
  support.skip_rest_unless(support.exists(DEBIAN) and support.exists(CLASSES), "Java is not installed")

  it("come back from a .db and a perf.data, with the stubs", function()
    local rows, directory = attach(command(DEBIAN, {}, "calls", "60"), 500), support.scratch()
    local pattern = MAIN .. ";Shares.calls;[iv]table [^;]*$"
    assert.is_true(#rows:where({ module = "[jvm]", func = "vtable chunks" }) > 0)
    local stubs = rows:where({ module = "[jvm]" })
    local listed = require("kperf.annotate").instructions(stubs):select({ "ip", "count" })
    assert.equal(stubs:group("ip"):sort("ip"):format(), listed:sort("ip"):format())
    for _, name in ipairs({ "/a.db", "/a.data" }) do
      rows:save(directory .. name)
      local back = kperf.sample({ target = kperf.open(directory .. name) }):collect()
      assert.equal(share(rows, pattern), share(back, pattern), name)
      assert.equal(rows:top("script_func"):format(), back:top("script_func"):format(), name)
    end
  end)

  it("are left out with runtimes = false", function()
    local rows = collect({ target = launch(command(DEBIAN, {}, "shares", "0.1")), runtimes = false })
    assert.same({ 1 }, { #rows:top("script_func"), rows[1].script_func })
  end)

  it("are left out of another version, which one warning names", function()
    local home = os.getenv("KPERF_OLD_JAVA")
    support.skip_unless(home, "KPERF_OLD_JAVA does not name a JDK 11")
    local javac = { home .. "/bin/javac", "-help" }
    local result = support.kperf(support.prefixed({ "profile", "--" }, javac))
    assert.equal(0, result.status, result.stderr)
    assert.equal(1, select(2, result.stderr:gsub("Java 11 is not a version whose stacks", "")))
    assert.not_matches("script_func", result.stdout)
  end)
end)
