local cjson = require("cjson")
local ffi = require("ffi")
local clock = require("kperf.internal.run.clock")
local directories = require("kperf.internal.export.directory")
local kperf = require("kperf")
local parquet = require("support.parquet")
local storage = require("support.storage")
local support = require("support")
local uv = require("luv")

local function saved(t)
  local path = support.scratch() .. "/t.parquet"
  t:save(path)
  return path
end

-- Each column as strings, which JSON does not round: "-" for nil, and a stack's names with ";" between.
local function columns_of(t, names)
  local columns = {}
  for _, name in ipairs(names) do
    local cells = {}
    for row in t:rows() do
      local value = row[name]
      cells[#cells + 1] = value == nil and "-"
        or type(value) == "userdata" and table.concat(value:funcs(), ";")
        or type(value) == "number" and (value ~= value and "nan" or ("%.17g"):format(value))
        or type(value) == "cdata" and tostring(value):match("%-?%d+")
        or tostring(value)
    end
    columns[name] = cells
  end
  return columns
end

local PYTHON =
  [[{ n: ["-" if v is None else ";".join(v) if type(v) is list else "%.17g" % v if type(v) is float
  else str(v).lower() if type(v) is bool else str(v) for v in t[n].to_pylist()]
  for n in t.column_names if n not in ("host", "wall_time") }]]

local SQL =
  { ["VARCHAR[]"] = "array_to_string(%s, ';')", DOUBLE = "replace(printf('%%.17g', %s), '-nan', 'nan')" }

local function assert_read_back(t)
  local path, names, lists = saved(t), {}, {}
  for _, column in ipairs(parquet.duckdb(("FROM (DESCRIBE FROM '%s')"):format(path))) do
    local name = column.column_name
    if name ~= "host" and name ~= "wall_time" then
      local cell = (SQL[column.column_type] or "%s::VARCHAR"):format('"' .. name .. '"')
      table.insert(names, name)
      table.insert(lists, ("%q: list(coalesce(%s, '-') ORDER BY file_row_number)"):format(name, cell))
    end
  end
  local expected = columns_of(t, names)
  local query = "SELECT to_json({%s}) AS columns FROM read_parquet('%s', file_row_number = true)"
  assert.same(expected, parquet.duckdb(query:format(table.concat(lists, ", "), path))[1].columns)
  assert.same(expected, parquet.pyarrow(path, PYTHON))
  return table.concat(names, " ")
end

describe("a .parquet file", function()
  it("gives DuckDB and pyarrow every type of column, in every encoding", function()
    local rows, stacks =
      {}, { kperf.stack({ "leaf", "é", "main" }), kperf.stack({}), kperf.stack({ "main" }) }
    local doubles = { 0.1, -1e300, 0 / 0, math.huge, 5e-324 }
    for i = 1, 700 do
      local scattered = ffi.cast("uint64_t", i) ^ 9
      rows[i] = {
        flag = i % 3 == 0,
        small = i % 5 - 2,
        rising = i * 1000 + i % 7 - 2 ^ 40,
        address = scattered,
        few_addresses = ffi.cast("uint64_t", -1) - i % 2,
        fraction = i / 7,
        special = doubles[i % 5 + 1],
        text = i % 4 == 0 and "" or "a\n'\"é" .. i,
        path = stacks[i % 3 + 1],
      }
      for name in pairs(i % 11 == 0 and rows[i] or {}) do
        rows[i][name] = nil
      end
    end
    assert_read_back(kperf.table(rows))
  end)

  it("has real samples with their names, lines, data columns and stacks", function()
    local samples = storage.faults(support.workload("call_shapes"))
    local names = assert_read_back(kperf.concat({ samples:head(5), samples }))
    assert.matches(
      "^time cpu pid tid comm event period ip stack addr .*func .*file line .*data_symbol",
      names
    )
  end)

  it("has SPE's 32-bit and unsigned columns", function()
    local files, packets = require("support.spe_files"), {}
    for i = 1, 200 do
      packets[i] =
        files.record({ latency = i * 997 % 65536, events = 2 ^ (i % 40), addr = i * 72, ticks = i })
    end
    assert_read_back(files.decode(table.concat(packets)))
  end)

  it("keeps its rows across pages and row groups", function()
    local rows = {}
    for i = 1, 1000 do
      rows[i] = { n = i, odd = i % 2 == 1 or nil, stack = kperf.stack({ "f" .. i % 300, "b", "main" }) }
    end
    local t, copies = kperf.table(rows), {}
    for i = 1, 270 do
      copies[i] = t
    end
    local query = [[SELECT count(*) AS all, count(*) FILTER (n = file_row_number %% 1000 + 1
      AND (odd IS NULL) = (n %% 2 = 0) AND stack = ['f' || n %% 300, 'b', 'main']) AS right
      FROM read_parquet('%s', file_row_number = true)]]
    local path = saved(kperf.concat(copies))
    assert.same({ { all = 270000, right = 270000 } }, parquet.duckdb(query:format(path)))
    assert.same({ "f100", "b", "main" }, parquet.pyarrow(path, 't["stack"][269999].as_py()'))
  end)

  it("says where and when, with units, and spells out invalid UTF-8", function()
    local now = kperf.now()
    local t = kperf.table({ { time = now, name = "a\255" } }):with("dur", function()
      return 1
    end, { unit = "ns" })
    local found = parquet.pyarrow(
      saved(t),
      [=[[t["host"][0].as_py(), t["wall_time"][0].value / 1e6, str(t["wall_time"].type), t["name"][0].as_py(),
        pq.read_metadata(sys.argv[1]).metadata[b"kperf"].decode()]]=]
    )
    assert.same({ uv.os_gethostname(), "timestamp[us, tz=UTC]", "a\\xff" }, { found[1], found[3], found[4] })
    assert.near(kperf.wall(now), found[2], 0.01)
    assert.equal("ns", cjson.decode(found[5]).units.dur)
    assert.same({ { n = 0 } }, parquet.duckdb(("SELECT count(name) AS n FROM '%s'"):format(saved(t:head(0)))))
  end)

  it("has a recording's host, not this one's", function()
    local recording = kperf.open(support.data("perfdata/lpd-sleep.data"))
    local query = ("SELECT DISTINCT host FROM '%s'"):format(saved(recording:table():group("func")))
    assert.same({ { host = recording:info().hostname } }, parquet.duckdb(query))
    local mixed = kperf.concat({ recording:table(), kperf.table({ { time = 1 } }) })
    query = ("SELECT count(host) + count(wall_time) AS known FROM '%s'"):format(saved(mixed))
    assert.same({ { known = 0 } }, parquet.duckdb(query))
  end)
end)

describe("a directory", function()
  local function count(directory)
    return parquet.duckdb("SELECT count(*) AS n FROM 'sample.*.parquet'", directory)[1].n
  end

  it("takes the rows of several runs, in files that appear whole", function()
    local directory, total = support.scratch(), 0
    for _, path in ipairs({ directory, directory .. "/" }) do
      local job, before = kperf.launch({ "true" }), #support.list(directory)
      local source = kperf.sample({ target = job, event = "page-faults", period = 1 }):record(path)
      assert.equal(before, #support.list(directory))
      total = total + #source:collect()
    end
    assert.same({ 2, total }, { #support.list(directory), count(directory) })
  end)

  it("gets a new file for each half a million rows, with no row lost or doubled", function()
    local directory, rows = support.scratch(), {}
    for i = 1, 2 ^ 15 do
      rows[i] = { i }
    end
    local batch, stream = kperf.table(rows, { "n" }), directories.stream(directory)
    for number = 1, 33 do
      stream:append("sample", batch, { lost = number })
      assert.equal(math.floor(number / 16), #support.list(directory))
    end
    stream:close()
    local query = "SELECT count(*) AS n, sum(n)::BIGINT AS total FROM read_parquet('*', filename = true)"
    local function batches(number)
      return { n = number * #batch, total = number * batch:sum("n") }
    end
    assert.same(
      { batches(1), batches(16), batches(16) },
      parquet.duckdb(query .. " GROUP BY filename ORDER BY 1", directory)
    )
  end)

  it("gets a new file every 30 s, unless no row has come", function()
    local directory, repeating, interval, tick = support.scratch(), clock.repeating, nil, nil
    finally(function()
      clock.repeating = repeating
    end)
    clock.repeating = function(...)
      interval, tick = ...
      return repeating(...)
    end
    local stream, files = directories.stream(directory), {}
    for i, size in ipairs({ 2, 0, 1 }) do
      stream:append("sample", kperf.table({ { n = 1 }, { n = 2 } }):head(size), {})
      tick()
      files[i] = #support.list(directory)
    end
    stream:close()
    assert.same({ 30e9, { 1, 1, 2 }, 3 }, { interval, files, count(directory) })
  end)

  it("takes the captures of `when`", function()
    local directory = support.scratch()
    local arguments = { "when", "task-clock > 0", "--limit", "1", "--after", "100ms", "-o", directory .. "/" }
    local result = support.kperf(support.prefixed(arguments, { "--", support.workload("server") }))
    assert.matches("saved " .. directory .. "/sample.", result.stdout .. result.stderr, 1, true)
    local before, after = result.stdout:match("(%d+) rows before it began, (%d+) from")
    assert.equal(before + after, count(directory))
  end)

  it("must exist before the run", function()
    local result = support.kperf({ "profile", "-o", support.scratch() .. "/none/", "--", "echo", "ran" })
    assert.same({ true, "" }, { result.status > 0, result.stdout })
  end)

  it("answers the manual's queries", function()
    local directory = support.scratch()
    assert(uv.fs_mkdir(directory .. "/fleet", 448))
    for _, host in ipairs({ "a", "b" }) do
      local rows = {}
      for i = 1, 200 do
        local is_recent = i > 100
        local func = i % (is_recent and host == "b" and 2 or 10) == 0 and "parse" or "send"
        local stack = kperf.stack({ { func = func, file = "s.c", line = #func }, "serve", "main" })
        local time = kperf.now() - (is_recent and 0 or 2 * 86400e9)
        rows[i] =
          { host = host, time = time, comm = "server", event = "cpu-clock", period = 1e6, stack = stack }
      end
      kperf.save(directory .. "/fleet/", { sample = kperf.table(rows) })
    end
    local blocks, answers = {}, {}
    for block in support.read(support.root .. "/docs/fleet.md"):gmatch("```sql\n(.-)```") do
      table.insert(blocks, block)
    end
    for i = 2, #blocks do
      answers[i - 1] = parquet.duckdb(blocks[1] .. blocks[i], directory)[1]
    end
    assert.same({
      { func = "parse", before = 10, after = 30, change = 20 },
      { host = "b", percent = 50 },
      { caller = "serve", file = "s.c", line = 5, samples = 80 },
      { name = "main", percent = 100 },
    }, answers)
  end)
end)

describe("CSV and JSON", function()
  it("have the derived columns on request", function()
    local t, directory =
      kperf.table({ { stack = kperf.stack({ { func = "f", file = "f.c", line = 3 } }) } }), support.scratch()
    t:save(directory .. "/t.csv", { derived = { "file", "line" } })
    assert.equal("stack,file,line\nf,f.c,3\n", support.read(directory .. "/t.csv"))
    t:save(directory .. "/t.json", { derived = true })
    local row = cjson.decode(support.read(directory .. "/t.json"))[1]
    assert.same({ "f", "f", "f.c", 3 }, { row.func, row.inline_func, row.file, row.line })
    support.raises("usage", "lime", t.save, t, directory .. "/t.csv", { derived = "lime" })
    local words = { "profile", "-e", "page-faults", "-c", "1", "--derived", "-o", "t.csv", "--", "true" }
    words.cwd = directory
    assert.equal(0, support.kperf(words).status)
    assert.matches("^time,[^\n]*,file,line", support.read(directory .. "/t.csv"))
  end)
end)
