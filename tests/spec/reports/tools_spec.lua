local cjson = require("cjson")
local kperf = require("kperf")
local sampling = require("support.sampling")
local support = require("support")
local top = require("kperf.top")

local EVERY_FAULT = { "-e", "page-faults:u", "-c", "1" }

local function tool(name, ...)
  return support.kperf(support.prefixed({ name, unpack(EVERY_FAULT) }, { ... }))
end

describe("a recording that a tool reads", function()
  it("is refused as its output, by any name", function()
    local directory = support.scratch()
    local path, link = directory .. "/run.db", directory .. "/link.db"
    local rows = kperf.table({ { time = 1, period = 1, stack = kperf.stack({ "main" }) } })
    kperf.save(path, { sample = rows, other = rows })
    assert(require("luv").fs_symlink(path, link))
    local whole = support.read(path)
    for _, arguments in ipairs({
      { "profile", "-i", path, "-o", path },
      { "top", "-i", link, "-o", directory .. "/./run.db" },
      { "diff", "true", path, "-o", path },
    }) do
      local result = support.kperf(arguments)
      assert.matches("it is the recording that is being read", result.stderr)
      assert.equal(2, result.status)
      assert.is_true(whole == support.read(path))
    end
  end)
end)

describe("top", function()
  it("ranks a command's functions, and saves all its samples", function()
    sampling.need_large_ring()
    local path = support.scratch() .. "/top.folded"
    local result = tool("top", "--inclusive", "-w", "1h", "-o", path, "--", support.workload("call_shapes"))
    assert.equal(0, result.status, result.stderr)
    assert.matches("samples of page%-faults:u in the last 1h, 0 lost\n", result.stdout)
    assert.matches("\nrecurse +call_shapes +60%d ", result.stdout)
    assert.matches(";recurse;leaf 60%d\n", support.read(path))
  end)

  it("forgets what has left the window", function()
    local source = {
      batches = function()
        local number = 0
        return function()
          number = number + 1
          return number <= 5 and kperf.table({ { number = number } }) or nil
        end
      end,
    }
    local sums = {}
    for window in top.windows(source, { every = "2s", window = "5s" }) do
      table.insert(sums, window:sum("number"))
    end
    assert.same({ 1, 3, 6, 9, 12 }, sums)
  end)

  it("redraws a terminal until q is pressed, and leaves it as it was", function()
    support.need("script")
    local busy = support.spawn({ support.workload("shares"), 100000 })
    local keys = support.scratch() .. "/keys"
    support.output({ "mkfifo", keys })
    local keyboard = assert(io.open(keys, "r+"))
    local line = "stty rows 9 cols 60; stty -g; %s top -I 20ms -p %d; echo status $?; stty -g"
    local terminal = support.spawn({
      "script",
      "-qec",
      line:format(support.binary, busy.pid),
      "/dev/null",
      stdin = keys,
      env = { TERM = "xterm" },
    })
    terminal:expect("sixty.*\27%[H.*sixty.*\27%[J")
    keyboard:write("q")
    keyboard:flush()
    local shown = terminal:finish().stdout
    keyboard:close()
    busy:close()
    assert.equal(shown:match("^%S+"), shown:match("status 0%s+(%S+)"))
    for frame in shown:gmatch("\27%[H(.-)\27%[J") do
      assert.is_true(select(2, frame:gsub("\n", "")) < 9)
    end
  end)

  it("refuses an unknown column before the run", function()
    local result = tool("top", "--by", "fnuc", "--", "echo", "ran")
    assert.same({ 2, "" }, { result.status, result.stdout })
    assert.matches('did you mean "func"', result.stderr)
  end)
end)

describe("profile of several events", function()
  it("gives a clock's weight as a duration, and another's as a number", function()
    local path, stack = support.scratch() .. "/events.db", kperf.stack({ "main" })
    local rows = kperf.table({
      { time = 1, event = "cpu-clock:u", period = 5000000, stack = stack },
      { time = 2, event = "page-faults", period = 7000000, stack = stack },
    })
    kperf.save(path, { sample = rows })
    assert.matches(" 5%.00 ms .* 7,000,000 ", support.kperf({ "profile", "-i", path }).stdout)
    assert.matches(" 5%.00 ms ", support.kperf({ "profile", "-i", path, "-e", "cpu-clock" }).stdout)
    assert.is_nil(rows:where({ event = { "cpu-clock:u", "page-faults" } }):unit("period"))
  end)
end)

describe("diff", function()
  local shapes = support.workload("call_shapes")
  local other = support.workload("touch_pages") .. " 1000"

  local function leaf(...)
    local path = support.scratch() .. "/diff.json"
    local only_recordings = table.concat({ ... }, " "):find("%.db .*%.data$")
    local result = only_recordings and support.kperf({ "diff", "-o", path, ... })
      or tool("diff", "-o", path, ...)
    assert.equal(0, result.status, result.stderr)
    for _, row in ipairs(cjson.decode(support.read(path))) do
      if row.func == "leaf" then
        return row, result.stdout
      end
    end
  end

  it("compares two commands, run in turns", function()
    sampling.need_large_ring()
    local log = support.scratch() .. "/log"
    local row, text = leaf(
      "-r",
      "2",
      ("sh -c 'echo a >>%s; %s'"):format(log, other),
      ("sh -c 'echo b >>%s; %s'"):format(log, shapes)
    )
    assert.equal("a\nb\na\nb\n", support.read(log))
    local samples = tonumber((text:match("\nb: [^\n]*: ([%d,]+) samples"):gsub(",", "")))
    assert.same({ 0, true }, { row.a, row.significant })
    assert.near(1200, row.b * samples / 100, 2.01)
    assert.matches("\nleaf +0%.0%% ", text)
  end)

  it("compares two recordings, or one with a command", function()
    sampling.need_large_ring()
    local old, new = support.scratch() .. "/old run.db", support.scratch() .. "/new.data"
    assert.equal(0, tool("profile", "-o", old, "--", shapes).status)
    assert.equal(0, tool("profile", "-o", new, "--", support.workload("touch_pages"), "1000").status)
    local gone, same = leaf(old, new), leaf(old, "env " .. shapes)
    assert.same({ 0, true, false }, { gone.b, gone.significant, gone.a ~= same.a })
    assert.is_true(gone.a > 40 and same.b > 40)
  end)

  it("ends each run of a command that never exits", function()
    local endless = support.workload("shares") .. " 1000000"
    local result = support.kperf({ "diff", "--each", "300ms", endless, endless })
    assert.equal(0, result.status, result.stderr)
    assert.matches("\nb: .* samples", result.stdout)
  end)

  it("refuses a format of samples before it runs a command", function()
    local directory = support.scratch()
    local command = ("touch %s/ran"):format(directory)
    for _, ending in ipairs({ ".svg", ".folded", ".pb.gz", ".pftrace", ".DATA" }) do
      local result = support.kperf({ "diff", command, command, "-o", directory .. "/a" .. ending })
      assert.equal(2, result.status)
      assert.matches("cannot save a comparison as .*an %.html has the difference graph", result.stderr)
    end
    assert.same({}, support.list(directory))
  end)

  it("says what is wrong with a side", function()
    assert.matches('cannot run "no%-such%-program"', tool("diff", shapes, "no-such-program").stderr)
    assert.matches("absent%.data.*no such file", tool("diff", "absent.data", shapes).stderr)
    assert.matches('"false" exited with status 1', tool("diff", shapes, "false").stderr)
    assert.matches("%-%-each", tool("diff", "-d", "50ms", "sleep 100", shapes).stderr)
    assert.equal(2, tool("diff", shapes, shapes, "--", "true").status)
  end)
end)
