local bench = require("bench")
local counting = require("support.counting")
local support = require("support")

local EVENTS = "task-clock,context-switches,cpu-migrations,page-faults"
local PERF_VERSION = { "perf", "--version" }

bench.case("Counting `true`", function()
  local ours, perf = bench.race({
    { name = "kperf-lua", command = { support.binary, "stat", "--", "true" } },
    { name = "perf stat", command = { "perf", "stat", "true" }, version = PERF_VERSION },
    repeats = 21,
  })
  bench.ratio("cpu", ours, perf, { at_most = 1 })
  bench.ratio("wall", ours, perf)
end)

bench.case("Counting four events on 1,000 threads", function()
  counting.need_root()
  local start, result = support.scratch() .. "/start", support.scratch() .. "/result"
  support.output({ "mkfifo", start, result })
  local cpu = table.remove(counting.cpus())
  local relay = support.spawn({ bench.helper("relay"), 1000, 60, start, result, cpus = cpu })
  relay:expect("ready")

  -- Both count the relay for as long as `command` runs.
  local function rivals(command, figures)
    local arguments = support.prefixed({ "stat", "-e", EVENTS, "-p", relay.pid, "--" }, command)
    return { name = "kperf-lua", command = support.prefixed({ support.binary }, arguments), figures = figures }, {
      name = "perf stat",
      command = support.prefixed({ "perf" }, arguments),
      figures = figures,
    }
  end

  local first, second = rivals({ "true" })
  second.version = PERF_VERSION
  local ours, perf = bench.race({ first, second, repeats = 21 })
  bench.ratio("wall", ours, perf, { at_most = 1 / 3 })
  bench.ratio("cpu", ours, perf)

  -- The tool is the shell's parent or, in our case, its parent's.
  local script = [[tool=$PPID
    [ "$(cat /proc/$tool/comm)" = perf ] || tool=$(awk '/^PPid/ { print $2 }' /proc/$tool/status)
    echo descriptors $(ls /proc/$tool/fd | wc -l)]]
  first, second = rivals({ "sh", "-c", script }, function(output)
    return { descriptors = tonumber(output.stdout:match("descriptors (%d+)")) }
  end)
  ours, perf = bench.race({ first, second, repeats = 1, warmups = 0 })
  bench.figure("our descriptors", ours.descriptors, { at_most = 99 })
  bench.figure("perf stat's descriptors", perf.descriptors)

  local laps = { "sh", "-c", 'echo > "$0"; cat "$1"', start, result }
  local function took(output)
    return { took = tonumber(output.stdout:match("took (%d+)")) }
  end
  first, second = rivals(laps, took)
  local alone
  ours, perf, alone =
    bench.race({ first, second, { name = "alone", command = laps, figures = took }, repeats = 11 })
  local theirs = 100 * (perf.took / alone.took - 1)
  bench.figure("perf stat's slowdown of their wake-ups", theirs, { unit = "%" })
  bench.figure("our slowdown", 100 * (ours.took / alone.took - 1), { unit = "%", at_most = theirs })
  relay:close()
end)
