-- Samples of several events, whose periods are in different units.
local kperf = require("kperf")
local support = require("support")

local ROWS = [[
  local kperf = require("kperf")
  local function sample(event, func, period)
    return { event = event, stack = kperf.stack({ func, "main" }), period = period }
  end
  local t = kperf.table({
    sample("faults", "touch", 3), sample("faults", "spin", 1),
    sample("clock", "spin", 4e6), sample("clock", "spin", 4e6), sample("clock", "touch", 2e6),
  })
]]
local t = assert(loadstring(ROWS .. "return t"))()

local function shares(ranking)
  local list = {}
  for row in ranking:rows() do
    table.insert(list, ("%s %s %d"):format(row.event, row.func, row.percent))
  end
  return table.concat(list, ", ")
end

describe("samples of several events", function()
  it("are ranked event by event", function()
    assert.equal("clock spin 80, faults touch 75", shares(t:top("func", 1)))
    assert.equal("clock main 100, faults main 100", shares(t:top("func", 1, { inclusive = true })))
    assert.equal("clock spin 80, faults touch 75", shares(t:callees("main", 1)))
    assert.is_false(t:where({ event = "clock" }):top("func"):has("event"))
  end)

  it("warn of callers and callees only if the function is on no stack of any", function()
    local function warning(code)
      return support.kperf({ "-e", ROWS .. code }).stderr
    end
    assert.matches(
      't:callers: "tuoch" is on no stack\n  did you mean "touch"?',
      warning('t:callers("tuoch")'),
      1,
      true
    )
    assert.matches('t:callees: "absent" is on no stack', warning('t:callees("absent")'), 1, true)
    assert.equal(
      "",
      warning('t:callers("main") t:callees("spin") t:callers("spin", 0) t:head(0):callers("x")')
    )
  end)

  it("are not compared as one", function()
    support.raises("usage", "several events", kperf.diff, t, t, "func")
  end)

  it("give a flame graph of the most frequent, and say so", function()
    local path = support.scratch() .. "/events"
    local result =
      support.kperf({ "-e", ROWS .. ("t:save(%q) t:save(%q)"):format(path .. ".folded", path .. ".svg") })
    assert.matches('only "clock"', result.stderr)
    assert.equal("main;spin 2\nmain;touch 1\n", support.read(path .. ".folded"))
    assert.matches("3 samples", support.read(path .. ".svg"))
  end)
end)
