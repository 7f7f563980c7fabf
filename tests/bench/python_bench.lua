-- What sampling Python's stacks at 999 Hz costs the program and the profiler, beside py-spy.
local bench = require("bench")
local support = require("support")
local twins = require("bench.twins")

-- As twin.c, below 20 different functions.
local TWIN = [[
import os, sys, time
def call0(now=time.monotonic_ns):
    ran, lost, last = 0, 0, now()
    while ran < 32_000_000:
        step = now() - last
        last += step
        if step < 600:
            ran += step
        elif step < 150_000:
            lost += step
    return ran, lost
exec("".join(f"def call{i + 1}(): return call{i}()\n" for i in range(20)))
source, sink = (os.open(path, os.O_RDWR) for path in sys.argv[2:4])
for _ in range(int(sys.argv[4])):
    os.read(source, 1)
    print(*call20())
    os.write(sink, b"t")
]]

bench.case("Slowdown of Python with 20 functions on the stack, sampled at 999 Hz", function()
  twins.show_runtime("Python", { "/usr/bin/python3", "-c", TWIN })
end)

-- A fixed amount of work in the standard library. It leaves time to attach, and prints how long it took.
local PROGRAM = [[
import argparse, ast, difflib, inspect, json, re, time
source = inspect.getsource(argparse)
print("ready", flush=True)
time.sleep(0.3)
began = time.monotonic_ns()
for _ in range(%d):
    text = ast.unparse(ast.parse(source))
    words = json.loads(json.dumps(sorted(re.findall(r"\w+", text))))
    difflib.SequenceMatcher(None, words[:2000], words[500:2500]).ratio()
print("took", time.monotonic_ns() - began)
]]
local TURNS = 30

-- `profiler` gives the command that attaches to a pid. `cpu` is that command's alone.
local function contender(name, profiler)
  local report = support.scratch() .. "/report"
  local function run()
    local child = support.spawn({ "/usr/bin/python3", "-c", PROGRAM:format(TURNS) })
    child:expect("ready")
    support.output(support.prefixed({ bench.helper("measure"), report }, profiler(tostring(child.pid))))
    local took = child:finish().stdout:match("took (%d+)")
    return { wall = tonumber(took), cpu = tonumber(support.read(report):match(" (%d+)")) }
  end
  return { name = name, run = run }
end

bench.case("Python's stacks at 999 Hz, beside py-spy", function()
  support.need("py-spy")
  local path = support.scratch() .. "/stacks.folded"
  local script = ("kperf.sample({ hz = 999, stack = true }):collect():save(%q)"):format(path)
  local none = contender("alone", function()
    return { "true" }
  end)
  local host = contender("kperf-lua", function(pid)
    return { support.binary, "-e", script, "-p", pid }
  end)
  local spy = contender("py-spy", function(pid)
    return { "py-spy", "record", "-r", "999", "-f", "raw", "-o", path, "-p", pid }
  end)
  spy.version = { "py-spy", "--version" }
  local alone, ours, theirs = bench.race({ none, host, spy })
  bench.ratio("wall", theirs, alone)
  bench.ratio("cpu", ours, theirs, { at_most = 0.2 })
end)
