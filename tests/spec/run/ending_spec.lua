local kperf = require("kperf")
local support = require("support")

local function status_of(code, ...)
  return support.kperf({ "-e", code, ... }).status
end

local function is_running(pid)
  local file = io.open(("/proc/%d/stat"):format(pid))
  local stat = file and file:read("*a")
  if file then
    file:close()
  end
  return stat ~= nil and not stat:find("%) [ZX] ")
end

describe("the exit status", function()
  it("is that of os.exit, else 1 after an error, else the command's #guest", function()
    assert.equal(7, status_of("kperf.wait(); os.exit(7)", "--", "sh", "-c", "exit 3"))
    assert.equal(1, status_of("kperf.wait(); error()", "--", "sh", "-c", "exit 3"))
    assert.equal(3, status_of("kperf.wait()", "--", "sh", "-c", "exit 3"))
    assert.equal(3, status_of("", "--", "sh", "-c", "exit 3"))
    assert.equal(137, status_of("kperf.wait()", "--", "sh", "-c", "kill -9 $$"))
  end)

  it("is kept through the finalizers, all of which run", function()
    local path = support.scratch() .. "/unclosed"
    local code = ([[
      local ffi = require("ffi")
      File, Proxy = io.open(%q, "w"), newproxy(true)
      Cdata = ffi.gc(ffi.new("int[1]"), function() io.write("cdata ") end)
      getmetatable(Proxy).__gc = function() io.write("proxy ") end
      File:write("written")
      os.exit(5)]]):format(path)
    local result = support.kperf({ "-e", code })
    assert.equal(5, result.status)
    assert.matches("cdata ", result.stdout)
    assert.matches("proxy ", result.stdout)
    assert.equal("written", support.read(path))
  end)

  it("is 0 when the command did not end by itself", function()
    assert.equal(0, status_of("kperf.wait()", "-d", "20ms", "--", "sleep", "100"))
    assert.equal(0, status_of("kperf.sleep('1ms')", "--", "sleep", "100"))
  end)

  it("is 1 after an error in any task, timer or luv callback", function()
    for _, code in ipairs({
      "kperf.task(function() kperf.sleep('1ms'); error('boom') end); kperf.wait()",
      "kperf.every('1ms', function() error('boom') end)",
      "kperf.uv.new_timer():start(1, 0, function() error('boom') end)",
    }) do
      assert.same(
        { status = 1, stdout = "", stderr = "kperf-lua: -e:1: boom\n" },
        support.kperf({ "-e", code })
      )
    end
  end)

  it("is 1 for a script that yields to nobody", function()
    assert.equal(1, status_of("coroutine.yield()"))
  end)
end)

describe("the run", function()
  it("goes on past the last line while a timer is active", function()
    local code =
      "local n = 0; kperf.every('1ms', function() n = n + 1; print(n); if n == 3 then kperf.stop() end end)"
    assert.equal("1\n2\n3\n", support.kperf({ "-e", code }).stdout)
  end)

  it("cuts waits short when it ends", function()
    local code = [[
      local child = kperf.launch({ "sleep", "1000" })
      kperf.sleep("1h")
      print(kperf.running(), child:wait())
      child:kill()
      print(child:wait())
    ]]
    assert.equal("false\tnil\n143\n", support.kperf({ "-e", code, "-d", "20ms" }).stdout)
  end)

  it("ends for a loop that never waits", function()
    assert.equal(0, status_of("while kperf.running() do end", "-d", "20ms"))
    assert.equal(3, status_of("kperf.sleep('0s') while kperf.running() do end", "--", "sh", "-c", "exit 3"))
  end)

  it("gives no samples from after -d, however busy the script is", function()
    local code = [[
      local source = kperf.sample()
      kperf.sleep("0s")
      local start = kperf.now()
      while kperf.now() - start < 400e6 do end
      local rows = source:collect()
      print(#rows:where({ time = { min = start + 100e6 } }))
    ]]
    local result = support.kperf({ "-e", code, "-d", "100ms", "--", support.workload("shares"), 1e6 })
    assert.matches("%f[%d]0\n", result.stdout)
  end)

  it("ends with an attached process, and never signals one", function()
    local sleeper = support.spawn({ "sleep", "1000" })
    assert.equal(0, status_of("kperf.sample():collect()", "-p", sleeper.pid, "-d", "20ms"))
    assert.is_true(is_running(sleeper.pid))
    local host = support.spawn({ support.binary, "-e", "print('on'); kperf.wait()", "-p", sleeper.pid })
    host:expect("on")
    sleeper:kill()
    assert.equal(0, host:finish().status)
  end)

  for _, signal in ipairs({ "INT", "TERM", "HUP" }) do
    it("prints its results after SIG" .. signal .. " #guest", function()
      local code = [[
        local source = kperf.sample()
        kperf.every("10ms", function() if #source:peek():where({ func = "sixty" }) > 10 then print("sampled") end end)
        source:collect():top("func"):print()
      ]]
      local command = { support.binary, "-e", code, "--", support.workload("shares"), "1000000" }
      -- The specs themselves may be running under nohup.
      local host = support.spawn(support.prefixed({ "env", "--default-signal" }, command))
      host:expect("sampled")
      host:kill(signal)
      local result = host:finish()
      assert.equal(0, result.status)
      assert.matches("sixty", result.stdout)
    end)
  end

  it("ends when the reader of its output leaves, and the script goes on to save", function()
    local path = support.scratch() .. "/saved.csv"
    local code = [[
      kperf.every("1ms", function() kperf.table({ { n = 1 } }):print() end)
      kperf.wait()
      kperf.table({ { n = 2 } }):print()
      kperf.table({ { n = 3 } }):save(arg[1])]]
    local pipeline = '"$0" -e "$1" "$2" | head -n 1 >/dev/null; echo "${PIPESTATUS[0]}"'
    local result = support.run({ "bash", "-c", pipeline, support.binary, code, path })
    assert.same({ status = 0, stdout = "141\n", stderr = "" }, result)
    assert.matches("^n%s+3%s*$", support.read(path))
  end)

  it("outlives SIGHUP under nohup", function()
    local code = "kperf.uv.kill(kperf.uv.os_getpid(), 'sighup'); print(kperf.running())"
    assert.equal("true\n", support.output({ "nohup", support.binary, "-e", code }))
  end)

  it("follows a command that turns into a daemon with -d, and names what it ends without", function()
    local function profile(work, ...)
      local daemon = { "--", "sh", "-c", '"$0" "$1" & exit 3', support.workload("phases"), work }
      return support.kperf(support.prefixed({ "profile", ... }, daemon))
    end
    local followed = profile("compute:100", "-d", "1h")
    assert.equal(3, followed.status)
    assert.matches("\ncompute ", followed.stdout)
    assert.not_matches("were ended", followed.stderr)
    assert.matches("left running were ended: %a+ %(%d+%)\n.*%-d DURATION", profile("compute:100000").stderr)
  end)

  it("stops quietly when the reader of its output leaves", function()
    local result =
      support.run({ "sh", "-c", '"$0" -e "while true do print(1) end" | head -n 1', support.binary })
    assert.same({ status = 0, stdout = "1\n", stderr = "" }, result)
  end)
end)

describe("no process is left", function()
  -- The command has a child, and an orphan in a session of its own.
  local FAMILY = "sleep 1000 & a=$!; b=$(setsid sleep 1000 >/dev/null & echo $!); echo $$ $a $b.; wait"

  local function start(code, prelude)
    local host = support.spawn({ support.binary, "-e", code, "--", "sh", "-c", (prelude or "") .. FAMILY })
    local pids = {}
    for pid in host:expect("([%d ]+)%."):gmatch("%d+") do
      table.insert(pids, tonumber(pid))
    end
    assert.equal(3, #pids)
    return host, pids
  end

  local function none_running(pids)
    return not (is_running(pids[1]) or is_running(pids[2]) or is_running(pids[3]))
  end

  for way, case in pairs({
    ["the last line"] = { "", 0 },
    ["os.exit"] = { "os.exit(4)", 4 },
    ["an error"] = { "error('x')", 1 },
  }) do
    it("after " .. way, function()
      local host, pids = start("kperf.sample(); kperf.wait(); " .. case[1])
      host:kill("INT")
      assert.equal(case[2], host:finish().status)
      assert.is_true(none_running(pids))
    end)
  end

  it("that ignores SIGTERM", function()
    local host, pids = start("kperf.wait()", "trap '' TERM; ")
    host:kill("INT")
    host:finish()
    assert.is_true(none_running(pids))
  end)

  it("after a second Ctrl-C, which ends even a compiled endless loop #guest", function()
    local host, pids = start("kperf.wait(); print('looping'); io.flush(); while true do end")
    host:kill("INT")
    host:expect("looping")
    kperf.sleep("100ms")
    host:kill("INT")
    assert.equal(130, host:finish().status)
    assert.is_true(none_running(pids))
  end)

  it("after SIGKILL", function()
    local host, pids = start("kperf.sample(); kperf.wait()")
    host:kill("KILL")
    assert.is_true(support.wait_until(function()
      return none_running(pids)
    end))
  end)
end)
