-- Queries over Tables in place.
local kperf = require("kperf")
local storage = require("support.storage")
local support = require("support")

local sql = kperf.sql

describe("kperf.sql", function()
  it("gives back the Table that it is given, but for NaN", function()
    math.randomseed(2)
    local t = storage.random_table(200):select({ "select", "a b", "Name", "nothing" })
    assert.same(storage.contents(t), storage.contents(sql("SELECT * FROM t", { t = t })))
    local words = storage.random_table(50):select({ "name" })
    assert.same(storage.contents(words), storage.contents(sql("SELECT * FROM t", { t = words })))
    local real = kperf.table({ { x = 0 / 0 }, { x = 0.5 } })
    assert.same({ {}, { x = 0.5 } }, storage.rows(sql("SELECT x FROM t", { t = real })))
  end)

  it("agrees with the sqlite3 program on joins of random Tables", function()
    math.randomseed(3)
    local function random(size)
      local rows = {}
      for id = 1, size do
        local word = ({ "a", "A", "1", "2" })[math.random(5)]
        rows[id] = { id, math.random(0, 4), math.random(0, 8) / 2, word }
        rows[id][math.random(2, 8)] = nil
      end
      return kperf.table(rows, { "id", "whole", "half", "word" })
    end
    local tables = { t = random(40), u = random(30) }
    local path = storage.database(tables)
    for _, join in ipairs({
      "JOIN u ON t.whole = u.whole",
      "JOIN u ON t.whole = u.half",
      "LEFT JOIN u ON t.half = u.half AND t.word = u.word AND u.whole = 2",
      "JOIN u ON t.word = u.word COLLATE NOCASE",
      "JOIN u ON t.whole = CAST(u.word AS INTEGER)",
      "JOIN u ON t.whole IS u.whole WHERE t.word IN ('a', '1') AND u.half IN (1, 1.5)",
      "JOIN t u ON t.id = u.whole OR t.id = u.half",
    }) do
      local query = ("SELECT t.id a, u.id b FROM t %s ORDER BY 1, 2"):format(join)
      local expected = storage.sqlite(path, query)
      assert.truthy(#expected > 0)
      assert.same(expected, storage.rows(sql(query, tables)), join)
    end
  end)

  it("joins large Tables by an index", function()
    local rows = {}
    for id = 1, 50000 do
      rows[id] = { id = id, same = 1 }
    end
    local query = "SELECT count(*) n FROM t JOIN t u ON u.same = t.same AND u.id = t.id + 1"
    assert.equal(49999, sql(query, { t = kperf.table(rows) })[1].n)
  end)

  it("has derived columns, folded stacks, units and addresses", function()
    local t = storage.faults(support.workload("call_shapes"))
    local query = "SELECT time, ip, stack, min(addr) addr, count(*) n FROM t WHERE func = ? AND line > 0"
    local found, leaf = sql(query, { t = t }, { "leaf" }), t:where({ func = "leaf" })
    assert.same({ 600, "ns" }, { found[1].n, found:unit("time") })
    assert.equal(tostring(leaf[1].stack), found[1].stack)
    assert.same(
      { kperf.hex(leaf[1].ip), tostring(leaf[1].addr) },
      { kperf.hex(found[1].ip), tostring(found[1].addr) }
    )
  end)

  it("takes values as parameters, which stay what they are", function()
    local values = { word = "'; --", address = storage.KERNEL_ADDRESS }
    local row = sql("SELECT :word word, printf('%x', :address) hex, 1 a, 2 a", {}, values)[1]
    assert.same({ word = "'; --", hex = "ffffffffffffefff", a = 1, ["a:1"] = 2 }, row:copy())
  end)

  it("says what is wrong with a query", function()
    local tables = { sample = kperf.table({ { comm = "xz" }, { comm = "cc" } }) }
    for query, text in pairs({
      ["SELECT com FROM sample"] = 'did you mean "comm"',
      ['SELECT "com" FROM sample'] = 'did you mean "comm"',
      ["SELECT * FROM samples"] = 'did you mean "sample"',
      ["SELEC 1"] = "syntax error",
      ["SELECT 1; SELECT 2"] = "one SELECT",
      ["CREATE TABLE t(a)"] = "one SELECT",
      [" -- nothing"] = "one SELECT",
      ["DELETE FROM sample"] = "may not be modified",
      ["SELECT ?"] = "?1 has no value",
      ["SELECT iif(comm = 'xz', 1, comm) x FROM sample"] = "both text and numbers",
      ["SELECT abs(-9223372036854775807 - 1)"] = "overflow",
    }) do
      support.raises("usage", text, sql, query, tables)
    end
    assert.equal(1, #sql("SELECT 1; -- done", tables))
    support.raises("usage", "by name", sql, "SELECT 1", tables.sample)
    support.raises("usage", "no columns", sql, "SELECT 1", { t = kperf.table({}) })
  end)
end)
