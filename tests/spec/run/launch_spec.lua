local kperf = require("kperf")
local support = require("support")
local uv = require("luv")

describe("kperf.launch", function()
  it("holds the command until the task waits #guest", function()
    local process = kperf.launch({ "sleep", "1000" })
    local exe = ("/proc/%d/exe"):format(process.pid)
    assert.equal(support.binary, uv.fs_readlink(exe))
    kperf.sleep("0s")
    assert.equal(uv.fs_realpath(support.which("sleep")), uv.fs_readlink(exe))
    process:kill("sigkill")
    assert.equal(137, process:wait())
    assert.equal(137, process:wait())
  end)

  it("sets the environment, directory, CPUs and streams", function()
    local directory = support.scratch()
    local output = directory .. "/out"
    local process = kperf.launch({
      "sh",
      "-c",
      'echo "$A,${HOME-unset},$1"; pwd -P; grep Cpus_allowed_list /proc/self/status; cat >&2; exit 5',
      "sh",
      1e15,
      env = { A = "a b", HOME = false },
      cwd = directory,
      cpus = 0,
      stdin = support.write(directory .. "/in", "input"),
      stdout = output,
      stderr = output,
    })
    assert.equal(5, process:wait())
    local expected = "a b,unset,1000000000000000\n%s\nCpus_allowed_list:\t0\ninput"
    assert.equal(expected:format(uv.fs_realpath(directory)), support.read(output))
  end)

  it("passes on none of the host's descriptors, blocked signals or raised limits", function()
    local probe = "ulimit -n; grep SigBlk /proc/self/status; ls /proc/self/fd"
    local line = 'ulimit -Sn 300; sh -c "$1"; echo =; "$0" -e "kperf.sample():collect()" -- sh -c "$1"'
    local plain, launched = support.output({ "sh", "-c", line, support.binary, probe }):match("(.*)=\n(.*)")
    assert.matches("^300\n", plain)
    assert.equal(plain, launched)
  end)

  it("has room for descriptors from the start, so that opening one never holds up the collector", function()
    local code = 'io.write(io.open("/proc/self/status"):read("*a"):match("FDSize:%s*(%d+)"))'
    local line = 'ulimit -n 1000; exec "$0" -e "$1"'
    assert.equal("1024", support.output({ "sh", "-c", line, support.binary, code }))
  end)

  it("takes the command over from the host", function()
    local code = "for _ = 1, 3 do print(kperf.launch(kperf.command):wait(), kperf.running()) end"
    local result = support.kperf({ "-e", code, "--", "sh", "-c", "echo ran; exit 2" })
    assert.same({ status = 0, stdout = ("ran\n2\ttrue\n"):rep(3), stderr = "" }, result)
  end)

  it("warns of a takeover that comes after the host has started the command", function()
    local code = [[
      kperf.sleep("0s")
      print(kperf.launch({ env = { PAUSE = 0 }, unpack(kperf.command) }):wait(), kperf.running())
    ]]
    local result = support.kperf({ "-e", code, "--", "sh", "-c", "sleep ${PAUSE-1000}; exit 2" })
    assert.same({ 0, "2\ttrue\n" }, { result.status, result.stdout })
    assert.matches("before the script first waits", result.stderr)
  end)

  it("can stop a command that is still held", function()
    local process = kperf.launch({ "sleep", "1000" })
    process:kill("STOP")
    process:start():kill("KILL")
    assert.equal(137, process:wait())
  end)

  it("says what is wrong with a command", function()
    support.raises("not_found", "no directory of PATH", kperf.launch, { "no-such-program" })
    support.raises("not_found", "/none", kperf.launch, { "true", cwd = "/none" })
    support.raises("not_found", "/none/out", kperf.launch, { "true", stdout = "/none/out" })
    support.raises("usage", "none is online", kperf.launch, { "true", cpus = "8000" })
    support.raises("usage", 'did you mean "cwd"', kperf.launch, { "true", cdw = "/" })
    support.raises("usage", "a list of a program", kperf.launch, "ls -l")
    support.raises("usage", "word 2", kperf.launch, { "echo", nil, "x" })
    support.raises("usage", "zero bytes", kperf.launch, { "echo", "a\0b" })
  end)
end)

describe("kperf.target", function()
  it("gives its descriptors back once it is dropped, and not while a source is open on it", function()
    local code = [[
      local function descriptors()
        for _ = 1, 4 do collectgarbage(); kperf.sleep("0s") end
        return #require("kperf.internal.list_directory")("/proc/self/fd")
      end
      local process = kperf.launch({ "sleep", "1000" }):start()
      local counts = kperf.count({ target = kperf.target({ pid = process.pid }), events = "task-clock" })
      local before = descriptors()
      for _ = 1, 50 do kperf.target({ pid = process.pid }) end
      print(descriptors() - before)
      process:kill()
      print(#counts:collect())
    ]]
    assert.equal("0\n1\n", support.output({ support.binary, "-e", code }))
  end)
end)
