local kperf = require("kperf")
local support = require("support")

local PHASES = support.workload("phases")
local STORM = "page-faults / task-clock > 2e-5 and page-faults > 150"

local function example(name)
  return support.root .. "/scripts/examples/" .. name
end

local function succeeds(arguments)
  return support.output(support.prefixed({ support.binary }, arguments))
end

describe("the tool when", function()
  it("prints what changed, and saves a file that perf reads", function()
    support.need("perf")
    local directory = support.scratch()
    local output = succeeds({
      "when",
      STORM,
      "--cooldown",
      "1m",
      "--",
      PHASES,
      "compute:300",
      "faults:300",
      cwd = directory,
    })
    assert.matches("^hit 1 at %d%d:%d%d:%d%d: page%-faults / task%-clock = ", output)
    local before = output:match("\ncompute +(%d+.%d)%% +%d+.%d%% +%-%d%d.%d%% +true\n")
    assert.is_true(before ~= nil and tonumber(before) >= 90, output)
    assert.matches("saved hit%-1.data\n\n1 hit\n$", output)
    local report =
      support.output({ "perf", "report", "--stdio", "-g", "none", "-i", directory .. "/hit-1.data" })
    assert.matches("fault_storm", report)
  end)

  it("keeps only its latest files, leaves older ones alone, and replays them", function()
    local directory = support.scratch()
    support.write(directory .. "/x-7.db", "mine")
    local again = { "task-clock > 1ms", "--again", "--cooldown", "0s", "--after", "20ms", "-o", "x.db" }
    succeeds(
      support.prefixed(
        { "when", unpack(again) },
        { "--limit", "4", "--files", "2", "--", PHASES, "compute:60000", cwd = directory }
      )
    )
    assert.same({ "x-10.db", "x-11.db", "x-7.db" }, support.list(directory))
    assert.same({ "count", "hits", "sample" }, kperf.open(directory .. "/x-11.db"):names())
    assert.matches(
      "\n1 hit\n$",
      succeeds({
        "when",
        "task-clock > 1ms",
        "--limit",
        "1",
        "--record",
        "none",
        "-i",
        directory .. "/x-11.db",
      })
    )
  end)

  it("explains a wrong condition before anything runs", function()
    local result = support.kperf({ "when", "page-fault > 5", "--", "echo", "ran" })
    assert.matches("page%-faults", result.stderr)
    assert.same({ "", true }, { result.stdout, result.status ~= 0 })
  end)
end)

describe("the tool test", function()
  it("runs the template's specs", function()
    assert.matches("3 successes / 0 failures", succeeds({ "test", example("library/spec") }))
  end)

  it("fails for a failing spec, an early exit and a directory without specs", function()
    for _, body in ipairs({ "assert.equal(1, 2)", "os.exit(0)", false }) do
      local directory = support.scratch()
      if body then
        support.write(directory .. "/a_spec.lua", ('it("x", function() %s end)'):format(body))
      end
      assert.equal(1, support.kperf({ "test", directory }).status)
    end
  end)

  it("lets a spec wait, in the working directory, from which it loads nothing", function()
    local directory, specs = support.scratch(), support.scratch()
    support.write(directory .. "/.busted", "os.exit(3)")
    support.write(
      specs .. "/a_spec.lua",
      'it("x", function() require("kperf").sleep("1ms"); assert(io.open(".busted")) end)'
    )
    assert.matches("1 success", succeeds({ "test", specs, cwd = directory }))
  end)
end)

describe("the example", function()
  it("spe-on-ipc-drop.lua says that there is no SPE, and samples instead", function()
    support.skip_unless(#kperf.directory():sets() == 0, "it needs a machine without hardware counters")
    local directory = support.scratch()
    local output =
      succeeds({ example("spe-on-ipc-drop.lua"), "--", PHASES, "compute:200", "faults:300", cwd = directory })
    assert.matches("^No SPE here .*sampling instead", output)
    assert.matches("\ncompute .*true\n", output)
    assert.same({ "drop-1.data" }, support.list(directory))
  end)

  it("fault-storm.lua profiles the storm", function()
    local output = succeeds({ example("fault-storm.lua"), "--", PHASES, "compute:50", "faults:300" })
    assert.matches("^storm 1: .*\nfault_storm ", output)
  end)

  it("memory-pressure.lua names who grew", function()
    local grow =
      { "--rss", "20MiB", "--", "sh", "-c", 'x=$(head -c 30000000 /dev/zero | tr "\\0" x); sleep 0.3; :' }
    assert.matches("^%d+ MiB resident.*\nfunc ", succeeds({ example("memory-pressure.lua"), unpack(grow) }))
  end)

  it("try-threshold.lua counts the hits in what stat stored", function()
    local path = support.scratch() .. "/day.db"
    succeeds({
      "stat",
      "-M",
      "page_fault_rate",
      "-I",
      "10ms",
      "-o",
      path,
      "--",
      PHASES,
      "compute:50",
      "faults:200",
    })
    local output = succeeds({ example("try-threshold.lua"), path, "page_fault_rate" })
    assert.matches("^threshold +hits\n[ %d.,]+ [1-9]%d*\n.* 0\n$", output)
  end)
end)
