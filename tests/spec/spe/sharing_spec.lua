local files = require("support.spe_files")
local kperf = require("kperf")
local perfdata = require("support.perfdata")
local sharing = require("kperf.spe.sharing")
local support = require("support")

local LOAD, STORE, L1, PEER = 0x100, 0x101, 0, 9
local HEAP, POOL, LIBRARY = 0x10000, { 0x100000, 0x200000 }, 0x300000

-- Threads 1 and 2 are of one process, and 3 is of another, which has the pool at another address.
local function recording(operations, options)
  table.sort(operations, function(a, b)
    return a.ticks < b.ticks
  end)
  local packets = {}
  for i, operation in ipairs(operations) do
    packets[i] = files.record(operation)
  end
  return perfdata.saved(files.file({
    files.comm({ tid = 1 }, "one"),
    files.comm({ pid = 1, tid = 2 }, "two"),
    files.comm({ tid = 3 }, "three"),
    files.mmap({ tid = 1 }, 0x2002, POOL[1], 0x10000, "/dev/shm/pool"),
    files.mmap({ tid = 3 }, 0x2002, POOL[2], 0x10000, "/dev/shm/pool"),
    files.mmap({ tid = 1 }, 0x2002, LIBRARY, 0x10000, "/lib/libx.so.1"),
    files.mmap({ tid = 3 }, 0x2002, LIBRARY, 0x10000, "/lib/libx.so.1"),
    files.data({}, table.concat(packets)),
  }, options))
end

-- Each of { tid, addr } adds to its word 100 times, from `start` on.
local function updates(...)
  local operations = {}
  for _, user in ipairs({ ... }) do
    for i = 1, user.count or 100 do
      local ticks = (user.start or 0) + 1000 * i + 10 * user[1]
      local load = {
        tid = user[1],
        addr = user[2],
        op = LOAD,
        latency = 200,
        source = user.source or PEER,
        ticks = ticks,
      }
      table.insert(operations, load)
      if not user.reads then
        table.insert(
          operations,
          { tid = user[1], addr = user[2], op = STORE, latency = 5, ticks = ticks + 1 }
        )
      end
    end
  end
  return operations
end

local function find(operations, options)
  return sharing.find(kperf.open(recording(operations)):table(), options)
end

local function verdicts(operations, options)
  return files.lines(find(operations, options):lines(), { "verdict", "transfers" })
end

describe("the verdict on a cache line", function()
  it("is not turned by a few stray records", function()
    local operations = updates({ 1, HEAP }, { 2, HEAP + 8 }, { 1, HEAP + 8, count = 2, start = 500 })
    assert.same({ "false sharing 202" }, verdicts(operations))
    assert.same({ "offset 0", "offset 8" }, find(operations):apart(1))
    operations = updates({ 1, HEAP }, { 2, HEAP }, { 1, HEAP + 8, count = 2, start = 500 })
    assert.same({ "true sharing 202" }, verdicts(operations))
    assert.is_nil(find(operations):apart(1))
  end)

  it("needs the threads to be near in time", function()
    local operations = updates({ 1, HEAP, source = L1 }, { 2, HEAP + 8, source = L1, start = 10e9 })
    assert.same({}, verdicts(operations))
    assert.same({ "no transfers seen 0" }, verdicts(operations, { window = "20s" }))
  end)

  it("keeps the writers under a least latency", function()
    local lines = find(updates({ 1, HEAP }, { 2, HEAP + 8 }), { min_latency = 100 }):lines()
    assert.same({ "false sharing 2" }, files.lines(lines, { "verdict", "writers" }))
  end)

  it("says so when the writer was never sampled", function()
    assert.same({ "writer not sampled 100" }, verdicts(updates({ 1, HEAP, reads = true })))
    local readers = updates({ 1, HEAP, reads = true }, { 2, HEAP + 8, reads = true })
    assert.same({ "likely false sharing 200" }, verdicts(readers))
  end)

  it("joins processes in a shared mapping, and not in a library's data", function()
    local lines = find(updates({ 1, POOL[1] + 64 }, { 3, POOL[2] + 72 })):lines()
    assert.same({ "false sharing 2 pool" }, files.lines(lines, { "verdict", "processes", "data_region" }))
    assert.same({}, verdicts(updates({ 1, LIBRARY, source = L1 }, { 3, LIBRARY + 8, source = L1 })))
  end)

  it("gives no transfers on a CPU whose sources are not decoded", function()
    local path = recording(updates({ 1, HEAP }, { 2, HEAP + 8 }), { cpuid = 0x481fd010 })
    local saved = support.scratch() .. "/lines.csv"
    local report = support.output({ support.binary, "c2c", "-i", path, "-o", saved })
    assert.matches("not decoded.*false sharing.*own cache line: offset 0; offset 8", report)
    assert.not_matches("transfers +cycles", report)
    assert.matches("false sharing", support.read(saved))
  end)
end)
