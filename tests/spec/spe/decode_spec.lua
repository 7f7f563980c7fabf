local files = require("support.spe_files")
local kperf = require("kperf")
local perfdata = require("support.perfdata")
local support = require("support")

local record, u64 = files.record, perfdata.u64

-- One record for each of `values` in `field`, beside the `fixed` ones.
local function decode_each(field, values, fixed, options)
  local records = {}
  for i, value in ipairs(values) do
    records[i] = record(setmetatable({ [field] = value }, { __index = fixed }))
  end
  return files.decode(table.concat(records), options)
end

describe("SPE packets", function()
  it("name every class of operation", function()
    -- stylua: ignore
    local expected = {
      [0x000] = "other -", [0x007] = "other conditional fp simd",
      [0x02e] = "other sve fp predicated 128_bits", [0x09e] = "other sme fp 1024_bits",
      [0x100] = "load general", [0x101] = "store general", [0x104] = "load simd_fp",
      [0x106] = "load atomic", [0x11b] = "store exclusive acquire_release",
      [0x1bc] = "load sve predicated gather_scatter 256_bits", [0x110] = "load unspecified",
      [0x115] = "store mte_tag", [0x120] = "load memcpy", [0x125] = "store memset",
      [0x130] = "load system_register", [0x145] = "store gcs comm", [0x160] = "load 0x160",
      [0x200] = "branch -", [0x201] = "branch conditional", [0x20a] = "branch call indirect",
      [0x216] = "branch return indirect gcs", [0x218] = "branch jump", [0x312] = "- 0x312",
    }
    local operations, lines = {}, {}
    for operation, text in pairs(expected) do
      table.insert(operations, operation)
      table.insert(lines, operation .. " " .. text)
    end
    assert.same(lines, files.lines(decode_each("op", operations), { "op_raw", "op", "op_detail" }))
  end)

  it("name every event bit, and leave unsaid what has no bit", function()
    local rows = decode_each(
      "events",
      { 2 ^ 26 - 1, 2 ^ 48 + 2, 0x12, 0x116, 0x33e },
      {},
      { midr = files.N1 }
    )
    assert.equal(
      "exception retired l1d_access l1d_miss tlb_access tlb_miss not_taken mispredicted llc_access llc_miss "
        .. "remote_access misaligned late_prefetch bit_13 bit_14 bit_15 transactional partial_predicate "
        .. "empty_predicate l2d_access l2d_miss hitm recently_fetched snooped streaming_sve shared_sme_unit",
      rows[1].event_names
    )
    assert.same({ "retired bit_48", 2 ^ 48 + 2 }, { rows[2].event_names, rows[2].events })
    assert.same({
      "true true true true true",
      "- - - - -",
      "- - false - -",
      "false false false - -",
      "true true true - -",
    }, files.lines(rows, { "l1d_miss", "llc_miss", "tlb_miss", "mispredicted", "hitm" }))
  end)

  it("give data sources by the CPU, and tell source 0 from none", function()
    local function sources(midr, values)
      return table.concat(
        files.lines(decode_each("source", values, {}, { midr = midr }), { "source", "hitm" }),
        ", "
      )
    end
    assert.equal(
      "l1 -, l2 -, peer -, peer -, llc -, peer -, remote_cache -, dram -, - -",
      sources("0x00000000411fd4f1", { 0, 8, 9, 10, 11, 12, 13, 14, 1 })
    )
    assert.equal(
      "peer -, llc -, remote_cache -, dram -, l1 -, l2 -",
      sources("C00FAC40", { 0, 3, 5, 7, 8, 9 })
    )
    assert.equal(
      "peer false, peer true, llc true, remote_cache true, dram false, remote_dram false, io false, l2 true, l1 false",
      sources(0x480fd060, { 0, 1, 3, 7, 8, 9, 13, 17, 18 })
    )
    assert.equal("- -", sources(0x481fd010, { 0 }))
    local rows = files.decode(
      record({ source = 0 }) .. record({}) .. record({ op = 0x101, source = 0 }),
      { midr = files.N1 }
    )
    assert.same({ "l1 0", "- -", "- 0" }, files.lines(rows, { "source", "source_raw" }))
    support.raises("usage", "32-bit number", files.decode, "", { midr = "neoverse" })
  end)

  it("make addresses canonical, and keep their tags and unknown indexes", function()
    local kernel = 0xff800010000000
    local rows = files.decode(table.concat({
      record({ pc = kernel, el = 2, more = files.address(2, 0xffff12345678) }),
      record({ pc = kernel, el = 3, more = files.address(2, kernel, 0xff) }),
      record({
        more = files.address(2, 0x5000, 0x0b)
          .. files.address(3, 0x9000, 0xc5)
          .. files.address(4, 0x2000, 0x80),
      }),
      record({ more = files.address(17, 0x77, 1) .. files.counter(4, 9) .. files.counter(31, 65535) }),
    }))
    assert.same({
      "0xffff800010000000 2 0xffff12345678 - - - -",
      "0xffff800010000000 3 0xffff800010000000 255 - - -",
      "0x1000 0 0x5000 11 0x9000 197 0x2000",
      "0x1000 0 - - - - -",
    }, files.lines(
      rows,
      { "ip", "el", "addr", "addr_tag", "phys_addr", "phys_addr_tag", "previous_target" }
    ))
    assert.equal(
      "0x100000000000077 9 65535",
      files.lines(rows, { "address_17", "counter_4", "counter_31" })[4]
    )
    assert.equal(0, rows:stats().damaged)
  end)

  it("come in any order and size, with padding and alignment", function()
    local aligned = "\34\0" .. ("\255"):rep(6)
    local short = "\73\1\66\18"
      .. files.counter(2, 3)
      .. "\0\0\83\14\1"
      .. files.address(0, 0x40, 0x80)
      .. "\1"
    local rows = files.decode(aligned .. short .. ("\0"):rep(100000) .. record({ ticks = 7 }))
    local columns = { "op", "events", "translation_latency", "source_raw", "ip", "ticks", "time" }
    assert.same({ "store 18 3 270 0x40 - -", "load - - - 0x1000 7 -" }, files.lines(rows, columns))
    assert.equal(0, rows:stats().bad_bytes)
  end)

  it("are found again after damage, which is counted", function()
    local endless = record({ pc = 0x20, addr = 0x999 }):sub(1, -2)
    local rows = files.decode(
      "\6\18"
        .. record({ pc = 0x10 })
        .. endless
        .. record({ pc = 0x30 })
        .. record({ pc = 0x40 })
        .. "\176\1"
    )
    assert.same({ "0x10 -", "0x30 -", "0x40 -" }, files.lines(rows, { "ip", "addr" }))
    local stats = rows:stats()
    assert.same({ 2, 2, 1, 1 }, { stats.bad_bytes, stats.damaged, stats.unfinished, stats.lost })
  end)
end)

describe("SPE in a perf.data", function()
  local function info_of(cpus, words_after)
    local blocks = {}
    for i, midr in ipairs(cpus) do
      blocks[i] = ("\16"):rep(8)
        .. u64(i - 1, words_after, midr, files.PMU, 256, 0):sub(1, 8 * (2 + words_after))
    end
    return u64(2, 4, files.PMU, #cpus) .. table.concat(blocks)
  end
  local two_cpus = {
    files.data({ cpu = 0 }, record({ source = 8, ticks = 1 })),
    files.data({ cpu = 1 }, record({ source = 8, ticks = 2 })),
  }

  it("reads all three forms of AUXTRACE_INFO", function()
    local function sources(options)
      return files.lines(files.load(two_cpus, options), { "source" })
    end
    assert.same({ "l2", "l2" }, sources({}))
    for words_after = 3, 4 do
      assert.same({ "l2", "l1" }, sources({ info = info_of({ files.N1, 0xc00fac40 }, words_after) }))
    end
    local simpleperfs = u64(1) .. perfdata.u32(2, files.PMU) .. u64(0, 11, 22, 33, 44)
    assert.same({ "l2", "l2" }, sources({ info = simpleperfs }))
    assert.same({ "-", "-" }, sources({ info = simpleperfs, cpuid = 0 }))
    support.raises("format", "AUXTRACE_INFO", sources, { info = info_of({ 1, 2 }, 3):sub(1, -9) })
  end)

  it("converts time with the terms of a real machine", function()
    local clock = u64(21, 25165824, -5169872568420, 430823097799)
      .. ("\255"):rep(7)
      .. "\1\1\1"
      .. ("\0"):rep(6)
    local rows = files.load({ files.data({}, record({ ticks = 430823097799 })) }, { clock = clock })
    assert.equal(4605168, rows[1].time)
  end)

  it("joins a record across chunks, but not across a gap or a break", function()
    local stream = record({ pc = 0x10, ticks = 1 }) .. record({ pc = 0x20, addr = 0x30, ticks = 2 })
    for cut = 1, #stream - 1 do
      local rows =
        files.load({ files.data({}, stream:sub(1, cut)), files.data({ offset = cut }, stream:sub(cut + 1)) })
      assert.same({ "0x10 -", "0x20 0x30" }, files.lines(rows, { "ip", "addr" }), cut)
    end
    local head, rest = files.address(2, 0x99) .. ("\0"):rep(7), record({ ticks = 1 })
    local partial = files.kernel_record(11, 0, u64(0, #head, 5), {})
    for _, records in ipairs({
      { files.data({}, head), files.data({ offset = 64 }, rest) },
      { partial, files.data({}, head .. rest) },
    }) do
      local rows = files.load(records)
      assert.same({ { "0x1000 -" }, 1 }, { files.lines(rows, { "ip", "addr" }), rows:stats().unfinished })
    end
  end)

  it("drops what a snapshot repeats, and the fragment that it starts with", function()
    local all = {}
    for i = 1, 6 do
      all[i] = record({ addr = 0x616263, ticks = i })
    end
    local rows = files.load({
      files.kernel_record(11, 0, u64(0, 0, 2), {}),
      files.data({ offset = 8 }, table.concat(all, "", 1, 4):sub(14)),
      files.data({ offset = 16 }, table.concat(all, "", 3, 6)),
    })
    assert.same({ "2", "3", "4", "5", "6" }, files.lines(rows, { "time" }))
    assert.same({ 0, 0 }, { rows:stats().damaged, rows:stats().bad_bytes })
  end)

  it("takes the thread from a context, else a switch, else the buffer's owner", function()
    local out, inward = 0x2000, 0
    local rows = files.load({
      files.comm({ pid = 5, tid = 6 }, "six"),
      files.comm({ tid = 9 }, "nine"),
      files.kernel_record(15, out, perfdata.u32(5, 6), { tid = 0, time = 10 }),
      files.kernel_record(14, inward, "", { tid = 9, time = 20 }),
      files.data(
        { tid = 9 },
        record({ ticks = 5 })
          .. record({ ticks = 15 })
          .. record({ ticks = 25 })
          .. record({ ticks = 26, tid = 6 })
      ),
      files.data({ cpu = -1, index = 1, tid = 9 }, record({ ticks = 12 })),
    })
    assert.same(
      { "5 0 - - -", "12 - 9 9 nine", "15 0 5 6 six", "25 0 9 9 nine", "26 0 5 6 six" },
      files.lines(rows, { "time", "cpu", "pid", "tid", "comm" })
    )
    assert.equal(1, rows:stats().threadless)
  end)

  it("names addresses by the mappings of their moment", function()
    local at = function(time)
      return record({ pc = 0x1000, addr = 0x8000, tid = 7, ticks = time })
    end
    local rows = files.load({
      files.data({}, at(5) .. at(15) .. at(25) .. at(35)),
      files.mmap({ tid = 7, time = 10 }, 2, 0x1000, 0x1000, "/no/first"),
      files.mmap({ tid = 7, time = 10 }, 0x2002, 0x8000, 0x1000, "[heap]"),
      files.mmap({ tid = 7, time = 20 }, 0x2002, 0x8000, 0x1000, "/no/data"),
      files.kernel_record(3, 0x2000, perfdata.u32(7, 7) .. "new\0\0\0\0\0", { tid = 7, time = 30 }),
    })
    assert.same(
      { "[unknown] - -", "first heap -", "first data -", "[unknown] - new" },
      files.lines(rows, { "module", "data_region", "comm" })
    )
  end)

  it("goes through batches in order, and filters as it would live", function()
    local chunks = {}
    for cpu = 0, 2 do
      local records = {}
      for i = 1, 50000 do
        records[i] =
          record({ op = 0x100 + i % 2, latency = i % 100, addr = i, events = 2, ticks = (3 * i + cpu) * 1e4 })
      end
      chunks[cpu + 1] = files.data({ cpu = cpu }, table.concat(records))
    end
    local recording = kperf.open(perfdata.saved(files.file(chunks)))
    local batches = {}
    for rows in kperf.spe({ target = recording }):batches() do
      table.insert(batches, rows)
    end
    local times = kperf.concat(batches):col("time")
    assert.is_true(#batches > 2)
    for i = 1, 150000 do
      assert(times[i] == (i + 2) * 1e4)
    end
    assert.equal(7500, #kperf.spe({ target = recording, stores = true, min_latency = 90 }):collect())
    local few = kperf.spe({ target = recording, columns = { "cpu", "func" }, stores = true }):collect()
    assert.same({ 75000, { "time", "cpu", "ip", "op" } }, { #few, few:names() })
    support.raises("usage", 'did you mean "latency"', kperf.spe, { target = recording, columns = "latncy" })
    assert.equal(75000, #kperf.spe({ target = recording, event = "arm_spe/load_filter=1/u" }):collect())
  end)
end)
