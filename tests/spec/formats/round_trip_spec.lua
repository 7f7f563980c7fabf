-- Random rows, saved in each format and read back.
local ffi = require("ffi")
local files = require("support.spe_files")
local kperf = require("kperf")
local perfdata = require("support.perfdata")
local storage = require("support.storage")
local support = require("support")

local u32, u64 = perfdata.u32, perfdata.u64

local SEEDS = 15
local WORDS = { "a", "z z", 'q"uote', "a,b", "é", "007", "back\\slash" }

local function pick(list)
  return list[math.random(#list)]
end

local function maybe(value)
  return math.random() < 0.8 and value or nil
end

local function random_address()
  return ffi.new("uint64_t", pick({ 0x1000, 0x3000, 2 ^ 47 - 4096, 2 ^ 64 - 4096 })) + math.random(0, 63)
end

-- Samples of a thread whose name and mappings change as it runs.
local function random_samples(count)
  local records = { perfdata.comm(1, "first"), perfdata.mmap(1, 0x1000, 0x1000, 0, "/absent/first") }
  for time = 2, count + 1 do
    if math.random() < 0.2 then
      local path = "/absent/" .. pick(WORDS)
      local mapping =
        perfdata.mmap(2 * time - 1, pick({ 0x1000, 0x3000 }), 0x1000, math.random(9) * 4096, path)
      table.insert(records, math.random() < 0.7 and mapping or perfdata.comm(2 * time - 1, pick(WORDS)))
    end
    local chain = {}
    for depth = 1, math.random(4) do
      chain[depth] = pick({ 0x1000, 0x3000, 0x9000 }) + math.random(3)
    end
    local rest = u64(random_address())
      .. u32(math.random(0, 255), 0)
      .. u64(math.random(2 ^ 30), #chain + 1, perfdata.CONTEXT.user, unpack(chain))
    table.insert(records, perfdata.sample(2 * time, chain[1], rest))
  end
  return (
    perfdata.load(
      perfdata.saved(perfdata.file({ { fields = "ip tid time addr cpu period chain" } }, records))
    )
  )
end

local function random_operations(count)
  local stamp = { tid = 7, time = 1 }
  local records = { files.comm(stamp, pick(WORDS)), files.mmap(stamp, 2, 0x1000, 0x1000, "/absent/code") }
  local buffers = { "", "", "" }
  for ticks = 2, count + 1 do
    local cpu, op = math.random(#buffers), pick({ 0, 1, 0x100, 0x101, 0x110, 0x200, 0x201, 0x202 })
    local is_access = math.floor(op / 256) == 1
    buffers[cpu] = buffers[cpu]
      .. files.record({
        pc = 0x1000 + 4 * math.random(2000),
        op = op,
        tid = pick({ 7, 8 }),
        ticks = ticks,
        latency = maybe(math.random(0, 4095)),
        events = maybe(math.random(0, 2047)),
        addr = is_access and maybe(random_address()) or nil,
        source = is_access and maybe(pick({ 0, 8, 9, 11, 14, 200 })) or nil,
        more = maybe(op >= 0x200 and files.address(1, 0x1100, 0x80) or files.counter(1, math.random(99))),
      })
  end
  for cpu, bytes in ipairs(buffers) do
    records[#records + 1] = bytes ~= "" and files.data({ cpu = cpu - 1 }, bytes) or nil
  end
  return files.load(records)
end

local function each_seed(fn)
  for seed = 1, SEEDS do
    math.randomseed(seed)
    fn(seed * 4, "seed " .. seed)
  end
end

describe("random rows", function()
  local warn

  -- Their stacks end nowhere, and each load would say so.
  lazy_setup(function()
    warn = stub(require("kperf.native.host"), "warn")
  end)

  lazy_teardown(function()
    warn:revert()
  end)

  for name, make in pairs({ sample = random_samples, spe = random_operations }) do
    it(("of %s come back from a .db, from a .data, and from one by way of the other"):format(name), function()
      local function reloaded(rows)
        return kperf.open(storage.saved(rows, "rows.data")):table(name)
      end
      each_seed(function(count, seed)
        local all = make(count)
        assert.equal(count, #all)
        local expected = storage.contents(all)
        assert.same(expected, storage.contents(storage.reloaded(all)), seed)
        assert.same(expected, storage.contents(reloaded(all:sort("-ip"))), seed)
        assert.same(expected, storage.contents(reloaded(storage.reloaded(all))), seed)
      end)
    end)
  end

  it("have in a .folded the stacks that their frames give", function()
    each_seed(function(count, seed)
      local rows, expected, found = random_samples(count), {}, {}
      for row in rows:rows() do
        local path
        for _, frame in ipairs(row.stack:frames()) do
          path = frame.func .. (path and ";" .. path or "")
        end
        expected[path] = (expected[path] or 0) + 1
      end
      for line in io.lines(storage.saved(rows, "rows.folded")) do
        local path, samples = line:match("^(.*) (%d+)$")
        found[path] = (found[path] or 0) + tonumber(samples)
      end
      assert.same(expected, found, seed)
    end)
  end)

  it("have in a .csv and a .json the values that sqlite3 reads", function()
    support.need("sqlite3")
    each_seed(function(count, seed)
      local rows, expected = {}, {}
      for i = 1, count do
        local whole = maybe(ffi.new("int64_t", pick({ 0, 2 ^ 53, -2 ^ 62 })) + math.random(-9, 9))
        local real = maybe(pick({ 0 / 0, math.random() * 10 ^ math.random(-20, 20), -0.1 }))
        local at, word = maybe(random_address()), maybe(pick(WORDS))
        rows[i] = { whole, real, at, word }
        expected[i] = {
          whole = whole and tostring(whole):sub(1, -3),
          real = real == real and real or nil,
          at = at and kperf.hex(at),
          word = word,
        }
      end
      local t = kperf.table(rows, { "whole", "real", "at", "word" })
      local csv, json = storage.saved(t, "rows.csv"), storage.saved(t, "rows.json")
      local database = support.scratch() .. "/read.db"
      storage.sqlite(database, ".import --csv " .. csv .. " t")
      for _, source in ipairs({
        "SELECT whole, real, at, word FROM t",
        "SELECT value -> 'whole' whole, value -> 'real' real, value ->> 'at' at, value ->> 'word' word "
          .. ("FROM json_each(CAST(readfile('%s') AS TEXT))"):format(json),
      }) do
        local read = storage.sqlite(database, source)
        for _, row in ipairs(read) do
          for name, text in pairs(row) do
            row[name] = text ~= "" and text ~= "null" and (name == "real" and tonumber(text) or text) or nil
          end
        end
        assert.same(expected, read, seed)
      end
    end)
  end)
end)
