local attribution = require("support.attribution")
local bench = require("bench")
local ffi = require("ffi")
local files = require("support.spe_files")
local perfdata = require("support.perfdata")
local support = require("support")

local RECORDS, THREADS, HEAP, LINES = 1e6, 8, 0xaaab00000000, 200000
local LOAD, STORE, PEER = 0x100, 0x101, 9

-- Eight threads on lines of which a few are hot. Each has a word of its own in every line.
local function make_recording()
  math.randomseed(1)
  local records = { files.mmap({ tid = 1 }, 0x2002, HEAP, 64 * LINES, "[heap]") }
  local models = {}
  for tid = 1, THREADS do
    table.insert(records, files.comm({ pid = 1, tid = tid }, "worker"))
    for kind, fields in ipairs({ { op = STORE }, { op = LOAD, source = 0 }, { op = LOAD, source = PEER } }) do
      fields.tid, fields.pc, fields.latency, fields.addr, fields.ticks =
        tid, 0x1000 * kind, 50 * kind, HEAP, 1
      models[#models + 1] = { bytes = files.record(fields), tid = tid }
      models[#models].address_at = models[#models].bytes:find(files.address(2, HEAP), 1, true)
    end
  end
  local bytes, size = ffi.new("uint8_t[?]", 64 * RECORDS), 0
  for i = 1, RECORDS do
    local model = models[math.random(#models)]
    ffi.copy(bytes + size, model.bytes, #model.bytes)
    local address = HEAP + 64 * math.floor(LINES * math.random() ^ 8) + 8 * (model.tid - 1)
    ffi.cast("uint64_t *", bytes + size + model.address_at)[0] = address
    size = size + #model.bytes
    ffi.cast("uint64_t *", bytes + size - 8)[0] = 10000 * i
  end
  table.insert(records, files.data({}, ffi.string(bytes, size)))
  return perfdata.saved(files.file(records))
end

bench.case("c2c on a million records", function()
  local ours =
    bench.race({ { name = "kperf-lua c2c", command = { support.binary, "c2c", "-i", make_recording() } } })
  bench.figure("its time", ours.wall, { unit = "ns", at_most = 0.5e9 })
  bench.figure("its CPU time", ours.cpu, { unit = "ns" })
  bench.figure("its peak memory", ours.memory, { unit = "B", at_most = 200e6 })
end)

bench.case("data_field against gcc's own account", function()
  local source = os.getenv("KPERF_BENCH_SOURCE")
  support.skip_unless(source, "KPERF_BENCH_SOURCE names no C or C++ file, such as sqlite3.c")
  local assembly = support.scratch() .. "/source.s"
  support.output({ "gcc", "-O2", "-g", "-fPIC", "-fverbose-asm", "-S", source, "-o", assembly })
  local found = attribution.compare(assembly, "gcc -shared")
  local named = found.right + found.wrong
  bench.figure("accesses with a field", 100 * named / (named + found.unknown), { unit = "%" })
  bench.figure("of those, wrong", 100 * found.wrong / named, { unit = "%", at_most = 1 })
end)
