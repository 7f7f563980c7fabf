--- Samples a program, and shows where its time goes.
local kperf = require("kperf")

local tool = kperf.tool.new({
  about = "Samples a target, prints its hottest functions, and saves the samples.",
  examples = [[
   kperf-lua profile -o cpu.svg -- ./server --port 8080
   kperf-lua profile -p 1234 -d 10s --inclusive
   kperf-lua profile --wall -o wall.svg -- ./job
   kperf-lua profile --wall --goroutines -p 1234 -d 10s
   kperf-lua profile -e page-faults --period 1 --by file --by line -- make]],
  shared = "event hz period stack runtimes goroutines go_program only by inclusive top output source symbols",
  options = {
    wall = { default = false, help = "Profile all of the time that passes, on the CPU and off it." },
    backend = {
      choices = { "perf", "bpf" },
      help = "An event on each thread, or on each CPU (default: the better).",
    },
    by = { help = "What to rank; may be repeated (default: func, module; and script functions)." },
    top = 20,
  },
})
local options = tool.options

-- What the default rankings name and weigh rows by. The rest of a recording need not be read.
-- stylua: ignore
local RANKED_COLUMNS = {
  "ip", "stack", "func", "module", "script_func", "script_file",
  "event", "period", "count", "dur", "bytes", "freed",
}

local ranks_scripts = #options.by == 0
if #options.by == 0 then
  options.by = { "func", "module", options.wall and not options.inclusive and "state" or nil }
  options.by[4] = options.by[3] and options.goroutines and "reason" or nil
end

---@param rows kperf.Table
---@return kperf.Table
local function rank(rows)
  return rows:top(options.by, options.top, { inclusive = options.inclusive })
end

---@param rows kperf.Table
local function print_ranking(rows)
  rank(rows):print()
  local scripts = ranks_scripts
    and require("kperf.top").scripts(rows, options.top, { inclusive = options.inclusive })
  if scripts then
    print()
    scripts:print()
  end
end

local function profile_events()
  tool:refuse("goroutines", "without --wall")
  local asked = tool:sample_options(true)
  asked.backend = options.backend
  if tool.recording and ranks_scripts and not (tool.given.output or next(tool.only)) then
    asked.columns = RANKED_COLUMNS
  end
  local source = kperf.sample(asked)
  -- A mistake in the options should show before the run, not after it.
  rank(source:peek():head(0))
  local samples = tool:collect(source)

  local events = kperf.tool.events(samples)
  local of = events[1] and " of " .. kperf.printable(table.concat(events, " and ")) or ""
  local stats = source:stats()
  local share = stats.unsampled and 100 * stats.unsampled / math.max(stats.counted, 1) or 0
  local missed = share >= 5 and ("; %.0f%% of the CPU time went unsampled"):format(share) or ""
  print(("%s%s, %d lost%s"):format(kperf.tool.counted(#samples, "sample"), of, stats.lost, missed))
  if not events[2] then
    print_ranking(samples)
    return
  end
  -- The periods of different events do not add up.
  for _, event in ipairs(events) do
    kperf.tool.show(event, rank(samples:where({ event = event })))
  end
end

local function profile_wall_clock()
  tool:refuse("event period backend stack", "with --wall, which samples the clock with whole stacks")
  local wall_clock = require("kperf.wall_clock")
  local clock = wall_clock.open({
    hz = options.hz,
    symbols = options.symbols,
    runtimes = tool:runtimes(),
    goroutines = options.go_program or options.goroutines or nil,
  })
  local waits, parks = clock.offcpu:peek():head(0), clock.goroutines and clock.goroutines:peek():head(0)
  rank(tool:filter(wall_clock.combine(clock.sample:peek():head(0), waits, parks)))
  if waits:has("goroutine") and not parks and not tool.recording then
    kperf.tool.note("these are the waits of threads; --goroutines adds those of parked goroutines")
  end

  local all = clock:collect()
  tool:save(function(path, save_options)
    clock:save(path, all, nil, save_options)
  end)
  local rows = tool:filter(all)
  print(
    ("%s and %s, %d lost"):format(
      kperf.tool.counted(#clock.sample:collect(), "sample"),
      kperf.tool.counted(#clock.offcpu:collect() + (parks and #clock.goroutines:collect() or 0), "wait"),
      all:stats().lost
    )
  )
  rows:top({ "state", parks and "reason" }):print()
  print()
  print_ranking(rows)
end

if options.wall then
  profile_wall_clock()
else
  profile_events()
end
