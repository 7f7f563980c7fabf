local kperf = require("kperf")
local perfdata = require("support.perfdata")
local support = require("support")

local sample, mmap, comm, raw = perfdata.sample, perfdata.mmap, perfdata.comm, perfdata.raw
local u32, u64, CONTEXT, ROUND = perfdata.u32, perfdata.u64, perfdata.CONTEXT, perfdata.ROUND

local function read(events, records, columns, sections, open_options)
  local path = perfdata.saved(perfdata.file(events, records, sections))
  return perfdata.texts(perfdata.load(path, {}, open_options), columns)
end

describe("a made-up perf.data #guest", function()
  it("may have an attr of any size, in either form", function()
    for _, size in ipairs({ 64, 72, 80, 96, 104, 112, 120, 128, 136, 144, 256 }) do
      for _, form in ipairs({ perfdata.file, perfdata.pipe }) do
        local rows = perfdata.load(perfdata.saved(form({ { size = size, config = 1 } }, { sample(5, 1) })))
        assert.same({ "5 instructions 1000 nil" }, perfdata.texts(rows, { "time", "event", "period", "cpu" }))
      end
    end
  end)

  it("is followed in order of time, and not of storage", function()
    local records = {
      sample(10, 0x1010),
      sample(30, 0x1010),
      ROUND,
      comm(5, "old"),
      mmap(5, 0x1000, 0x1000, 0, "/none/a"),
      comm(20, "new"),
      mmap(20, 0x1000, 0x1000, 0, "/none/b"),
      sample(20, 0x1010),
      ROUND,
    }
    assert.same({ "10 old a", "20 new b", "30 new b" }, read({ {} }, records, { "time", "comm", "module" }))
  end)

  it("comes in batches that are in order, however many rings it had", function()
    math.randomseed(5)
    local records, count = {}, 0
    for round = 0, 19 do
      for _ = 1, 40 do
        local time = round * 1e6 + math.random(1e5)
        for _ = 1, 60 do
          time, count = time + math.random(2e4), count + 1
          table.insert(records, sample(time, 1))
        end
      end
      table.insert(records, ROUND)
    end
    local recording = kperf.open(perfdata.saved(perfdata.file({ {} }, records)))
    local source, last, batches = kperf.sample({ target = recording }), 0, 0
    for batch in source:batches() do
      assert.is_true(batch[1].time >= last)
      last, count, batches = batch[#batch].time, count - #batch, batches + 1
    end
    assert.same({ 0, 0, true }, { count, source:stats().late, batches > 1 })
  end)

  it("may have records that are unknown, or out of line", function()
    local records =
      { raw(999, 0, "odd"), sample(1, 2), raw(40, 0, u64(1, 2, 3)), raw(32775, 0, "x"), sample(2, 3) }
    assert.same({ "1", "2" }, read({ {} }, records, { "time" }))
  end)

  it("may have events of unlike layouts, and samples of none", function()
    local events = {
      { fields = "identifier ip time", id = 11 },
      { fields = "identifier time period weight", id = 12, type = 1, config = 2 },
    }
    local records = { raw(9, 2, u64(12, 1, 44, 55)), raw(9, 2, u64(11, 9, 2)), raw(9, 2, u64(13, 9, 3)) }
    local rows = perfdata.load(perfdata.saved(perfdata.file(events, records)))
    assert.same(
      { "page-faults nil 44 55 nil", "cycles 9ULL 1000 nil nil" },
      perfdata.texts(rows, { "event", "ip", "period", "latency", "tid" })
    )
    assert.equal(1, rows:stats().orphaned)
  end)

  it("may have every later field of a sample", function()
    local event = {
      fields = "ip tid time branches weight source transaction interrupted physical cgroup data_page code_page",
      branch_type = 2 ^ 17 + 2 ^ 19,
      interrupted = 3,
    }
    local remote_dram_load = 2 + 2 * 2 ^ 5 + 13 * 2 ^ 33 + 2 ^ 37
    local rest = u64(1, 0, 16, 32, 0, 9) .. u64(300, remote_dram_load, 0, 2, 1, 1, 4096, 77, 2 ^ 21, 4096)
    local records = { raw(19, 0, u64(77) .. "/web\0\0\0\0" .. u32(7, 7) .. u64(1)), sample(2, 1, rest) }
    local columns =
      { "latency", "op", "source", "llc_miss", "phys_addr", "cgroup", "data_page_size", "code_page_size" }
    assert.same({ "300 load remote_dram true 4096ULL /web 2097152 4096" }, read({ event }, records, columns))
  end)

  it("keeps every field of its samples when it is saved", function()
    local event =
      { fields = "ip tid time branches weight source transaction physical cgroup data_page code_page" }
    local mispredicted_call, predicted = 1 + 12 * 2 ^ 4 + 4 * 2 ^ 20, 2
    local branches = u64(2, 16, 32, mispredicted_call, 48, 64, predicted)
    local records = {
      raw(19, 0, u64(77) .. "/web\0\0\0\0" .. u32(7, 7) .. u64(1)),
      sample(2, 1, branches .. u64(300, 2, 6, 4096, 77, 2 ^ 21, 4096)),
      sample(3, 1, u64(1, 16, 32, 0) .. u64(0, 0, 0, 0, 0, 0, 0)),
    }
    local columns =
      { "branch_flags", "latency", "source_raw", "transaction", "phys_addr", "cgroup", "data_page_size" }
    local expected = { "4000c1 2 300 2 6 4096ULL /web 2097152", "nil nil nil nil nil nil nil" }
    local rows = perfdata.load(perfdata.saved(perfdata.file({ event }, records)))
    assert.same(expected, perfdata.texts(rows, columns))
    for _, name in ipairs({ "/copy.data", "/copy.db" }) do
      local copy = support.scratch() .. name
      rows:save(copy)
      assert.same(expected, perfdata.texts(kperf.open(copy):table(), columns), name)
    end
  end)

  it("has stacks from a later record, or from the CPU's record of calls", function()
    local code = mmap(1, 0x1000, 0x1000, 0, "/none/a")
    local deferred = raw(22, 2, u64(99, 2, 0x1010, 0x1020) .. u32(7, 7) .. u64(3))
    local function waiting(cookie)
      return sample(2, -4096, u64(4, CONTEXT.kernel, -4096, CONTEXT.deferred, cookie), perfdata.KERNEL)
    end
    assert.same(
      { "[kernel]+0xfffffffffffff000;a+0x10;a+0x20", "[kernel]+0xfffffffffffff000;[truncated]" },
      read({ { fields = "ip tid time chain" } }, { code, waiting(99), waiting(98), deferred }, { "stack" })
    )
    local calls = sample(2, 0x1010, u64(2, 0x1100, 0x1000, 0, 0x1200, 0x10f0, 0))
    local event = { fields = "ip tid time branches", branch_type = 2 ^ 11 }
    assert.same({ "a+0x10;a+0x101;a+0x201" }, read({ event }, { code, calls }, { "stack" }))
  end)

  it("has its kernel named by a list of another boot, and its modules by none", function()
    local directory, base, kernel = support.scratch(), -0x7f000000, perfdata.KERNEL
    support.write(
      directory .. "/kallsyms",
      table.concat({
        "ffffffff82000000 T _text",
        "ffffffff82000100 T schedule",
        "ffffffff82000200 T _etext",
        "ffffffffc0000000 t of_that_boot\t[snd_hda]\n",
      }, "\n")
    )
    local records = {
      mmap(0, base, 0x1000, base, "[kernel.kallsyms]_text", kernel),
      mmap(0, -0x40000000, 0x1000, 0, "/lib/modules/snd-hda.ko.xz", kernel),
      raw(17, 0, u64(-0x30000000) .. u32(64, 1) .. "bpf_prog_1_x\0\0\0\0" .. u32(7, 7) .. u64(0)),
      sample(1, base + 0x110, "", kernel),
      sample(2, -0x40000000, "", kernel),
      sample(3, -0x30000000, "", kernel),
    }
    assert.same(
      { "[kernel] schedule", "[snd_hda] [snd_hda]+0xffffffffc0000000", "[bpf] bpf_prog_1_x" },
      read({ {} }, records, { "module", "func" }, nil, { symbols = directory })
    )
    assert.equal("[kernel]+0xffffffff81000110", read({ {} }, records, { "func" })[1])
  end)

  it("has its kernel named by a vmlinux, with lines", function()
    local directory, base, program = support.scratch(), -0x7f000000, support.workload("shares")
    assert(require("luv").fs_copyfile(program, directory .. "/vmlinux"))
    local symbols = kperf.symbols(program)
    local main = base + tonumber(symbols:address("main")) - tonumber(symbols:address("_start"))
    local records = {
      mmap(0, base - 0x10000, 0x20000, base, "[kernel.kallsyms]_start", perfdata.KERNEL),
      sample(1, main, "", perfdata.KERNEL),
    }
    local found = read({ {} }, records, { "module", "func", "file" }, nil, { symbols = directory })
    assert.matches("^%[kernel%] main .*shares%.c$", found[1])
  end)

  it("gives one call chain the names of each moment", function()
    local function chain(time, ip)
      return sample(time, ip, u64(3, CONTEXT.user, ip, 0x2010))
    end
    local records = {
      mmap(1, 0x1000, 0x2000, 0, "/none/a"),
      chain(2, 0x1010),
      chain(3, 0x1020),
      chain(4, 0x9000),
      mmap(5, 0x2000, 0x1000, 0, "/none/b"),
      chain(6, 0x1010),
    }
    assert.same(
      { "a+0x10;a+0x1010", "a+0x20;a+0x1010", "[unknown];a+0x1010", "a+0x10;b+0x10" },
      read({ { fields = "ip tid time chain" } }, records, { "stack" })
    )
  end)

  it("takes no names from a local file that is built for another CPU", function()
    local program = support.workload("shares")
    local main = tonumber(kperf.symbols(program):address("main"))
    local records = { mmap(1, 0x100000, 0x100000, 0, program), sample(2, 0x100000 + main) }
    assert.same({ "main" }, read({ {} }, records, { "func" }, { [6] = perfdata.text(support.arch) }))
    assert.matches("^shares%+0x", read({ {} }, records, { "func" }, { [6] = perfdata.text("s390x") })[1])
  end)

  it("has its anonymous code named by a perf map", function()
    local directory = support.scratch()
    support.write(directory .. "/perf-7.map", "1000 20 compiled\n")
    local records = { mmap(1, 0x1000, 0x1000, 0, "//anon"), sample(2, 0x1010) }
    assert.same(
      { "[jit] compiled" },
      read({ {} }, records, { "module", "func" }, nil, { symbols = directory })
    )
  end)

  it("tells the wall time by a clock that is behind it, level or ahead, also once saved", function()
    for _, ahead in ipairs({ -5, 0, 37 }) do
      local clock = u32(1, 11) .. u64(100e9, (100 + ahead) * 1e9)
      local path = perfdata.saved(perfdata.file({ {} }, { sample(1, 1) }, { [29] = clock }))
      perfdata.load(path):save(path .. ".data")
      for _, recording in ipairs({ kperf.open(path), kperf.open(path .. ".data") }) do
        assert.equal(200 - ahead, recording:wall(200e9))
        recording:close()
      end
    end
  end)

  it("counts a loss once, though perf tells of it twice", function()
    local records = { sample(1, 1), raw(2, 0, u64(1, 5) .. u32(7, 7) .. u64(2)), raw(13, 0, u64(5, 0, 0)) }
    assert.equal(5, perfdata.load(perfdata.saved(perfdata.file({ {} }, records))):stats().lost)
  end)
end)
