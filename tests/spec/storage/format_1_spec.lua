-- A file of the first format opens for good.
local kperf = require("kperf")
local storage = require("support.storage")
local support = require("support")

describe("a .db file of format 1 #guest", function()
  local function open(name)
    local path = support.scratch() .. "/old.db"
    storage.sqlite(path, (".read %s/tests/spec/storage/%s.sql"):format(support.root, name or "format_1"))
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

  it("has a column of each type that can be stored", function()
    local types = {}
    for _, name in ipairs({ "format_1", "format_1_more" }) do
      for _, row in ipairs(storage.sqlite(open(name).path, "SELECT DISTINCT type FROM kperf_column")) do
        types[row.type] = true
      end
    end
    assert.equal(
      "address boolean code data double int32 int64 stack text uint64",
      table.concat(require("kperf.check").sorted_keys(types), " ")
    )
  end)

  it("has unsigned numbers, and stacks that are the kernel's, unnamed, cut or missing", function()
    local file = open("format_1_more")
    local t = file:table("stream")
    assert.equal(
      "big\n18446744073709551615\n18446744073709551614\n",
      support.read(storage.saved(t:select("big"), "a.csv"))
    )
    assert.matches("551,615\n.*551,614\n", t:select("big"):format())
    local frames = t[1].stack:frames()
    assert.same({ "do_syscall_64", "[kernel]", true }, { frames[4].func, frames[4].module, frames[4].kernel })
    assert.same({ "stripped+0x1410", false }, { frames[#frames].func, frames[#frames].kernel })
    assert.is_nil(t[2].stack)
    assert.equal("[truncated];_dl_map_object", tostring(file:table("cut")[1].stack))
  end)

  it("has its statistics, histograms, counted rows and a script's metric", function()
    local file = open("format_1_more")
    local hist, own = file:table("hist"), file:table("own")
    assert.same({ "comm", "10000ms", 0 }, { hist:stats().keys, hist:stats().every, hist:stats().lost })
    assert.same({ "bytes", 505 }, { hist:unit("sum"), hist:group({})[1].mean })
    assert.same({ from = 960, to = 1024, count = 2 }, require("kperf.bpf").buckets(hist[1])[2])
    assert.equal(4, file:table("grouped"):group({})[1].count)
    assert.same({ 57, 114, "pid" }, { own[1]["page-faults"], own[1].doubled, own:stats().keys })
    assert.same({ 0, { "time", "path" } }, { #file:table("empty"), file:table("empty"):names() })
  end)

  it("replays a tracer's rows that are out of order, and keeps its views", function()
    local file = open("format_1_more")
    assert.equal("read", file:table("files")[1].type)
    local first = kperf.trace.files({ target = file }):collect()[1]
    assert.same({ "openat", "/etc/ld.so.cache", 4228 }, { first.syscall, first.path, first.dur })
    local query = "SELECT DISTINCT name, pid FROM file_system_sample JOIN process USING (ipid)"
    for _, path in ipairs({ file.path, storage.saved(file:table("files"), "again.db") }) do
      assert.same({ { name = "stripped", pid = 3479 } }, storage.sqlite(path, query))
    end
  end)

  it("keeps its own machine when its rows are saved again", function()
    assert.equal(
      "example",
      kperf.open(storage.saved(open():table("sample"):head(1), "new.db")):info().hostname
    )
  end)
end)
