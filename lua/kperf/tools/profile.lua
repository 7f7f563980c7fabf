--- Samples a program, and shows where its time goes.
local kperf = require("kperf")

local options = kperf.options({
  "Samples a target, prints its hottest functions, and saves the samples.",
  [[
Examples:
   kperf-lua profile -o cpu.svg -- ./server --port 8080
   kperf-lua profile -p 1234 -d 10s --inclusive
   kperf-lua profile -e page-faults --period 1 --by file --by line -- make]],
  event = { short = "e", help = "What to sample; cycles if there are any, else cpu-clock." },
  hz = { short = "F", type = "integer", help = "Samples a second of each running thread: 999 unless told." },
  period = { short = "c", type = "integer", metavar = "N", help = "Sample every N events instead." },
  stack = { choices = { "dwarf", "fp", "none" }, default = "dwarf", help = "How to find callers." },
  by = {
    list = true,
    default = { "func", "module" },
    metavar = "COLUMN",
    help = "What to rank; may be repeated.",
  },
  inclusive = { default = false, help = "Charge a sample to every function in its stack." },
  top = { short = "n", type = "integer", default = 20, metavar = "N", help = "How many rows to print." },
  output = { short = "o", list = true, metavar = "FILE", help = "Save the samples; may be repeated." },
  symbols = { metavar = "DIR", help = "A folder with more debug files." },
})

local source = kperf.sample({
  event = options.event,
  hz = options.hz,
  period = options.period,
  stack = options.stack ~= "none" and options.stack,
  symbols = options.symbols,
})

---@param rows kperf.Table
---@return kperf.Table
local function rank(rows)
  return rows:top(options.by, options.top, { inclusive = options.inclusive })
end

-- A mistake in these should show before the run, not after it.
rank(source:peek())
local outputs = require("kperf.outputs").open(options.output, source)

local samples = source:collect()
local stats = source:stats()
print(("%d sample%s of %s, %d lost"):format(#samples, #samples == 1 and "" or "s", stats.event, stats.lost))
rank(samples):print()
outputs:save(samples)
