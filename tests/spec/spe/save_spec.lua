local files = require("support.spe_files")
local kperf = require("kperf")
local perfdata = require("support.perfdata")
local spe = require("support.spe")
local support = require("support")

local record, u64 = files.record, perfdata.u64

local function saved(rows, ending)
  local path = support.scratch() .. "/saved" .. (ending or ".data")
  rows:save(path)
  return path
end

local function assert_same_rows(expected, actual, ...)
  local columns = expected:names()
  assert.same(columns, actual:names())
  for _, derived in ipairs({ ... }) do
    table.insert(columns, derived)
  end
  assert.same(files.lines(expected, columns), files.lines(actual, columns))
end

-- How many records perf finds, by "TID FUNCTION", in the functions of the workloads.
local function perfs_counts(path, ...)
  local counts = {}
  local script = spe.perf({ "script", "-i", path, "--itrace=i1i", "-F", "tid,ip,sym", ... })
  for tid, func in script:gmatch("(%d+) +%x+ (hot_%a+)") do
    counts[tid .. " " .. func] = (counts[tid .. " " .. func] or 0) + 1
  end
  return counts
end

local function our_counts(rows)
  local counts = {}
  for row in rows:where({ func = { match = "^hot_" } }):group({ "tid", "func" }):rows() do
    counts[row.tid .. " " .. row.func] = row.count
  end
  assert.is_not_nil(next(counts))
  return counts
end

describe("SPE rows saved as perf.data", function()
  it("come back as they were, and perf counts the same", function()
    support.need("perf")
    local directory = support.data("spe/recorded")
    local root = support.scratch()
    support.output({ "ln", "-s", directory, root .. "/opt" })
    for _, name in ipairs({ "switches", "per-thread", "truncated" }) do
      local all = kperf.open(("%s/%s.data"):format(directory, name), { symbols = directory }):table("spe")
      for _, rows in ipairs({ all, all:where({ op = "load" }):sort("-latency") }) do
        local path = saved(rows)
        assert_same_rows(
          rows:sort("time"),
          kperf.open(path, { symbols = directory }):table("spe"),
          "func",
          "data_symbol"
        )
        assert.same(our_counts(rows), perfs_counts(path, "--symfs", root))
        assert.equal(name == "truncated" and 1 or 0, kperf.open(path):table("spe"):stats().lost)
      end
    end
  end)

  it("keep ticks, tags and unknown packets, by way of a .db too", function()
    local odd = files.address(2, 0x5000, 0x0b) .. files.address(4, 0x20, 0xa0) .. files.counter(20, 9)
    local bytes = record({ more = odd, events = 2 ^ 48, source = 14, tid = 3, ticks = 5 })
      .. record({ el = 2, op = 0x20a, ticks = 6 })
    local rows = files.decode(bytes, { midr = files.N1 })
    assert_same_rows(rows, kperf.open(saved(rows)):table("spe"))
    assert_same_rows(rows, kperf.open(saved(kperf.open(saved(rows, ".db")):table())):table("spe"))
  end)

  it("have the short AUXTRACE_INFO unless the CPUs differ", function()
    local function info_after_saving(midr_of_second)
      local magic = ("\16"):rep(8)
      local info = u64(2, 4, 8, 2)
        .. magic
        .. u64(0, 3, files.N1, 8, 256)
        .. magic
        .. u64(1, 3, midr_of_second, 8, 256)
      local rows = files.load({ files.data({ cpu = 1 }, record({ source = 8, ticks = 2 })) }, { info = info })
      local path = saved(rows)
      assert_same_rows(rows, kperf.open(path):table("spe"))
      local size, words = support.read(path):match("F%z%z%z%z%z(.)%z\4%z%z%z%z%z%z%z(.*)")
      return words:sub(1, size:byte() - 16), info
    end
    assert.equal(16, #info_after_saving(files.N1))
    assert.equal(info_after_saving(0xc00fac40))
  end)

  it("share a file with samples, and may be none", function()
    local rows = files.load({ files.data({}, record({ tid = 7, ticks = 2 })) })
    local samples = perfdata.load(perfdata.saved(perfdata.file({ {} }, { perfdata.sample(1, 0x10) })))
    local path = support.scratch() .. "/both.data"
    kperf.save(path, { sample = samples, spe = rows })
    local recording = kperf.open(path)
    assert.same({ 1, 1 }, { #recording:table("sample"), #recording:table("spe") })
    assert.equal(0, #kperf.open(saved(rows:head(0))):table("spe"))
  end)
end)

describe("live SPE and perf #guest", function()
  teardown(spe.unplug)

  it("perf reads what was saved and streamed, with the same counts", function()
    spe.plug()
    local streamed = support.scratch() .. "/streamed.data"
    local source = kperf.spe({ target = kperf.launch(spe.phases("load:300", "share:150")), period = 2 ^ 19 })
    source:record(streamed)
    local rows = source:collect()
    for _, path in ipairs({ streamed, saved(rows) }) do
      assert.same(our_counts(rows), perfs_counts(path))
      assert_same_rows(rows, kperf.open(path):table("spe"), "func", "data_symbol", "data_region")
    end
  end)

  it("we read what perf recorded, with the same counts", function()
    spe.plug()
    local path = support.scratch() .. "/perf.data"
    local command = { "record", "-N", "-d", "-o", path, "-e", "arm_spe_0/period=65536/u", "--" }
    spe.perf(support.prefixed(command, spe.phases("load:30", "share:20")))
    local rows = kperf.open(path):table("spe")
    assert.same(perfs_counts(path), our_counts(rows))
    assert.equal(1, spe.share(rows:where({ func = "hot_load", op = "load" }), { data_symbol = "loaded" }))
  end)
end)
