--- Finds what holds the CPU's pipeline back, following the dominant branch of the top-down tree.
local errors = require("kperf.errors")
local kperf = require("kperf")
local topdown = require("kperf.directory.topdown")

local options = kperf.options({
  "Counts the top-down tree of this CPU, and follows its largest node down from the top.",
  [[
Examples:
   kperf-lua topdown -- ./benchmark
   kperf-lua topdown --level 1 --tree -p 1234 -d 10s]],
  level = { short = "l", type = "integer", help = "Count only this many levels, which needs fewer counters" },
  tree = { default = false, help = "Print every node, not only the dominant branch" },
  load = { list = true, metavar = "FILE", help = "Take the tree from Arm's or Intel's JSON" },
  output = { short = "o", metavar = "FILE", help = "Also save the counts and metrics" },
})
if options.level then
  require("kperf.check").integer(1)(options.level, "--level")
end

local recording = require("kperf.internal.target.default").get("topdown").recording
local directory = kperf.directory({ cpu = recording and recording:info().cpu_name, load = options.load })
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
    "give the vendor's JSON with --load; for Intel, both the events and the metrics"
  )
end

local counts = kperf.count({ metrics = names }):collect()
local row = counts[1] or {}
io.write(topdown.report(roots, row, options.tree))
if row.coverage and row.coverage < 0.995 then
  print(
    ("Events shared the counters, so some were counted for only %.0f%% of the time."):format(
      100 * row.coverage
    )
  )
end
if options.output then
  counts:save(options.output)
end
