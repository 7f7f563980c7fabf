-- A .db file that grows.
local export = require("kperf.internal.export")
local internal = require("kperf.internal.table.internal")
local kperf = require("kperf")
local storage = require("support.storage")
local support = require("support")
local uv = require("luv")

local function streamed(batches)
  local path = support.scratch() .. "/stream.db"
  local stream = export.stream(path)
  for i, batch in ipairs(batches) do
    stream:append("t", batch, { lost = i, nodes = batch:stats().nodes })
  end
  stream:close()
  assert.same({ "stream.db" }, support.list(path:match("^(.*)/")))
  return storage.load(path, "t"), path
end

describe("a streamed .db file", function()
  it("holds what concat makes of its batches, with the latest totals", function()
    math.randomseed(4)
    local faults = storage.faults(support.workload("call_shapes"))
    local random = {}
    for i = 1, 12 do
      random[i] = storage.random_table(math.random(0, 4)):select({ "select", "a b", "Name", "name" })
    end
    for _, batches in ipairs({
      random,
      { faults:head(0), faults:head(500), storage.faults(support.workload("touch_pages"), "9"), faults },
      {
        kperf.table({ { a = 1 } }),
        kperf.table({ { a = 0.5, b = "new" } }),
        kperf.table({ { b = "only" } }),
      },
      { kperf.table({ {}, {} }, { "a" }), kperf.table({ { a = "late" } }), kperf.table({ {} }, { "a" }) },
    }) do
      local back = streamed(batches)
      assert.same(storage.contents(kperf.concat(batches)), storage.contents(back))
      assert.equal(#batches, back:stats().lost)
    end
  end)

  it("goes on rightly after it has forgotten what it wrote", function()
    local rows = {}
    for i = 1, 170 do
      rows[i] = { text = i .. ("x"):rep(100000) }
    end
    local faults = storage.faults(support.workload("touch_pages"), "9")
    local back, path = streamed({ faults, kperf.table(rows), faults })
    assert.same(
      { { n = 2 } },
      storage.sqlite(path, "SELECT count(*) n FROM kperf_text WHERE text = 'touch_pages'")
    )
    local expected = kperf.concat({ faults, faults })
    assert.same(
      storage.contents(expected),
      storage.contents(back:where({ pid = faults[1].pid }):select(faults:names()))
    )
  end)

  it("keeps a metric's inputs apart from a column that stops being equal to them", function()
    local function batch(a)
      local computed = { inputs = { "a" }, formula = "2 * [1]" }
      function computed.value(given)
        return 2 * given.a
      end
      return internal.with_computed(kperf.table({ { a = a } }), "twice", computed)
    end
    local changed = batch(10):with("a", function()
      return 0
    end)
    local back = streamed({ batch(1), changed, batch(100) })
    assert.same({ 101, 222 }, { back:sum("a"), back:sum("twice") })
  end)

  it("refuses a column that changes its kind, and keeps what came before", function()
    local path = support.scratch() .. "/a.db"
    local stream = export.stream(path)
    stream:append("t", kperf.table({ { a = 1 } }), {})
    support.raises(
      "usage",
      "from int64 to text",
      stream.append,
      stream,
      "t",
      kperf.table({ { a = "x" } }),
      {}
    )
    stream:close()
    assert.same({ { a = 1 } }, storage.rows(storage.load(path, "t")))
    support.raises("usage", "all at once", export.stream, path .. ".csv")
  end)

  it("can be read while it grows, and a reader holds no writer up", function()
    local path, row = support.scratch() .. "/a.db", kperf.table({ { a = 1 } })
    local stream = export.stream(path)
    stream:append("t", row, {})
    local reader = require("kperf.internal.recording.db").open(path)
    stream:append("t", row, {})
    assert.same({ { n = 2 } }, storage.sqlite(path, "SELECT count(*) n FROM t"))
    stream:close()
    assert.equal(1, #reader:table("t"))
    reader:close()
    assert.equal(2, #storage.load(path, "t"))
  end)

  it("is what a tool's -o writes, and -i reads the same profile from it", function()
    local path = support.scratch() .. "/profile.db"
    local profile = { support.binary, "profile", "-e", "page-faults", "--inclusive", "-n", "9" }
    local live = support.output(
      support.prefixed(profile, { "-c", "1", "-o", path, "--", support.workload("call_shapes") })
    )
    assert.matches("recurse", live)
    assert.equal(live, support.output(support.prefixed(profile, { "-i", path })))
  end)

  local WRITER = [[
    local stream, rows = require("kperf.internal.export").stream(...), {}
    for batch = 1, math.huge do
      for i = 1, 300 do
        rows[i] = { batch = batch, text = batch .. " " .. i }
      end
      stream:append("t", kperf.table(rows), {})
      print(batch)
      io.stdout:flush()
      if batch == tonumber(arg[2]) then
        kperf.sleep("100s")
      end
    end]]

  local function killed_writer(batches, ...)
    local path = support.scratch() .. "/killed.db"
    local script = support.write(path .. ".lua", 'local kperf = require("kperf")\n' .. WRITER)
    local writer = support.spawn({ support.binary, script, path, ... })
    writer:expect("\n" .. batches .. "\n")
    writer:kill("KILL")
    return path, tonumber(writer:finish().stdout:match("(%d+)\n$"))
  end

  it("has every finished batch, and no part of another, after kill -9", function()
    for batches = 2, 6 do
      local path, finished = killed_writer(batches)
      local t = storage.load(path, "t")
      assert.truthy(#t == 300 * finished or #t == 300 * (finished + 1))
      assert.equal(#t, #t:group("text"))
      assert.same({ { integrity_check = "ok" } }, storage.sqlite(path, "PRAGMA integrity_check"))
    end
  end)

  it("is whole without its log between batches, and leaves no log to the next file", function()
    local path = killed_writer(3, "3")
    local copy = support.scratch() .. "/copy.db"
    assert(uv.fs_copyfile(path, copy))
    assert.equal(900, #storage.load(copy, "t"))
    export.save_all(path, { t = kperf.table({ { a = 1 } }) })
    assert.same({ { a = 1 } }, storage.rows(storage.load(path, "t")))
  end)

  it("can be read after kill -9 by a user who may not write to its directory", function()
    local path = killed_writer(2, "2")
    local directory = support.scratch()
    assert(uv.fs_copyfile(path, directory .. "/alone.db"))
    for _, file in ipairs({ path, directory .. "/alone.db" }) do
      local code = ('print(#require("kperf.internal.recording.db").open(%q):table("t"))'):format(file)
      support.output({ "chmod", "-R", "a+r", (file:match("^(.*)/")) })
      assert(uv.fs_chmod(file:match("^(.*)/"), tonumber("555", 8)))
      local result = support.run(support.unprivileged({ support.public(support.binary), "-e", code }))
      assert(uv.fs_chmod(file:match("^(.*)/"), tonumber("777", 8)))
      assert.same({ status = 0, stdout = "600\n", stderr = "" }, result)
    end
  end)

  it("tells of a full disk, and keeps what fitted", function()
    local path = support.scratch() .. "/full.db"
    local script = support.write(path .. ".lua", 'local kperf = require("kperf")\n' .. WRITER)
    local result = support.run({ "prlimit", "--fsize=300000", support.binary, script, path })
    assert.equal(1, result.status)
    assert.matches("cannot save.*full.db.*too large", result.stderr)
    assert.truthy(#storage.load(path, "t") >= 300 * tonumber(result.stdout:match("(%d+)\n$")))
  end)
end)
