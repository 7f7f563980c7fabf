local support = require("support")

describe("each operation on a large Table", function()
  it("gives the same bits with any number of threads", function()
    local code = ("dofile(%q).print_digests()"):format(support.root .. "/tests/support/large_table.lua")
    local function digests(threads)
      return support.output({ "env", "KPERF_THREADS=" .. threads, support.binary, "-e", code })
    end
    local alone = digests(1)
    assert.equal(14, select(2, alone:gsub("%d+\n", "")))
    assert.equal(alone, digests(2))
    assert.equal(alone, digests(8))
  end)
end)

describe("KPERF_THREADS", function()
  local function said(setting)
    local result = support.run({ "env", "KPERF_THREADS=" .. setting, support.binary, "-e", "print(1)" })
    assert.same({ 0, "1\n" }, { result.status, result.stdout })
    return result.stderr
  end

  it("is warned of unless it is a number of threads, or empty", function()
    for _, setting in ipairs({ "0", "-1", "all", "2x", "1.5" }) do
      assert.matches(('KPERF_THREADS is "%s"'):format(setting), said(setting), 1, true)
    end
    assert.same({ "", "", "" }, { said(""), said("3"), said("64") })
  end)
end)
