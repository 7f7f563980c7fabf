local bench = require("bench")
local ffi = require("ffi")
local files = require("support.spe_files")
local perfdata = require("support.perfdata")
local support = require("support")

local RECORDS, CPUS, CHUNK_RECORDS = 2 ^ 21, 4, 2 ^ 15
local CODE, HEAP, FIRST_TID = 0xaaaa00000000, 0xaaab00000000, 100
local INSTRUCTIONS, WORDS = 4096, 65536

-- A record in the layout of a Neoverse N1.
local function put_record(at, tid, ticks)
  local function put(offset, header, ctype, value)
    at[offset] = header
    ffi.cast(ctype, at + offset + 1)[0] = value
  end
  local instruction = math.floor(INSTRUCTIONS * math.random() ^ 3)
  local kind, misses = instruction % 10, math.random() < 0.05
  local is_load, is_memory, is_branch = kind < 3, kind < 4, kind > 7
  put(0, 0xb0, "uint64_t *", CODE + 0x20000 + 4 * instruction)
  at[8] = 0x80
  put(14, 0x64, "uint32_t *", tid)
  put(19, is_memory and 0x49 or is_branch and 0x4a or 0x48, "uint8_t *", is_load and 0 or kind % 2)
  put(21, 0x52, "uint16_t *", is_load and (misses and 0x31e or 0x16) or is_memory and 0x12 or 2)
  put(24, 0x99, "uint16_t *", math.random(20))
  put(27, 0x98, "uint16_t *", math.random(20) + (is_load and misses and 300 or 20))
  if is_memory then
    put(30, 0xb2, "uint64_t *", HEAP + 64 * math.floor(WORDS * math.random() ^ 3))
    put(39, 0x9a, "uint16_t *", 1)
  elseif is_branch then
    put(30, 0xb1, "uint64_t *", CODE + 0x20000 + 4 * math.random(INSTRUCTIONS))
    at[38] = 0x80
  end
  if is_load then
    put(51, 0x43, "uint8_t *", misses and 14 or 0)
  end
  put(55, 0x71, "uint64_t *", ticks)
end

-- A thread on each CPU, with loads, stores, branches and other operations mixed at random.
local function make_recording()
  math.randomseed(1)
  local stamp = { tid = FIRST_TID, time = 1 }
  local records = {
    files.mmap(stamp, 2, CODE, 2 ^ 22, support.binary),
    files.mmap(stamp, 0x2002, HEAP, 64 * WORDS, "[heap]"),
  }
  for cpu = 0, CPUS - 1 do
    table.insert(records, files.comm({ pid = FIRST_TID, tid = FIRST_TID + cpu, time = 1 }, "worker"))
  end
  for round = 0, RECORDS / CPUS / CHUNK_RECORDS - 1 do
    for cpu = 0, CPUS - 1 do
      local bytes = ffi.new("uint8_t[?]", 64 * CHUNK_RECORDS)
      for i = 0, CHUNK_RECORDS - 1 do
        put_record(bytes + 64 * i, FIRST_TID + cpu, 1000 * (round * CHUNK_RECORDS + i + 1) + math.random(999))
      end
      local buffer = { cpu = cpu, offset = round * ffi.sizeof(bytes) }
      table.insert(records, files.data(buffer, ffi.string(bytes, ffi.sizeof(bytes))))
    end
  end
  return perfdata.saved(files.file(records))
end

bench.case("Two million SPE records, read and grouped by address", function()
  support.need("perf")
  local path = make_recording()
  local function ours(name, script)
    return { name = name, command = { support.binary, "-e", script, "-i", path } }
  end
  local perf, by_code, by_data, tool = bench.race({
    {
      name = "perf report",
      command = { "perf", "report", "-i", path, "--stdio", "--itrace=i1i", "--sort", "addr" },
      version = { "perf", "--version" },
    },
    ours("by ip", 'kperf.spe():collect():top("ip", 20):print()'),
    ours("by addr", 'kperf.spe():collect():top("addr", 20):print()'),
    { name = "the tool", command = { support.binary, "spe", "-i", path } },
  })
  bench.ratio("wall", perf, tool, { at_least = 10 })
  for _, result in ipairs({ by_code, by_data }) do
    bench.ratio("wall", perf, result, { at_least = 25 })
    bench.ratio("cpu", perf, result)
    bench.ratio("memory", result, perf)
  end
end)
