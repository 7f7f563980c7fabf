-- Files that are large enough for threads to share: in writing them, and in reading a .db.
local kperf = require("kperf")
local storage = require("support.storage")
local support = require("support")

local ROWS, STACKS = 70000, 7000
local EXTENSIONS = { "csv", "json", "folded", "svg", "html", "pb.gz", "pftrace", "parquet", "db" }

describe("a large file", function()
  local t, source, folded

  -- Stacks that share some callers with the one before, with names of all lengths.
  local function random_stacks()
    local stacks, lines, path = {}, {}, {}
    for i = 1, STACKS do
      for depth = math.random(#path + 1), math.max(#path, 30) do
        path[depth] = ("f"):rep(math.random(5) ^ 2 * 2) .. math.random(40)
      end
      local frames, depth = {}, math.random(30)
      for inner = 1, depth do
        frames[inner] = path[depth + 1 - inner]
      end
      stacks[i], lines[i] = kperf.stack(frames), table.concat(path, ";", 1, depth)
    end
    return stacks, lines
  end

  lazy_setup(function()
    math.randomseed(7)
    local stacks, lines = random_stacks()
    local rows = {}
    folded = {}
    for i = 1, ROWS do
      local which = i % 3 == 0 and math.random(STACKS) or math.ceil(i * STACKS / ROWS)
      rows[i], folded[i] = { i * 1000, 100 + i % 7, "name" .. i % 5, stacks[which] }, lines[which]
    end
    t = kperf.table(rows, { "time", "tid", "comm", "stack" })
    source = storage.database({ sample = t })
  end)

  it("has the same bytes with any number of threads", function()
    local function digests(threads)
      local directory = support.scratch()
      local code = ([[
        local t = require("kperf").open(%q):table("sample")
        for extension in (%q):gmatch("%%S+") do
          t:save(%q .. "/a." .. extension)
        end]]):format(source, table.concat(EXTENSIONS, " "), directory)
      support.output({ "env", "KPERF_THREADS=" .. threads, support.binary, "-e", code })
      return support.output({ "sh", "-c", "md5sum a.* && rm a.*", cwd = directory })
    end
    local alone = digests(1)
    assert.equal(#EXTENSIONS, select(2, alone:gsub("\n", "")))
    assert.equal(alone, digests(2))
    assert.equal(alone, digests(8))
  end)

  it("has each row's stack, after a stay in a .db", function()
    local back = storage.load(source, "sample"):select("stack")
    local csv = support.read(storage.saved(back, "a.csv", { derived = false })):gsub('"', "")
    assert.truthy(csv == "stack\n" .. table.concat(folded, "\n") .. "\n")
  end)

  it("keeps no blocks past its end", function()
    local status = require("luv").fs_stat(storage.saved(t, "a.csv"))
    assert.truthy(status.size > 2 ^ 23)
    assert.truthy(status.blocks * 512 < status.size + 2 ^ 22)
  end)

  it("has each stack of some rows once when folded, in order, and their inclusive totals", function()
    local counts, lines, inclusive = {}, {}, {}
    for i = ROWS / 2 + 1, ROWS do
      lines[#lines + 1] = not counts[folded[i]] and folded[i]:gsub(";", "\1") or nil
      counts[folded[i]] = (counts[folded[i]] or 0) + 1
      local seen = {}
      for func in folded[i]:gmatch("[^;]+") do
        inclusive[func], seen[func] = (inclusive[func] or 0) + (seen[func] and 0 or 1), true
      end
    end
    table.sort(lines)
    for i, line in ipairs(lines) do
      line = line:gsub("\1", ";")
      lines[i] = ("%s %d\n"):format(line, counts[line])
    end
    local later = t:where({ time = { min = ROWS / 2 * 1000 + 1 } })
    assert.truthy(support.read(storage.saved(later, "a.folded")) == table.concat(lines))
    local totals = {}
    for row in later:top("func", 1000, { inclusive = true }):rows() do
      totals[row.func] = row.count
    end
    assert.same(inclusive, totals)
  end)

  it("names the addresses of as many rows in another order", function()
    local few, copies = storage.faults(support.workload("call_shapes")):select("time", "ip"), {}
    for i = 1, math.ceil(20000 / #few) do
      copies[i] = few
    end
    local many, funcs = kperf.concat(copies), {}
    for row in few:rows() do
      funcs[tostring(row.ip)] = row.func
    end
    for _, order in ipairs({ "time", "time", "-time" }) do
      for row in many:sort(order):rows() do
        assert(row.func == funcs[tostring(row.ip)], row.func)
      end
    end
  end)

  it("gives the same stacks a batch at a time, though another source's lie between", function()
    local path = support.scratch() .. "/two.db"
    local stream = require("kperf.internal.export").stream(path)
    local other = storage.faults(support.workload("call_shapes"))
    stream:append("other", other, {})
    stream:append("sample", t:head(20000), {})
    stream:append("other", storage.faults(support.workload("touch_pages"), "9"), {})
    stream:append("sample", t:where({ time = { min = 20001000, max = 30000000 } }), {})
    stream:close()
    local reader, lines = require("kperf.internal.recording.db").open(path), {}
    local cursor = reader:cursor("sample")
    for _, size in ipairs({ 1, 2, 5000, 10, 24987 }) do
      for row in cursor:next(size):rows() do
        table.insert(lines, tostring(row.stack))
      end
    end
    assert.is_nil(cursor:next(1))
    cursor:close()
    reader:close()
    assert.truthy(table.concat(lines, "\n") == table.concat(folded, "\n", 1, 30000))
  end)

  it("is read by pprof to the end of its last member", function()
    local profile = t:with("tid", function(row)
      return row.time
    end)
    local path = storage.saved(profile, "a.pb.gz")
    assert.truthy(#support.output({ "gzip", "-dc", path }) > 2 ^ 21 * 1.2)
    assert.matches("Total samples = " .. ROWS, storage.pprof(path, "-top", "-taghide=."))
  end)

  it("is read as it was when it was opened, though another takes its place", function()
    local path = storage.database({ sample = t })
    local file = kperf.open(path)
    kperf.save(path, { sample = t:sort("-time") })
    local back = file:table("sample")
    assert.same(
      { 1000, ROWS * 1000, folded[ROWS] },
      { back[1].time, back[ROWS].time, tostring(back[ROWS].stack) }
    )
  end)
end)
