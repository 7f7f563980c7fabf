-- A target that dies before, during or just after the attaching.
local kinds = require("support.kinds")
local kperf = require("kperf")
local support = require("support")

local THREADS = 30

-- Attaches to a process that takes `microseconds` to die from then on; with none, to one that has.
-- Gives how long the attaching took.
local function attach(kind, microseconds)
  local victim = support.spawn({ kinds.WORKLOAD, THREADS, microseconds or 0 })
  victim:expect("ready")
  local target = kperf.target({ pid = victim.pid })
  victim:kill("USR1")
  if not microseconds then
    victim:finish()
  end
  local began = kperf.now()
  local ok, result = pcall(kind.open, target)
  local took = kperf.now() - began
  if ok then
    -- It must end by itself, with its target.
    local collecting = kperf.task(result.collect, result)
    local rows
    kperf.task(function()
      rows = collecting:wait()
    end)
    support.wait_until(function()
      return rows
    end, "the source's end")
    assert.equal(#rows, #rows:where(rows:has("pid") and { pid = victim.pid } or {}))
  else
    assert.matches("^not_found .*exited", ("%s %s"):format(result.code, tostring(result)))
  end
  target:close()
  victim:close()
  return took
end

describe("a target that dies meanwhile", function()
  for number, kind in ipairs(kinds.ALL) do
    it(("ends %s, or is named as having exited"):format(kind.name), function()
      kinds.need(kind)
      math.randomseed(number)
      attach(kind)
      local took = attach(kind, 20000)
      for _ = 1, kind.bpf and 1 or 6 do
        attach(kind, math.ceil(math.random() * took / 1000))
      end
    end)
  end
end)
