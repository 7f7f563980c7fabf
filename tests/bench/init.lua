-- The benchmark harness: times contenders in turns, and holds their figures to targets.
-- See docs/development.md, and startup_bench.lua for an example.
local kperf = require("kperf")
local support = require("support")

local M = {}

local UNITS = { wall = "ns", cpu = "ns", memory = "B" }
local SCALES = { ns = { "ns", "us", "ms", "s" }, B = { "B", "kB", "MB", "GB" } }

local function format(value, unit)
  local scale, step = SCALES[unit] or { unit }, 1
  while scale[step + 1] and math.abs(value) >= 999.5 do
    value, step = value / 1000, step + 1
  end
  local digits = (math.abs(value) < 999.5 and "%.3g" or "%.0f"):format(value)
  return scale[step] and digits .. " " .. scale[step] or digits
end

-- The path of the program built from tests/bench/NAME.c.
function M.helper(name)
  return support.build .. "/bench/" .. name
end

local function run_command(contender, report)
  local result = support.run(support.prefixed({ M.helper("measure"), report }, contender.command))
  if result.status ~= 0 then
    error(("%s gave status %s:\n%s"):format(contender.name, result.status, result.stderr), 0)
  end
  local wall, cpu, memory = support.read(report):match("(%d+) (%d+) (%d+)")
  local figures = { wall = tonumber(wall), cpu = tonumber(cpu), memory = tonumber(memory) }
  return figures, contender.figures and contender.figures(result)
end

local function run_function(contender)
  collectgarbage()
  local began, began_cpu = kperf.now(), os.clock()
  local own = contender.run()
  return { wall = kperf.now() - began, cpu = (os.clock() - began_cpu) * 1e9 }, own
end

local function run_once(contender, report)
  if contender.before then
    contender.before()
  end
  local figures, own = (contender.command and run_command or run_function)(contender, report)
  for name, value in pairs(type(own) == "table" and own or {}) do
    figures[name] = value
  end
  return figures
end

local function summarize(contender, rounds)
  local result = { name = contender.name, ranges = {} }
  for name in pairs(rounds[1]) do
    local values = {}
    for index, figures in ipairs(rounds) do
      values[index] = figures[name]
    end
    table.sort(values)
    result[name] = (values[math.ceil(#values / 2)] + values[math.floor(#values / 2) + 1]) / 2
    result.ranges[name] = { values[1], values[#values] }
  end
  return result
end

-- Runs the contenders in turns, `warmups` (1) and then `repeats` (5) times, and returns for each the
-- medians of its figures: `wall` and `cpu` in nanoseconds and, for a command, `memory` in bytes.
--
-- A contender has a `name`, and a `command` as for kperf.launch or a function `run`. It may have
--   version   a command that prints the version of a peer
--   before    a function to call before each run, untimed
--   figures   a function of a command's { stdout, stderr }
-- `run` and `figures` may return a table of more figures, or of ones to replace those measured.
function M.race(contenders)
  local report = support.scratch() .. "/report"
  local rounds = {}
  for index, contender in ipairs(contenders) do
    rounds[index] = {}
    if contender.version then
      support.need(contender.version[1])
      local said = support.run(contender.version)
      print(("  %s is %s"):format(contender.name, (said.stdout .. said.stderr):match("[^\n]*%d[^\n]*")))
    end
  end
  for round = 1 - (contenders.warmups or 1), contenders.repeats or 5 do
    for index, contender in ipairs(contenders) do
      local figures = run_once(contender, report)
      if round > 0 then
        rounds[index][round] = figures
      end
    end
  end
  local results = {}
  for index, contender in ipairs(contenders) do
    results[index] = summarize(contender, rounds[index])
  end
  return unpack(results)
end

local function verdict(value, target, unit)
  local bound = target.at_most or target.at_least
  if not bound then
    assert(next(target) == nil or next(target) == "unit", "a target is at_most or at_least")
    return ""
  end
  local met = value <= (target.at_most or math.huge) and value >= (target.at_least or -math.huge)
  local side = target.at_most and "at most" or "at least"
  return ("; target %s %s: %s"):format(side, format(bound, unit), met and "met" or "MISSED")
end

-- Prints a figure. `target` may have `at_most` or `at_least`, and a `unit`: "ns", "B" or any word.
function M.figure(label, value, target)
  target = target or {}
  print(("  %s: %s%s"):format(label, format(value, target.unit), verdict(value, target, target.unit)))
end

-- Prints the figure `name` of two results of `race`, and the ratio of the first to the second.
-- `target` is as for `figure`, and bounds the ratio: to claim "20 times as fast", put the peer first.
function M.ratio(name, first, second, target)
  target = target or {}
  local unit = target.unit or UNITS[name]
  local function describe(result)
    local low, high = unpack((assert(result.ranges[name], "no such figure")))
    local range = low < high and (" (%s to %s)"):format(format(low, unit), format(high, unit)) or ""
    return ("%s %s%s"):format(result.name, format(result[name], unit), range)
  end
  local both = describe(first) .. " / " .. describe(second)
  local ratio = first[name] / second[name]
  local is_sound = first[name] > 0 and second[name] > 0
  local outcome = is_sound and format(ratio) .. verdict(ratio, target) or "lost in the noise"
  print(("  %s: %s = %s"):format(name, both, outcome))
end

M.cases = {}

-- Declares a benchmark. In `fn`, support.need and its kin skip it.
function M.case(title, fn)
  table.insert(M.cases, { title = title, fn = fn })
end

return M
