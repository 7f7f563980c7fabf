-- What sampling Python's stacks at 999 Hz costs the program and the profiler, beside py-spy.
local bench = require("bench")
local support = require("support")

-- A fixed amount of work in the standard library. It prints how long that took.
local PROGRAM = [[
import argparse, ast, difflib, inspect, json, re, time
source = inspect.getsource(argparse)
began = time.monotonic_ns()
for _ in range(%d):
    text = ast.unparse(ast.parse(source))
    words = json.loads(json.dumps(sorted(re.findall(r"\w+", text))))
    difflib.SequenceMatcher(None, words[:2000], words[500:2500]).ratio()
print("took", time.monotonic_ns() - began, "used", time.process_time_ns())
]]
local TURNS = 100

bench.case("Python's stacks at 999 Hz", function()
  support.need("py-spy")
  local folder, program = support.scratch(), { "/usr/bin/python3", "-c", PROGRAM:format(TURNS) }
  local function contender(name, profiler)
    return {
      name = name,
      command = support.prefixed({ bench.helper("measure"), folder .. "/all", unpack(profiler) }, program),
      figures = function(result)
        local took, used = result.stdout:match("took (%d+) used (%d+)")
        local all = tonumber(support.read(folder .. "/all"):match(" (%d+)"))
        return { wall = tonumber(took), cpu = math.max(all - used, 0) }
      end,
    }
  end
  local script = ("kperf.sample({ hz = 999, stack = true }):collect():save(%q)"):format(folder .. "/a.folded")
  local spy =
    contender("py-spy", { "py-spy", "record", "-r", "999", "-f", "raw", "-o", folder .. "/b", "--" })
  spy.version = { "py-spy", "--version" }
  local alone, ours, theirs = bench.race({
    contender("alone", {}),
    contender("kperf-lua", { support.binary, "-e", script, "--" }),
    spy,
  })
  bench.ratio("wall", ours, alone, { at_most = 1.015 })
  bench.ratio("wall", theirs, alone)
  bench.ratio("cpu", ours, theirs, { at_most = 0.2 })
end)
