-- The order in which Tables give SQLite their rows, against that of its own sorter, which a unary plus forces.
local ffi = require("ffi")
local kperf = require("kperf")

local NAMES = { "id", "small", "real", "word", "at", "flag" }
local WORDS = { "", "a", "A", "ab", "B", "é" }

local function random_table()
  math.randomseed(2)
  local rows = {}
  for id = 1, 400 do
    rows[id] = {
      id,
      math.random(-3, 3),
      id % 9 == 0 and 0 / 0 or math.random(-8, 8) / 4,
      WORDS[math.random(#WORDS)],
      ffi.new("uint64_t", 2 ^ 63) + math.random(0, 4) - 2,
      math.random(2) == 1,
    }
    for column = 2, #NAMES do
      rows[id][column] = (id == 1 or math.random() < 0.85) and rows[id][column] or nil
    end
  end
  return kperf.table(rows, NAMES)
end

describe("kperf.sql", function()
  local t = random_table()

  local function agrees(query)
    local function lines(plus)
      local found = {}
      for row in kperf.sql((query:gsub("@", plus)), { t = t }):rows() do
        table.insert(found, row.line)
      end
      return found
    end
    local ours = lines("")
    assert.is_true(#ours > 1)
    assert.same(lines("+"), ours, query)
  end

  it("orders and groups by any columns as SQLite would", function()
    for _, a in ipairs(NAMES) do
      for _, b in ipairs(NAMES) do
        agrees(("SELECT id line FROM t ORDER BY @%s, @%s DESC, id"):format(a, b))
        agrees(("SELECT count(*) || ' ' || sum(id) line FROM t GROUP BY @%s, @%s"):format(a, b))
      end
    end
  end)

  it("keeps to collations, the place of NULL, DISTINCT and subqueries", function()
    agrees("SELECT id line FROM t ORDER BY @word COLLATE NOCASE, id")
    agrees("SELECT sum(id) line FROM t GROUP BY @word COLLATE NOCASE")
    agrees("SELECT id line FROM t ORDER BY @small NULLS LAST, @real DESC NULLS FIRST, id")
    agrees("SELECT sum(id) line FROM t GROUP BY @small ORDER BY @small DESC")
    agrees("SELECT sum(id) line FROM t WHERE word = 'a' GROUP BY @small")
    agrees("SELECT quote(w) line FROM (SELECT DISTINCT @word w FROM t) ORDER BY 1")
    agrees(
      "SELECT (SELECT max(u.id) FROM t u WHERE u.id > t.id GROUP BY @u.small) || '' line FROM t ORDER BY @real, id"
    )
    agrees("SELECT sum(u.id) line FROM t JOIN t u USING (small) GROUP BY @t.word")
  end)
end)
