-- Runs the benchmarks of one file: kperf-lua tests/run_bench.lua FILE
-- A missed target is a result, not a failure: the status is 1 only if a benchmark broke.
local bench = require("bench")
local support = require("support")

-- Each run is timed as a first one.
require("luv").os_setenv("KPERF_CACHE_MB", "0")

-- What support.skip_unless calls.
rawset(_G, "pending", function(reason)
  error({ skipped = reason })
end)

assert(loadfile(arg[1]))()

local broken = false
for _, case in ipairs(bench.cases) do
  print("\n" .. case.title)
  local ok, err = pcall(case.fn)
  if not ok and type(err) == "table" and err.skipped then
    print("  skipped: " .. err.skipped)
  elseif not ok then
    print("  BROKEN: " .. tostring(err))
    broken = true
  end
  io.stdout:flush()
end
support.remove_scratch()
os.exit(not broken)
