--- Shows which lines and instructions of a function cost the most.
local annotate = require("kperf.annotate")
local cell = require("kperf.internal.table.cell")
local host = require("kperf.native.host")
local kperf = require("kperf")
local sampled = require("kperf.internal.source.sampled")

local options = kperf.options({
  "Samples a target, and lists one function's source lines and instructions with their samples.",
  [[
Examples:
   kperf-lua annotate -- ./server --port 8080
   kperf-lua annotate parse_request -p 1234 -d 10s --show lines
   kperf-lua annotate 'Cache::lookup' -i perf.data --all
   kperf-lua annotate hash_probe --spe --weight latency -- ./join]],
  func = { position = 1, metavar = "FUNCTION", help = "The hottest one unless told." },
  module = { metavar = "NAME", help = "Only its copy in this module, such as libc.so.6." },
  show = { choices = { "both", "lines", "instructions" }, default = "both", help = "What to list." },
  context = { type = "integer", default = 3, metavar = "N", help = "Lines and instructions around a sample." },
  all = { default = false, help = "List every instruction." },
  event = { short = "e", help = "What to sample; cycles if there are any, else cpu-clock." },
  hz = { short = "F", type = "integer", help = "Samples a second of each running thread: 999 unless told." },
  period = { short = "c", type = "integer", metavar = "N", help = "Sample every N events instead." },
  spe = { default = false, help = "Use Arm's SPE, and give each instruction's mean latency." },
  weight = { metavar = "COLUMN", help = "What the percentages add up, such as latency." },
  output = { short = "o", list = true, metavar = "FILE", help = "Save the samples; may be repeated." },
  symbols = { metavar = "DIR", help = "A folder with more debug files." },
})

require("kperf.check").integer(0)(options.context, "--context")
local source = sampled.open({
  event = options.event,
  hz = options.hz,
  period = options.period,
  symbols = options.symbols,
}, options.spe)

-- Saved first, so that a misspelt name does not cost the run.
local outputs = require("kperf.internal.outputs").open(options.output, source)
local samples = source:collect()
outputs:save(samples)

sampled.of_one_event(samples)
local rows, name = annotate.find(samples:where({ module = options.module }), options.func)
local summary = "%s: %s of %s samples\n"
print(summary:format(host.printable(name), cell.integer(#rows), cell.integer(#samples)))
if options.show ~= "instructions" then
  print(annotate.format(annotate.lines(rows, { weight = options.weight, context = options.context })))
end
if options.show ~= "lines" then
  local instructions = annotate.instructions(rows, { weight = options.weight, symbols = options.symbols })
  io.write(annotate.format(instructions, { context = not options.all and options.context or nil }))
end
