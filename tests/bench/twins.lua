-- Measures how much slower a program runs while it is sampled. twin.c has the method. A twin is the
-- start of a command that behaves as that program does.
local bench = require("bench")
local kperf = require("kperf")
local support = require("support")

local M = {}

local SLICES = 80

-- For each slice, the time that passed for a unit of running.
local function read_paces(text)
  local paces = {}
  for ran, lost in text:gmatch("(%d+) (%d+)") do
    paces[#paces + 1] = (ran + lost) / ran
  end
  assert(#paces == SLICES, "a twin did not finish")
  return paces
end

-- The median slowdown of one twin beside the other, and half of its 95% confidence interval, in percent.
local function compare(profiled, plain)
  local percents = {}
  for slice = 1, SLICES do
    percents[slice] = 100 * (profiled[slice] / plain[slice] - 1)
  end
  table.sort(percents)
  local middle, spread = SLICES / 2, math.ceil(math.sqrt(SLICES))
  return percents[middle], (percents[middle + spread] - percents[middle - spread]) / 2
end

local function fifos(count)
  local directory, paths = support.scratch(), {}
  for i = 1, count do
    paths[i] = directory .. "/" .. i
  end
  support.output({ "mkfifo", unpack(paths) })
  return unpack(paths)
end

local function twin(order, from, to, program)
  return support.prefixed(program or { bench.helper("twin") }, { order, from, to, tostring(SLICES) })
end

-- For a profiler whose events are on the twin's thread.
function M.under_command(profiler)
  local there, back = fifos(2)
  local left_alone = support.spawn(twin("second", there, back))
  local profiled = read_paces(support.output(support.prefixed(profiler, twin("first", back, there))))
  return compare(profiled, read_paces(left_alone:finish().stdout))
end

-- Events on whole CPUs would interrupt both twins. So the turn passes through this host, which has the
-- source running for the slices of only one. That is its target, unless the options name one.
function M.under_source(options, program)
  local paths = { fifos(4) }
  local twins = {
    support.spawn(twin("second", paths[1], paths[2], program)),
    support.spawn(twin("second", paths[3], paths[4], program)),
  }
  local pipes = {}
  for i, path in ipairs(paths) do
    pipes[i] = assert(io.open(path, "r+"))
    pipes[i]:setvbuf("no")
  end
  local function take_turn(nth)
    pipes[2 * nth - 1]:write("t")
    pipes[2 * nth]:read(1)
  end
  -- A runtime has started once it has taken a turn.
  take_turn(1)
  take_turn(2)
  options.target = options.target or kperf.target({ pid = twins[1].pid })
  options.hz, options.paused = 999, true
  local source = kperf.sample(options)
  for _ = 2, SLICES do
    source:start()
    take_turn(1)
    source:pause():read()
    take_turn(2)
  end
  source:close()
  for _, pipe in ipairs(pipes) do
    pipe:close()
  end
  return compare(read_paces(twins[1]:finish().stdout), read_paces(twins[2]:finish().stdout))
end

function M.show(label, percent, margin, at_most)
  bench.figure(("%s (to within %.2f)"):format(label, margin), percent, { unit = "%", at_most = at_most })
  return percent
end

-- Shows the slowdown of a runtime's twin, beside that of the bare timer.
function M.show_runtime(name, program)
  support.need("mkfifo", "taskset")
  local last_cpu = support.read("/proc/self/status"):match("Cpus_allowed_list:[^\n]-(%d+)\n")
  program = support.prefixed({ "taskset", "-c", last_cpu }, program)
  M.show("the timer interrupt alone", M.under_command({ bench.helper("bare_timer"), "999" }))
  M.show(name .. " without stacks", M.under_source({}, program))
  local percent, margin = M.under_source({ stack = true }, program)
  M.show(name .. " with whole stacks", percent, margin, 1.5)
end

return M
