--- Samples a program, and shows where its time goes.
local kperf = require("kperf")

local options = kperf.options({
  "Samples a target, prints its hottest functions, and saves the samples.",
  [[
Examples:
   kperf-lua profile -o cpu.svg -- ./server --port 8080
   kperf-lua profile -p 1234 -d 10s --inclusive
   kperf-lua profile --wall -o wall.svg -- ./job
   kperf-lua profile -e page-faults --period 1 --by file --by line -- make]],
  event = { short = "e", help = "What to sample; cycles if there are any, else cpu-clock." },
  hz = { short = "F", type = "integer", help = "Samples a second of each running thread: 999 unless told." },
  period = { short = "c", type = "integer", metavar = "N", help = "Sample every N events instead." },
  stack = { choices = { "dwarf", "fp", "none" }, default = "dwarf", help = "How to find callers." },
  wall = { default = false, help = "Profile all of the time that passes, on the CPU and off it." },
  by = {
    split = true,
    metavar = "COLUMN",
    help = "What to rank: func and module unless told; may be repeated.",
  },
  inclusive = { default = false, help = "Charge a sample to every function in its stack." },
  top = { short = "n", type = "integer", default = 20, metavar = "N", help = "How many rows to print." },
  output = { short = "o", list = true, metavar = "FILE", help = "Save the samples; may be repeated." },
  symbols = { metavar = "DIR", help = "A folder with more debug files." },
})

if #options.by == 0 then
  options.by = { "func", "module", options.wall and not options.inclusive and "state" or nil }
end

---@param rows kperf.Table
---@return kperf.Table
local function rank(rows)
  return rows:top(options.by, options.top, { inclusive = options.inclusive })
end

local function profile_events()
  local source = kperf.sample({
    event = options.event,
    hz = options.hz,
    period = options.period,
    stack = options.stack ~= "none" and options.stack,
    symbols = options.symbols,
  })
  -- A mistake in these should show before the run, not after it.
  rank(source:peek())
  local outputs = require("kperf.internal.outputs").open(options.output, source)

  local samples = source:collect()
  local stats = source:stats()
  print(("%d sample%s of %s, %d lost"):format(#samples, #samples == 1 and "" or "s", stats.event, stats.lost))
  rank(samples):print()
  outputs:save(samples)
end

local function profile_wall_clock()
  if options.event or options.period or options.stack ~= "dwarf" then
    local cause = "--wall samples the clock with whole stacks, so it takes no --event, --period or --stack"
    require("kperf.errors").raise("usage", cause, "leave that out; --hz sets the rate")
  end
  local wall_clock = require("kperf.wall_clock")
  local clock = wall_clock.open({ hz = options.hz, symbols = options.symbols })
  rank(wall_clock.combine(clock.sample:peek(), clock.offcpu:peek()))
  require("kperf.internal.outputs").open(options.output)

  local rows = clock:collect()
  print(
    ("%d samples and %d waits, %d lost"):format(
      #clock.sample:collect(),
      #clock.offcpu:collect(),
      rows:stats().lost
    )
  )
  rows:top("state"):print()
  print()
  rank(rows):print()
  for _, path in ipairs(options.output) do
    clock:save(path, rows)
  end
end

if options.wall then
  profile_wall_clock()
else
  profile_events()
end
