local bench = require("bench")
local kperf = require("kperf")
local support = require("support")

local ROWS, KEYS = 1e7, 1e4

-- Random keys, close together in `key` and far apart in `sparse`, beside values below 1,000.
local function big_table()
  math.randomseed(1)
  local parts = {}
  for part = 1, 100 do
    local rows = {}
    for i = 1, ROWS / 100 do
      local key = math.random(KEYS)
      rows[i] = { key, key * 1000003, i % 1000 }
    end
    parts[part] = kperf.table(rows, { "key", "sparse", "value" })
  end
  return kperf.concat(parts)
end

bench.case("Summing a column of 10M rows in a loop", function()
  local column = big_table():col("value")
  local lua, c = bench.race({
    {
      name = "Lua over t:col",
      run = function()
        local sum = 0
        for i = 1, #column do
          sum = sum + column[i]
        end
        return { sum = sum }
      end,
    },
    {
      name = "C",
      command = { bench.helper("column_loop"), ("%d"):format(ROWS) },
      figures = function(result)
        local wall, sum = result.stdout:match("(%d+) (%d+)")
        return { wall = tonumber(wall), sum = tonumber(sum) }
      end,
    },
  })
  assert(lua.sum == c.sum, "the sums differ")
  bench.ratio("wall", lua, c, { at_most = 4 })
end)

bench.case("Grouping 10M rows by 10,000 keys, with a count and a sum", function()
  support.need("sqlite3")
  local t, folder = big_table(), support.scratch()
  t:select("key", "value"):save(folder .. "/t.csv")
  local database = folder .. "/t.db"
  support.output({
    "sqlite3",
    database,
    "CREATE TABLE t(key INT, value INT)",
    ".import --csv --skip 1 t.csv t",
    cwd = folder,
  })

  local function grouping(name, key)
    return {
      name = name,
      run = function()
        local groups = t:group({ key }, { total = "sum(value)" })
        return { last = groups[KEYS].total }
      end,
    }
  end
  local sqlite, dense, sparse = bench.race({
    {
      name = "sqlite3",
      version = { "sqlite3", "--version" },
      command = {
        "sqlite3",
        database,
        "SELECT key, count(*), sum(value) FROM t GROUP BY key",
      },
      figures = function(result)
        return { last = tonumber(result.stdout:match("|(%d+)\n$")) }
      end,
    },
    grouping("t:group", "key"),
    grouping("t:group by sparse keys", "sparse"),
    warmups = 0,
    repeats = 3,
  })
  assert(dense.last == sqlite.last and sparse.last == sqlite.last, "the sums differ")
  bench.ratio("wall", sqlite, dense, { at_least = 20 })
  bench.ratio("wall", sqlite, sparse, { at_least = 20 })
end)
