-- Prints a program's hottest functions and draws a flame graph:
--   kperf-lua hotspots.lua -- xz -9 -k -c /usr/bin/perf >/dev/null
local kperf = require("kperf")

local options = kperf.options({
  top = { default = 15, help = "How many functions to print." },
  output = { short = "o", default = "hotspots.svg", help = "Where to write the flame graph." },
})

local samples = kperf.sample({ hz = 999, stack = true }):collect()

-- The command shares our standard output. If that was thrown away, the report should not be.
if kperf.uv.fs_fstat(1).rdev == kperf.uv.fs_stat("/dev/null").rdev then
  io.output(io.stderr)
end
samples:top("func", options.top):print()
samples:save(options.output)
io.stderr:write(("The flame graph of %d samples is in %s\n"):format(#samples, options.output))
