-- What goes into a .db file comes back whole, and the sqlite3 program reads it.
local internal = require("kperf.internal.table.internal")
local kperf = require("kperf")
local sampling = require("support.sampling")
local storage = require("support.storage")
local support = require("support")
local uv = require("luv")

describe("a .db file", function()
  local faults

  lazy_setup(function()
    faults = storage.faults(support.workload("call_shapes"))
  end)

  it("gives random Tables back bit for bit #guest", function()
    math.randomseed(6)
    for _, size in ipairs({ 0, 1, 2, 5, 40, 300 }) do
      local t = storage.random_table(size)
      assert.same(storage.contents(t), storage.contents(storage.reloaded(t)))
    end
    assert.same({}, storage.reloaded(kperf.table({})):names())
  end)

  it("keeps the order of rows, units and statistics", function()
    local t = kperf.table({ { 30, 1 }, { 10, 2 }, { 20, 3 } }, { "time", "size" })
    t = internal.with_stats(
      internal.with_units(t, { size = "bytes" }),
      { lost = 2 ^ 60, rate = 0.1, id = "007" }
    )
    local back = storage.reloaded(t)
    assert.same(storage.contents(t), storage.contents(back))
    assert.same({ 2 ^ 60, 0.1, "007" }, { back:stats().lost, back:stats().rate, back:stats().id })
  end)

  it("keeps stacks, inlined frames, lines and data names without the binary", function()
    for _, command in ipairs({ { "call_shapes" }, { "touch_pages", "50" } }) do
      local program = support.scratch() .. "/" .. command[1]
      assert(uv.fs_copyfile(support.workload(command[1]), program))
      local t = storage.faults(program, command[2])
      local path, expected = storage.database({ t = t }), storage.contents(t)
      assert(uv.fs_unlink(program))
      local back = storage.load(path, "t")
      assert.same(expected, storage.contents(back))
      assert.same(expected, storage.contents(storage.reloaded(back)))
      assert.equal(#t:group("stack"), #back:group("stack"))
      assert.equal(t:stats().unnamed, back:stats().unnamed)
      assert.truthy(#back:where({ inline_func = "touch" }) >= 50)
      assert.equal(command[2] and 50 or 0, #back:where({ func = "touch", data_symbol = "pages" }))
    end
  end)

  it("has its stacks skipped by a source that has no use for them", function()
    local function replayed(path, stack)
      return kperf.sample({ target = kperf.open(path), stack = stack }):collect()
    end
    local path = storage.database({ sample = faults })
    storage.sqlite(path, "DELETE FROM kperf_stack")
    local names = { "time", "ip", "addr" }
    for _, stack in ipairs({ false, "scripts" }) do
      local rows = replayed(path, stack)
      assert.is_false(rows:has("stack"))
      assert.same(storage.contents(faults:select(names)), storage.contents(rows:select(names)))
    end
    storage.sqlite(path, "UPDATE kperf_place SET lang = 'python' WHERE id = 1")
    assert.equal(#faults, #replayed(path, "scripts"))
    local slot = storage.sqlite(path, "SELECT slot FROM kperf_column WHERE name = 'stack'")[1].slot
    storage.sqlite(path, ("ALTER TABLE kperf_rows_1 DROP c%d_script"):format(slot))
    support.raises("format", "refers to one that is missing", replayed, path, "scripts")
  end)

  it("gives only the `columns` that are asked for, as a perf.data does", function()
    for _, path in ipairs({ storage.database({ sample = faults }), storage.saved(faults, "a.data") }) do
      for _, names in ipairs({ { "time", "ip", "addr" }, { "time", "tid", "period" } }) do
        local rows =
          kperf.sample({ target = kperf.open(path), columns = { names[2], names[3], "absent" } }):collect()
        assert.same(names, rows:names())
        assert.same(storage.contents(kperf.open(path):table():select(names)), storage.contents(rows))
      end
    end
    support.raises(
      "usage",
      "is for recordings",
      kperf.sample,
      { target = kperf.launch({ "true" }), columns = "ip" }
    )
  end)

  it('gives the innermost script frames alone for stack = "scripts"', function()
    local perfdata = require("support.perfdata")
    local native, outer, inner = 0x10001, 0x20008, 0x21008
    local records = {
      perfdata.mmap(1, 0x10000, 0x1000, 0, "/no/code"),
      perfdata.mmap(1, 0x20000, 0x1000, 0, "[python] outer\t/app.py:1"),
      perfdata.mmap(1, 0x21000, 0x1000, 0, "[python] inner\t/app.py:2"),
    }
    for i, chain in ipairs({
      { native, inner, native, outer },
      { native, native },
      { native, outer },
      { inner, outer },
    }) do
      local stack = perfdata.u64(#chain + 1, perfdata.CONTEXT.user, unpack(chain))
      table.insert(records, perfdata.sample(1 + i, chain[1], stack))
    end
    local data =
      perfdata.saved(perfdata.file({ { fields = "ip tid time chain" } }, { table.concat(records) }))
    local path = storage.database({ sample = perfdata.load(data) })
    local found = {}
    for row in kperf.sample({ target = kperf.open(path), stack = "scripts" }):collect():rows() do
      table.insert(
        found,
        ("%s %s %d"):format(row.script_func, row.script_line, row.stack and #row.stack:frames() or 0)
      )
    end
    assert.same({ "inner 2 1", "nil nil 0", "outer 1 1", "inner 2 1" }, found)
  end)

  it("keeps the labels of code without symbols, and the names of JIT code", function()
    support.need("strip")
    local stripped = support.scratch() .. "/stripped"
    support.output({ "strip", "-o", stripped, support.workload("call_shapes") })
    local jit = sampling.collect({ support.workload("jit"), "map", "compiled" }, { hz = 199, stack = true })
    for pattern, t in pairs({ ["^stripped%+0x"] = storage.faults(stripped), ["^compiled$"] = jit }) do
      assert.truthy(#t:where({ func = { match = pattern } }) > 0)
      assert.same(storage.contents(t), storage.contents(storage.reloaded(t)))
    end
    os.remove(("/tmp/perf-%d.map"):format(jit[1].pid))
  end)

  it("can be saved again as what it was saved from", function()
    local back = storage.reloaded(faults)
    for _, name in ipairs({ "a.csv", "a.json", "a.folded", "a.svg", "a.pftrace" }) do
      assert.equal(support.read(storage.saved(faults, name)), support.read(storage.saved(back, name)))
    end
  end)

  it("can be saved again for perf and as a page", function()
    local back = storage.reloaded(faults)
    local script = { "perf", "script", "-G", "-F", "ip,sym", "-i", storage.saved(back, "a.data") }
    support.need("perf")
    assert.equal(600, select(2, support.output(script):gsub(" leaf\n", "")))
    assert.matches("<html", support.read(storage.saved(back, "a.html")))
  end)

  it("gives back the rows of real recordings, with their branches and SPE's columns", function()
    for _, name in ipairs({ "perfdata/quipper-raw_callgraph_branch-3.4.data", "spe/recorded/per-thread.data" }) do
      local t = kperf.open(support.data(name)):table():head(100)
      assert.equal(100, #t)
      assert.same(storage.contents(t), storage.contents(storage.reloaded(t)))
    end
  end)

  it("lets groups go on counting the rows that they stand for", function()
    local back = storage.reloaded(faults:group({ "func", "stack" }))
    assert.equal(#faults, back:group({})[1].count)
  end)

  it("gives a cursor its rows in order of their ends, in batches", function()
    local t = kperf.table({ { 1, 50 }, { 2, 1 }, { 30, nil }, { 4, 6 } }, { "time", "dur" })
    local reader = require("kperf.internal.recording.db").open(storage.database({ t = t, none = t:head(0) }))
    local cursor = reader:cursor("t")
    assert.same({ { time = 2, dur = 1 }, { time = 4, dur = 6 } }, storage.rows(cursor:next(2)))
    assert.equal(0.5, cursor:progress())
    assert.same({ { time = 30 }, { time = 1, dur = 50 } }, storage.rows(cursor:next(2)))
    assert.is_nil(cursor:next(2))
    assert.same({ rows = 4, lost = 0 }, cursor:stats())
    assert.same({ "time", "dur" }, reader:cursor("none"):next(9):names())
    assert.equal(uv.os_uname().release, reader:info().kernel)
    support.raises("not_found", 'did you mean "none"', reader.cursor, reader, "nome")
    reader:close()
  end)

  it("refuses names that SQL could not tell apart, and leaves no file", function()
    local save, directory = require("kperf.internal.export").save_all, support.scratch()
    support.raises("usage", "more than case", save, directory .. "/a.db", { a = faults, A = faults })
    support.raises("usage", "keeps that name", save, directory .. "/a.db", { kperf_text = faults })
    support.raises("usage", "holds one Table", save, directory .. "/a.csv", { a = faults, b = faults })
    support.raises("usage", "by name", save, directory .. "/a.db", faults)
    assert.same({}, support.list(directory))
  end)

  describe("in sqlite3", function()
    it("has a view of each source, with names as text", function()
      local path = storage.database({ sample = faults })
      local query = "SELECT func, module, inline_func, file, line, data_region, count(*) count FROM sample "
        .. "WHERE module = 'call_shapes' AND line NOTNULL GROUP BY 1, 2, 3, 4, 5, 6"
      local keys = { "func", "module", "inline_func", "file", "line", "data_region" }
      local own = faults:where({ module = "call_shapes", line = { min = 1 } })
      assert.same(storage.rows(own:group(keys)), storage.sqlite(path, query))

      local row = own:where({ func = "leaf" })[1]
      query = "SELECT stack, printf('0x%x', ip) ip, stack_id FROM sample WHERE func = 'leaf' LIMIT 1"
      local stored = storage.sqlite(path, query)[1]
      assert.same({ tostring(row.stack), kperf.hex(row.ip) }, { stored.stack, stored.ip })
      local frames = {}
      for depth, frame in ipairs(row.stack:frames()) do
        frames[depth] =
          { depth = depth - 1, func = frame.func, line = frame.line, inlined = frame.inlined and 1 or 0 }
      end
      query = "SELECT depth, func, line, inlined FROM stack_frame WHERE stack_id = %d ORDER BY depth"
      assert.same(frames, storage.sqlite(path, query:format(stored.stack_id)))
      assert.same({ { integrity_check = "ok" } }, storage.sqlite(path, "PRAGMA integrity_check"))
    end)

    it("keeps any name text, and safe to print", function()
      local rows, expected = {}, {}
      for i, word in ipairs(storage.WORDS) do
        rows[i], expected[i] = { word }, { kind = "text", word = kperf.printable(word) }
      end
      local name = 'x"; DROP TABLE kperf_text; --'
      local path = storage.database({ [name] = kperf.table(rows, { name }) })
      local quoted = '"' .. name:gsub('"', '""') .. '"'
      local query = ("SELECT typeof(%s) kind, %s word FROM %s"):format(quoted, quoted, quoted)
      assert.same(expected, storage.sqlite(path, query))
    end)

    it("shows NaN as NULL, and all the bits of an address", function()
      local t = kperf.table({ { 0 / 0, storage.KERNEL_ADDRESS }, { 1.5 } }, { "x", "address" })
      local query = "SELECT avg(x) mean, count(x) n, sum(address = 0xffffffffffffefff) found FROM t"
      assert.same({ { mean = 1.5, n = 1, found = 1 } }, storage.sqlite(storage.database({ t = t }), query))
    end)
  end)
end)

describe("metrics in a .db file", function()
  local function counted(metric)
    local target = kperf.launch({ support.workload("shares"), "30", stdout = false })
    return kperf.count({ target = target, metrics = { metric }, every = "5ms" }):collect()
  end

  it("are worked out anew by group, also without their events", function()
    local t = counted("page_fault_rate")
    for _, saved in ipairs({ t, t:select({ "page_fault_rate" }), t:group({ "coverage" }) }) do
      local back = storage.reloaded(storage.reloaded(saved))
      assert.same(storage.contents(saved:group({})), storage.contents(back:group({})))
      assert.truthy(back:group({})[1].page_fault_rate > 0)
    end
  end)

  it("have a formula that gives what the original does, for every CPU", function()
    local formula = require("kperf.internal.directory.formula")
    math.randomseed(9)
    for _, cpu in ipairs(require("kperf.internal.directory.cpus").names()) do
      local directory = kperf.directory({ cpu = cpu })
      for row in directory:metrics():rows() do
        local metric = directory:metric(row.name)
        local counts, numbered = { dur = 5e8 }, { ["1"] = 5e8 }
        for i, event in ipairs(metric.events) do
          counts[event] = math.random(1e6)
          numbered[tostring(i + 1)] = counts[event]
        end
        local _, value = formula.compile(formula.portable(metric.value, metric.events), function() end)
        assert.equal(("%a"):format(metric.value(counts)), ("%a"):format(value(numbered)), row.name)
      end
    end
  end)

  it("that a script defined need that definition, and say so", function()
    local path = support.scratch() .. "/own.db"
    local define = [[kperf.directory():add_metric({ name = "twice", events = { "page-faults" },
      value = function(counts) return 2 * counts["page-faults"] end })]]
    local save = ("; kperf.count({ metrics = { 'twice' } }):collect():save(%q)"):format(path)
    support.output({ support.binary, "-e", define .. save, "--", "true" })
    local read = ([[local reader = require("kperf.internal.recording.db").open(%q)
      local all = reader:table(reader:names()[1]):group({})[1]
      print(all.twice / all["page-faults"])]]):format(path)
    assert.equal("2\n", support.output({ support.binary, "-e", define .. ";" .. read }))
    local without = support.kperf({ "-e", read })
    assert.matches("nan", without.stdout)
    assert.matches("define the same metric", without.stderr)
  end)
end)
