-- Recordings that are large enough for a worker to read ahead.
local files = require("support.spe_files")
local kperf = require("kperf")
local perfdata = require("support.perfdata")
local support = require("support")

local SAMPLES, RECORDS, CODE = 30000, 40000, 0x10000
local EVENT = { fields = "ip tid time chain" }

-- What a command line prints and saves, with that many threads.
local function outcome(threads, arguments, saved)
  local directory = support.scratch()
  local command = support.prefixed({ "env", "KPERF_THREADS=" .. threads, support.binary }, arguments)
  command.cwd = directory
  local result = support.run(command)
  return { result.status, result.stdout, result.stderr, saved and support.read(directory .. "/" .. saved) }
end

local function same_with_any_threads(arguments, saved)
  local alone = outcome(1, arguments, saved)
  for _, threads in ipairs({ 2, 8 }) do
    local shared = outcome(threads, arguments, saved)
    for i = 1, 4 do
      assert.truthy(alone[i] == shared[i], table.concat(arguments, " ") .. ", part " .. i)
    end
  end
  return unpack(alone, 1, 4)
end

-- The bytes as a zstd frame of stored blocks, in compressed records that cut through the records inside.
local function compressed(bytes)
  local records = { perfdata.raw(81, 0, "\40\181\47\253\0\88") }
  for at = 1, #bytes, 50001 do
    local block = bytes:sub(at, at + 50000)
    table.insert(records, perfdata.raw(81, 0, perfdata.u32(8 * #block):sub(1, 3) .. block))
  end
  return records
end

describe("a large perf.data", function()
  local records, folded, path

  lazy_setup(function()
    math.randomseed(3)
    records = { perfdata.comm(1, "busy"), perfdata.mmap(1, CODE, 0x1000, 0, "/no/code") }
    local calls, counts = {}, {}
    for i = 1, SAMPLES do
      for _ = 1, math.min(math.random(0, 3), #calls) do
        table.remove(calls, 1)
      end
      for _ = 1, math.min(math.random(1, 3), 30 - #calls) do
        table.insert(calls, 1, CODE + math.random(3))
      end
      local chain = perfdata.u64(#calls + 1, perfdata.CONTEXT.user, unpack(calls))
      table.insert(records, perfdata.sample(10 + i, calls[1], chain))
      records[#records + 1] = i % 1000 == 0 and perfdata.ROUND or nil
      local names = {}
      for depth = 1, #calls do
        names[depth] = "code+0x" .. calls[#calls + 1 - depth] - CODE
      end
      local line = table.concat(names, ";")
      counts[line] = (counts[line] or 0) + 1
    end
    folded = {}
    for line, count in pairs(counts) do
      table.insert(folded, ("%s %d\n"):format(line, count))
    end
    table.sort(folded)
    folded, path = table.concat(folded), perfdata.saved(perfdata.file({ EVENT }, records))
  end)

  it("gives each sample's stack with any number of threads, compressed or not", function()
    for _, file in ipairs({
      path,
      perfdata.saved(perfdata.file({ EVENT }, compressed(table.concat(records)))),
    }) do
      local _, printed, _, saved =
        same_with_any_threads({ "profile", "-i", file, "-o", "a.folded" }, "a.folded")
      assert.matches("^30000 samples", printed)
      assert.truthy(saved == folded)
    end
  end)

  it("is ranked alike with any number of threads", function()
    for _, arguments in ipairs({
      { "profile", "-i", path },
      { "profile", "-i", path, "--inclusive" },
      { "profile", "-i", path, "--by", "stack" },
      { "diff", path, path },
    }) do
      assert.matches("code+0x", select(2, same_with_any_threads(arguments)), 1, true)
    end
  end)

  it("tells of damage far into it, and of a cut, with any number of threads", function()
    local bytes, tail = support.read(path), table.concat(records, "", #records - 500)
    local offset = #bytes - #tail
    local damaged = perfdata.saved(bytes:sub(1, offset + 6) .. "\1\0" .. bytes:sub(offset + 9))
    local status, _, said = same_with_any_threads({ "profile", "-i", damaged })
    assert.equal(1, status)
    assert.matches(("at offset %d: a record is shorter than its header"):format(offset), said, 1, true)

    local printed
    status, printed, said =
      same_with_any_threads({ "profile", "-i", perfdata.saved(bytes:sub(1, offset + 9)) })
    assert.equal(0, status)
    assert.matches("^29500 samples", printed)
    assert.matches("is truncated", said)
  end)

  it("is said to be unfinished after Ctrl-C only if rows are missing", function()
    local script = [[
      local source = kperf.sample({ stack = false })
      source:peek()
      kperf.uv.kill(kperf.uv.os_getpid(), "sigint")
      print(#source:collect())]]
    local function interrupted(count, times)
      local body = table.concat(records, "", 1, count):rep(times)
      local result = outcome(1, { "-e", script, "-i", perfdata.saved(perfdata.file({ EVENT }, { body })) })
      return tonumber(result[2]), result[3]:find("not read to its end") ~= nil
    end
    assert.same({ 500, false }, { interrupted(502, 1) })
    local rows, is_warned = interrupted(#records, 3)
    assert.truthy(rows < 3 * SAMPLES and is_warned)
  end)

  it("keeps its stacks when the rows of two readings are joined", function()
    local copy = support.scratch() .. "/a.folded"
    kperf
      .concat({ perfdata.load(path):head(SAMPLES / 3), perfdata.load(path):tail(SAMPLES * 2 / 3) })
      :save(copy)
    assert.truthy(support.read(copy) == folded)
  end)

  it('has stacks for stack = "scripts" from its first frame of a runtime on', function()
    assert.is_false(perfdata.load(path, { stack = "scripts" }):has("stack"))
    local page, later = 0x20000, 20 + SAMPLES
    local rest = perfdata.mmap(later, page, 0x1000, 0, "[python] handle\t/app.py:12")
      .. perfdata.sample(later + 1, CODE + 1, perfdata.u64(3, perfdata.CONTEXT.user, CODE + 1, page + 8))
    local mixed = perfdata.saved(perfdata.file({ EVENT }, { table.concat(records), rest }))
    local rows = perfdata.load(mixed, { stack = "scripts" })
    assert.same({ SAMPLES + 1, "handle" }, { #rows, rows[#rows].script_func })
    assert.is_nil(rows[1].stack)
    assert.matches("handle +/app.py +1 ", outcome(2, { "profile", "-i", mixed })[2])
  end)

  it('finds the same script functions for stack = "scripts" as in whole stacks', function()
    math.randomseed(5)
    local list, pages = { table.concat(records, "", 1, 2) }, 12
    local function address()
      return math.random(2) == 1 and 0x20008 + 0x1000 * math.random(pages) or CODE + math.random(50)
    end
    for time = 100, 3000 do
      -- Pages come late, and are covered by other functions and by native code.
      local name = math.random(4) == 1 and "/no/other" or ("[python] f%d\t/app.py:1"):format(math.random(5))
      local chain = { address(), address(), address(), address() }
      list[#list + 1] = math.random(20) == 1
          and perfdata.mmap(time, 0x20000 + 0x1000 * math.random(pages), 0x1000, 0, name)
        or perfdata.sample(time, chain[1], perfdata.u64(5, perfdata.CONTEXT.user, unpack(chain)))
    end
    local mixed = perfdata.saved(perfdata.file({ EVENT }, { table.concat(list) }))
    local whole, cut = perfdata.load(mixed), perfdata.load(mixed, { stack = "scripts" })
    assert.same({ #whole, 6 }, { #cut, #cut:top("script_func") })
    for i = 1, #whole do
      assert.same({ whole[i].func, whole[i].script_func }, { cut[i].func, cut[i].script_func })
    end
  end)
end)

describe("a large recording of SPE", function()
  it("gives the same rankings with any number of threads", function()
    math.randomseed(4)
    local stamp = { tid = 7, time = 1 }
    local records =
      { files.mmap(stamp, 2, CODE, 0x1000, "/no/code"), files.mmap(stamp, 0x2002, 0x8000, 0x1000, "[heap]") }
    for cpu = 0, 3 do
      local list = {}
      for i = 1, RECORDS / 4 do
        local fields = { pc = CODE + 4 * math.random(50), addr = 0x8000 + math.random(999), tid = 7 }
        fields.op, fields.latency, fields.ticks = 0x100 + i % 2, math.random(300), 10 * i + cpu
        list[i] = files.record(fields)
      end
      table.insert(records, files.data({ cpu = cpu }, table.concat(list)))
    end
    local path = perfdata.saved(files.file(records))
    assert.truthy(#support.read(path) > 2 ^ 20)
    local _, printed, said = same_with_any_threads({ "spe", "-i", path, "-o", "a.csv" }, "a.csv")
    assert.matches("heap +40,000 ", printed)
    assert.matches("40000 of 40000 rows have no function name", said)
  end)
end)
