--- The options that tools have in common.
local PER = "cpu, core, cluster, socket, node, thread, process or cgroup"

---@type table<string, kperf.Option>
return {
  -- What is captured.
  event = { short = "e", help = "What to sample; cycles if there are any, else cpu-clock." },
  hz = {
    short = "F",
    type = "integer",
    min = 1,
    help = "Samples a second of each running thread (default: 999).",
  },
  period = { short = "c", type = "integer", min = 1, metavar = "N", help = "Sample every N events instead." },
  stack = { choices = { "dwarf", "fp", "none" }, default = "dwarf", help = "How to find callers." },
  runtimes = { default = true, help = "Give native frames alone, and none of Python, Lua or Java." },
  goroutines = { default = false, help = "Trace the waits of Go's goroutines, at about 5 us each." },
  go_program = { metavar = "FILE", help = "The Go program for --goroutines, if it is not the target's own." },
  metrics = { short = "M", list = true, help = "Metrics or their categories; may be repeated." },
  load = {
    list = true,
    metavar = "PATH",
    help = "Add the events and metrics of Linux's pmu-events, or of Arm's or Intel's JSON.",
  },
  per = { list = true, metavar = "KEY", help = "Split by " .. PER .. "; may be repeated." },
  min_dur = {
    short = "m",
    type = "duration",
    metavar = "TIME",
    help = "Drop anything shorter, in the kernel.",
  },
  min_latency = {
    type = "integer",
    min = 0,
    metavar = "CYCLES",
    help = "Keep only operations with at least this latency.",
  },
  physical = { default = false, help = "Use physical addresses too, which needs privilege." },
  heap = { default = false, help = "Trace allocations too, to name the site that allocated the data." },
  heap_period = {
    type = "size",
    metavar = "BYTES",
    help = "Trace only about one allocation in so many bytes, which costs less.",
  },
  ring = { type = "size", metavar = "SIZE", help = "The size of the kernel's buffer." },
  midr = { metavar = "HEX", help = "The MIDR of the recording's CPU, if the file lacks it." },
  symbols = { metavar = "DIR", help = "A directory with more binaries and debug files." },

  -- What is shown.
  only = {
    list = true,
    metavar = "COLUMN=VALUE",
    help = "Show only such rows; * matches any text. May be repeated.",
  },
  by = { split = true, metavar = "COLUMN", help = "What to rank; may be repeated." },
  inclusive = { default = false, help = "Charge a sample to every function in its stack." },
  top = { short = "n", type = "integer", min = 0, metavar = "N", help = "How many rows to print." },
  interval = {
    short = "I",
    type = "duration",
    metavar = "TIME",
    help = "Show each interval of this length as it ends.",
  },

  -- What is saved.
  output = { short = "o", list = true, metavar = "FILE", help = "Save all rows; may be repeated." },
  derived = { default = false, help = "Put file, line and the other derived columns into a .csv or .json." },
  source = { default = false, help = "Put source text into an .html report." },
}
