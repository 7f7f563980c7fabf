--- Shows how long threads wait for a CPU, why, and who runs instead.
require("kperf.tool").trace({
  kind = require("kperf.trace.sched").open,
  noun = "wait",
  about = "Traces each time that a runnable thread waits for a CPU, and sums them up.",
  examples = [[
   kperf-lua sched -p 1234 -d 10s
   kperf-lua sched -G web -I 1s --only cause=throttled
   kperf-lua sched --list --min-dur 5ms -- ./server]],
  shared = "min_dur",
  sections = {
    { title = "Threads", by = { "tid", "comm" }, sums = "migrations" },
    { title = "Who ran instead", by = { "ran_pid", "ran_comm" }, where = { ran_comm = { match = "" } } },
    { title = "Causes", by = "cause" },
    { title = "CPUs", by = "cpu", sums = "migrations" },
  },
  listed = { "cpu", "cause", "migrations", "ran_tid", "ran_comm" },
})
