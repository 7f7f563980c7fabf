local support = require("support")

local SHARES = support.workload("shares")
local EXAMPLES = support.root .. "/scripts/examples/"

describe("the profile tool", function()
  it("prints the hottest functions and saves each file asked for #guest", function()
    local directory = support.scratch()
    local result = support.kperf({
      "profile",
      "-n",
      2,
      "-o",
      "a.folded",
      "-o",
      "a.svg",
      "--",
      SHARES,
      100,
      cwd = directory,
    })
    assert.equal(0, result.status, result.stderr)
    local count = result.stdout:match(
      "(%d+) samples of [%w-]+, 0 lost\nfunc [^\n]*\nsixty +shares [^\n]*\nthirty [^\n]*\n$"
    )
    local folded = 0
    for samples in support.read(directory .. "/a.folded"):gmatch(" (%d+)\n") do
      folded = folded + samples
    end
    assert.equal(tonumber(count), folded)
    assert.matches(";main;work;sixty", support.read(directory .. "/a.folded"), 1, true)
    assert.matches("sixty", support.read(directory .. "/a.svg"), 1, true)
  end)

  it("refuses a file or column that cannot work before it runs the command", function()
    for _, mistake in ipairs({ { "-o", "/none/a.svg", 1 }, { "-o", "a.gif", 2 }, { "--by", "fnuc", 2 } }) do
      local result = support.kperf({ "profile", mistake[1], mistake[2], "--", "echo", "it ran" })
      assert.same({ mistake[3], "" }, { result.status, result.stdout })
      assert.matches(mistake[2], result.stderr, 1, true)
    end
  end)

  it("shows progress on a terminal, and only there", function()
    support.need("script")
    local line = ("%s profile -e cpu-clock -- sleep 0.6"):format(support.binary)
    local progress = "%d%.%d s   %d+ samples, 0 lost"
    assert.matches(progress, support.output({ "script", "-qec", line, "/dev/null" }))
    assert.not_matches(progress, support.run({ "sh", "-c", line }).stderr)
  end)

  it("prints its results, with status 0, when Ctrl-C reaches the command too", function()
    support.need("script")
    local directory = support.scratch()
    local line = [[
      { until grep -qs 'samples, 0 lost' screen; do sleep 0.02; done; printf '\003'; } |
        SHELL=/bin/sh script -qefc "exec $0 profile -- $1 1000000" screen]]
    local result = support.run({ "sh", "-c", line, support.binary, SHARES, cwd = directory })
    assert.equal(0, result.status)
    assert.matches("sixty", result.stdout)
  end)
end)

describe("the example", function()
  it("hotspots.lua reports on a real job whose output is thrown away", function()
    support.need("xz")
    local directory = support.scratch()
    local command =
      { EXAMPLES .. "hotspots.lua", "--", "xz", "-1", "-c", "/bin/bash", cwd = directory, stdout = false }
    local result = support.kperf(command)
    assert.equal(0, result.status)
    assert.matches("\n[^\n]*lzma[^\n]*%d%%", result.stderr)
    assert.matches("lzma_code", support.read(directory .. "/hotspots.svg"), 1, true)
  end)

  it("watch.lua prints a line for each batch", function()
    assert.matches(
      "samples\tsixty %d+%%, thirty",
      support.output({ support.binary, EXAMPLES .. "watch.lua", "--", SHARES, 200 })
    )
  end)

  it("writers.lua adds up what was written", function()
    support.skip_unless(support.is_root, "tracepoints need root")
    local dd = { "dd", "if=/dev/zero", "of=/dev/null", "bs=100", "count=7", "status=none" }
    local command = support.prefixed({ support.binary, EXAMPLES .. "writers.lua", "--" }, dd)
    assert.matches("\ndd +1 +7 +700 ", support.output(command))
  end)
end)
