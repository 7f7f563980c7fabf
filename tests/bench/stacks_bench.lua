-- Stacks of distribution programs, which have no frame pointers, beside perf's DWARF unwinding.
local bench = require("bench")
local kperf = require("kperf")
local recordings = require("bench.recordings")
local support = require("support")

-- Ours and perf's by default. The lower the rate, the more that reading symbols weighs.
local RATES = { 999, 4000 }

local PYTHON_SOURCE = [[
import ast, difflib, inspect, json, re, time, argparse
source = inspect.getsource(argparse)
while time.process_time() < %d:
    text = ast.unparse(ast.parse(source))
    words = json.loads(json.dumps(sorted(re.findall(r"\w+", text))))
    difflib.SequenceMatcher(None, words[:2000], words[500:2500]).ratio()
]]

-- Each gives a command, and perhaps a function that puts it to work and then makes it exit.
local programs = {}

function programs.python3(seconds)
  support.need("python3")
  -- The distribution's, even where another comes first on PATH.
  local python = support.exists("/usr/bin/python3") and "/usr/bin/python3" or "python3"
  return { python, "-c", PYTHON_SOURCE:format(seconds or 5) }
end

function programs.cc1plus(seconds)
  support.need("g++")
  local directory = support.scratch()
  support.output({
    "g++",
    "-E",
    "-o",
    directory .. "/unit.ii",
    support.write(directory .. "/unit.cc", recordings.CXX_SOURCE),
  })
  local compiler = support.output({ "g++", "-print-prog-name=cc1plus" }):match("[^\n]+")
  local command = { compiler, "-quiet", "-fpreprocessed", "-O2", directory .. "/unit.ii", "-o", "/dev/null" }
  local again = 'while ((SECONDS < $0)); do "$@" || exit; done'
  return seconds and support.prefixed({ "bash", "-c", again, tostring(seconds) }, command) or command
end

programs["redis-server"] = function()
  support.need("redis-server", "redis-benchmark", "redis-cli")
  local directory = support.scratch()
  local socket = directory .. "/socket"
  local function drive()
    support.wait_until(function()
      return support.exists(socket)
    end, "redis-server's socket")
    local tests = "set,get,lpush,lrange_100,zadd,hset"
    support.output({
      "redis-benchmark",
      "-s",
      socket,
      "-t",
      tests,
      "-n",
      "300000",
      "-r",
      "100000",
      "-P",
      "16",
    })
    support.output({ "redis-cli", "-s", socket, "shutdown", "nosave" })
  end
  return { "redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--dir", directory }, drive
end

local OUR_SCRIPT = [[
local samples = kperf.sample({ hz = %d, stack = true }):collect()
local stats = samples:stats()
samples:save(%q)
io.stderr:write(("\nsamples %%d truncated %%d bytes %%d\n"):format(#samples, stats.truncated, stats.bytes))
]]

local PERF_SCRIPT = [[
data=$1 folded=$2; shift 2
perf record --no-bpf-event -B -N -e cpu-clock -F %d --call-graph dwarf -o "$data" -- "$@" &&
perf report -i "$data" --stdio --no-children --no-inline -g folded,0,caller,count >"$folded"
]]

local function starter(drive)
  return function()
    if drive then
      kperf.task(drive)
    end
  end
end

-- A profiler's CPU time is that of all that runs, less the profiled program's own.
local function race(hz, repeats, command, drive)
  local directory = support.scratch()
  local measured = support.prefixed({ bench.helper("measure"), directory .. "/inner" }, command)
  local function contender(name, profiler, more_figures)
    return {
      name = name,
      command = support.prefixed(
        { bench.helper("measure"), directory .. "/outer", unpack(profiler) },
        measured
      ),
      before = starter(drive),
      figures = function(result)
        local figures = more_figures(result)
        figures.program_cpu = tonumber(support.read(directory .. "/inner"):match(" (%d+)"))
        figures.cpu = tonumber(support.read(directory .. "/outer"):match(" (%d+)")) - figures.program_cpu
        figures.cpu_per_sample = figures.cpu / figures.samples
        return figures
      end,
    }
  end

  local script = OUR_SCRIPT:format(hz, directory .. "/ours.folded")
  local ours = contender("kperf-lua", { support.binary, "-e", script, "--" }, function(result)
    local samples, truncated, bytes = result.stderr:match("\nsamples (%d+) truncated (%d+) bytes (%d+)")
    return { samples = tonumber(samples), whole = 100 - 100 * truncated / samples, kept = bytes / samples }
  end)
  local shell =
    { "sh", "-c", PERF_SCRIPT:format(hz), "sh", directory .. "/perf.data", directory .. "/perf.folded" }
  local perf = contender("perf", shell, function()
    local times = support.output({ "perf", "script", "-i", directory .. "/perf.data", "-F", "time" })
    return { samples = select(2, times:gsub("\n", "")) }
  end)
  perf.version = { "perf", "--version" }
  return bench.race({ ours, perf, warmups = 0, repeats = repeats })
end

-- perf's user stacks, by time, spelt as unwind_samples spells them.
local function read_perfs_stacks(recording)
  local stacks = {}
  local text = support.output({
    "perf",
    "script",
    "-i",
    recording,
    "--ns",
    "--no-inline",
    "--max-stack=8192",
    "-F",
    "time,ip",
  })
  for seconds, fraction, lines in text:gmatch("(%d+)%.(%d+): *\n(.-)\n\n") do
    stacks[seconds .. fraction] = lines:gsub("%s+ffff" .. ("%x"):rep(12), ""):gsub("%s+", " ")
  end
  return stacks
end

-- Unwinds one recording both ways. Gives how many of perf's stacks are whole, and how many of those
-- are the same as ours.
local function compare_frames(command, drive)
  local recording = support.scratch() .. "/perf.data"
  local record = { "perf", "record", "--no-bpf-event", "-B", "-N", "-e", "cpu-clock", "-F", "499" }
  starter(drive)()
  support.output(
    support.prefixed(record, support.prefixed({ "--call-graph=dwarf,32768", "-o", recording }, command))
  )

  local ours, entry_points = {}, {}
  for time, verdict, frames in
    support.output({ bench.helper("unwind_samples"), recording }):gmatch("(%d+) (%a+)(.-)\n")
  do
    ours[time] = frames
    if verdict == "whole" and frames ~= "" then
      entry_points[frames:match("%x+$")] = true
    end
  end
  local whole, same = 0, 0
  for time, frames in pairs(read_perfs_stacks(recording)) do
    if entry_points[frames:match("%x+$")] then
      whole = whole + 1
      same = same + (ours[time] == frames and 1 or 0)
    end
  end
  os.remove(recording)
  return whole, same
end

-- Samples each of a program's page faults with the kernel's walker and with perf's dump at once. Gives how
-- many of the dumps' stacks are whole, how many of those the walker gave alike, and its own dumps.
local function compare_walkers(command, drive)
  starter(drive)()
  command.stdout = false
  local options =
    { target = kperf.launch(command), event = "minor-faults:u", period = 3, stack = true, runtimes = false }
  local walked = kperf.sample(options)
  options.backend, options.ring, options.runtimes = "perf", "64MiB", nil
  local dumped = kperf.sample(options)
  local ours, theirs = walked:collect():sort({ "tid", "time" }), dumped:collect():sort({ "tid", "time" })
  assert(#ours == #theirs, "the sources have different samples")
  local function addresses(row)
    local words = {}
    for i, frame in ipairs(row.stack:frames()) do
      words[i] = frame.func == "[truncated]" and "cut" or tostring(frame.ip)
    end
    return table.concat(words, " ")
  end
  local whole, same = 0, 0
  for i = 1, #ours do
    local expected = addresses(theirs[i])
    if not expected:find("cut$") then
      whole, same = whole + 1, same + (addresses(ours[i]) == expected and 1 or 0)
    end
  end
  return whole, same, 100 * walked:stats().dumps / #ours
end

for _, name in ipairs({ "python3", "redis-server", "cc1plus" }) do
  for _, hz in ipairs(RATES) do
    bench.case(("Stacks of %s at %d Hz, from capture to folded text"):format(name, hz), function()
      support.need("perf")
      local ours, perf = race(hz, 3, programs[name]())
      bench.figure("samples", ours.samples)
      bench.figure("stacks that reach the entry point", ours.whole, { unit = "%", at_least = 99.9 })
      bench.figure("kept a sample, in columns and stacks", ours.kept, { unit = "B", at_most = 100 })
      bench.ratio("cpu_per_sample", ours, perf, { unit = "ns", at_most = 1 / 25 })
      bench.ratio("program_cpu", ours, perf, { unit = "ns" })
    end)
  end

  bench.case("Frames of " .. name .. ", by both of our walkers", function()
    local whole, same, dumps = compare_walkers(programs[name]())
    bench.figure("stacks that are whole from a dump", whole)
    bench.figure("of those, the same in every frame", 100 * same / whole, { unit = "%", at_least = 100 })
    bench.figure("stacks of which the kernel left a part to the host", dumps, { unit = "%" })
  end)

  bench.case("Frames of " .. name .. ", from the same samples as perf's", function()
    support.need("perf")
    local whole, same = compare_frames(programs[name]())
    bench.figure("stacks that perf unwinds whole", whole)
    bench.figure("of those, the same in every frame", 100 * same / whole, { unit = "%", at_least = 99.5 })
  end)
end

-- Here the start weighs little. The compiler runs again and again, as in a build.
for _, name in ipairs({ "python3", "cc1plus" }) do
  bench.case(("Stacks of %s at 999 Hz for 30 s, from capture to folded text"):format(name), function()
    support.need("perf")
    local ours, perf = race(999, 1, programs[name](30))
    bench.figure("samples", ours.samples)
    bench.ratio("cpu_per_sample", ours, perf, { unit = "ns", at_most = 1 / 25 })
  end)
end
