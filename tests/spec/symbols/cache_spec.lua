local binaries = require("support.binaries")
local support = require("support")
local uv = require("luv")

-- Prints the deepest frames of some functions, and whether it read the section of filler.
local SCRIPT = [[
  local symbols = kperf.symbols("case")
  for name in (%q):gmatch("%%a+") do
    local start, addresses = symbols:address(name), {}
    for offset = 0, start and 31 or -1 do
      addresses[offset + 1] = start + offset
    end
    for row in symbols:frames(addresses):where({ func = { "inner", name } }):sort("-inlined"):head(1):rows() do
      io.write(row.func, ":", tostring(row.line), " ")
    end
  end
  local read = tonumber(io.open("/proc/self/io"):read("*a"):match("rchar: (%%d+)"))
  io.write(read > 4e6 and "from DWARF" or "without DWARF")
]]

describe("the symbol cache", function()
  local built, directory, cache

  setup(function()
    if support.which("gcc") and support.which("objcopy") then
      built = binaries.directory({
        ["case.c"] = binaries.NESTED,
        ["other.c"] = "int other(int x) { return 3 * x; }",
        filler = ("x"):rep(4e6),
      })
      -- The variables make enough DWARF to be cached. `moved` is another program with the same build id.
      binaries.shell(
        built,
        [[seq -f 'int v%.0f;' 16000 >many.c; (echo; cat case.c) >moved.c; gcc -O2 -g -c case.c moved.c other.c many.c
        for name in case moved; do
          gcc $name.o other.o many.o -Wl,--build-id=0x1234567890abcdef -o $name
          objcopy --add-section .debug_str_offsets=filler $name
        done]]
      )
    end
  end)

  local function begin()
    support.need("gcc", "objcopy")
    support.skip_unless(support.exists("/proc/self/io"), "the kernel does not count reads")
    directory = support.scratch()
    cache = directory .. "/.cache/kperf-lua/symbols"
    binaries.shell(directory, ("cp %s/case ."):format(built))
  end

  -- `settings` are shell commands. Also gives the warnings.
  local function run(names, settings)
    local shell = 'unset XDG_CACHE_HOME KPERF_CACHE_MB; export HOME="$PWD"; %s; exec "$@"'
    local result = support.run({
      "sh",
      "-c",
      shell:format(settings or ":"),
      "sh",
      support.binary,
      "-e",
      SCRIPT:format(names),
      cwd = directory,
    })
    assert.equal(0, result.status, result.stderr)
    return result.stdout, result.stderr
  end

  local function entries()
    return support.exists(cache) and support.list(cache) or {}
  end

  it("spares a second run the DWARF, and grows by the units that later runs need", function()
    begin()
    assert.equal("inner:5 from DWARF", run("outer"))
    assert.equal("inner:5 without DWARF", run("outer"))
    assert.equal("inner:5 other:1 from DWARF", run("outer other"))
    assert.equal("other:1 inner:5 without DWARF", run("other outer"))
    assert.equal(1, #entries())
    assert.matches("^1234567890abcdef%-", entries()[1])
    assert.equal("700\n600\n", binaries.shell(cache, "stat -c %a . *"))
  end)

  it("replaces an entry that is damaged or cut", function()
    begin()
    run("outer")
    local path = cache .. "/" .. entries()[1]
    local whole = support.read(path)
    for _, damaged in ipairs({ (whole:gsub("inner", "inned")), whole:sub(1, -9), whole .. whole, "" }) do
      support.write(path, damaged)
      assert.equal("inner:5 from DWARF", run("outer"))
      assert.equal(whole, support.read(path))
    end
  end)

  it("tells apart files that share a build id, and notices a debug file that comes later", function()
    begin()
    run("outer")
    binaries.shell(directory, ("touch -r case time; cp %s/moved case; touch -r time case"):format(built))
    assert.equal("inner:6 from DWARF", run("outer"))
    binaries.shell(
      directory,
      "mv case case.debug; objcopy -g --add-gnu-debuglink=case.debug case.debug case; mv case.debug aside"
    )
    assert.equal("outer:nil without DWARF", run("outer"))
    binaries.shell(directory, "mv aside case.debug")
    assert.equal("inner:6 from DWARF", run("outer"))
  end)

  it("makes room by removing what was least recently used", function()
    begin()
    run("outer")
    local used = entries()[1]
    binaries.shell(
      cache,
      "touch -t 200001010000 *; truncate -s 600000 old new; touch -t 200101010000 old; touch -t 200201010000 new"
    )
    assert.equal("inner:5 without DWARF", run("outer"))
    binaries.shell(directory, "cp case copy; mv copy case")
    run("outer", "export KPERF_CACHE_MB=1")
    assert.equal(3, #entries())
    assert.is_true(support.exists(cache .. "/" .. used) and support.exists(cache .. "/new"))
  end)

  it("can be moved, and turned off", function()
    begin()
    run("outer", 'export XDG_CACHE_HOME="$PWD/moved"')
    assert.equal(1, #support.list(directory .. "/moved/kperf-lua/symbols"))
    assert.equal("inner:5 from DWARF", run("outer", 'export XDG_CACHE_HOME="$PWD/moved" KPERF_CACHE_MB=0'))
    assert.matches(
      'cache is off: KPERF_CACHE_MB is "1G"',
      select(2, run("outer", "export KPERF_CACHE_MB=1G"))
    )
    assert.is_false(support.exists(directory .. "/.cache"))
  end)

  it("does without, silently, where it cannot write or others could", function()
    begin()
    assert.same({ "inner:5 from DWARF", "" }, { run("outer", 'export XDG_CACHE_HOME="$PWD/case"') })
    assert.same({ "inner:5 from DWARF", "" }, { run("outer", "ulimit -f 1") })
    assert.same({}, entries())
    run("outer")
    assert.same({ "inner:5 from DWARF", "" }, { run("outer", "chmod 770 " .. cache) })
  end)

  it("leaves alone another user's home, as sudo may keep it", function()
    begin()
    support.skip_unless(support.is_root, "only root can give a directory away")
    assert(uv.fs_chown(directory, 65534, 65534))
    assert.equal("inner:5 from DWARF", run("outer"))
    assert.is_false(support.exists(directory .. "/.cache"))

    local roots = support.scratch()
    binaries.shell(directory, ("chown 0 .; ln -s %s .cache; chown -h 65534 .cache"):format(roots))
    run("outer")
    assert.same({}, support.list(roots))
  end)
end)
