--- Shows each command that is run, with its arguments, parent, duration, CPU time and status.
require("kperf.tool").trace({
  kind = require("kperf.trace.execs").open,
  noun = "command",
  about = "Traces each program from its exec to its exit, and shows the longest.",
  examples = [[
   kperf-lua execs -- make -j8
   kperf-lua execs -a --list
   kperf-lua execs -o build.pftrace -- ./configure]],
  sections = {
    { title = "Commands", by = { "pid", "ppid", "parent", "status", "args" }, sums = "cpu_time" },
    { title = "Programs", by = "comm", sums = "cpu_time" },
    { title = "Failures", by = { "status", "args" }, where = { status = { min = 1 } } },
  },
  listed = { "pid", "ppid", "parent", "cpu_time", "status", "unfinished", "args" },
})
