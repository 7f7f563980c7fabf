local extensions = require("support.extensions")
local kperf = require("kperf")
local support = require("support")

describe("a third party's source and format", function()
  local directory, libraries = extensions.install()
  local SCRIPT = ([[
    local directory = %q
    local source = requests({ log = directory .. "/log" })
    if arg[1] then source:record(directory .. "/" .. arg[1]) end
    local trigger = kperf.trigger({
      watch = source,
      when = kperf.conditions.above("dur", "10ms"),
      run = function(hit) print(hit.row.func, hit.row.dur) end,
    })
    trigger:wait()]]):format(directory)

  local function run(...)
    return support.output(support.prefixed({ support.binary, unpack(libraries) }, { ... }))
  end

  it("are each under 40 lines", function()
    assert.is_true(select(2, extensions.SOURCE:gsub("\n", "")) < 40)
    assert.is_true(select(2, extensions.FORMAT:gsub("\n", "")) < 40)
  end)

  it("fire a trigger, replay and give a flame graph", function()
    local hits = "lock\t30000000\nquery\t64000000\n"
    assert.equal(hits, run("-e", SCRIPT, "run.db"))
    assert.equal(hits, run("-e", SCRIPT, "-i", directory .. "/run.db"))

    local save = "local t = requests():collect(); for _, path in ipairs(arg) do t:save(path) end"
    run("-e", save, directory .. "/run.calls", "-i", directory .. "/run.db")
    assert.equal(hits, run("-e", SCRIPT, "-i", directory .. "/run.calls"))

    run("-e", save, directory .. "/run.svg", directory .. "/run.folded", "-i", directory .. "/run.calls")
    assert.matches("<svg.*>query<", support.read(directory .. "/run.svg"))
    assert.matches("main;query;lock %d+\n", support.read(directory .. "/run.folded"))
  end)

  it("serve a bundled tool's -o and -i", function()
    local path = directory .. "/cpu.calls"
    local live =
      run("profile", "-n", "1", "--by", "func", "-o", path, "--", support.workload("phases"), "compute:100")
    local stored = run("profile", "-n", "1", "--by", "func", "-i", path)
    assert.equal(live:match("^%d+ samples"), stored:match("^%d+ samples"))
    local samples_of_hottest = "\nfunc[^\n]*\n%S+ +(%d+)"
    assert.equal(live:match(samples_of_hottest), (assert(stored:match(samples_of_hottest))))
  end)
end)

describe("a source in Lua", function()
  local feed, closed
  local open = kperf.register_source("numbers", {
    columns = { "n" },
    units = { n = "bytes" },
    open = function(_, given)
      feed, closed = given, 0
      return {
        close = function()
          closed = closed + 1
        end,
      }
    end,
  })

  it("drops rows while it is paused and after its end, and closes once", function()
    local source = open({ paused = true })
    feed:emit({ n = 1 })
    source:start()
    feed:emit({ n = 2 })
    feed:emit(kperf.table({ { time = kperf.now(), n = 4 } }))
    source:stop()
    feed:emit({ n = 8 })
    local rows = source:collect()
    assert.same({ 6, "bytes", 1 }, { rows:sum("n"), rows:unit("n"), closed })
  end)

  it("keeps only the latest rows with `keep`", function()
    local source = open({ keep = "60s" })
    feed:emit({ n = 1, time = kperf.now() - 61e9 })
    feed:emit({ n = 2 })
    assert.equal(2, source:read():sum("n"))
    source:close()
  end)

  it("refuses mistakes", function()
    local source = open()
    support.raises("usage", '"m"', feed.emit, feed, { m = 1 })
    source:close()
    support.raises("usage", "built-in", kperf.register_source, "sample", {})
    support.raises("usage", "needs `columns` and `open`", kperf.register_source, "x", { columns = {} })
    support.raises("usage", "built-in", kperf.register_format, ".CSV", { save = print })
    support.raises("usage", "a dot and a name", kperf.register_format, "tsv", { save = print })
  end)

  it("is warned of with its final losses", function()
    local result = support.kperf({
      "-e",
      [[local feed
        local source = kperf.register_source("x", { columns = {}, open = function(_, f) feed = f end })()
        feed:lose(2); source:read()
        feed:lose(1); feed:emit({})]],
    })
    assert.equal("kperf-lua: warning: x: lost 3 of 4 rows\n", result.stderr)
  end)
end)

describe("a format in Lua", function()
  it("leaves an older file as it was if it fails", function()
    kperf.register_format(".fails", {
      save = function(_, file)
        file:write("half")
        error("no more", 0)
      end,
    })
    local path, t = support.scratch() .. "/a.fails", kperf.table({ { n = 1 } })
    support.write(path, "older")
    assert.same({ false, "no more" }, { pcall(t.save, t, path) })
    assert.equal("older", support.read(path))
  end)

  it("fails for a write that its function did not check", function()
    local path = support.scratch() .. "/a.big"
    local script =
      [[kperf.register_format(".big", { save = function(_, file) file:write(("x"):rep(2 ^ 20)) end })
      kperf.table({ { n = 1 } }):save(...)]]
    local result = support.run({ "prlimit", "--fsize=4096", support.binary, "-e", script, path })
    assert.matches("cannot save", result.stderr)
    assert.same({ 1, false }, { result.status, support.exists(path) })
  end)
end)
