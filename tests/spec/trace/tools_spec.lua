local disk = require("support.disk")
local kperf = require("kperf")
local summaries = require("kperf.trace.summary")
local support = require("support")
local tracing = require("support.tracing")

local function tool(arguments)
  tracing.need_bpf()
  local result = support.kperf(arguments)
  assert.equal(0, result.status, result.stderr)
  return result.stdout
end

local READS = { "--", tracing.FILE_CALLS, "read", "/dev/zero", 500 }

describe("a summary", function()
  it("of many batches is that of all their rows", function()
    local summary = summaries.new({ sections = { { title = "Keys", by = "key", sums = "size" } } })
    local batches = {}
    for i = 1, 100 do
      batches[i] = kperf.table({ { i % 3, i * 1000, 2 }, { 7, 5, 1 } }, { "key", "dur", "size" })
      summary:add(batches[i])
    end
    local all = kperf.concat(batches)
    local keys, durations = unpack(summary:tables(10))
    local expected = all:group("key", { total = "sum(dur)", longest = "max(dur)", size = "sum(size)" })
    local columns = { "key", "count", "total", "longest", "size" }
    assert.same(tracing.lines(expected:sort("-total"), columns), tracing.lines(keys.rows, columns))
    assert.equal(all:hist("dur"):format(), durations.rows:format())
  end)
end)

describe("the tool", function()
  it("syscalls lists rows by a column that only their stacks give", function()
    local arguments =
      { "syscalls", "--list", "-e", "write", "--only", "module=libc*", "--", "sh", "-c", "echo" }
    assert.matches(" write ", tool(arguments))
  end)

  it("syscalls picks rows by an argument, in decimal or hex", function()
    for _, value in ipairs({ "1", "0x1" }) do
      local arguments = { "syscalls", "-e", "write", "--only", "arg1=" .. value, "--" }
      assert.matches("2 calls,", tool(support.prefixed(arguments, { "sh", "-c", "echo; echo; ls /none; :" })))
    end
  end)

  it("files refuses before the run to draw what has no stacks", function()
    local result = support.kperf({ "files", "--no-stack", "-o", support.scratch() .. "/a.svg", "--", "echo" })
    assert.same({ 1, "" }, { math.min(result.status, 1), result.stdout })
    assert.matches("needs stacks", result.stderr)
  end)

  it("files sums up by file and stack, saves the rows, and shows the same from the file", function()
    local directory = support.scratch()
    local live = tool(
      support.prefixed(
        { "files", "-n", 50, "-o", directory .. "/a.db", "-o", directory .. "/a.folded" },
        READS
      )
    )
    assert.matches("\n/dev/zero +501 .* 500 B ", live)
    assert.matches("\nDurations\n", live)
    assert.matches("\n +500 [^\n]* < read_often[^\n]* < main", live)
    local folded = support.read(directory .. "/a.folded"):gsub(";[%w_]*syscall_cancel[%w_]*", "")
    local reads = kperf.open(directory .. "/a.db"):table("files"):where({ stack = { match = "^read_often" } })
    reads = reads:where({ stack = { match = "pread" } })
    assert.equal(500, #reads)
    assert.equal(reads:sum("dur"), tonumber(folded:match(";read_often[^;]*;[%w_]*pread[%w_]* (%d+)\n")))
    assert.equal(
      live:match("\n\nCalls.*"),
      tool({ "files", "-n", 50, "-i", directory .. "/a.db" }):match("\n\nCalls.*")
    )
  end)

  it("files lists only the rows that are asked for", function()
    local listed =
      tool(support.prefixed({ "files", "-l", "--only", "path=/dev/z*", "--only", "size=1" }, READS))
    assert.equal(500, select(2, listed:gsub("pread64 +3 +1 ", "")))
    assert.not_matches("openat", listed)
  end)

  it("syscalls shows each interval by itself, and what hangs", function()
    tracing.need_bpf()
    local sleeper = support.spawn({ "sleep", "1000" })
    local watcher =
      support.spawn({ support.binary, "syscalls", "-e", "*sleep", "-I", "50ms", "-p", sleeper.pid })
    watcher:expect("^0 calls.*\n0 calls")
    tracing.wait_until_asleep(sleeper.pid, 1)
    watcher:kill("INT")
    local shown = watcher:finish().stdout
    sleeper:close()
    assert.matches("\nUnfinished\n[^\n]*\n[^\n]*clock_nanosleep", shown)
  end)

  it("faults ranks by what it is told", function()
    local shown =
      tool({ "faults", "--by", "type", "--only", "major=false", "--", support.workload("touch_pages"), 3000 })
    assert.matches("\nBy type\n[^\n]*\nzero_fill +3,0%d%d ", shown)
  end)

  it("block names the file", function()
    local device = disk.loop():mount()
    finally(function()
      device:close()
    end)
    local command =
      { "dd", "if=/dev/zero", "of=" .. device.directory .. "/out", "bs=4k", "count=7", "oflag=direct" }
    local shown = tool(support.prefixed({ "block", "--" }, command))
    assert.matches(device.name .. " +data_write +7 [^\n]* 28 KiB", shown)
    assert.matches("/out +7 ", shown)
  end)

  it("offcpu finds a sleep", function()
    assert.matches("\nStacks\n.* clock_nanosleep", tool({ "offcpu", "--", "sleep", "0.05" }))
  end)

  it("refuses a mistake before the command runs", function()
    tracing.need_bpf()
    for mistake, message in pairs({
      [{ "--by", "pth" }] = '"path"',
      [{ "--only", "path" }] = "has no =",
      [{ "--only", "fd=three" }] = "three",
      [{ "-o", "rows.xyz" }] = "xyz",
    }) do
      local result = support.kperf({ "files", mistake[1], mistake[2], "--", "echo", "ran" })
      assert.same({ true, "" }, { result.status ~= 0, result.stdout })
      assert.matches(message, result.stderr)
    end
  end)
end)
