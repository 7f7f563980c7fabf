--- What is the same on every CPU.

---@type kperf.CpuFacts
return {
  counters = 4,
  categories = {
    {
      name = "cpu:ipc",
      about = "How much work a cycle does",
      { "ipc", "instructions / cycles", "per cycle", "Instructions completed in a cycle" },
    },
    { name = "cpu:topdown", about = "What holds the pipeline back" },
    { name = "cpu:cache", about = "Cache misses" },
    { name = "cpu:branch", about = "Branch prediction" },
    { name = "cpu:tlb", about = "Address translation" },
    {
      name = "cpu:frequency",
      about = "The clock rate that the target got",
      { "frequency", "1e9 * cycles / [task-clock]", "Hz", "Cycles in a second of CPU time" },
    },
    { name = "cpu:fixed:instructions_retired", about = "A timebase", events = { "instructions" } },
    { name = "cpu:fixed:unhalted_core_cycles", about = "A timebase", events = { "cycles" } },
    { name = "cpu:fixed:unhalted_reference_cycles", about = "A timebase", events = { "ref-cycles" } },
    { name = "cpu:arch:llc", about = "Cache use", events = { "cache-references", "cache-misses" } },
    { name = "cpu:arch:branch", about = "Branches", events = { "branches", "branch-misses" } },
    {
      name = "os:sched",
      about = "CPU time, and moves by the scheduler",
      events = { "task-clock", "context-switches", "cpu-migrations" },
      { "cpus_utilized", "[task-clock] / 1e9 / seconds", "CPUs", "CPUs kept busy, on average" },
      { "context_switch_rate", "[context-switches] / seconds", "per second", "Context switches in a second" },
    },
    {
      name = "os:faults",
      about = "Page faults",
      events = { "page-faults", "minor-faults", "major-faults" },
      { "page_fault_rate", "[page-faults] / seconds", "per second", "Page faults in a second" },
      { "major_fault_ratio", "[major-faults] / [page-faults]", "share", "Page faults that waited for I/O" },
    },
  },
}
