--- Finds what holds the CPU's pipeline back, following the dominant branch of the top-down tree.
local errors = require("kperf.errors")
local kperf = require("kperf")
local topdown = require("kperf.directory.topdown")

local tool = kperf.tool.new({
  about = "Counts the top-down tree of this CPU, and follows its largest node down from the top.",
  examples = [[
   kperf-lua topdown -- ./benchmark
   kperf-lua topdown --level 1 --tree -p 1234 -d 10s]],
  shared = "load only output",
  options = {
    level = {
      short = "l",
      type = "integer",
      min = 1,
      help = "Count only this many levels, which needs fewer counters.",
    },
    tree = { default = false, help = "Print every node, not only the dominant branch." },
    output = { help = "Save the counts and metrics; may be repeated." },
  },
})
local options, recording = tool.options, tool.recording

-- A recording that does not name its CPU is not therefore of this one.
local cpu = recording and (recording:info().cpu_name or "generic")
local directory = kperf.directory({ cpu = cpu, load = options.load })
local roots, names =
  topdown.tree(directory, options.level, recording and kperf.count({ paused = true }):peek())
if #roots == 0 and recording then
  errors.raise(
    "not_found",
    ("%s holds no top-down metrics of its CPU (%s)"):format(recording.path, directory.cpu),
    "record them with `topdown -o FILE.db`; if that had --load, give the same here"
  )
elseif #roots == 0 and #directory:sets() == 0 then
  errors.raise(
    "unsupported",
    "top-down analysis needs hardware counters, and this machine has none (a virtual machine?)",
    "`kperf-lua profile` and `kperf-lua stat` work without; `kperf-lua doctor` says what else does"
  )
elseif #roots == 0 then
  errors.raise(
    "unsupported",
    ("the events of the top-down tree are not known for this CPU (%s)"):format(directory.cpu),
    "give Linux's tools/perf/pmu-events or the vendor's JSON with --load"
  )
end

local per = tool:per()
local counts = tool:collect(kperf.count({ metrics = names, per = per }))
local row = #counts > 0 and (#counts > 1 and counts:group({}) or counts)[1]:copy() or {}
for i, tree in ipairs(topdown.by_kind_of_core(roots)) do
  io.write(i > 1 and "\n" or "", topdown.report(tree, row, options.tree))
end
if row.coverage and row.coverage < 0.995 then
  print(
    ("Events shared the counters, so some were counted for only %.0f%% of the time."):format(
      100 * row.coverage
    )
  )
end
