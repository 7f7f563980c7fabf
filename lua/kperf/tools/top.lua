--- Shows the hottest functions, live.
local kperf = require("kperf")
local top = require("kperf.top")

local options = kperf.options({
  "Samples a target, and keeps its hottest functions on the screen. q or Ctrl-C ends it.",
  [[
Examples:
   kperf-lua top -a
   kperf-lua top -p 1234 --inclusive --window 30s
   kperf-lua top -a --by comm --by module -e page-faults
   kperf-lua top -o cpu.html -- ./server --port 8080]],
  event = { short = "e", help = "What to sample; cycles if there are any, else cpu-clock." },
  hz = { short = "F", type = "integer", help = "Samples a second of each running thread: 999 unless told." },
  period = { short = "c", type = "integer", metavar = "N", help = "Sample every N events instead." },
  stack = { choices = { "dwarf", "fp", "none" }, help = "How to find callers: dwarf with --inclusive or -o." },
  by = {
    split = true,
    default = { "func", "module" },
    metavar = "COLUMN",
    help = "What to rank; may be repeated.",
  },
  inclusive = { default = false, help = "Charge a sample to every function in its stack." },
  interval = {
    short = "I",
    type = "duration",
    default = "1s",
    metavar = "TIME",
    help = "How often to redraw.",
  },
  window = {
    short = "w",
    type = "duration",
    default = "5s",
    metavar = "TIME",
    help = "How far to look back.",
  },
  top = { short = "n", type = "integer", metavar = "N", help = "How many rows: what fits unless told." },
  output = { short = "o", list = true, metavar = "FILE", help = "Save all samples; may be repeated." },
  symbols = { metavar = "DIR", help = "A folder with more debug files." },
})

local stack = options.stack or (options.inclusive or options.output[1]) and "dwarf" or "none"
local source = require("kperf.internal.source.sampled").open({
  event = options.event,
  hz = options.hz,
  period = options.period,
  stack = stack ~= "none" and stack,
  symbols = options.symbols,
})

local outputs = require("kperf.internal.outputs").open(options.output, source)
local kept = { source:peek():head(0) }
top.watch(source, {
  every = options.interval,
  window = options.window,
  by = options.by,
  inclusive = options.inclusive,
  rows = options.top,
  each = outputs.at_end[1] and function(batch)
    table.insert(kept, batch)
  end,
})
outputs:save(kperf.concat(kept))
