-- KPERF_LUAJITS lists more interpreters to try, as the stage `runtimes` of scripts/test does.
local kperf = require("kperf")
local runtimes = require("support.runtimes")
local support = require("support")
local tracing = require("support.tracing")
local uv = require("luv")

local PROGRAM = assert(uv.fs_realpath("tests/workloads/shares.lua"))
-- The guest has no other program with Debian's LuaJIT in it.
local DEBIAN = support.in_guest and assert(uv.exepath()) or "/usr/bin/luajit"
local SECONDS = support.in_guest and "0.8" or "0.3"

local user_funcs = runtimes.user_funcs
local line_of = runtimes.line_finder(PROGRAM)

local function need(program)
  tracing.need_bpf()
  support.skip_unless(support.exists(program), program .. " is not installed")
end

-- Attaches a source to a program that is under way, which loses no time over that.
local function attach(argv, open, options)
  need(argv[1])
  local child = support.spawn(argv)
  finally(function()
    child:close()
  end)
  child:expect("ready")
  assert(uv.kill(child.pid, "sigstop"))
  options.target, options.stack = kperf.target({ pid = child.pid }), true
  local source = open(options)
  assert(uv.kill(child.pid, "sigcont"))
  return source
end

local function profile(argv)
  local source = attach(argv, kperf.sample, { hz = support.in_guest and 1999 or 9999 })
  local samples = source:collect()
  runtimes.need_walker(source)
  return samples
end

-- A row's functions of the program, as that prints them.
local function lua_stack(row)
  local names = {}
  for _, frame in ipairs(row.stack:frames()) do
    if frame.lang == "lua" and (frame.file == PROGRAM or frame.file == "made") then
      table.insert(names, 1, names[1] and frame.func .. "@" .. tostring(frame.line) or frame.func)
    end
  end
  return table.concat(names, ";")
end

-- Checks the shares of the three functions, and that the stacks are whole and are those `told`.
local function check_shares(rows, told)
  local shares, right, wrong = { heavy = 0, medium = 0, light = 0 }, 0, {}
  for row in rows:rows() do
    local stack = lua_stack(row)
    for name in pairs(shares) do
      shares[name] = shares[name] + (stack:find(";" .. name) and 100 / #rows or 0)
    end
    -- The program sees only its own coroutine's frames, and the main chunk's loop tells nothing.
    local own = stack:match("^.*;(shares.lua:%d+.*)") or stack
    local is_told = own == "shares.lua:0" or own ~= "" and told:find(own, 1, true)
    if user_funcs(row):find("^_start;") and is_told then
      right = right + 100 / #rows
    elseif #wrong < 10 then
      table.insert(wrong, stack .. " in " .. user_funcs(row))
    end
  end
  -- The rest is the program's own loop, and the compiler.
  local all = shares.heavy + shares.medium + shares.light
  assert.is_true(all > 90, all)
  assert.near(60, 100 * shares.heavy / all, 3)
  assert.near(30, 100 * shares.medium / all, 3)
  assert.near(10, 100 * shares.light / all, 3)
  assert.is_true(right >= 99, right .. "% are right, but not:\n" .. table.concat(wrong, "\n"))
end

local function describe_version(luajit, tags)
  describe(luajit, function()
    for _, case in ipairs({
      "plain off",
      "plain on",
      "inlined on",
      "coroutine on",
      "callback on",
      "ffi off",
      "ffi on",
    }) do
      local shape, compiler = case:match("(%a+) (%a+)")
      it(
        ("has the shares and the stacks of debug.getinfo: %s, JIT %s%s"):format(shape, compiler, tags),
        function()
          need(luajit)
          local told = support.output({ luajit, PROGRAM, "0", shape })
          check_shares(profile({ luajit, PROGRAM, SECONDS, shape, compiler }), told)
        end
      )
    end

    it("does not give the time of one inlined function to another", function()
      local rows = profile({ luajit, PROGRAM, SECONDS, "neighbours" })
      assert.is_true(#rows:where({ stack = { contains = "run" } }) > 0.9 * #rows)
      assert.is_true(#rows:where({ script_func = "checked" }) < 0.1 * #rows)
    end)

    it("names the line that waits" .. tags, function()
      local waits = attach({ luajit, PROGRAM, SECONDS, "waits" }, kperf.trace.offcpu, {}):collect()
      local wait = waits:where({ script_func = "doze" }):sort("-time")[1]
      assert.same(
        { "doze", PROGRAM, line_of("-- waits here") },
        { wait.script_func, wait.script_file, wait.script_line }
      )
      assert.matches("^_start;.*;run;doze;usleep;.*nanosleep", user_funcs(wait))
    end)

    it("gives freed code its own name or none", function()
      local named = 0
      for row in profile({ luajit, PROGRAM, SECONDS, "freed" }):rows() do
        local caller, name = lua_stack(row):match(";run@%d+;(%a+)@%d+;.*;(%a+)@%w+;spin$")
        if name then
          assert.equal(caller:sub(1, 1), name:sub(1, 1))
          named = named + 1
        end
      end
      assert.is_true(named >= 20, named)
    end)
  end)
end

describe_version(DEBIAN, " #guest")
for luajit in (os.getenv("KPERF_LUAJITS") or ""):gmatch("[^:]+") do
  describe_version(luajit, "")
end

local NGINX_CONFIGURATION = [[
load_module $root/usr/lib/nginx/modules/ndk_http_module.so;
load_module $root/usr/lib/nginx/modules/ngx_http_lua_module.so;
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  lua_package_path "$root/usr/share/lua/5.1/?.lua;;";
  init_worker_by_lua_block { io.write("ready\n") io.flush() }
  server {
    listen 127.0.0.1:$port;
    location / {
      content_by_lua_block {
        local function digest(text)
          for i = 1, 300 do text = ngx.md5(text .. i) end
          return text
        end
        ngx.sleep(0)
        ngx.say(digest("x"))
      }
    }
  }
}
]]

describe("a program that embeds LuaJIT", function()
  -- The directory that has them, and what they need in their environment.
  local function fetch()
    tracing.need_bpf()
    support.skip_unless(os.getenv("KPERF_LUAJITS"), "only the stage `runtimes` downloads these")
    local root = require("support.storage").fetched("openresty", "apt-get")
    return root, "LD_LIBRARY_PATH=" .. root .. "/libraries"
  end

  local function check_whole(rows)
    local whole = 0
    for row in rows:rows() do
      whole = whole + (user_funcs(row):find("[truncated]", 1, true) and 0 or 1)
    end
    assert.is_true(#rows > 100 and whole >= 0.99 * #rows, whole .. " of " .. #rows)
  end

  it("has whole stacks, if it is nginx under load", function()
    local root, libraries = fetch()
    local directory, socket = support.scratch(), assert(uv.new_tcp())
    assert(socket:bind("127.0.0.1", 0))
    local port = socket:getsockname().port
    socket:close()
    support.write(
      directory .. "/nginx.conf",
      (NGINX_CONFIGURATION:gsub("%$(%a+)", { root = root, port = port }))
    )
    local source = attach({
      "/usr/bin/env",
      libraries,
      root .. "/usr/sbin/nginx",
      "-e",
      "stderr",
      "-p",
      directory,
      "-c",
      "nginx.conf",
    }, kperf.sample, {})
    local load = support.spawn({
      "/usr/bin/env",
      libraries,
      root .. "/usr/bin/wrk",
      "-t1",
      "-d2s",
      "http://127.0.0.1:" .. port,
    })
    local rows = source:collect("2s")
    load:close()
    check_whole(rows)
    local row = rows:where({ func = "ngx_hex_dump" })[1]
    assert.matches(
      "^_start;.*;ngx_http_lua_run_thread;content_by_lua[^;]*;digest;.*ngx_http_lua_ffi_md5;",
      user_funcs(row)
    )
  end)

  it("has the right shares, if it is Neovim", function()
    local root, libraries = fetch()
    local script = ("lua arg = { %%q, 'plain' } print = function(s) io.write(s, '\\n') end dofile(%q)"):format(
      PROGRAM
    )
    local function argv(seconds)
      return {
        "/usr/bin/env",
        libraries,
        root .. "/usr/bin/nvim",
        "--headless",
        "-u",
        "NONE",
        "-i",
        "NONE",
        "-c",
        script:format(seconds),
        "-c",
        "q",
      }
    end
    check_shares(profile(argv("1")):where({ script_file = PROGRAM }), support.output(argv("0")))
  end)
end)

it("LuaJIT's layouts are those of its own headers, on both architectures", function()
  support.skip_unless(support.is_root and not support.in_guest, "fetching its sources needs apt and root")
  support.need("cc")
  local sources, directory =
    require("support.storage").fetched("luajit-sources", "apt-get"), support.scratch()
  assert(uv.fs_symlink(assert(uv.fs_realpath("bpf")), directory .. "/programs"))
  for _, version in ipairs({ "bookworm-luajit", "bookworm-luajit2", "trixie-luajit" }) do
    for _, arch in ipairs({ "X64", "ARM64" }) do
      local flags =
        { "-DLUAJIT_TARGET=LUAJIT_ARCH_" .. arch, "-I" .. sources .. "/" .. version, "-I" .. directory }
      local compile = { "cc", "-Ihost", "-o", directory .. "/compare", "tests/spec/runtimes/luajit_layout.c" }
      support.output(support.prefixed(compile, flags))
      assert.equal("", support.output({ directory .. "/compare" }), version .. " " .. arch)
    end
  end
end)

describe("LuaJIT's frames", function()
  it("lie between the native ones, and on top of what resumed them", function()
    local function spinning(shape)
      local rows = profile({ DEBIAN, PROGRAM, SECONDS, shape })
      local row = rows:where({ func = "spin" }):sort("-time")[1]
      return user_funcs(row)
    end
    assert.matches(
      ";lua_pcall;shares.lua:0;run;gsub;.*;shares.lua:%d+;pcall;shares.lua:%d+;%a+;spin",
      spinning("callback")
    )
    assert.matches(";lua_pcall;shares.lua:0;run;shares.lua:%d+;round;%a+;spin", spinning("coroutine"))
  end)

  it("name C functions in `func` as in the stack, and in a perf.data", function()
    local script = support.write(
      support.scratch() .. "/calls.lua",
      [[
      print("ready") io.flush() jit.off()
      while os.clock() < 0.3 do for _ = 1, 1e4 do select("#") end end]]
    )
    local rows, path = profile({ DEBIAN, script }), support.scratch() .. "/calls.data"
    local on_top = rows:where(function(row)
      return row.stack:funcs()[1] == "select"
    end)
    assert.is_true(#on_top > 0)
    assert.equal(#on_top, #rows:where({ module = "[C]", func = "select" }))
    rows:save(path)
    local back, within = kperf.open(path):table(), { stack = { contains = "select" } }
    assert.equal(#rows:where(within), #back:where(within))
  end)

  it("are those of a script of kperf-lua itself", function()
    local script = support.write(
      support.scratch() .. "/busy.lua",
      [[
      local function busy() while os.clock() < 0.3 do end end
      print("ready") io.flush() busy()]]
    )
    local hottest = profile({ uv.exepath(), script }):top({ "script_func", "script_file" })[1]
    assert.same({ "busy", script }, { hottest.script_func, hottest.script_file })
  end)

  it("are named in a program that was launched and has ended", function()
    need(DEBIAN)
    local result = support.kperf({ "profile", "--", DEBIAN, PROGRAM, "0.4", "plain" })
    assert.matches("\nscript_func[^\n]*\nspin +/[^\n]*shares.lua", result.stdout)
  end)

  it("are named though their process ends before any stack is decoded #guest", function()
    local script = support.write(
      support.scratch() .. "/brief.lua",
      [[
      local job = {}
      function job.last() io.open("/no/such/file") end
      print("ready") io.flush()
      repeat until os.remove(arg[0] .. ".go")
      job.last()]]
    )
    need(DEBIAN)
    local child = support.spawn({ DEBIAN, script })
    finally(function()
      child:close()
    end)
    child:expect("ready")
    local source = kperf.trace.files({ target = kperf.target({ pid = child.pid }), stack = true })
    support.write(script .. ".go", "")
    -- Nothing is decoded while this holds the loop.
    repeat
      uv.sleep(5)
    until not uv.fs_readlink("/proc/" .. child.pid .. "/exe")
    local row = source:collect():where({ path = "/no/such/file" })[1]
    assert.same({ "last", script, 2 }, { row.script_func, row.script_file, row.script_line })
  end)

  it("are said to need privilege, though some code is compiled", function()
    support.skip_unless(support.exists("/usr/bin/luajit"), "luajit is not installed")
    local loop = [[while os.clock() < 0.3 do
      for _ = 1, 1e5 do end
      ("a "):rep(9999):gsub("a", "b")
    end]]
    local host = support.public(uv.exepath())
    local result = support.run(support.unprivileged({ host, "profile", "--", "/usr/bin/luajit", "-e", loop }))
    support.skip_unless(result.status == 0, "this kernel lets no other user sample")
    assert.matches("LuaJIT's interpreter[^\n]*\n  run as root", result.stderr)
  end)

  it("are said to need privilege where stacks stop at a trace", function()
    support.skip_unless(support.exists("/usr/bin/luajit"), "luajit is not installed")
    local loop = "while os.clock() < 0.3 do for _ = 1, 1e7 do end end"
    local host = support.public(uv.exepath())
    local result = support.run(support.unprivileged({ host, "profile", "--", "/usr/bin/luajit", "-e", loop }))
    support.skip_unless(result.status == 0, "this kernel lets no other user sample")
    assert.matches("%[truncated%]\n  they stop in code that a JIT made[^\n]* as root", result.stderr)
  end)

  it("are left out of a version that is not known, which is named once", function()
    local warnings = runtimes.profile_impostor("old", "void luaJIT_setmode(void) {}")
    assert.equal(1, select(2, warnings:gsub("LuaJIT 2.0 in old is not", "")), warnings)
  end)
end)
