-- Every tool, on a small and a large input, beside perf's like of it where that can keep to one command.
local bench = require("bench")
local kperf = require("kperf")
local recordings = require("bench.recordings")
local support = require("support")

local timed = {
  -- By the benchmark of that name.
  spe = "spe",
  c2c = "memory",
  profile = "formats",
  -- These only wait, or need a PMU.
  serve = true,
  test = true,
  topdown = true,
}

local function tool(name, ...)
  return { name = name, command = { support.binary, name, stdout = "/dev/null", ... } }
end

local function perf(name, ...)
  return { name = "perf " .. name, command = { "perf", name, stdout = "/dev/null", ... } }
end

timed.top, timed.annotate, timed.diff = true, true, true
recordings.cases("Tools", function(path, is_large)
  support.need("perf")
  local hottest = kperf.open(path):table():where({ module = { except = { match = "^%[" } } })
  hottest = hottest:where({ func = { match = "^[%w_]+$" } }):top("func", 1)[1].func
  for _, pair in ipairs({
    { tool("top", "-i", path), perf("report", "-i", path, "--stdio", "--no-children", "-g", "none") },
    { tool("diff", path, path), perf("diff", path, path) },
  }) do
    local ours, peer = bench.race({ pair[1], pair[2], warmups = 0, repeats = is_large and 1 or 3 })
    bench.ratio("wall", peer, ours, { at_least = 2 })
  end
  -- perf 6.12's own annotate crashes on most of these, and on its own recordings of them.
  local annotated = bench.race({ tool("annotate", hottest, "-i", path), warmups = 0, repeats = 3 })
  bench.figure("annotate", annotated.wall, { unit = "ns" })
end)

-- Many short programs that read files, write them through to the disk, and wait for each other.
local function shell_job(turns)
  local line =
    "for _ in $(seq $0); do tar -C /usr/include/linux -c . | xz -0 -T2 --block-size=256k >out; sync out; done"
  return { "sh", "-c", line, turns, cwd = support.scratch() }
end

local LIVE = {
  { "stat", peer = { "stat", "-o", "/dev/null" } },
  { "syscalls", peer = { "trace", "-s", "-o", "/dev/null" } },
  { "files", peer = { "trace", "-e", "read,write,openat,fsync", "--call-graph=dwarf", "-o", "/dev/null" } },
  { "faults", peer = { "trace", "--no-syscalls", "-F", "all", "--call-graph=dwarf", "-o", "/dev/null" } },
  {
    "offcpu",
    peer = { "record", "-e", "sched:sched_switch", "-B", "-N", "--call-graph=dwarf", "-o", "/dev/null" },
  },
  { "block" },
  { "sched" },
  { "locks" },
  { "tcp" },
  { "execs" },
  { "heap" },
  { "slow", "libc:read" },
  { "when", "faults < 0", unsaved = true },
}

for _, live in ipairs(LIVE) do
  timed[live[1]] = true
  for _, turns in ipairs({ 0, 5 }) do
    bench.case(("%s on %s"):format(live[1], turns == 0 and "`true`" or "tar and xz"), function()
      support.need("perf", "tar", "xz")
      support.skip_unless(support.is_root, "tracing needs root")
      local job, path = turns == 0 and { "true" } or shell_job(turns), support.scratch() .. "/run.db"
      local function on_job(contender, ...)
        return {
          name = contender.name,
          command = support.prefixed(support.prefixed(contender.command, { ... }), job),
        }
      end
      local ours, alone, peer = bench.race({
        on_job(tool(unpack(live)), "--"),
        { name = "the job alone", command = job },
        live.peer and on_job(perf(unpack(live.peer)), "--"),
        warmups = 0,
        repeats = turns == 0 and 3 or 1,
      })
      bench.ratio("wall", ours, peer or alone)
      bench.ratio("cpu", ours, peer or alone)
      if turns > 0 and not live.unsaved then
        support.output(on_job(tool(unpack(live)), "-o", path, "--").command)
        bench.figure(
          "replaying it",
          bench.race({ tool(live[1], "-i", path), warmups = 0, repeats = 3 }).wall,
          { unit = "ns" }
        )
      end
    end)
  end
end

timed.branches = true
bench.case("branches, on a recording of LBR", function()
  support.need("perf")
  local path = support.data("perfdata/quipper-raw_callgraph_branch-3.4.data")
  local ours, peer = bench.race({ tool("branches", "-i", path), perf("report", "-i", path, "--stdio", "-b") })
  bench.ratio("wall", peer, ours, { at_least = 2 })
end)

bench.case("Profiles for compilers, from the branches of a program that was single-stepped", function()
  local branches = require("support.branches")
  local path, directory = branches.recording(branches.step(support.workload("branchy"))), support.scratch()
  for _, extension in ipairs({ ".fdata", ".prof" }) do
    local saved = bench.race({ tool("branches", "-i", path, "-o", directory .. "/saved" .. extension) })
    bench.figure(extension, saved.wall, { unit = "ns" })
  end
end)

timed.list, timed.doctor, timed.show = true, true, true
bench.case("Tools without a target", function()
  support.need("perf")
  local list, peer, doctor, show =
    bench.race({ tool("list"), perf("list"), tool("doctor"), tool("show", "profile"), repeats = 3 })
  bench.ratio("wall", peer, list)
  bench.figure("doctor", doctor.wall, { unit = "ns" })
  bench.figure("show", show.wall, { unit = "ns" })
  for _, file in ipairs(support.list(support.root .. "/lua/kperf/tools")) do
    assert(timed[file:match("^[^.]*")], "no benchmark has the tool in " .. file)
  end
end)
