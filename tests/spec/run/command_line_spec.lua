local support = require("support")

local function script(content, name)
  return support.write(support.scratch() .. "/" .. (name or "script.lua"), content)
end

-- One message: a line with the cause, and an indented one with the remedy.
local function assert_refused(result, status, cause, remedy)
  local first, second = support.beyond_privilege(result.stderr):match("^kperf%-lua: ([^\n]+)\n  ([^\n]+)\n$")
  assert(first, "not one message with a remedy: " .. result.stderr)
  assert.matches(cause, first, 1, true)
  assert.matches(remedy, second, 1, true)
  assert.equal(status, result.status)
end

describe("the command line", function()
  it("gives the script all but the host's options #guest", function()
    local path = script('print(table.concat(arg, "|"), select("#", ...), unpack(require("kperf").command))')
    local result = support.kperf({ path, "-x", "-d", "1m", "--help", "a b", "-e", "--", "true", "-p", "-d" })
    assert.same({ status = 0, stdout = "-x|--help|a b|-e\t4\ttrue\t-p\t-d\n", stderr = "" }, result)
  end)

  it("runs a script saved with a byte-order mark, a #! line and CRLF", function()
    local path = script('\239\187\191#!/usr/bin/env kperf-lua\r\nprint("ok")\r\nerror("here")\r\n', "S.LUA")
    local result = support.kperf({ path })
    assert.equal("ok\n", result.stdout)
    assert.matches("S.LUA:3: here", result.stderr, 1, true)
  end)

  it("finds modules beside the script and on KPERF_PATH, never in the working directory", function()
    local path = script('print(require("beside"), require("library"), (pcall(require, "planted")))')
    support.write(path:gsub("script", "beside"), "return 1")
    local library = script("return 2", "library.lua"):match("^(.*)/")
    local cwd = script("return 3", "planted.lua"):match("^(.*)/")
    local result = support.kperf({ path, cwd = cwd, env = { KPERF_PATH = "/none:" .. library } })
    assert.equal("1\t2\tfalse\n", result.stdout)
  end)

  it("prints its help and version", function()
    assert.matches("\n  profile +%u", support.kperf({ "--help" }).stdout)
    assert.equal("kperf-lua " .. require("kperf").version .. "\n", support.kperf({ "--version" }).stdout)
  end)

  for _, case in ipairs({
    { { "/none/x.lua" }, 2, "cannot read the script /none/x.lua: no such file", "check the path" },
    { { "profiel" }, 2, 'unknown tool "profiel"', 'did you mean "profile"' },
    { { "--verison" }, 2, 'unknown option "--verison"', "did you mean --version" },
    { { "-e", "", "-d", "5" }, 2, "-d must be a duration", "with a unit" },
    { { "-e", "", "-p" }, 2, "-p needs a value", "PID" },
    { { "-e", "", "-p", "" }, 2, "-p was given no id", "pgrep" },
    { { "-e", "", "-p", "redis" }, 2, '"redis" is not a process', "pgrep" },
    { { "-e", "", "-p", "1", "-a" }, 2, "-p and -a cannot be combined", "choose one" },
    { { "-e", "", "--" }, 2, "no command follows", "name the program" },
    { { "profile", "--hs", "9", "--", "true" }, 2, "unknown option '--hs'", "did you mean --hz" },
    { { "-e", "if then" }, 1, "-e:1: unexpected symbol", "fix the syntax" },
    { { "/bin/true" }, 1, "/bin/true is not UTF-8 text", "after --" },
    { { "-e", "", "--", "no-such-program" }, 1, 'cannot run "no-such-program"', "PATH" },
    { { "-e", "", "--", "/etc/passwd" }, 1, "permission denied", "chmod +x" },
    { { "-e", "", "-C", "8000" }, 1, "CPU 8000 is offline or does not exist", "choose among 0" },
    { { "-e", "kperf.sample()" }, 1, "-e:1: kperf.sample has no target", "-p PID" },
    { { "-e", "kperf.sample{ hertz = 9 }" }, 1, 'option "hertz"', 'did you mean "hz"' },
    { { "-e", "kperf.sample{ event = 'cpu-clok' }", "--", "true" }, 1, "cpu-clok", '"cpu-clock"' },
    { { "-e", "kperf.sample{ hz = 1e7 }", "--", "true" }, 1, "the kernel's limit", "max_sample_rate" },
    { { "-e", "kperf.sample():collect():top('fnuc')", "--", "true" }, 1, '"fnuc"', '"func"' },
  }) do
    it("explains " .. table.concat(case[1], " "), function()
      assert_refused(support.kperf(case[1]), unpack(case, 2))
    end)
  end

  it("explains a process that has exited", function()
    local dead = support.spawn({ "true" })
    dead:finish()
    assert_refused(support.kperf({ "profile", "-p", dead.pid }), 1, "no such process", "exited")
  end)

  it("explains a program whose #! line ends in CR", function()
    local path = script("#!/bin/sh\r\ntrue\r\n", "crlf.sh")
    require("luv").fs_chmod(path, tonumber("755", 8))
    assert_refused(support.kperf({ "-e", "", "--", path }), 1, "cannot run", "CR")
  end)

  it("explains too few descriptors, whichever step runs out", function()
    local refusals = 0
    for limit = 8, 40 do
      local line = ('ulimit -n %d; exec "$0" -e "kperf.sample():collect()" -- true'):format(limit)
      local result = support.run({ "sh", "-c", line, support.binary })
      if result.status ~= 0 then
        refusals = refusals + 1
        assert_refused(result, 1, "too many open files", "ulimit -n")
      end
    end
    assert.is_true(refusals > 5)
  end)

  it("explains output lost to a full disk", function()
    local result = support.kperf({ "-e", "print(1); kperf.sleep('1ms')", stdout = "/dev/full" })
    assert_refused(result, 1, "standard output: no space left", "free some space")
  end)

  it("lays out Lua's own messages of several lines", function()
    assert.matches("not found:\n  no field", support.kperf({ "-e", "require('nothing')" }).stderr)
  end)

  it("keeps terminal escapes in a message from acting", function()
    assert.equal("kperf-lua: \\x1b[2J\\xff\n", support.kperf({ "-e", "error('\\27[2J\\255', 0)" }).stderr)
  end)
end)

describe("kperf.options", function()
  local path = script([[
    local o = require("kperf").options({
      "Does a thing.",
      top = 20,
      min_dur = { type = "duration", help = "The least." },
      output = { short = "o", list = true },
      mode = { choices = { "fast", "slow" }, default = "fast" },
      verbose = false,
      color = true,
      name = { position = 1 },
    })
    print(o.top + 1, o.min_dur, table.concat(o.output, "+"), o.mode, o.verbose, o.color, o.name)
  ]])

  it("gives defaults", function()
    assert.equal("21\tnil\t\tfast\tfalse\ttrue\tnil\n", support.kperf({ path }).stdout)
  end)

  it("converts what was typed", function()
    local words =
      { "--top=5", "--min-dur", "1ms", "-o", "a", "x", "-ob", "--mode", "SLOW", "--verbose", "--no-color" }
    assert.equal("6\t1ms\ta+b\tslow\ttrue\tfalse\tx\n", support.kperf({ path, unpack(words) }).stdout)
  end)

  it("takes a negative number as a value", function()
    assert.matches("^%-2\t", support.kperf({ path, "--top", "-3" }).stdout)
  end)

  it("gives --help without running the command", function()
    local result = support.kperf({ path, "--help", "--", "echo", "it ran" })
    assert.equal(0, result.status)
    for _, part in ipairs({ "Does a thing.", "--min-dur", "The least.", "default: 20", "-p PID" }) do
      assert.matches(part, result.stdout, 1, true)
    end
    assert.not_matches("it ran", result.stdout)
  end)

  it("refuses a wrong value with status 2", function()
    assert_refused(support.kperf({ path, "--top", "many" }), 2, "--top must be a number", "--help")
    assert_refused(support.kperf({ path, "--min-dur", "5" }), 2, "must be a duration", "with a unit")
  end)
end)

describe("a server whose workers were there first", function()
  local function profile(suffix)
    local server = '"$0" compute:60000 & echo ready; wait'
    local parent = support.spawn({ "sh", "-c", server, support.workload("phases") })
    parent:expect("ready")
    local code = [[
      local worker = kperf.sample({ target = kperf.target({ pid = io.open(arg[1]):read("*n") }) })
      local source = kperf.sample()
      while #worker:peek() < 100 do kperf.sleep("10ms") end
      source:collect("0s"):top("func", 1):print()]]
    local children = ("/proc/%d/task/%d/children"):format(parent.pid, parent.pid)
    local result = support.kperf({ "-e", code, children, "-p", parent.pid .. suffix })
    parent:close()
    return result
  end

  it("is warned of, with the remedy", function()
    assert.matches(
      "children that the target had before.*\n  to include them, give %-p %d+%+\n$",
      profile("").stderr
    )
  end)

  it("is profiled whole with PID+", function()
    local result = profile("+")
    assert.same(
      { "compute", "" },
      { result.stdout:match("\n(%S+)"), support.beyond_privilege(result.stderr) }
    )
  end)
end)

describe("-d", function()
  it("is not used up before a tracer is loaded", function()
    support.skip_unless(support.is_root, "tracers need root")
    local code = [[
      kperf.uv.sleep(300)
      kperf.trace.syscalls({ names = "getppid" })
      local loaded = kperf.now()
      kperf.wait()
      print(kperf.now() - loaded > 100e6)]]
    assert.equal(
      "true\n",
      support.output({ support.binary, "-e", code, "-d", "200ms", "-p", "" .. require("luv").os_getpid() })
    )
  end)
end)
