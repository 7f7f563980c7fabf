-- The code that the host runs, when it is started in a directory that someone else has filled.
local binaries = require("support.binaries")
local support = require("support")

local MARK = 'io.open("ran", "w"):close()\n'

local function filled_directory()
  local directory = binaries.directory({ [".busted"] = MARK, ["profile.lua"] = MARK, ["absent.lua"] = MARK })
  binaries.shell(
    directory,
    [[mkdir kperf jit busted src
    for name in kperf kperf/main kperf/sample luv cjson argparse jit/vmdef busted/runner src/absent; do
      cp absent.lua $name.lua
    done
    printf '#!/bin/sh\n: >ran\n' >planted; chmod +x planted; cp planted true; : >native.so]]
  )
  return directory
end

describe("the working directory", function()
  local LOOSE =
    { LUA_PATH = "./?.lua;?.lua;;", LUA_CPATH = "./?.so;;", KPERF_PATH = "::;.:src:?.lua", LUA_INIT = MARK }

  it("gives no module, whatever empty or relative entries Lua's paths have", function()
    local directory = filled_directory()
    local code = 'print(select(2, pcall(require, "absent")), select(2, pcall(require, "native")))'
    local script = support.write(support.scratch() .. "/script.lua", code)
    for _, arguments in ipairs({ { "-e", code }, { script } }) do
      arguments.cwd, arguments.env = directory, LOOSE
      local said = support.kperf(arguments).stdout
      assert.matches("'absent' not found.*'native' not found", said)
      assert.not_matches("no file '[^/]", said)
    end
    assert.equal(0, support.kperf({ "profile", "--", "/bin/true", cwd = directory, env = LOOSE }).status)
    assert.is_false(support.exists(directory .. "/ran"))
  end)

  it("gives `kperf-lua test` no settings and no module", function()
    local directory = filled_directory()
    local spec = 'it("runs", function() assert.is_false((pcall(require, "absent"))) end)'
    local specs = binaries.directory({ ["a_spec.lua"] = spec })
    assert.equal(0, support.kperf({ "test", specs, cwd = directory }).status)
    assert.is_false(support.exists(directory .. "/ran"))
  end)

  it("gives no program through an empty entry of PATH", function()
    local directory, environment = filled_directory(), { PATH = ":/usr/bin::/bin:" }
    assert.equal(0, support.kperf({ "stat", "--", "true", cwd = directory, env = environment }).status)
    local result = support.kperf({ "stat", "--", "planted", cwd = directory, env = environment })
    assert.matches('cannot run "planted"', result.stderr)
    assert.is_false(support.exists(directory .. "/ran"))
  end)

  it("gives SQL no extension", function()
    local result = support.kperf({
      "-e",
      [[kperf.sql("SELECT load_extension('./native')", {})]],
      cwd = filled_directory(),
    })
    assert.matches("not authorized", result.stderr)
  end)
end)

describe("a shell", function()
  it("is not needed for the quotes in a command of `diff`, and is not run for anything else", function()
    local words = require("kperf.internal.target.words")
    assert.same(
      { "./a b", "", 'c"$d', "e;f g", "N=1", env = { TZ = "U C" } },
      words([[ TZ='U C' ./a\ b '' "c\"\$d"  'e;f'" g" N=1 ]])
    )
    for _, text in ipairs({ "a; b", "a | b", "a >b", "a $B", 'a "$(b)"', "a *.txt", "~/a" }) do
      support.raises("usage", "needs a shell", words, text)
    end
    support.raises("usage", "a quote is not closed", words, 'a "b')
    support.raises("usage", "names no program", words, "A=1")
  end)

  it("is not given a command's words, nor a file without a #! line", function()
    local directory = binaries.directory({ bare = ": >ran\n" })
    binaries.shell(directory, "chmod +x bare")
    local said = support.kperf({ "stat", "--", "echo", "$HOME; : >ran", cwd = directory }).stdout
    assert.matches("$HOME; : >ran", said, 1, true)
    assert.not_equal(0, support.kperf({ "stat", "--", "./bare", cwd = directory }).status)
    assert.is_false(support.exists(directory .. "/ran"))
  end)
end)
