local binaries = require("support.binaries")
local kperf = require("kperf")
local support = require("support")

-- A directory with a stripped bin/case and, elsewhere, its case.debug.
local function split(flags)
  support.need("gcc", "objcopy", "readelf")
  local directory = binaries.directory({ ["case.c"] = binaries.NESTED })
  binaries.shell(directory, ("gcc -O2 -g %s case.c -o whole"):format(flags or "-Wl,--build-id"))
  binaries.shell(
    directory,
    "mkdir bin store; objcopy --only-keep-debug whole case.debug; strip whole -o bin/case"
  )
  return directory, directory .. "/bin/case"
end

local function deepest(path, options)
  return (binaries.deepest(kperf.symbols(path, options)))
end

-- Runs a script that prints `deepest` in a host of its own.
local function deepest_elsewhere(path, prefix, env)
  local code = ("package.path = %q print((require('support.binaries').deepest(kperf.symbols(%q))))"):format(
    package.path,
    path
  )
  return support.run(support.prefixed(prefix, { support.binary, "-e", code, env = env }))
end

describe("separate debug files", function()
  it("are not guessed at, and can be read by themselves", function()
    local directory, path = split()
    assert.is_nil(deepest(path))
    assert.equal(binaries.WHOLE, deepest(directory .. "/case.debug"))
  end)

  for _, place in ipairs({ "bin", "bin/.debug" }) do
    it("are found by debug link in " .. place, function()
      local directory, path = split("-Wl,--build-id=none")
      binaries.shell(directory, "objcopy --add-gnu-debuglink=case.debug bin/case")
      binaries.shell(directory, ("mkdir -p %s; mv case.debug %s; ln -s bin/case link"):format(place, place))
      assert.equal(binaries.WHOLE, deepest(path))
      assert.equal(binaries.WHOLE, deepest(directory .. "/link"))
      binaries.shell(directory, ("echo >> %s/case.debug"):format(place))
      assert.is_nil(deepest(path), "a wrong checksum was accepted")
    end)
  end

  it("are found by build id in /usr/lib/debug", function()
    support.skip_unless(support.run({ "unshare", "-m", "true" }).status == 0, "no mount namespaces")
    support.skip_unless(support.exists("/usr/lib/debug"), "there is no /usr/lib/debug")
    local directory, path = split()
    local head, tail = binaries.build_id(path):match("(..)(.*)")
    binaries.shell(
      directory,
      ("mkdir -p store/.build-id/%s; mv case.debug store/.build-id/%s/%s.debug"):format(head, head, tail)
    )
    local mount = ('mount --bind %s/store /usr/lib/debug && exec "$@"'):format(directory)
    assert.equal(
      binaries.WHOLE .. "\n",
      deepest_elsewhere(path, { "unshare", "-m", "sh", "-c", mount, "sh" }).stdout
    )
  end)

  it("are found in `symbols` by build id, full path and base name", function()
    local directory, path = split()
    local store = directory .. "/store"
    local by_id = binaries.build_id(path):gsub("^..", "/.build-id/%0/") .. ".debug"
    for _, name in ipairs({ by_id, path, "/case", "/case.debug" }) do
      binaries.shell(directory, ("rm -r store; install -D case.debug store%s"):format(name))
      assert.equal(binaries.WHOLE, deepest(path, { symbols = store }), name)
    end
    binaries.shell(directory, "gcc -O1 -g -Wl,--build-id case.c -o store/case.debug; mkfifo store/case")
    assert.is_nil(deepest(path, { symbols = store }), "another build was accepted")
  end)

  it("may be MiniDebugInfo", function()
    support.need("xz")
    local directory, path = split()
    binaries.shell(
      directory,
      "objcopy -g case.debug mini; xz mini; objcopy --add-section .gnu_debugdata=mini.xz bin/case"
    )
    assert.equal("outer", deepest(path))
  end)

  it("may share entries through dwz, whose missing file is warned of", function()
    support.need("dwz")
    local directory = split()
    binaries.shell(directory, "cp whole twin; dwz -m store/shared -M store/shared whole twin")
    assert.equal(binaries.WHOLE, deepest(directory .. "/whole"))
    binaries.shell(directory, "mv store/shared bin")
    assert.equal(binaries.WHOLE, deepest(directory .. "/whole", { symbols = directory .. "/bin" }))
    local code = "local s = kperf.symbols(%q) print(s:resolve(s:address('distant'))[1].line)"
    local result = support.kperf({ "-e", code:format(directory .. "/whole") })
    assert.equal("15\n", result.stdout)
    assert.matches("store/shared is missing", result.stderr)
  end)

  it("may share entries in the form of DWARF 5, and only with the right file", function()
    support.need("dwz")
    local directory = split("-gdwarf-5")
    binaries.shell(directory, "cp whole twin; dwz -5 -m store/shared -M store/shared whole twin")
    assert.equal(binaries.WHOLE, deepest(directory .. "/whole"))
    binaries.shell(
      directory,
      "sed s/inner/other/ case.c > b.c; gcc -O2 -g b.c -o b; cp b c; dwz -5 -m store/shared b c"
    )
    assert.matches(
      "store/shared is missing",
      support.kperf({ "-e", "local s = kperf.symbols('whole') s:resolve(s:address('main'))", cwd = directory }).stderr
    )
  end)

  for _, case in ipairs({ { "clang", 5, "llvm-dwp" }, { "clang", 4, "llvm-dwp" }, { "gcc", 4, "dwp" } }) do
    it(("may be a package: %s, DWARF %d, %s"):format(unpack(case)), function()
      support.need(case[1], case[3])
      local directory = binaries.directory({
        ["case.c"] = binaries.NESTED,
        ["first.c"] = "int first(int x) { return x + 1; }",
      })
      local build = "%s -O2 -g -gdwarf-%d -gsplit-dwarf -c first.c case.c; gcc first.o case.o -o case"
      binaries.shell(directory, build:format(case[1], case[2]))
      binaries.shell(directory, case[3] .. " first.dwo case.dwo -o case.dwp; rm *.dwo")
      assert.equal(binaries.WHOLE, deepest(directory .. "/case"))
      binaries.shell(directory, "mkdir store; mv case.dwp store")
      assert.equal(binaries.WHOLE, deepest(directory .. "/case", { symbols = directory .. "/store" }))
    end)
  end

  for _, flags in ipairs({ "-fuse-ld=bfd", "-fuse-ld=lld", "-fuse-ld=mold", "-no-pie" }) do
    it("name a recording whose binary is gone: " .. flags, function()
      support.need("gcc", "objcopy", "ld.lld", "mold")
      local directory =
        binaries.directory({ ["case.c"] = binaries.spinner("hot") .. "int main(void) { hot(50); }" })
      binaries.shell(directory, ("gcc -O1 -g -Wl,--build-id %s case.c -o case; mkdir store"):format(flags))
      local function hottest(...)
        local command =
          { support.binary, "profile", "-n", "1", "--by", "func", "--by", "line", cwd = directory }
        return support.output(support.prefixed(command, { cwd = directory, ... }))
      end
      hottest("-e", "cpu-clock:u", "-o", "a.data", "--", "./case")
      binaries.shell(directory, "objcopy --only-keep-debug case store/case.debug; rm case")
      assert.matches("\nhot +4 ", hottest("-i", "a.data", "--symbols", "store"))
    end)
  end

  it("leave lines and a warning when a .dwo file is missing", function()
    support.need("gcc")
    local directory = binaries.directory({ ["case.c"] = binaries.NESTED })
    binaries.shell(
      directory,
      "gcc -O2 -g -gsplit-dwarf -c case.c; gcc case.o -o case; rm case.dwo; mkfifo case.dwo"
    )
    local result = deepest_elsewhere(directory .. "/case", {})
    assert.matches("^outer:%d+\n", result.stdout)
    assert.matches(".dwo files are missing", result.stderr, 1, true)
  end)

  it("come from debuginfod, and only when DEBUGINFOD_URLS is set", function()
    support.need("debuginfod")
    local directory, path = split()
    binaries.shell(directory, "mv case.debug store")
    local port = 8002
    -- debuginfod listens on every address, so it gets a network of its own, with only a loopback.
    support.need("ip", "unshare")
    support.skip_unless(support.run({ "unshare", "-n", "true" }).status == 0, "no network namespaces")
    local start = ("ip link set lo up && exec debuginfod -vvv -d :memory: -p %d -F %s/store"):format(
      port,
      directory
    )
    local server = support.spawn({ "unshare", "-n", "sh", "-c", start, env = { DEBUGINFOD_URLS = "" } })
    finally(function()
      server:close()
    end)
    support.wait_until(function()
      return server:stderr():find("recorded buildid=%x+ file=%S*case.debug")
    end, "debuginfod to scan")
    local function ask(urls)
      local env = { DEBUGINFOD_URLS = urls, DEBUGINFOD_CACHE_PATH = directory .. "/cache", no_proxy = "*" }
      return deepest_elsewhere(path, { "nsenter", "-n", "-t", tostring(server.pid) }, env)
    end
    assert.equal("nil\n", ask("").stdout)
    assert.is_false(support.exists(directory .. "/cache"))
    assert.equal(binaries.WHOLE .. "\n", ask("http://127.0.0.1:" .. port).stdout)
  end)
end)

describe("`func` alone", function()
  it("reads no DWARF", function()
    support.need("gcc", "objcopy")
    local directory = binaries.directory({ ["case.c"] = binaries.NESTED, filler = ("x"):rep(4e6) })
    binaries.shell(
      directory,
      "gcc -O2 -g case.c -o case; objcopy --add-section .debug_str_offsets=filler case"
    )
    local function read_so_far()
      local total = support.read("/proc/thread-self/io"):match("rchar: (%d+)")
      for _, tid in ipairs(support.list("/proc/self/task")) do
        local exists, name = pcall(support.read, ("/proc/self/task/%s/comm"):format(tid))
        if exists and name == "kperf-worker\n" then
          total = total + support.read(("/proc/self/task/%s/io"):format(tid)):match("rchar: (%d+)")
        end
      end
      return total
    end
    local function bytes_read(fn)
      local before = read_so_far()
      fn()
      return read_so_far() - before
    end
    support.skip_unless(support.exists("/proc/thread-self/io"), "the kernel does not count reads")
    local symbols = kperf.symbols(directory .. "/case")
    assert.is_true(bytes_read(function()
      assert.equal("outer", symbols:func(symbols:address("outer")))
    end) < 1e5)
    assert.is_true(bytes_read(function()
      assert.equal(binaries.WHOLE, (binaries.deepest(symbols)))
    end) > 4e6)
  end)
end)
