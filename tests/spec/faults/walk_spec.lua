local support = require("support")

describe("a random walk over the API", function()
  it("does not crash the host, and its kept rows and views hold their values", function()
    local result = support.kperf({ support.root .. "/tests/run_walk.lua", 3, 1000 })
    assert.equal(0, result.status, result.stdout .. result.stderr:sub(-2000))
    assert.is_true(tonumber(result.stdout:match("(%d+) of %d+ kinds of call succeeded")) > 70)
  end)
end)
