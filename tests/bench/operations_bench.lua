-- Each operation of a Table on the samples of real programs, beside DuckDB where it has the like.
local bench = require("bench")
local kperf = require("kperf")
local recordings = require("bench.recordings")
local support = require("support")

-- A name, an expression of the samples and their hottest function, and perhaps the same in SQL. There
-- a stack is a list of names, which DuckDB is spared from copying.
local OPERATIONS = {
  { "where", "t:where({ func = hot })", "SELECT * EXCLUDE (stack) FROM t WHERE func = (FROM hot)" },
  {
    "where, by pattern",
    "t:where({ func = { match = 'all' } })",
    "SELECT * EXCLUDE (stack) FROM t WHERE func LIKE '%all%'",
  },
  {
    "where, by stack",
    "t:where({ stack = { contains = hot } })",
    "SELECT * EXCLUDE (stack) FROM t WHERE list_contains(stack, (FROM hot))",
  },
  { "where, by function", "t:where(function(row) return row.tid % 2 == 0 end)" },
  { "during", "t:during({ time = t[1].time, dur = (t[#t].time - t[1].time) / 2 })" },
  {
    "group",
    "t:group({ 'tid', 'func' }, { total = 'sum(period)' })",
    "SELECT tid, func, count(*), sum(period) FROM t GROUP BY ALL ORDER BY ALL",
  },
  {
    "group, with p99",
    "t:group('func', { late = 'p99(time)' })",
    "SELECT func, quantile_disc(time, 0.99) FROM t GROUP BY ALL ORDER BY ALL",
  },
  { "top", "t:top('func', 20)", "SELECT func, sum(period) FROM t GROUP BY 1 ORDER BY 2 DESC LIMIT 20" },
  {
    "top, of stacks",
    "t:top('stack', 20)",
    "SELECT stack, sum(period) FROM t GROUP BY 1 ORDER BY 2 DESC LIMIT 20",
  },
  {
    "top, inclusive",
    "t:top('func', 20, { inclusive = true })",
    "SELECT f, sum(period) FROM t, unnest(list_distinct(stack)) u(f) GROUP BY 1 ORDER BY 2 DESC LIMIT 20",
  },
  { "callers", "t:callers(hot)" },
  { "callees", "t:callees(hot)" },
  {
    "hist",
    "t:hist('time', { step = '100ms' })",
    "SELECT time // 100000000, count(*) FROM t GROUP BY 1 ORDER BY 1",
  },
  { "sum", "t:sum('period')", "SELECT sum(period) FROM t" },
  { "sort", "t:sort('func', '-time')", "SELECT * EXCLUDE (stack) FROM t ORDER BY func, time DESC" },
  { "head and tail", "t:head(#t - 1):tail(#t - 2)" },
  { "select", "t:select({ 'time', name = 'func' })" },
  { "with", "t:with('late', function(row) return row.time + row.period end)" },
  {
    "join",
    "t:join(t:group('func'), 'func')",
    "SELECT * EXCLUDE (stack) FROM t JOIN (SELECT func, count(*) FROM t GROUP BY 1) USING (func)",
  },
  { "concat", "kperf.concat({ t, t })", "SELECT * EXCLUDE (stack) FROM (FROM t UNION ALL FROM t)" },
  { "format", "t:format({ rows = 1000 })" },
  { "diff", "kperf.diff(t:head(math.floor(#t / 2)), t:tail(math.floor(#t / 2)))" },
  {
    "sql",
    "kperf.sql('SELECT func, sum(period) FROM t GROUP BY 1', { t = t })",
    "SELECT func, sum(period) FROM t GROUP BY 1",
  },
}

local REPEATS = 3

-- DuckDB's median time for each query, by its own clock, on a copy of the rows in its memory.
local function time_duckdb(t, hot)
  local directory = support.scratch()
  t:save(directory .. "/t.parquet")
  local lines = {
    "CREATE TABLE t AS FROM 't.parquet';",
    ("CREATE TABLE hot AS SELECT '%s';"):format((hot:gsub("'", "''"))),
    ".timer on",
  }
  for _, operation in ipairs(OPERATIONS) do
    for _ = 1, operation[3] and REPEATS or 0 do
      table.insert(lines, ("CREATE OR REPLACE TABLE result AS %s;"):format(operation[3]))
    end
  end
  local script = support.write(directory .. "/queries.sql", table.concat(lines, "\n"))
  local next_time =
    support.output({ "duckdb", "-bail", stdin = script, cwd = directory }):gmatch("real ([%d.]+)")
  local results = {}
  for _, operation in ipairs(OPERATIONS) do
    if operation[3] then
      local times = {}
      for i = 1, REPEATS do
        times[i] = 1e9 * next_time()
      end
      table.sort(times)
      results[operation] =
        { name = "DuckDB", wall = times[2], ranges = { wall = { times[1], times[REPEATS] } } }
    end
  end
  return results
end

recordings.cases("Table operations", function(path, is_large)
  support.need("duckdb")
  local t = kperf.open(path):table()
  local hot = t:top("func", 1)[1].func
  -- Its clock has milliseconds, which is too coarse for few rows.
  local peer = is_large and time_duckdb(t, hot) or {}
  for _, operation in ipairs(OPERATIONS) do
    local run = assert(loadstring("local kperf, t, hot = ...; return " .. operation[2]))
    local ours = bench.race({
      {
        name = operation[1],
        run = function()
          run(kperf, t, hot)
        end,
      },
      repeats = REPEATS,
    })
    if peer[operation] then
      bench.ratio("wall", peer[operation], ours, operation[1] ~= "sql" and { at_least = 1.25 } or nil)
    else
      bench.figure(operation[1], ours.wall, { unit = "ns" })
    end
  end
end)
