-- A disk that is full or fails, and pipes whose reader has gone.
local kperf = require("kperf")
local support = require("support")
local uv = require("luv")

local ENDINGS = { ".csv", ".json", ".folded", ".svg", ".html", ".pb.gz", ".pftrace", ".db", ".data" }

local FAULTING = { support.workload("phases"), "faults:20" }

-- Prints what saving a recording's rows as each of the other arguments raises.
local SAVER = [[
  local rows = kperf.open(arg[1]):table()
  for i = 2, #arg do
    local ok, err = pcall(rows.save, rows, arg[i])
    print(ok or err.code .. " " .. err.cause)
  end]]

local function open_faults(target)
  return kperf.sample({ target = target, event = "page-faults", period = 1, stack = true })
end

-- `command` on a file system of that size, at `directory`, which is then listed with its content.
local function on_small_disk(directory, size, prepare, command)
  support.need("unshare")
  support.skip_unless(support.run({ "unshare", "-m", "true" }).status == 0, "mounting needs root")
  local line = ('mount -t tmpfs -o size=%s none "$0" && cd "$0" && %s; "$@"'):format(size, prepare)
  return support.run(support.prefixed({ "unshare", "-m", "sh", "-c", line, directory }, command))
end

describe("a save that fails", function()
  local stored

  -- The command that saves over an older file of each format in `directory`.
  local function saver(directory)
    if not stored then
      stored = support.scratch() .. "/stored.db"
      open_faults(kperf.launch(FAULTING)):collect():head(200):save(stored)
    end
    local command = { support.binary, "-e", SAVER, stored }
    for _, ending in ipairs(ENDINGS) do
      table.insert(command, support.write(directory .. "/a" .. ending, "older"))
    end
    return command
  end

  local function assert_each_refused(output, cause)
    for _, ending in ipairs(ENDINGS) do
      assert.matches(('system cannot save "[^"]*/a%%%s": %s'):format(ending, cause), output)
    end
  end

  local function assert_untouched(directory)
    assert.equal(#ENDINGS, #support.list(directory))
    for _, ending in ipairs(ENDINGS) do
      assert.equal("older", support.read(directory .. "/a" .. ending))
    end
  end

  it("on a full disk says so in every format", function()
    local directory = support.scratch()
    local result = on_small_disk(directory, "4k", "echo >filler", saver(directory))
    assert_each_refused(result.stdout, "no space left")
  end)

  it("at the limit on file size leaves the older files, and nothing else", function()
    local directory = support.scratch()
    -- The limit would cut standard output too, were that a file.
    local limited = { "sh", "-c", 'prlimit --fsize=10 "$@" 2>&1 | cat', "sh" }
    assert_each_refused(support.output(support.prefixed(limited, saver(directory))), "file too large")
    assert_untouched(directory)
  end)

  it("of a recording by a tool leaves the older files too", function()
    local directory = support.scratch()
    saver(directory)
    local input = support.scratch() .. "/input.db"
    local rows = kperf.open(stored):table()
    while #rows < 20000 do
      rows = kperf.concat({ rows, rows })
    end
    kperf.save(input, { sample = rows:sort("time") })
    -- There is room for the head of a perf.data, which is all that a stream needs to replace a file.
    local limited = { "sh", "-c", 'prlimit --fsize=1000000 "$@" 2>&1 | cat', "sh", support.binary }
    local output =
      support.output(support.prefixed(limited, { "profile", "-i", input, "-o", directory .. "/a.data" }))
    assert.matches('a%.data": file too large', output)
    assert_untouched(directory)
  end)

  it("to reach the disk replaces nothing", function()
    support.need("strace")
    local directory = support.scratch()
    local failing = { "strace", "-o/dev/null", "-efdatasync", "-einject=fdatasync:error=EIO" }
    local command = support.prefixed(failing, saver(directory))
    command.env = { LSAN_OPTIONS = "detect_leaks=0" }
    assert_each_refused(support.output(command), "input/output error")
    assert_untouched(directory)
  end)
end)

for _, ending in ipairs({ ".db", ".data" }) do
  describe("recording to a " .. ending, function()
    local function recording(script, path)
      local opening = "local s = kperf.sample({ event = 'page-faults', period = 1 }):record(arg[1]);"
      return {
        support.binary,
        "-e",
        opening .. script,
        path,
        "--",
        support.workload("phases"),
        "faults:60000",
      }
    end

    it("raises once for a full disk, and loses no row", function()
      local script = [[
        local _, err = pcall(s.collect, s)
        print(err.code, err.cause)
        local all, stored = s:collect("0s"), kperf.open(arg[1])
        print(#all == s:stats().rows, #all > 0, #(stored:names()[1] and stored:table() or {}) < #all)]]
      local directory = support.scratch()
      local result = on_small_disk(directory, "256k", "true", recording(script, directory .. "/a" .. ending))
      assert.matches("^system\tcannot save [^\n]*no space left on device\ntrue\ttrue\ttrue\n$", result.stdout)
      assert.equal(0, result.status)
    end)

    it("warns at once if no call can raise, and fails at the end", function()
      local command = recording("kperf.wait()", support.scratch() .. "/a" .. ending)
      local host = support.spawn(support.prefixed({ "prlimit", "--fsize=200000" }, command))
      support.wait_until(function()
        return host:stderr():find("has ended early.*too large")
      end, "the warning")
      host:kill("INT")
      local result = host:finish()
      assert.equal(1, result.status)
      assert.matches("\nkperf%-lua: cannot save.*too large", result.stderr)
    end)

    it("names the cause also if it is a small write that fails", function()
      local script = [[
        local stream, row = require("kperf.internal.export").stream(arg[1]), kperf.open(arg[2]):table():head(1)
        while true do stream:append("sample", row, {}) end]]
      local stored = support.scratch() .. "/stored.db"
      open_faults(kperf.launch(FAULTING)):collect():head(1):save(stored)
      local command = { support.binary, "-e", script, support.scratch() .. "/a" .. ending, stored }
      local result = support.run(support.prefixed({ "prlimit", "--fsize=200000" }, command))
      assert.matches("cannot save.*file too large", result.stderr)
    end)

    it("keeps a save from taking the file's place, until it ends", function()
      local directory = support.scratch()
      local path = directory .. "/a" .. ending
      local source = open_faults(kperf.launch(FAULTING)):record(path)
      local none = source:peek():head(0)
      uv.fs_symlink(".", directory .. "/here")
      support.raises("usage", "being recorded", none.save, none, directory .. "/here/a" .. ending)
      local rows = source:collect()
      assert.equal(#rows, #kperf.open(path):table())
      rows:head(1):save(path)
      assert.equal(1, #kperf.open(path):table())
    end)

    it("warns if another program has replaced the file", function()
      local script =
        "io.open(arg[1] .. '~', 'w'):close(); os.rename(arg[1] .. '~', arg[1]); s:close(); os.exit()"
      assert.matches(
        "moved, removed or replaced",
        support.run(recording(script, support.scratch() .. "/a" .. ending)).stderr
      )
    end)
  end)
end

describe("a pipe without a reader", function()
  -- Runs the script with descriptor `fd` as such a pipe, and prints its status.
  local function run(fd, script, ...)
    local line = ('mkfifo "$0"; exec 3<>"$0" 4>"$0" 3<&-; "$@" %d>&4 4>&-; echo $?'):format(fd)
    return support.run({ "sh", "-c", line, support.scratch() .. "/pipe", support.binary, "-e", script, ... })
  end

  it(
    "as standard output ends the host in silence, with its command, and the recording is readable",
    function()
      local path = support.scratch() .. "/a.db"
      local script = [[
      local process = kperf.launch({ "sleep", "1000" })
      kperf.sample({ target = process }):record(arg[1])
      io.stderr:write("pid ", process.pid, "\n")
      while true do print("more"); kperf.sleep("1ms") end]]
      local result = run(1, script, path)
      assert.equal("141\n", result.stdout)
      assert.is_nil(result.stderr:find("pipe"))
      assert.is_false(support.exists("/proc/" .. assert(result.stderr:match("pid (%d+)\n"))))
      assert.same({ "sample" }, kperf.open(path):names())
    end
  )

  it("as standard error loses only the messages", function()
    assert.equal("result\n0\n", run(2, "kperf.warn('lost'); kperf.sleep('1ms'); print('result')").stdout)
    assert.equal("1\n", run(2, "error('lost')").stdout)
  end)
end)

describe("standard error that is full or closed", function()
  it("loses only the messages", function()
    for _, redirection in ipairs({ "2>/dev/full", "2>&-" }) do
      local script = "kperf.warn('lost'); kperf.sleep('1ms'); print('result')"
      local command = { "sh", "-c", '"$@" ' .. redirection, "sh", support.binary, "-e", script }
      assert.equal("result\n", support.output(command))
    end
  end)
end)
