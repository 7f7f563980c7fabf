local bench = require("bench")
local kperf = require("kperf")
local storage = require("support.storage")
local support = require("support")

local ROWS = 5e5

-- Real samples with whole stacks, repeated.
local function samples()
  local t, copies = storage.faults(support.workload("call_shapes")), {}
  for i = 1, math.ceil(ROWS / #t) do
    copies[i] = t
  end
  return kperf.concat(copies):head(ROWS)
end

bench.case("Storing 500,000 samples in SQLite", function()
  support.need("sqlite3")
  local t, directory = samples(), support.scratch()
  t:save(directory .. "/t.csv")
  local function saving(name)
    return {
      name = "t:save(" .. name .. ")",
      run = function()
        t:save(directory .. "/" .. name)
        return { size = kperf.uv.fs_stat(directory .. "/" .. name).size / ROWS }
      end,
    }
  end
  local saved, loaded, imported, pprof, perfetto = bench.race({
    saving("t.db"),
    {
      name = "loading it",
      run = function()
        return { rows = #storage.load(directory .. "/t.db", "sample") }
      end,
    },
    {
      name = "sqlite3 .import of the same as CSV",
      command = { "sqlite3", ":memory:", ".import --csv t.csv t", cwd = directory },
      version = { "sqlite3", "--version" },
    },
    saving("t.pb.gz"),
    saving("t.pftrace"),
    repeats = 3,
  })
  assert(loaded.rows == ROWS, "rows are missing")
  for _, ours in ipairs({ saved, loaded, pprof, perfetto }) do
    bench.ratio("wall", ours, imported)
  end
  bench.figure("bytes a sample in a .db", saved.size, { unit = "B" })
end)

bench.case("Saving real samples as Parquet", function()
  -- Each sample is a fault of its own: repeated rows would flatter the compression.
  local job = "i=0; while [ $i -lt 1500 ]; do /bin/ls / >/dev/null; i=$((i + 1)); done"
  local t, directory = storage.faults("sh", "-c", job), support.scratch()
  local function saving(name)
    return {
      name = "t:save(" .. name .. ")",
      run = function()
        -- A new Table has yet to derive its columns.
        t:head(#t):save(directory .. "/" .. name)
        return { size = kperf.uv.fs_stat(directory .. "/" .. name).size / #t }
      end,
    }
  end
  local parquet, data, db = bench.race({ saving("t.parquet"), saving("t.data"), saving("t.db"), repeats = 3 })
  bench.ratio("wall", parquet, data, { at_most = 1 })
  bench.ratio("size", parquet, db, { at_most = 0.2 })
  bench.figure("bytes a sample in a .parquet", parquet.size, { unit = "B" })
end)

bench.case("Counting 500,000 samples by function in SQL", function()
  support.need("sqlite3")
  local t, query = samples(), "SELECT func, count(*) FROM sample GROUP BY 1"
  local in_place, of_file = bench.race({
    {
      name = "kperf.sql",
      run = function()
        kperf.sql(query, { sample = t })
      end,
    },
    { name = "sqlite3 on the .db", command = { "sqlite3", storage.saved(t, "t.db"), query } },
    repeats = 3,
  })
  bench.ratio("wall", in_place, of_file)
end)
