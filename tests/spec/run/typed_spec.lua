-- Lists, values and files as people type, paste and save them.
local kperf = require("kperf")
local perfdata = require("support.perfdata")
local storage = require("support.storage")
local support = require("support")
local units = require("kperf.internal.units")
local uv = require("luv")

local BOM, NO_BREAK = "\239\187\191", "\194\160"

local function script(content)
  return support.write(support.scratch() .. "/script.lua", content)
end

local function output(...)
  local result = support.kperf({ ... })
  assert.same({ 0, "" }, { result.status, result.stderr })
  return result.stdout
end

local function refuses(text, arguments)
  local result = support.kperf(arguments)
  assert.not_equal(0, result.status)
  assert.matches(text, result.stderr, 1, true)
end

describe("Lua that was saved or pasted", function()
  local function with_module(content)
    local path = script('print((require("pasted")))')
    support.write(path:gsub("script", "pasted"), content)
    return path
  end

  it("may have a byte-order mark, a #! line and CRLF in a module, and come through a pipe", function()
    assert.equal("a\nb\n", output(with_module(BOM .. "#!/usr/bin/env kperf-lua\r\nreturn [[a\r\nb]]\r\n")))
    assert.equal("7\n", output(with_module(string.dump(loadstring("return 7")))))
    assert.equal("2\n3\n", support.kperf({ stdin = script(BOM .. "1 + 1\r\nprint(3)\r\n") }).stdout)
  end)

  it("is refused in UTF-16", function()
    local wide = "\255\254" .. ("return 1"):gsub(".", "%0\0")
    refuses("script.lua is not UTF-8 text", { script(wide) })
    refuses("pasted.lua is not UTF-8 text", { with_module(wide) })
  end)

  it("is refused with characters that only look like Lua's, unless they are text", function()
    refuses("script.lua:2: a typographic quote", { script("-- “so”\nprint(“hi”)") })
    refuses("script.lua:1: a no-break space", { script(BOM .. "local" .. NO_BREAK .. "x = 1") })
    refuses("pasted.lua:1: a typographic dash", { with_module("return –1") })
    refuses("-e:1: a character of no width", { "-e", "x\226\128\139 = 1" })
    refuses("prompt:1: a typographic quote", { stdin = script("1 + ‘1’") })
    assert.equal(
      "“a” –\tµ\n",
      output(script('local µ = "µ" print("“a” –", µ) -- it’s' .. NO_BREAK))
    )
  end)
end)

describe("an amount", function()
  it("may have spaces, capitals and any usual name of its unit", function()
    for _, text in ipairs({
      "1500µs",
      "1500 μs",
      "1500 USEC",
      " 1.5 Ms\r\n",
      BOM .. "1.5" .. NO_BREAK .. "msec",
    }) do
      assert.equal(1.5e6, kperf.ns(text), text)
    end
    assert.equal(7200e9, kperf.ns("2 hours"))
    for _, text in ipairs({ "4k", "4 KiB", "4Ki", "4096 bytes", "4.096kB", "4096\r" }) do
      assert.equal(4096, units.size(text, "it"), text)
    end
  end)

  it("is refused where it could mean two things", function()
    for _, text in ipairs({ "1,500ms", "1m30s", "10", "1 500 ms" }) do
      support.raises("usage", "write one number with a unit", kperf.ns, text)
    end
  end)
end)

describe("a list", function()
  it("of ids, CPUs or cgroups may have spaces and line ends, with or without quotes", function()
    local function target(...)
      local line = require("kperf.internal.run.arguments").parse({ "s.lua", ... })
      assert.same({}, line.arguments)
      return line.target
    end
    local both = { pid = { 12, 13 } }
    assert.same(both, target("-p", "12,", "13"))
    assert.same(both, target("-p=12", ",", "13"))
    assert.same(both, target("-p", BOM .. "12\r\n13\r\n"))
    assert.same({ tid = { 1, 2 }, cpus = "0,2-3" }, target("-t", "1," .. NO_BREAK .. "2,", "-C", "0,", "2-3"))
    assert.same({ cgroup = { "a b", "c", "d" } }, target("-G", " a b\r\nc,", "d"))
    refuses('"0–1" is not a list of CPUs', { "stat", "-C", "0–1", "--", "true" })
  end)

  it("of ids that only spaces part is warned of", function()
    local pid = ("%d"):format(uv.os_getpid())
    local result = support.kperf({ "-e", "print(...)", "-p", pid, pid })
    assert.equal(pid .. "\n", result.stdout)
    assert.matches(pid .. " goes to the script, and not to -p", result.stderr, 1, true)
  end)

  it("of events may have spaces, capitals and line ends", function()
    local function counted(...)
      local path = support.scratch() .. "/COUNTS.CSV"
      assert.equal(0, support.kperf(support.prefixed({ "stat", "-o", path, ... }, { "--", "true" })).status)
      return support.read(path):match("^time,dur,coverage,([^\r\n]*)"):lower()
    end
    assert.equal("task-clock,page-faults", counted("-e", "Task-Clock,", "PAGE-FAULTS"))
    assert.equal("task-clock,page-faults", counted("-e", BOM .. "task-clock\r\npage-faults\r\n"))
    refuses("put commas between", { "stat", "-e", "task-clock page-faults", "--", "true" })
    refuses("put commas between", { "stat", "-e", "task-clock;page-faults", "--", "true" })
  end)

  it("of a sample's fields may be one string, with spaces and capitals", function()
    local source = kperf.sample({
      target = kperf.launch({ "true" }),
      event = "page-faults",
      period = 1,
      fields = " Addr, latency",
    })
    local columns = table.concat(source:collect():names(), " ")
    assert.matches(" addr ", columns)
    assert.matches(" latency", columns)
  end)

  it("of a script's option is split only if it holds words", function()
    local path = script([[
      local given = require("kperf").options({
        by = { split = true }, file = { list = true }, mode = { split = true, choices = { "a", "b" } } })
      print(table.concat(given.by, "|"), table.concat(given.file, "|"), table.concat(given.mode, "|"))]])
    local printed = output(path, "--by", "x, y", "--by", "z,", "w", "--file", "a, b", "--mode", "B,a ")
    assert.equal("x|y|z|w\ta, b\tb|a\n", printed)
    refuses('"—by" starts with a typographic dash', { path, "—by", "x" })
    refuses("did you mean -p?", { path, "-P", "1" })
  end)
end)

describe("a tool", function()
  local calls

  lazy_setup(function()
    local rows = {}
    for i, kind in ipairs({ "open", "read", "read" }) do
      rows[i] =
        { time = i, dur = 1, pid = 1, tid = 1, comm = "a b", type = kind, syscall = kind, path = "/x" }
      rows[i].size, rows[i].ret, rows[i].fd, rows[i].errno, rows[i].unfinished = 0, 0, 3, "EIO", false
    end
    calls = storage.database({ files = kperf.table(rows) })
  end)

  it("takes columns and conditions with spaces and capitals", function()
    assert.matches("By type, comm\n", output("files", "-i", calls, "--by", "type, comm"))
    assert.matches("^2 calls", output("files", "-i", calls, "--only", "type = READ\r", "--only", "comm= a b"))
    refuses("must be one word", { "files", "-i", calls, "--only", "type=open, read" })
  end)

  it("names the cause for a .db on standard input, and for ~ in a path", function()
    refuses("a .db, which cannot come through a pipe", { "files", "-i", "-", stdin = calls })
    refuses("only a shell knows", { "files", "-i", calls, "--output=~/calls.csv", cwd = support.scratch() })
  end)
end)

describe("a perf map", function()
  it("may have a byte-order mark, CRLF, capitals, tabs and 0x", function()
    local directory = support.scratch()
    support.write(
      directory .. "/perf-7.map",
      BOM .. "1000 A first\r\n\r\n# note\r\n 0x10A0\t0X10  two words\r\n"
    )
    local records = {
      perfdata.mmap(1, 0x1000, 0x1000, 0, "//anon"),
      perfdata.sample(2, 0x1009),
      perfdata.sample(3, 0x10af),
    }
    local rows = perfdata.load(perfdata.saved(perfdata.file({ {} }, records)), nil, { symbols = directory })
    assert.same({ "first", "two words" }, perfdata.texts(rows, { "func" }))
  end)
end)
