local support = require("support")

describe("each operation on a large Table", function()
  it("gives the same bits with any number of threads", function()
    local code = ("dofile(%q).print_digests()"):format(support.root .. "/tests/support/large_table.lua")
    local function digests(threads)
      return support.output({ "env", "KPERF_THREADS=" .. threads, support.binary, "-e", code })
    end
    local alone = digests(1)
    assert.equal(10, select(2, alone:gsub("%d+\n", "")))
    assert.equal(alone, digests(2))
    assert.equal(alone, digests(8))
  end)
end)
