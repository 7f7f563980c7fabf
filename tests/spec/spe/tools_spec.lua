local files = require("support.spe_files")
local hotspots = require("kperf.spe.hotspots")
local kperf = require("kperf")
local perfdata = require("support.perfdata")
local sharing = require("kperf.spe.sharing")
local spe = require("support.spe")
local support = require("support")

local LOAD, STORE, ATOMIC, BRANCH = 0x100, 0x101, 0x106, 0x201
local PEER, DRAM = 9, 14

-- Threads 1 and 2 are of one process, and 3 is of another.
local function recording(operations)
  local packets = {}
  for i, operation in ipairs(operations) do
    operation.ticks, operation.tid = i, operation.tid or 1
    packets[i] = files.record(operation)
  end
  return perfdata.saved(files.file({
    files.comm({ tid = 1 }, "one"),
    files.comm({ pid = 1, tid = 2 }, "two"),
    files.comm({ tid = 3 }, "three"),
    files.mmap({ tid = 1 }, 0x2002, 0x10000, 0x10000, "[heap]"),
    files.data({}, table.concat(packets)),
  }))
end

local HOT = {
  { op = LOAD, addr = 0x10000, latency = 300, source = DRAM, events = 0x30 },
  { op = LOAD, addr = 0x10008, latency = 60, source = 0, events = 0x10 },
  { op = LOAD, addr = 0x90000, latency = 30, source = 0, events = 0x10 },
  { op = STORE, addr = 0x10010, latency = 10, events = 0x2 },
  { op = BRANCH, pc = 0x20, latency = 999, events = 0x82 },
  { op = BRANCH, pc = 0x20, latency = 1, events = 0x2 },
  { op = BRANCH, pc = 0x30, latency = 1, events = 0x2 },
}

local function physical(address)
  return files.address(3, address, 0x80)
end

local SHARED = {
  { tid = 1, op = STORE, addr = 0x10000, latency = 5 },
  { tid = 2, op = LOAD, addr = 0x10018, latency = 90, source = PEER },
  { tid = 2, op = LOAD, addr = 0x10018, latency = 80, source = PEER },
  { tid = 1, op = ATOMIC, addr = 0x10108, latency = 400 },
  { tid = 2, op = ATOMIC, addr = 0x10108, latency = 400 },
  { tid = 1, op = LOAD, addr = 0x10200, latency = 4 },
  { tid = 2, op = LOAD, addr = 0x10200, latency = 4 },
  { tid = 1, op = STORE, addr = 0x10300, latency = 4, more = physical(0x7000) },
  { tid = 2, op = STORE, addr = 0x10340, latency = 4 },
  { tid = 3, op = STORE, addr = 0x10300, latency = 4, more = physical(0x7008) },
}

describe("kperf.spe.hotspots", function()
  it("ranks accesses by their cycles, and misses by their number", function()
    local rows = kperf.open(recording(HOT)):table()
    assert.same(
      { "dram 1 300 75", "l1 2 90 22.5", "- 1 10 2.5" },
      files.lines(hotspots.accesses(rows, "source"), { "source", "count", "cycles", "percent" })
    )
    assert.same(
      { "heap 92.5" },
      files.lines(hotspots.accesses(rows, "data_region", 1), { "data_region", "percent" })
    )
    local columns = { "count", "misses", "rate", "percent" }
    assert.same({ "2 1 0.5 100" }, files.lines(hotspots.tlb_misses(rows, "data_region"), columns))
    assert.same({ "0x20 0.5" }, files.lines(hotspots.mispredictions(rows, "ip"), { "ip", "rate" }))
  end)
end)

describe("kperf.spe.sharing", function()
  local function lines(options)
    local columns =
      { "cache_line", "sharing", "threads", "writers", "readers", "loads", "stores", "transfers" }
    return files.lines(sharing.find(kperf.open(recording(SHARED)):table(), options):lines(), columns)
  end

  it("tells false sharing from true, within each process", function()
    assert.same({ "0x10000 false 2 1 1 2 1 2", "0x10100 true 2 2 0 0 2 0" }, lines())
    assert.equal("0x10200 - 2 0 2 2 0 0", lines({ readonly = true })[3])
    assert.equal("0x10300 false 2 2 0 0 2 0", lines({ line_size = 128 })[3])
    assert.same({ "0x7000 false 2 2 0 0 2 0" }, lines({ physical = true }))
  end)

  it("says who uses each offset", function()
    local offsets = sharing.find(kperf.open(recording(SHARED)):table()):offsets(1)
    assert.same(
      { "0 one 0 1 5", "24 two 2 0 170" },
      files.lines(offsets, { "offset", "comm", "loads", "stores", "cycles" })
    )
  end)
end)

describe("the tools spe and c2c", function()
  it("report on a recording, and save its rows", function()
    local path = support.scratch() .. "/loads.data"
    local report = support.output({ support.binary, "spe", "-i", recording(HOT) })
    assert.matches(
      "^7 records, 0 lost\n.*by latency.*load +dram +1 +300.*heap +3 +370.*By line.*TLB misses.*Mispredicted",
      report
    )
    report =
      support.output({ support.binary, "spe", "-i", recording(HOT), "--loads", "--by", "comm", "-o", path })
    assert.matches("one +3 +390", report)
    assert.equal(3, #kperf.open(path):table("spe"))
    report = support.output({ support.binary, "c2c", "-i", recording(SHARED) })
    assert.matches("2 cache lines are shared.*Line 1, at 0x10000\n.*24 +2 +two", report)
  end)

  it("put the shared lines that c2c prints on its page", function()
    support.need("chromium")
    local path = support.scratch() .. "/c2c.html"
    local report = support.output({ support.binary, "c2c", "-i", recording(SHARED), "-o", path })
    local page = require("support.browser").start()
    finally(function()
      page:close()
    end)
    page:open(path)
    local lines = page:rows("#section-1 .rows")
    assert.same({ 2, "1", report:match("Line 1, at (0x%x+)") }, { #lines, lines[1][1], lines[1][2] })
    assert.matches("24.*two", page:text("#section-2 tbody"))
  end)

  it("refuse a recording of plain samples", function()
    local result =
      support.kperf({ "c2c", "-i", perfdata.saved(perfdata.file({ {} }, { perfdata.sample(1, 0x10) })) })
    assert.same({ 1, "" }, { result.status, result.stdout })
    assert.matches("neither SPE records nor memory samples", result.stderr)
  end)

  it("find a live program's hot array and falsely shared line #guest", function()
    spe.plug()
    finally(spe.unplug)
    local function report(tool, phase)
      return support.output(
        support.prefixed({ support.binary, tool, "-c", "20480", "--" }, spe.phases(phase))
      )
    end
    assert.matches(
      "By variable\n[^\n]*\nloaded .*By line\n[^\n]*\nload +hot_load +%S+memory_phases.c",
      report("spe", "load:40")
    )
    assert.matches(
      "shared_line +memory_phases +false sharing +2 +2 +2 .*\n +0 [^\n]*hot_update.*\n +24 [^\n]*hot_update",
      report("c2c", "share:40")
    )
  end)

  it("name the sites that allocated a live program's hot data #guest", function()
    spe.plug()
    finally(spe.unplug)
    local function report(words, ...)
      local command = support.prefixed({ support.binary, unpack(words) }, { "--heap", "--" })
      return support.output(support.prefixed(command, spe.phases(...)))
    end
    assert.matches("By allocation site\n[^\n]*\nmain ", report({ "spe", "-c", "20480" }, "heap:40"))
    assert.matches("false sharing [^\n]*make_line", report({ "c2c", "-c", "20480" }, "share_heap:40"))
  end)

  it("name the site that allocated the slow calls' hot data #guest", function()
    spe.plug()
    finally(spe.unplug)
    local words = { support.binary, "slow", "run", "--over", "p70", "--hz", "99", "--spe", "--heap", "--" }
    local report =
      support.output(support.prefixed(words, spe.phases("load:10", "load:10", "load:10", "heap:80")))
    assert.matches("cycles by allocation site\n.-\nmain +0[.0%%]* [^\n]*true", report)
  end)

  it("name the field and its allocation site when IPC drops #guest", function()
    spe.plug()
    finally(spe.unplug)
    local words = { "when", "instructions:u / cycles < 0.7", "--hold", "30ms", "--record", "spe", "--heap" }
    local job = { "--", support.workload("slowing_field"), cwd = support.scratch() }
    local report = support.output(support.prefixed({ support.binary, unpack(words) }, job))
    assert.matches("cycles by field\n.-\nbucket.next +0[.0%%]* [^\n]*true", report)
    assert.matches("cycles by allocation site\n.-\nmake_buckets +0[.0%%]* [^\n]*true", report)
  end)

  it("name the field behind a drop in IPC #guest", function()
    spe.plug()
    finally(spe.unplug)
    local script = support.root .. "/scripts/examples/spe-on-ipc-drop.lua"
    local report = support.output({
      support.binary,
      script,
      "--",
      support.workload("slowing_field"),
      cwd = support.scratch(),
    })
    assert.matches("cycles by field\n.-\nbucket.next +0[.0%%]* [^\n]*true", report)
  end)
end)
