local kperf = require("kperf")
local support = require("support")

-- The prompt on a terminal that script(1) makes. `type` sends keys, and waits for the answer.
local function open_prompt(home, words)
  support.need("script")
  local keys_path = support.scratch() .. "/keys"
  support.output({ "mkfifo", keys_path })
  local keys = assert(io.open(keys_path, "r+"))
  keys:setvbuf("no")
  local command = ("exec %s %s"):format(support.binary, words or "")
  -- The terminal library under libedit never frees its description of the terminal.
  local environment = { HOME = home, TERM = "xterm", SHELL = "/bin/sh", LSAN_OPTIONS = "detect_leaks=0" }
  local child =
    support.spawn({ "script", "-qefc", command, "/dev/null", stdin = keys_path, env = environment })
  local prompt = { child = child }
  function prompt.type(text, answer)
    local seen = #child:stdout()
    keys:write(text)
    return support.wait_until(function()
      return child:stdout():sub(seen + 1):gsub("\r", ""):match(answer)
    end, ("%q after %q"):format(answer, text))
  end
  function prompt.leave()
    keys:write("\4")
    local result = child:finish()
    keys:close()
    return result.status
  end
  child:expect("leaves.\r\n.*> ")
  return prompt
end

describe("the prompt", function()
  it("completes, waits, prints Tables, and outlasts errors and Ctrl-C", function()
    local prompt = open_prompt(support.scratch())
    prompt.type(
      ("local p = kperf.laun\t{ %q, 'compute:60000' }\r"):format(support.workload("phases")),
      "\n> $"
    )
    prompt.type('t = kperf.sample({ target = p }):collect("300ms")\r', "\n.*> $")
    prompt.type('t:to\t("fu\t", 1)\r', "\ncompute +%d+.*> $")
    prompt.type("kperf.tr\t", "\ntrace  trigger\n.*kperf.tr$")
    prompt.type("\3", "\n> $")
    prompt.type('error("mine")\r', "prompt:1: mine\n> $")
    prompt.type("for i = 1, 2 do\r", "\n>> $")
    prompt.type("io.write(i * 21, ' ') end\r", "21 42 > $")
    for _ = 1, 2 do
      prompt.type("print(6 * 7); io.stdout:flush(); kperf.wait()\r", "\n42\n")
      prompt.type("\3", "> $")
      prompt.type("kperf.running(), 2 ^ 53\r", "\ntrue\t9007199254740992\n> $")
    end
    assert.equal(0, prompt.leave())
  end)

  it("does not write its history through a link", function()
    local home = support.scratch()
    kperf.uv.fs_symlink(support.write(home .. "/marker", "precious"), home .. "/.kperf_lua_history")
    local prompt = open_prompt(home)
    prompt.type("6 * 7\r", "\n42\n")
    assert.same({ 0, "precious" }, { prompt.leave(), support.read(home .. "/marker") })
  end)

  it("runs timers while it waits for keys, and remembers lines", function()
    local home = support.scratch()
    local prompt = open_prompt(home)
    prompt.type('kperf.every("20ms", function(timer) print(1000 + 1); timer:close() end)\r', "1001\n")
    assert.equal(0, prompt.leave())
    prompt = open_prompt(home)
    prompt.type("\27[A\r", "1001\n")
    local pid = prompt.type("kperf.uv.os_getpid()\r", "\n(%d+)\n> $")
    kperf.uv.kill(tonumber(pid), "sigterm")
    assert.equal(0, prompt.child:finish().status)
  end)

  it("runs the lines of a pipe, up to the first error", function()
    local lines = support.write(
      support.scratch() .. "/lines",
      "x = 20\r\n\nx + 1\nkperf.table({ { a = 1 } })\nnope()\nx\n"
    )
    local result = support.kperf({ stdin = lines })
    assert.same({ 1, "21\na\n1\n" }, { result.status, result.stdout })
    assert.matches("prompt:1: .*nope", result.stderr)
  end)
end)

describe("each tool", function()
  local packages = require("kperf.internal.packages")

  it("has examples in its help", function()
    for _, name in ipairs(packages.list("tools")) do
      assert.matches("\nExamples:\n +kperf%-lua " .. name, support.output({ support.binary, name, "--help" }))
    end
  end)

  it("can be copied by `show`, and then runs from the file", function()
    local copy =
      support.write(support.scratch() .. "/mine.lua", support.output({ support.binary, "show", "profile" }))
    assert.equal(support.read(support.root .. "/lua/kperf/tools/profile.lua"), support.read(copy))
    assert.matches(
      "\ncompute ",
      support.output({ support.binary, copy, "--", support.workload("phases"), "compute:50" })
    )
    assert.matches('did you mean "stat"', support.kperf({ "show", "stats" }).stderr)
  end)
end)
