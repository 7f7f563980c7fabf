local bench = require("bench")
local kperf = require("kperf")
local storage = require("support.storage")
local support = require("support")

local ROWS = 1e7

local big

-- `key` has 10,000 values close together, and `sparse` the same far apart. Of the million values of
-- `skewed`, the first thousand have half of the rows. `dur` has a long tail.
local function big_table()
  math.randomseed(1)
  local parts = {}
  for part = 1, big and 0 or 100 do
    local rows = {}
    for i = 1, ROWS / 100 do
      local key, name = math.random(1e4), "ns::function_" .. math.floor(2e4 ^ math.random())
      rows[i] = {
        math.random(8),
        key,
        key * 1000003,
        math.random(1e6),
        math.floor(1e6 ^ math.random()) * 1000003,
        name,
        #name,
        i % 1000,
        1000 / math.random(),
      }
    end
    parts[part] =
      kperf.table(rows, { "few", "key", "sparse", "many", "skewed", "name", "length", "value", "dur" })
  end
  big = big or kperf.concat(parts)
  return big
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

-- One DuckDB that holds the rows in memory. `ask` gives the lines that some statements print.
local function start_duckdb()
  local program = storage.fetched("parquet", "micromamba") .. "/bin/duckdb"
  local directory = support.scratch()
  big_table():save(directory .. "/t.parquet")
  support.output({ "mkfifo", directory .. "/answers" })
  local input =
    assert(io.popen(("cd '%s' && exec '%s' -bail -list -noheader >answers"):format(directory, program), "w"))
  local output = assert(io.open(directory .. "/answers"))
  local function ask(statements)
    input:write(statements, "\nSELECT 'done';\n")
    input:flush()
    local lines = {}
    for line in output:lines() do
      if line == "done" then
        return lines
      end
      table.insert(lines, line)
    end
    error("DuckDB has ended")
  end
  local version = ask("SET threads = 2; CREATE TABLE t AS FROM 't.parquet'; SELECT version();")[1]
  print("  DuckDB is " .. version)
  return ask, function()
    input:close()
    output:close()
  end
end

local function is_close(ours, theirs)
  return math.abs(ours - tonumber(theirs)) <= 1e-9 * math.abs(ours)
end

-- Both make their whole result in memory. The sums of its column `checked` must agree, and if it
-- `is_ordered`, so must some single rows.
local function race(ask, operation)
  local result
  local peer, ours = bench.race({
    {
      name = "DuckDB",
      run = function()
        local lines =
          ask(("DROP TABLE IF EXISTS r;\n.timer on\nCREATE TABLE r AS %s;\n.timer off"):format(operation.sql))
        return { wall = 1e9 * tonumber(lines[1]:match("real ([%d.]+)")) }
      end,
    },
    {
      name = operation[1],
      before = function()
        result = nil
      end,
      run = function()
        result = operation.run(big)
      end,
    },
    warmups = 0,
    repeats = 3,
  })
  local checked = operation.checked or "x"
  local count, sum = ask(("SELECT count(*), sum(%s) FROM r;"):format(checked))[1]:match("(.*)|(.*)")
  assert(
    #result == tonumber(count) and is_close(result:sum(checked), sum),
    operation[1] .. ": the results differ"
  )
  for row = 1, operation.is_ordered and #result or 0, math.ceil(#result / 7) do
    local theirs = ask(("SELECT %s FROM r WHERE rowid = %d;"):format(checked, row - 1))[1]
    assert(is_close(result[row][checked], theirs), operation[1] .. ": the orders differ")
  end
  if operation.target then
    bench.figure(operation[1], ours.wall, operation.target)
  end
  bench.ratio("wall", peer, ours, not operation.target and { at_least = 1.25 } or nil)
end

local function grouping(keys, ours, theirs)
  local list = table.concat(keys, ", ")
  return {
    ("%s by %s"):format(ours, keys[1] and list or "nothing"),
    sql = ("SELECT %s count(*), %s x FROM t GROUP BY ALL"):format(
      keys[1] and list .. "," or "",
      theirs or ours
    ),
    run = function(t)
      return t:group(keys, { x = ours })
    end,
  }
end

local function p99(keys, column)
  return grouping(keys, ("p99(%s)"):format(column), ("quantile_disc(%s, 0.99)"):format(column))
end

local function sorting(keys, checked)
  local columns = checked == "key" and { "key", "value" } or { "key", checked }
  return {
    "sort by " .. table.concat(keys, ", "),
    sql = ("SELECT %s FROM t ORDER BY %s"):format(
      table.concat(columns, ", "),
      (table.concat(keys, ", "):gsub("%-(%a+)", "%1 DESC"))
    ),
    run = function(t)
      return t:select(columns):sort(keys)
    end,
    checked = checked,
    is_ordered = true,
  }
end

local function filtering(conditions, sql)
  local columns = { "key", "dur", conditions.name and "name" or nil }
  return {
    "where " .. sql,
    sql = ("SELECT %s FROM t WHERE %s"):format(table.concat(columns, ", "), sql),
    run = function(t)
      return t:select(columns):where(conditions)
    end,
    checked = "dur",
  }
end

local OPERATIONS = {
  grouping({ "few" }, "sum(value)"),
  grouping({ "key" }, "sum(value)"),
  grouping({ "sparse" }, "sum(dur)"),
  grouping({ "many" }, "sum(value)"),
  grouping({ "skewed" }, "sum(value)"),
  grouping({ "name" }, "mean(dur)"),
  grouping({ "few", "name" }, "max(dur)"),
  grouping({ "key" }, "stddev(dur)"),
  grouping({ "few" }, "distinct(many)", "count(DISTINCT many)"),
  p99({}, "dur"),
  p99({ "few" }, "dur"),
  p99({ "key" }, "value"),
  p99({ "name" }, "dur"),
  sorting({ "key" }, "key"),
  sorting({ "-dur" }, "dur"),
  sorting({ "key", "-value" }, "value"),
  {
    "sort by name",
    sql = "SELECT name, length x FROM t ORDER BY name",
    run = function(t)
      return t:select({ "name", x = "length" }):sort("name")
    end,
    is_ordered = true,
  },
  filtering({ key = { max = 5000 } }, "key <= 5000"),
  filtering({ dur = { min = 1e5 } }, "dur >= 1e5"),
  filtering({ name = "ns::function_7" }, "name = 'ns::function_7'"),
  filtering({ name = { match = "77" }, key = { min = 100 } }, "name LIKE '%77%' AND key >= 100"),
  {
    "join",
    sql = "SELECT sparse, value, x FROM t JOIN (SELECT sparse, dur x FROM t LIMIT 5000) USING (sparse)",
    run = function(t)
      return t:select({ "sparse", "value" }):join(t:head(5000):select({ "sparse", x = "dur" }), "sparse")
    end,
  },
  {
    "top",
    sql = "SELECT name, count(*), sum(dur) weight FROM t GROUP BY 1 ORDER BY 3 DESC LIMIT 20",
    run = function(t)
      return t:top("name", 20, { weight = "dur" })
    end,
    checked = "weight",
    is_ordered = true,
  },
  {
    "hist",
    sql = "SELECT value // 10, count(*) count FROM t GROUP BY 1 ORDER BY 1",
    run = function(t)
      return t:hist("value", { step = 10 })
    end,
    checked = "count",
  },
  {
    "kperf.sql's GROUP BY",
    sql = "SELECT key, count(*), sum(value) x FROM t GROUP BY key",
    run = function(t)
      return kperf.sql("SELECT key, count(*), sum(value) x FROM t GROUP BY key", { t = t })
    end,
    target = { at_most = 0.9e9, unit = "ns" },
  },
}

bench.case("Operations on 10M rows, beside DuckDB on two threads", function()
  local ask, stop = start_duckdb()
  for _, operation in ipairs(OPERATIONS) do
    race(ask, operation)
  end
  stop()
end)
