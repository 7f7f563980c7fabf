local ffi = require("ffi")
local internal = require("kperf.internal.table.internal")
local kperf = require("kperf")
local support = require("support")
local uv = require("luv")

local function saved(t, name)
  local path = support.scratch() .. "/" .. name
  t:save(path)
  return support.read(path), path
end

describe("printing", function()
  it("prints a cluster's number as it does a core's, without separators", function()
    assert.matches("1234 +1234", tostring(kperf.table({ { cluster = 1234, core = 1234 } })))
  end)

  it("aligns wide characters, and shows units and bars", function()
    local t = kperf.table({
      { "日本語", 12345, 1500, 4096, 1234567, 75 },
      { "e\204\129", 7, 2.5e9, nil, 0 / 0, 25 },
    }, { "comm", "pid", "dur", "size", "n", "percent" })
    assert.equal(
      "comm      pid      dur   size  n (cycles)  percent\n"
        .. ("日本語  12345  1.50 us  4 KiB   1,234,567    75.0%  " .. ("█"):rep(24) .. "\n")
        .. ("e\204\129           7   2.50 s      -         n/a    25.0%  " .. ("█"):rep(8) .. "\n"),
      internal.with_units(t, { size = "bytes", n = "cycles", percent = "%" }):format()
    )
  end)

  it("keeps the digits of points in time under any name", function()
    local t = kperf.table({ { 6653.05e9 }, { 6653.1e9 } }, { "time" }):select({ at = "time" })
    assert.matches("6653.050000 s\n6653.100000 s\n", t:format(), 1, true)
  end)

  it("shows a terminal's control characters as text", function()
    local t = kperf.table({ { ["\27[H"] = "\27]0;x\7\n\255\226\128\174" } })
    assert.equal("\\x1b[H\n\\x1b]0;x\\x07\\x0a\\xff\\xe2\\x80\\xae\n", t:format())
  end)

  it("fits any width, and keeps the end of a path", function()
    local t = kperf.table({ { func = ("f"):rep(90), file = ("/source"):rep(9) .. "/main.c", percent = 100 } })
    for width = 10, 120 do
      for line in t:format({ width = width }):gmatch("[^\n]+") do
        assert.is_true(#line:gsub("[\128-\191]", "") <= width, line)
      end
    end
    assert.matches("…/source/main.c", t:format({ width = 60 }))
  end)

  it("uses colour and the width only on a terminal, and heeds NO_COLOR", function()
    support.need("script")
    local code = "kperf.table({ { x = ('a'):rep(200) } }):print()"
    local function on_terminal(no_color)
      local command = ('stty cols 50; "%s" -e "%s"'):format(support.binary, code)
      return support.output({
        "env",
        "TERM=xterm",
        "NO_COLOR=" .. no_color,
        "script",
        "-qec",
        command,
        "/dev/null",
      })
    end
    assert.equal("x\n" .. ("a"):rep(200) .. "\n", support.kperf({ "-e", code }).stdout)
    assert.equal("x\r\n" .. ("a"):rep(49) .. "…\r\n", on_terminal("1"))
    assert.matches("\27[1mx", on_terminal(""), 1, true)
  end)
end)

describe("saving", function()
  local numbers = kperf.table({
    { ffi.cast("int64_t", 2 ^ 62) + 1, ffi.new("uint64_t") - 1, 0.1, true },
    { -1234567890123456, nil, 0 / 0 },
    { 0, 16, 1 / 3, false },
  }, { "n", "ip", "x", "b" })

  it("writes numbers exactly, under an ending in any case", function()
    assert.equal(
      "n,ip,x,b\n4611686018427387905,0xffffffffffffffff,0.1,true\n"
        .. "-1234567890123456,,,\n0,0x10,0.3333333333333333,false\n",
      (saved(numbers, "a.CSV"))
    )
    assert.equal(
      '[\n{"n":4611686018427387905,"ip":"0xffffffffffffffff","x":0.1,"b":true},\n'
        .. '{"n":-1234567890123456,"ip":null,"x":null,"b":null}\n]\n',
      (saved(numbers:head(2), "a.Json"))
    )
  end)

  local hostile = kperf.table(
    { { '=1+"2"' }, { " @x" }, { "a,b\n\27" }, { "</script>\\\255é" } },
    { "name" }
  )

  it("keeps names text in CSV", function()
    support.need("sqlite3")
    local _, path = saved(hostile, "a.csv")
    assert.equal(
      "'=1+\"2\"\n' @x\na,b\\x0a\\x1b\n</script>\\\\xffé\n",
      support.output({ "sqlite3", ":memory:", ".import --csv " .. path .. " t", "SELECT name FROM t" })
    )
  end)

  it("keeps names text in JSON", function()
    support.need("jq")
    local text, path = saved(hostile, "a.json")
    assert.equal('=1+"2" @xa,b\n\27</script>\\\\xffé', support.output({ "jq", "-j", ".[].name", path }))
    assert.is_nil(text:find("[<\27]"))
  end)

  it("says what is wrong with a path, and leaves nothing behind", function()
    local directory = support.scratch()
    uv.fs_mkdir(directory .. "/d.csv", 448)
    support.raises("usage", 'did you mean ".csv"', numbers.save, numbers, directory .. "/a.cvs")
    support.raises("usage", "it is a directory", numbers.save, numbers, directory .. "/d.csv")
    support.raises("not_found", "make its directory", numbers.save, numbers, directory .. "/no/a.csv")
    support.raises("usage", 'no sampled "stack"', numbers.save, numbers, directory .. "/a.svg")
    assert.same({ "d.csv" }, support.list(directory))
  end)

  it("leaves an older file whole when there is no room", function()
    local directory = support.scratch()
    local path = support.write(directory .. "/a.csv", "older")
    local code = ("kperf.table({ { x = ('a'):rep(1e6) } }):save(%q)"):format(path)
    local result = support.run({ "sh", "-c", 'ulimit -f 8; exec "$@"', "sh", support.binary, "-e", code })
    assert.equal(1, result.status)
    assert.matches("cannot save.*make room", result.stderr)
    assert.same({ "older", { "a.csv" } }, { support.read(path), support.list(directory) })
  end)

  it("leaves an older file whole on a disk that is really full", function()
    support.need("unshare")
    support.skip_unless(support.is_root, "mounting a small file system needs root")
    local line = [[
      mount -t tmpfs -o size=64k none "$1" && cd "$1" && echo older >a.csv &&
      "$0" -e "kperf.table({ { x = ('a'):rep(1e6) } }):save('a.csv')"; echo $?; cat *; ls -A]]
    local result = support.run({ "unshare", "-m", "sh", "-c", line, support.binary, support.scratch() })
    assert.equal("1\nolder\na.csv\n", result.stdout)
    assert.matches("^kperf%-lua: [^\n]*no space left[^\n]*\n  [^\n]+\n$", result.stderr)
  end)

  it("replaces a link instead of writing through it, and keeps a private file private", function()
    local directory = support.scratch()
    local other = support.write(directory .. "/other.csv", "precious")
    uv.fs_symlink(other, directory .. "/a.csv")
    numbers:save(directory .. "/a.csv")
    assert.same({ "precious", "file" }, { support.read(other), uv.fs_lstat(directory .. "/a.csv").type })
    uv.fs_chmod(other, tonumber("600", 8))
    numbers:save(other)
    assert.equal(tonumber("600", 8), uv.fs_stat(other).mode % 512)
  end)
end)
