-- Random Tables and operations, checked against the sqlite3 program.
local cjson = require("cjson")
local ffi = require("ffi")
local kperf = require("kperf")
local support = require("support")

local NAMES = { "id", "small", "wide", "real", "word", "at", "tid", "time", "dur", "gauge", "is_nan" }
local WORDS = { "", "a", "ab", "B", "b", "é", "z z" }
local NAN = 0 / 0

-- Addresses that no double tells apart, and some on either side of the sign bit.
local function random_address()
  local starts = { 2, 2 ^ 53, 2 ^ 63, 2 ^ 64 - 4096 }
  return ffi.new("uint64_t", starts[math.random(#starts)]) + math.random(0, 3) - 2
end

local function random_rows(count)
  local rows = {}
  for id = 1, count do
    local row = {
      id,
      math.random(-3, 3),
      math.random(-20, 20) * 2 ^ 33,
      math.random(-40, 40) / 8,
      WORDS[math.random(#WORDS)],
      random_address(),
      math.random(3),
      math.random(100),
      math.random(0, 20),
      id > 1 and math.random() < 0.2 and NAN or math.random(-9, 9) / 4,
    }
    for column = 2, #NAMES do
      row[column] = (id == 1 or math.random() < 0.85) and row[column] or nil
    end
    -- SQLite has NULL for both nil and NaN.
    row[11] = row[10] ~= row[10] and 1 or 0
    rows[id] = row
  end
  return rows
end

-- SQLite has an address as a text of 16 digits, which sorts as the address does.
local function stored(value)
  return type(value) == "cdata" and require("bit").tohex(value, 16) or value
end

local function literal(value)
  value = stored(value)
  return (value == nil or value ~= value) and "NULL"
    or type(value) == "string" and "'" .. value .. "'"
    or ("%.17g"):format(value)
end

local function create(name, rows)
  local tuples = {}
  for i, row in ipairs(rows) do
    local fields = {}
    for column = 1, #NAMES do
      fields[column] = literal(row[column])
    end
    tuples[i] = "(" .. table.concat(fields, ",") .. ")"
  end
  return ("CREATE TABLE %s(%s); INSERT INTO %s VALUES %s;"):format(
    name,
    table.concat(NAMES, ","),
    name,
    table.concat(tuples, ",")
  )
end

-- Pairs of a result and the query that must give the same.
local function cases(t, u)
  local first = math.random(2, 6)
  local a, b = NAMES[first], NAMES[(first + math.random(0, 3) - 1) % 5 + 2]
  local n = ({ "small", "wide", "real", "gauge" })[math.random(4)]
  local x, y = t[1][a], u[1][a]
  local percent = math.random(1, 99)
  local step = math.random(5) * (n == "wide" and 2 ^ 32 or 1 / 4)
  local queries = {
    { t:where({ gauge = { max = 1 } }), "SELECT * FROM t WHERE gauge <= 1" },
    { t:where({ gauge = { except = { min = 0 } } }), "SELECT * FROM t WHERE gauge >= 0 IS NOT TRUE" },
    { t:sort("-gauge"), "SELECT * FROM t ORDER BY gauge DESC NULLS LAST, id" },
    {
      t:group("gauge"),
      "SELECT gauge, count(*) count FROM t GROUP BY gauge, is_nan ORDER BY gauge NULLS LAST, min(id)",
    },
    {
      t:join(u, "gauge"):select("id", "id_2"),
      "SELECT t.id, u.id id_2 FROM t JOIN u USING (gauge) ORDER BY 1, 2",
    },
    { t:tail(7), "SELECT * FROM t WHERE id > (SELECT count(*) FROM t) - 7" },
    { kperf.table({ { t:sum(n) } }, { "s" }), "SELECT total($n) s FROM t" },
    {
      t:group({}, { n = "count()", low = "min(at)", high = "max(at)", d = "distinct(at)", m = "median(id)" }),
      "SELECT count(*) n, min(at) low, max(at) high, count(DISTINCT at) d, (count(*) + 1) / 2 m FROM t",
    },
    {
      t:hist(n, { step = step }):where({ count = { min = 1 } }),
      'SELECT floor(1.0 * $n / $s) * $s "from", (floor(1.0 * $n / $s) + 1) * $s "to", count(*) count, '
        .. "100.0 * count(*) / (SELECT count($n) FROM t) percent FROM t WHERE $n NOT NULL GROUP BY 1",
    },
    {
      t:hist("id"),
      'SELECT "from", 2 * "from" "to", count(*) count FROM (SELECT (SELECT max(1 << value) '
        .. 'FROM generate_series(0, 20) WHERE 1 << value <= t.id) "from" FROM t) GROUP BY 1',
    },
    {
      t:during(u),
      "SELECT * FROM t WHERE EXISTS (SELECT * FROM u WHERE t.time >= u.time AND t.time < u.time + u.dur "
        .. "AND (u.tid IS NULL OR u.tid = t.tid))",
    },
    {
      t:during(u:select("time", "dur")),
      "SELECT * FROM t WHERE EXISTS (SELECT * FROM u WHERE t.time >= u.time AND t.time < u.time + u.dur)",
    },
    { t:where({ [a] = { x, y } }), "SELECT * FROM t WHERE $a IN ($x, $y)" },
    {
      t:where({ [a] = { min = x }, [b] = { max = t[1][b] } }),
      "SELECT * FROM t WHERE $a >= $x AND $b <= $z",
    },
    { t:where({ [a] = { except = x } }), "SELECT * FROM t WHERE $a IS NOT $x" },
    {
      t:sort({ "-" .. a, b }):head(50),
      "SELECT * FROM t ORDER BY $a DESC NULLS LAST, $b NULLS LAST, id LIMIT 50",
    },
    {
      t:group({ a, b }, { s = "sum(" .. n .. ")", low = "min(word)", high = "max(" .. n .. ")" }),
      "SELECT $a, $b, count(*) count, sum($n) s, min(word) low, max($n) high FROM t "
        .. "GROUP BY $a, $b ORDER BY $a NULLS LAST, $b NULLS LAST",
    },
    {
      t:group(a, { m = "mean(" .. n .. ")", d = "distinct(" .. b .. ")", sd = "stddev(small)" }),
      "SELECT $a, count(*) count, avg($n) m, count(DISTINCT $b) d, "
        .. "sqrt((sum(small * small) - 1.0 * sum(small) * sum(small) / count(small)) / (count(small) - 1)) sd "
        .. "FROM t GROUP BY $a ORDER BY $a NULLS LAST",
    },
    {
      t:where({ [n] = { min = -math.huge } }):group(a, { p = ("p%d(%s)"):format(percent, n) }),
      "SELECT $a, size count, v p FROM (SELECT $a, $n v, row_number() OVER (PARTITION BY $a ORDER BY $n) rank, "
        .. "count(*) OVER (PARTITION BY $a) size FROM t WHERE $n NOT NULL) "
        .. "WHERE rank = (size * $p + 99) / 100 ORDER BY $a NULLS LAST",
    },
    {
      t:top(a, 5, { weight = "id" }),
      "SELECT $a, count(*) count, sum(id) weight, 100.0 * sum(id) / (SELECT sum(id) FROM t) percent FROM t "
        .. "GROUP BY $a ORDER BY weight DESC, $a NULLS LAST LIMIT 5",
    },
    {
      t:join(u, { a, b }):select("id", "id_2"),
      "SELECT t.id, u.id id_2 FROM t JOIN u USING ($a, $b) ORDER BY 1, 2",
    },
    {
      t:join(u, a, { keep = true }):select("id", "id_2"),
      "SELECT t.id, u.id id_2 FROM t LEFT JOIN u USING ($a) ORDER BY 1, 2",
    },
    { kperf.concat({ u, t }), "SELECT * FROM u UNION ALL SELECT * FROM t" },
  }
  local words = { a = a, b = b, n = n, p = percent, x = literal(x), y = literal(y), z = literal(t[1][b]) }
  words.s = literal(step)
  for _, case in ipairs(queries) do
    case[2] = case[2]:gsub("%$(%a)", words)
  end
  return queries
end

local function assert_same_rows(expected, got, context)
  assert(#expected == #got, ("%d rows, not %d: %s"):format(#got, #expected, context))
  for i, row in ipairs(expected) do
    for name, value in pairs(row) do
      local ours = stored(got[i][name])
      local same = ours == value
        or value == cjson.null and ours ~= ours
        or value == cjson.null and ours == nil
        or type(value) == "number" and ours and math.abs(ours - value) <= 1e-12 * math.abs(value)
      assert(same, ("row %d has %s = %s, not %s: %s"):format(i, name, ours, value, context))
    end
  end
end

describe("Table operations", function()
  it("agree with SQLite on random rows", function()
    support.need("sqlite3")
    local script = support.scratch() .. "/queries.sql"
    for seed = 1, 40 do
      math.randomseed(seed)
      local left, right = random_rows(math.random(seed * 8)), random_rows(math.random(20))
      local checks = cases(kperf.table(left, NAMES), kperf.table(right, NAMES))
      local lines = { ".mode json", create("t", left), create("u", right) }
      for _, case in ipairs(checks) do
        table.insert(lines, case[2] .. ";\n.print ---")
      end
      support.write(script, table.concat(lines, "\n"))
      local answers =
        support.output({ "sqlite3", "-bail", ":memory:", ".read " .. script }):gmatch("(.-)%-%-%-\n")
      for _, case in ipairs(checks) do
        local answer = answers()
        assert_same_rows(
          answer == "" and {} or cjson.decode(answer),
          case[1],
          ("seed %d: %s"):format(seed, case[2])
        )
      end
    end
  end)
end)
