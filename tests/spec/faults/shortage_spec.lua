-- Too few descriptors, too little memory, and too little of it that may be locked.
local kinds = require("support.kinds")
local support = require("support")

local function need_plain_build()
  support.skip_unless(not os.getenv("KPERF_SANITIZED"), "sanitizers map terabytes")
end

describe("too few descriptors", function()
  for _, kind in ipairs(kinds.ALL) do
    it(("are named as the cause by %s, which works once there are enough"):format(kind.name), function()
      kinds.need(kind)
      local script = support.root .. "/tests/run_starved.lua"
      local output = support.output({ "prlimit", "--nofile=1024", support.binary, script, kind.name })
      local errors, rows = output:match("^(.+\n)(%d+) rows, 0 leaked\n$")
      assert(errors, output)
      for line in errors:gmatch("[^\n]+") do
        assert.matches("^system: .*too many open files.*ulimit %-n", line)
      end
      assert.is_true(tonumber(rows) > 0 or kind.name == "block")
    end)
  end
end)

describe("too little memory", function()
  -- Runs the host under limits that rise from where the loader gives up, until it succeeds.
  local function sweep(arguments, expected)
    need_plain_build()
    support.need("size")
    -- With no room for the executable and the loader, the kernel kills the process inside `exec`.
    local image = support.output({ "size", support.binary }):match("\n%s*%d+%s+%d+%s+%d+%s+(%d+)")
    local refusals, bytes = 0, tonumber(image)
    repeat
      bytes = bytes * 1.12
      local result =
        support.run(support.prefixed({ "prlimit", ("--as=%d"):format(bytes), support.binary }, arguments))
      local said = ("status %d under %d bytes: %s"):format(result.status, bytes, result.stderr)
      if result.status == 0 then
        assert(result.stdout:find(expected) or result.stderr:find("memory"), said .. result.stdout)
      elseif result.status ~= 127 then
        assert(
          result.status == 1 and result.stderr:find("^kperf%-lua: .*\n  %S") and result.stderr:find("memory"),
          said
        )
        refusals = refusals + 1
      end
    until result.status == 0 and result.stdout:find(expected)
    assert.is_true(refusals > 0)
  end

  it("is named while sampling, naming and saving", function()
    local script = [[
      local rows = kperf.sample({ event = "page-faults", period = 1, stack = true }):collect()
      for _, ending in ipairs({ ".db", ".html", ".pb.gz" }) do rows:save(arg[1] .. ending) end
      print(#kperf.open(arg[1] .. ".db"):table():where({ func = "handle", line = { min = 1 } }))]]
    sweep({ "-e", script, support.scratch() .. "/a", "--", kinds.WORKLOAD }, "^1%d\n$")
  end)

  it("is named while tracing", function()
    kinds.need(kinds.named("files"))
    local script = "print(#kperf.trace.files({ ring = '4MiB' }):collect():where({ path = '/dev/null' }))"
    sweep({ "-e", script, "--", kinds.WORKLOAD }, "^32\n$")
  end)

  it("is named when Lua or a Table outgrows it", function()
    need_plain_build()
    for _, script in ipairs({
      "local all = {}; for i = 1, 1e9 do all[i] = ('x'):rep(1e4) .. i end",
      "local t = kperf.table({ { a = 1 } }); while true do t = kperf.concat({ t, t }) end",
    }) do
      local result = support.run({ "prlimit", "--as=100000000", support.binary, "-e", script })
      assert.equal(1, result.status)
      assert.matches("^kperf%-lua: out of memory\n  %S", result.stderr)
    end
  end)
end)

describe("little lockable memory", function()
  it("is named by the first source that finds none left, and the others go on", function()
    local paranoia = tonumber(support.read("/proc/sys/kernel/perf_event_paranoid"))
    support.skip_unless(paranoia >= 0 and paranoia <= 2, "the limit does not apply here")
    local script = [[
      local sources, ok, err = {}, true
      while ok do
        ok, err = pcall(kperf.sample, { event = "page-faults", period = 1 })
        sources[#sources + 1] = ok and err or nil
      end
      print(err.code, err.remedy)
      kperf.wait()
      print(#sources[1]:collect() > 0)]]
    local command = { "prlimit", "--memlock=65536", support.public(support.binary), "-e", script }
    command = support.prefixed(command, { "--", support.public(kinds.WORKLOAD) })
    assert.matches("ulimit %-l.*\ntrue\n$", support.output(support.unprivileged(command)))
  end)

  it("does not hinder BPF, whose memory is the cgroup's", function()
    kinds.need(kinds.named("files"))
    local script = "print(#kperf.trace.files():collect():where({ path = '/dev/null' }))"
    assert.equal(
      "32\n",
      support.output({ "prlimit", "--memlock=0", support.binary, "-e", script, "--", kinds.WORKLOAD })
    )
  end)
end)
