local compiling = require("support.compiling")
local differential = require("support.differential")

describe("generated functions", function()
  local function try(first, last)
    compiling.need_bpf()
    local totals = differential.run(first, last)
    assert.is_true(totals.compiled > 0.8 * (last - first))
    assert.is_true(totals.finished > 3 * totals.compiled)
    assert.is_not_nil(next(totals.in_lua))
    assert.same(totals.in_lua, totals.in_kernel)
    return totals
  end

  -- The interpreter is the reference, and tracing code that runs once only costs time.
  setup(function()
    jit.off()
  end)
  teardown(function()
    jit.on()
  end)

  it("give the same results in the kernel as in LuaJIT, or are refused", function()
    assert.is_true(try(1, os.getenv("KPERF_SANITIZED") and 150 or 1000).refused > 0)
  end)

  it("pass the verifiers of other kernels #guest", function()
    try(5001, 5100)
  end)
end)
