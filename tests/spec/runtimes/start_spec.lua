-- A program that lives for milliseconds has its runtime's frames. Each runs to its end while the
-- spec holds the loop, so that the host cannot tell the walker of its process.
local kperf = require("kperf")
local support = require("support")
local uv = require("luv")

local DEBIAN = (support.in_guest and "/sysroot" or "") .. "/usr/bin/python3"
local LUA = "local function first() io.open(%q):close() end first()"
local PYTHON = "def first(): open(%q).close()\nfirst()\n"
local EMBEDDING = [[
void *luaL_newstate(void);
void luaL_openlibs(void *);
int luaL_loadfile(void *, const char *), lua_pcall(void *, int, int, int);
int main(int count, char **words)
{
    void *lua = luaL_newstate();
    luaL_openlibs(lua);
    return luaL_loadfile(lua, words[1]) || lua_pcall(lua, 0, 0, 0);
}
]]

describe("the first moments of a runtime", function()
  support.skip_rest_unless(support.is_root, "BPF needs root")
  local directory, opened, script

  before_each(function()
    directory = support.scratch()
    opened, script = directory .. "/opened", directory .. "/script"
    support.write(opened, "")
  end)

  local function need(program)
    support.skip_unless(support.exists(program), program .. " is not installed")
  end

  -- The script functions that opened the file, in a shell's command.
  local function openers(command)
    local go, done = directory .. "/go", directory .. "/done"
    support.output({ "mkfifo", go })
    local target = kperf.launch({ "sh", "-c", ("read line <%s; %s; : >%s"):format(go, command, done) })
    local sampler = kperf.sample({ target = target, stack = true })
    support.skip_unless(sampler:stats().unwinder == "kernel", "walking needs Linux 6.1")
    sampler:close()
    local source = kperf.trace.files({ target = target, stack = true })
    kperf.sleep("1ms")
    support.write(go, "\n")
    repeat
      uv.sleep(5)
    until support.exists(done)
    local funcs = {}
    for row in source:collect():where({ type = "open", path = opened }):rows() do
      table.insert(funcs, row.script_func or "none")
    end
    return funcs
  end

  it("have Lua's frames", function()
    need("/usr/bin/luajit")
    support.write(script, LUA:format(opened))
    assert.same({ "first" }, openers("/usr/bin/luajit " .. script))
  end)

  it("have Python's, in a script and in the child that it forks", function()
    need(DEBIAN)
    support.write(
      script,
      "#!" .. DEBIAN .. " -S\nimport posix\nif posix.fork(): posix.wait()\n" .. PYTHON:format(opened)
    )
    assert(uv.fs_chmod(script, tonumber("755", 8)))
    assert.same({ "first", "first" }, openers(script))
  end)

  it("have those of a library that the program is linked with", function()
    support.need("cc")
    local program = directory .. "/embedding"
    support.write(program .. ".c", EMBEDDING)
    support.output({ "cc", "-o", program, program .. ".c", "-lluajit-5.1" })
    support.write(script, LUA:format(opened))
    assert.same({ "first" }, openers(program .. " " .. script))
  end)
end)
