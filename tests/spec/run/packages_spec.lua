local support = require("support")
local uv = require("luv")

-- A new directory with these files, by path.
local function package_of(files)
  local root = support.scratch()
  for path, content in pairs(files) do
    for stop in path:gmatch("()/") do
      uv.fs_mkdir(root .. "/" .. path:sub(1, stop), tonumber("755", 8))
    end
    support.write(root .. "/" .. path, content)
  end
  return root
end

local function run(path, arguments)
  arguments.env = { KPERF_PATH = path }
  return support.kperf(arguments)
end

describe("a package", function()
  it("adds a tool, to --help and `show` too, but replaces none", function()
    local source = '--- Greets.\r\nprint("hello", require("kperf").options({ who = "you" }).who)'
    local root = package_of({ ["kperf/tools/say_hi.lua"] = source, ["kperf/tools/show.lua"] = "os.exit(9)" })
    assert.equal("hello\tme\n", run(root, { "say_hi", "--who", "me" }).stdout)
    assert.matches("\n  say_hi +Greets.\n", run(root, { "--help" }).stdout)
    assert.equal(source, run(root, { "show", "say_hi" }).stdout)
    assert.matches('did you mean "say_hi"', run(root, { "say_ho" }).stderr)
  end)

  it("has a tool whose errors name its line only when it is run as a script", function()
    local source = 'require("kperf").tool.new({ about = "", shared = "top" }):refuse("top", "here")'
    local root = package_of({ ["kperf/tools/mine.lua"] = source })
    assert.equal(
      "kperf-lua: --top has no effect here\n  leave it out\n",
      run(root, { "mine", "-n", 1 }).stderr
    )
    assert.matches(
      "mine.lua:1: --top",
      run(root, { root .. "/kperf/tools/mine.lua", "-n", 1 }).stderr,
      1,
      true
    )
  end)

  it("is found on LUA_PATH, where LuaRocks puts a tree", function()
    local root = package_of({ ["kperf/cpus/mine.lua"] = "" })
    local code = 'print(unpack(require("kperf.internal.packages").list("cpus")))'
    local names = support.output({ support.binary, "-e", code, env = { LUA_PATH = root .. "/?.lua;;" } })
    assert.matches("\tmine\t.*\tskylake\t", names)
  end)

  it("has its plugins run once each, in order of name, before -l and the script", function()
    local first =
      package_of({ ["kperf/plugins/b.lua"] = 'print("b")', ["lib.lua"] = 'print("lib") return 7' })
    local second = package_of({ ["kperf/plugins/a.lua"] = 'print("a")', ["kperf/plugins/b.lua"] = "error()" })
    local file = support.write(support.scratch() .. "/file.lua", 'print("file")')
    local code = 'require("kperf.plugins.a") print(lib, ...)'
    local result = run(first .. ":" .. second, { "-l", "lib", "-l", file, "-e", code, "-l" })
    assert.same({ status = 0, stdout = "a\nb\nlib\nfile\n7\t-l\n", stderr = "" }, result)
  end)

  it("has a failing plugin named", function()
    for _, code in ipairs({ 'error("no", 0)', "if", 'return require("kperf").ns(1)' }) do
      local root = package_of({ ["kperf/plugins/bad.lua"] = code })
      local result = run(root, { "show", "stat" })
      assert.same({ 1, "" }, { result.status, result.stdout })
      assert.matches("in the plugin " .. root .. "/kperf/plugins/bad.lua", result.stderr, 1, true)
    end
    assert.matches('-l: there is no module "absent"', run("", { "-l", "absent", "-e", "" }).stderr, 1, true)
  end)

  it("is never the working directory, nor the script's", function()
    local root = package_of({
      ["kperf/plugins/a.lua"] = 'print("planted")',
      ["kperf/tools/mine.lua"] = 'print("planted")',
      ["script.lua"] = "",
    })
    for _, word in ipairs({ "script.lua", "mine" }) do
      local result = support.kperf({ word, cwd = root, env = { KPERF_PATH = ":.", LUA_PATH = "./?.lua;;" } })
      assert.equal("", result.stdout)
      assert.matches('KPERF_PATH: "." is ignored', result.stderr, 1, true)
    end
  end)

  it("says which directory to name, if KPERF_PATH has the one inside it", function()
    local root = package_of({ ["kperf/tools/mine.lua"] = "" })
    assert.matches(('write "%s"'):format(root), run(root .. "/kperf/", { "mine" }).stderr, 1, true)
    assert.equal("", run(root, { "mine" }).stderr)
  end)

  it("is told what the `open` of a source and of a format must return", function()
    local source = 'kperf.register_source("s", { columns = { "v" }, open = function() return print end })()'
    assert.matches("return { poll =", support.kperf({ "-e", source }).stderr, 1, true)
    local format = [[
      kperf.register_format(".one", { open = function() return kperf.table({ { v = 1 } }) end })
      kperf.open(...)]]
    local result = support.kperf({ "-e", format, support.write(support.scratch() .. "/x.one", "1") })
    assert.matches("Tables by name, not a Table\n  return { sample = t }", result.stderr, 1, true)
  end)

  it("is not needed to be told that Parquet is not read", function()
    local path = support.scratch() .. "/rows.parquet"
    require("kperf").table({ { v = 1 } }):save(path)
    assert.matches("it is Parquet", support.kperf({ "profile", "-i", path }).stderr)
  end)

  it("gives nothing that another user has put into it", function()
    support.skip_unless(support.is_root, "giving a file away needs root")
    local root = package_of({ ["kperf/plugins/a.lua"] = 'print("planted")' })
    assert(uv.fs_chown(root .. "/kperf", 65534, 65534))
    local result = run(root, { "-e", "" })
    assert.equal("", result.stdout)
    assert.matches("belongs to another user", result.stderr)
  end)
end)

describe("the example package", function()
  local root = support.root .. "/scripts/examples/library"

  it("has a tool that saves, filters and replays its source's rows", function()
    local path = support.scratch() .. "/queues.db"
    local live = run(root, { "runnable", "-d", "50ms", "-o", path })
    assert.matches("^[1-9]%d* readings?\nrunnable +count", live.stdout, live.stderr)
    assert.equal(live.stdout, run(root, { "runnable", "-i", path }).stdout)
    assert.matches("^0 readings", run(root, { "runnable", "-i", path, "--only", "threads=0" }).stdout)
  end)

  it("has a metric that reaches stat and when", function()
    support.skip_unless(support.is_root, "context switches are counted in the kernel")
    assert.matches("%d ns +slice\n", run(root, { "stat", "-M", "slice", "--", "true" }).stdout)
    local job = { "--record", "none", "--limit", 1, "--", support.workload("phases"), "compute:100" }
    assert.matches("^hit 1 .*slice = ", run(root, support.prefixed({ "when", "slice > 1" }, job)).stdout)
  end)
end)

it("kperf.bpf is the module", function()
  assert.equal(require("kperf.bpf"), require("kperf").bpf)
end)
