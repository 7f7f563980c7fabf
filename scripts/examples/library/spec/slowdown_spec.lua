-- A trigger over a Table runs on the rows' own times, so its test needs no counters and no waiting.
local kperf = require("kperf")
local slowdown = require("slowdown")

-- Two seconds of 10 ms rows, in which IPC halves from `from_ms` to `to_ms`.
local function counts_with_drop(from_ms, to_ms)
  local rows = {}
  for ms = 0, 1990, 10 do
    table.insert(rows, { time = ms * 1e6, dur = 10e6, ipc = ms >= from_ms and ms < to_ms and 1 or 2 })
  end
  return kperf.table(rows)
end

describe("slowdown.watch", function()
  it("reports a lasting drop once, from where it began", function()
    local began = {}
    local trigger = slowdown.watch(counts_with_drop(1000, 1500), function(hit)
      table.insert(began, hit.since)
    end)
    trigger:wait()
    assert.same({ kperf.ns("1s") }, began)
  end)

  it("lets a short one pass", function()
    assert.equal(0, slowdown.watch(counts_with_drop(1000, 1040), print):wait())
  end)
end)
