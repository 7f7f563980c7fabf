-- Files that are not what they should be.
local perfdata = require("support.perfdata")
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

  it("refuses damage that SQLite takes for a lack of memory", function()
    -- A row of the schema that claims 4 GiB, and a first value that goes on in another page.
    local row, at = "\x8f\xff\xff\xff\x7f\1\32\x8f\x7f", bytes:find("tablekperf_data", 1, true) - 11
    refuses("damaged", written(bytes:sub(1, at) .. row .. bytes:sub(at + #row + 1)))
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
      "ALTER TABLE kperf_stat RENAME value TO Value",
      "ALTER TABLE kperf_column RENAME unit TO Unit",
      "DROP TABLE kperf_stat; CREATE TABLE kperf_stat AS SELECT 1 source, NULL name, 1 value",
      "DROP TABLE kperf_stat; CREATE VIEW kperf_stat AS "
        .. "WITH RECURSIVE s(source, name, value) AS (SELECT 1, 'a', 1 UNION ALL SELECT * FROM s) SELECT * FROM s",
    }) do
      refuses("damaged", changed(statements))
    end
  end)

  it("refuses a small file that stands for a huge one", function()
    local function counting(last)
      return ("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) "):format(last)
    end
    local wide = counting(8192)
      .. "INSERT INTO kperf_column(source, position, name, type, slot, hidden) "
      .. "SELECT 1, 100 + i, i, 'i64', 1, 0 FROM n"
    local deep = counting(32769)
      .. "REPLACE INTO kperf_stack SELECT i, nullif(i - 1, 0), 1 FROM n; "
      .. "UPDATE kperf_rows_1 SET c9 = 32769"
    for statements, problem in pairs({
      ["ALTER TABLE kperf_text ADD more AS (zeroblob(1e9))"] = "kperf_text has a generated column",
      ["ALTER TABLE kperf_rows_1 ADD more AS (zeroblob(1e9))"] = "kperf_rows_1 has a generated column",
      ["UPDATE kperf_source SET rows = 1 << 31"] = "too many rows or columns",
      [wide] = "too many rows or columns",
      [deep] = "over 32768 frames",
    }) do
      refuses(problem, changed(statements))
    end
  end)

  it("refuses pages that lead to each other many times over", function()
    local function big_endian(number, size)
      return perfdata.u32(number):sub(1, size):reverse()
    end
    -- Each new page is an inner one of a b-tree, whose hundred children are all the page before.
    local find = "SELECT rootpage FROM sqlite_schema WHERE name = 'kperf_source'"
    local child = storage.sqlite(written(bytes), find)[1].rootpage
    local content = bytes
    for _ = 1, 8 do
      local offsets, cells = "", (big_endian(child, 4) .. "\1"):rep(99)
      for i = 0, 98 do
        offsets = offsets .. big_endian(4096 - #cells + 5 * i, 2)
      end
      local header = "\5\0\0"
        .. big_endian(99, 2)
        .. big_endian(4096 - #cells, 2)
        .. "\0"
        .. big_endian(child, 4)
      content = content .. header .. offsets .. ("\0"):rep(4096 - #header - #offsets - #cells) .. cells
      child = #content / 4096
    end
    local path = written(content:sub(1, 28) .. big_endian(child, 4) .. content:sub(33))
    local move =
      "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET rootpage = %d WHERE name = 'kperf_source'"
    storage.sqlite(path, move:format(child))
    refuses("more work than its size explains", path)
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
