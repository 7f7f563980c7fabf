-- Files that are not what they should be.
local storage = require("support.storage")
local support = require("support")

describe("reading a .db file", function()
  local bytes

  local function written(content)
    return support.write(support.scratch() .. "/bad.db", content)
  end

  local function changed(statements)
    local path = written(bytes)
    storage.sqlite(path, statements)
    return path
  end

  local function refuses(text, path)
    support.raises("format", text, storage.load, path, "t")
  end

  lazy_setup(function()
    bytes = support.read(storage.database({ t = storage.faults(support.workload("touch_pages"), "20") }))
  end)

  it("refuses a newer format", function()
    refuses("version 2, newer than the 1", changed("PRAGMA user_version = 2"))
  end)

  it("refuses what another program wrote", function()
    local foreign = written("")
    refuses("it is empty", foreign)
    storage.sqlite(foreign, "CREATE TABLE t(a); PRAGMA user_version = 1")
    refuses("another program's", foreign)
    refuses("no SQLite database", written(("text\n"):rep(99)))
    support.raises("not_found", "absent.db", storage.load, support.scratch() .. "/absent.db", "t")
  end)

  it("refuses a file that was cut", function()
    for _, size in ipairs({ 100, 4096, #bytes - 4096, #bytes - 1 }) do
      refuses("damaged", written(bytes:sub(1, size)))
    end
  end)

  it("refuses contents that make no sense", function()
    for _, statements in ipairs({
      "UPDATE kperf_stack SET caller = id",
      "DELETE FROM kperf_text",
      "DELETE FROM kperf_frame",
      "DELETE FROM kperf_rows_1 WHERE id = 5",
      "UPDATE kperf_rows_1 SET c1 = 'soon'",
      "UPDATE kperf_rows_1 SET c2 = 1 << 40",
      "UPDATE kperf_column SET type = 'quaternion'",
      "UPDATE kperf_column SET slot = '1 FROM x'",
      "UPDATE kperf_column SET slot = 1",
      "UPDATE kperf_source SET rows = 'many'",
      "DROP TABLE kperf_place",
      "DROP TABLE kperf_stat; CREATE TABLE kperf_stat AS SELECT 1 source, NULL name, 1 value",
      "DROP TABLE kperf_stat; CREATE VIEW kperf_stat AS "
        .. "WITH RECURSIVE s(source, name, value) AS (SELECT 1, 'a', 1 UNION ALL SELECT * FROM s) SELECT * FROM s",
    }) do
      refuses("damaged", changed(statements))
    end
  end)

  it("gives rows or a clear error, whichever bytes are changed", function()
    math.randomseed(1)
    local path, refused = written(""), 0
    for _ = 1, 120 do
      local content = bytes
      for _ = 1, 8 do
        -- SQLite fills a page from both ends.
        local at = math.random(0, #bytes / 4096 - 1) * 4096 + math.random(-400, 40) % 4096 + 1
        content = content:sub(1, at - 1) .. string.char(math.random(0, 255)) .. content:sub(at + 1)
      end
      local ok, result = pcall(storage.load, support.write(path, content), "t")
      if ok then
        storage.contents(result:head(30))
      else
        assert(result.code == "format" or result.code == "not_found", tostring(result))
        refused = refused + 1
      end
    end
    assert.truthy(refused > 40)
  end)
end)
