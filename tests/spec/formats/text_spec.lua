-- Folded stacks, CSV and JSON, as speedscope, sqlite3 and jq read them.
local ffi = require("ffi")
local kperf = require("kperf")
local storage = require("support.storage")
local support = require("support")

describe("a .folded file", function()
  it("shows each function's own and total samples in speedscope", function()
    support.need("chromium")
    local page = storage.fetched("speedscope", "npm") .. "/dist/release/index.html"
    local t = storage.faults(support.workload("call_shapes")):where({ inline_func = "touch" })
    local path = storage.saved(t, "a.folded")
    local loader = ('speedscope.loadFileFromBase64("a.folded", "%s")'):format(
      support.output({ "base64", "-w0", path })
    )
    local url = ("file://%s#localProfilePath=%s&view=sandwich"):format(
      page,
      support.write(path .. ".js", loader)
    )

    local browser = require("support.browser").start()
    finally(function()
      browser:close()
    end)
    browser:call("Page.navigate", { url = url })
    local shown = {}
    local rows = support.wait_until(function()
      local found =
        browser:get([[all("tr:has(td)").map((row) => [...row.cells].map((cell) => cell.textContent))]])
      return found[1] and found
    end, "speedscope's table")
    for _, cells in ipairs(rows) do
      shown[cells[3]] = { cells[1]:gsub(",", ""):match("%d+"), cells[2]:gsub(",", ""):match("%d+") }
    end
    assert.same(
      { { "1000", "0" }, { "600", "0" }, { "600", "600" } },
      { shown.main, shown.recurse, shown.leaf }
    )
    assert.same({ "300", "300" }, shown.inliner)
    assert.equal(#t:top("func", 99, { inclusive = true }), #rows)
  end)
end)

describe("64-bit values", function()
  local t = kperf.table({
    { ffi.new("int64_t", 2 ^ 53) + 1, storage.KERNEL_ADDRESS, 1 / 3 },
    { ffi.new("int64_t", -2 ^ 63), 0, 0 / 0 },
  }, { "n", "address", "x" })
  local expected = {
    { n = "9007199254740993", address = "0xffffffffffffefff", third = 1 },
    { n = "-9223372036854775808", address = "0x0" },
  }
  local columns = "CAST(n AS TEXT) n, address, nullif(x, '') = 1.0 / 3 third"

  it("are exact in CSV, for sqlite3", function()
    local path = support.scratch() .. "/imported.db"
    storage.sqlite(path, "CREATE TABLE t(n INTEGER, address TEXT, x REAL)")
    storage.sqlite(path, (".import --csv --skip 1 %s t"):format(storage.saved(t, "a.csv")))
    assert.same(expected, storage.sqlite(path, ("SELECT %s FROM t"):format(columns)))
  end)

  it("are exact in JSON, for sqlite3; and addresses are for jq", function()
    local path = storage.saved(t, "a.json")
    local rows = "SELECT value ->> 'n' n, value ->> 'address' address, value ->> 'x' x "
      .. ("FROM json_each(CAST(readfile('%s') AS TEXT))"):format(path)
    assert.same(expected, storage.sqlite(":memory:", ("SELECT %s FROM (%s)"):format(columns, rows)))
    support.need("jq")
    assert.equal(
      '["0xffffffffffffefff",true,"0x0",null]\n',
      support.output({ "jq", "-c", "[.[0].address, .[0].x == 1 / 3, .[1].address, .[1].x]", path })
    )
  end)
end)

describe("fractions in CSV", function()
  ffi.cdef([[int format_double(char *text, size_t size, const char *format, ...) __asm__("snprintf");]])

  local function by_printf(value)
    local text = ffi.new("char[32]")
    for digits = 15, 17 do
      ffi.C.format_double(text, 32, ("%%.%dg"):format(digits), value)
      if tonumber(ffi.string(text)) == value then
        return ffi.string(text)
      end
    end
  end

  it("have the fewest of printf's digits that read back the same", function()
    local rows = {}
    local function add(value)
      rows[#rows + 1] = value % 1 ~= 0 and { value } or nil
    end
    for step = -3, 3 do
      for power = -60, 52 do
        add(2 ^ power * (1 + step * 2 ^ -53))
        add(step + 2 ^ power)
      end
      for power = -18, 16 do
        add(tonumber("1e" .. power) * (1 + step * 2 ^ -53))
      end
    end
    math.randomseed(5)
    for _ = 1, 10000 do
      add((math.random() - 0.5) * 10 ^ math.random(-18, 16))
      add(math.random(1e6) / 10 ^ math.random(20))
      add(math.random(1e6) / 2 ^ math.random(30))
    end
    local count = 0
    for line in support.read(storage.saved(kperf.table(rows, { "x" }), "a.csv")):sub(3):gmatch("[^\n]+") do
      count = count + 1
      assert.equal(by_printf(rows[count][1]), line)
    end
    assert.equal(#rows, count)
  end)
end)
