-- Inputs of any size: libraries, and made-up recordings.
local ffi = require("ffi")
local files = require("support.spe_files")
local kperf = require("kperf")
local perfdata = require("support.perfdata")
local support = require("support")

local M = {}

-- A directory with 1.so to COUNT.so, whose functions are plugin_000001 and so on.
function M.plugins(count)
  local directory, original = support.scratch(), support.read(support.workload("plugin"))
  for number = 1, count do
    local copy = original:gsub("plugin_000000", ("plugin_%06d"):format(number))
    support.write(("%s/%d.so"):format(directory, number), copy)
  end
  return directory
end

-- The path of a perf.data of { samples, cpus, threads, modules }; see workloads/made_up_samples.c.
function M.recording(shape)
  local modules = shape.modules or 1
  local directory = M.plugins(modules)
  -- In a library this small, the address of code is its offset in the file.
  local offset = kperf.symbols(support.workload("plugin")):address("plugin_000000")
  local command = { support.workload("made_up_samples"), stdout = directory .. "/made.data" }
  for _, word in ipairs({
    shape.samples,
    shape.cpus or 2,
    shape.threads or 1,
    directory,
    modules,
    tonumber(offset),
  }) do
    table.insert(command, tostring(word))
  end
  support.output(command)
  return command.stdout
end

local SPE = { cpus = 4, chunk = 25000, code = 0xaaaa00000000, heap = 0xaaab00000000, tid = 100 }

-- A buffer's worth of loads by one thread, whose times are yet to be set; and the size of each.
local function spe_loads(tid)
  local records = {}
  for i = 1, SPE.chunk do
    local pc, addr = SPE.code + 0x20000 + 4 * math.random(4096), SPE.heap + 64 * math.random(65535)
    records[i] = files.record({ pc = pc, tid = tid, events = 0x16, latency = 20, addr = addr, ticks = 0 })
  end
  local bytes = table.concat(records)
  return ffi.new("uint8_t[?]", #bytes + 1, bytes), #records[1]
end

-- The path of a perf.data with `count` SPE records, a multiple of 100,000.
function M.spe_recording(count)
  local u32, u64, stamp = perfdata.u32, perfdata.u64, { tid = SPE.tid, time = 1 }
  local start = {
    perfdata.raw(80, 0, u64(6) .. perfdata.text("aarch64") .. u32(0)),
    perfdata.raw(79, 0, u64(0, 1, 0)),
    perfdata.raw(70, 0, u32(4, 0) .. u64(files.PMU, 0)),
    files.mmap(stamp, 2, SPE.code, 2 ^ 22, support.binary),
    files.mmap(stamp, 0x2002, SPE.heap, 2 ^ 22, "[heap]"),
  }
  local buffers, size = {}, nil
  for cpu = 0, SPE.cpus - 1 do
    table.insert(start, files.comm({ pid = SPE.tid, tid = SPE.tid + cpu, time = 1 }, "worker"))
    buffers[cpu], size = spe_loads(SPE.tid + cpu)
  end
  local event = { type = files.PMU, config = 1, period = 1024, fields = "identifier ip tid time cpu" }
  local path = perfdata.saved(perfdata.pipe({ event }, start))
  local file = assert(io.open(path, "ab"))
  for first = 0, count / SPE.cpus - 1, SPE.chunk do
    for cpu = 0, SPE.cpus - 1 do
      for i = 1, SPE.chunk do
        ffi.cast("uint64_t *", buffers[cpu] + i * size - 8)[0] = 1000 * (first + i) + math.random(999)
      end
      local bytes = ffi.string(buffers[cpu], SPE.chunk * size)
      assert(file:write(files.data({ cpu = cpu, offset = first * size }, bytes)))
    end
  end
  assert(file:close())
  return path
end

return M
