-- A file of the first format opens for good.
local kperf = require("kperf")
local storage = require("support.storage")
local support = require("support")

describe("a .db file of format 1 #guest", function()
  local function open()
    local path = support.scratch() .. "/old.db"
    storage.sqlite(path, (".read %s/tests/spec/storage/format_1.sql"):format(support.root))
    return kperf.open(path)
  end

  it("has its machine and its sources", function()
    local file = open()
    assert.same({ "count", "sample", "values" }, file:names())
    assert.same({ "example", "x86_64", 2 }, { file:info().hostname, file:info().arch, file:info().cpus })
    assert.near(1798219120.862, file:wall(0), 0.001)
  end)

  it("has its stacks and names", function()
    local t = open():table("sample")
    assert.same({ 4, "page-faults", "ns" }, { #t, t:stats().event, t:unit("time") })
    assert.same(
      { "leaf", "touch", "call_shapes", 21 },
      { t[1].func, t[1].inline_func, t[1].module, t[1].line }
    )
    assert.equal("_start;__libc_start_main;__libc_start_call_main;main;touch", tostring(t[3].stack))
    local frame = t[1].stack:frames()[1]
    assert.same(
      { true, "./tests/workloads/call_shapes.c", "0x116c" },
      { frame.inlined, frame.file, kperf.hex(frame.vaddr) }
    )
    assert.same(
      { "anonymous", "touch_pages", "pages" },
      { t[1].data_region, t[4].data_region, t[4].data_symbol }
    )
  end)

  it("has its values and metrics", function()
    local file = open()
    assert.near(55 / 0.02006515, file:table("count"):group({})[1].page_fault_rate, 1e-6)
    local t = file:table("values")
    assert.equal(
      "flag,whole,real,address,text\ntrue,9007199254740993,0.1,0xffffffffffffefff,cut\\xe2\\x82\n"
        .. 'false,-1,,0x0,""\n,,,,\n',
      support.read(storage.saved(t, "a.csv"))
    )
    assert.same({ "cut\226\130", "nan", "nil" }, { t[1].text, tostring(t[2].real), tostring(t[3].real) })
  end)

  it("keeps its own machine when its rows are saved again", function()
    assert.equal(
      "example",
      kperf.open(storage.saved(open():table("sample"):head(1), "new.db")):info().hostname
    )
  end)
end)
