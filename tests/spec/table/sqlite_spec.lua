-- Random Tables and operations, checked against the sqlite3 program.
local cjson = require("cjson")
local kperf = require("kperf")
local support = require("support")

local NAMES = { "id", "small", "wide", "real", "word" }
local WORDS = { "", "a", "ab", "B", "b", "é", "z z" }

local function random_rows(count)
  local rows = {}
  for id = 1, count do
    local row = {
      id,
      math.random(-3, 3),
      math.random(-20, 20) * 2 ^ 33,
      math.random(-40, 40) / 8,
      WORDS[math.random(#WORDS)],
    }
    for column = 2, #NAMES do
      row[column] = (id == 1 or math.random() < 0.85) and row[column] or nil
    end
    rows[id] = row
  end
  return rows
end

local function literal(value)
  return value == nil and "NULL" or type(value) == "string" and "'" .. value .. "'" or ("%.17g"):format(value)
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
  local first = math.random(2, 5)
  local a, b = NAMES[first], NAMES[(first + math.random(0, 2) - 1) % 4 + 2]
  local n = NAMES[math.random(2, 4)]
  local x, y = t[1][a], u[1][a]
  local percent = math.random(1, 99)
  local queries = {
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
  for _, case in ipairs(queries) do
    case[2] = case[2]:gsub("%$(%a)", words)
  end
  return queries
end

local function assert_same_rows(expected, got, context)
  assert(#expected == #got, ("%d rows, not %d: %s"):format(#got, #expected, context))
  for i, row in ipairs(expected) do
    for name, value in pairs(row) do
      local ours = got[i][name]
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
