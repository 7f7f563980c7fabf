local bench = require("bench")
local support = require("support")

bench.case("Profiling `true`", function()
  local recording = support.scratch() .. "/perf.data"
  local ours, perf = bench.race({
    { name = "kperf-lua", command = { support.binary, "profile", "--", "true", cwd = support.scratch() } },
    {
      name = "perf record",
      command = { "perf", "record", "--no-bpf-event", "-B", "-N", "-o", recording, "true" },
      version = { "perf", "--version" },
    },
    repeats = 11,
  })
  bench.ratio("wall", ours, perf, { at_most = 1 / 4 })
  bench.ratio("cpu", ours, perf)
  bench.ratio("memory", ours, perf)
  bench.figure("our peak memory", ours.memory, { unit = "B", at_most = 15e6 })
end)
