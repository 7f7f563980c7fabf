-- `profile -i` on recordings of real programs, alone and saving each format, beside perf.
local bench = require("bench")
local formats = require("kperf.internal.formats")
local recordings = require("bench.recordings")
local support = require("support")
local uv = require("luv")

-- These need branch records: see tools_bench.lua.
local OF_BRANCHES = { [".fdata"] = true, [".prof"] = true }
local WITHIN_3_RANKINGS = { [".svg"] = true, [".html"] = true, [".pb.gz"] = true, [".pftrace"] = true }

local function profile(name, ...)
  return { name = name, command = { support.binary, "profile", "-i", ... } }
end

local function report(name, path, ...)
  local command = { "perf", "report", "-i", path, "--stdio", "--no-children", "--no-inline", ... }
  command.stdout = "/dev/null"
  return { name = name, command = command }
end

local function saving(path, output)
  local contender = profile(output:match("%.[%a.]+$"), path, "-o", output)
  function contender.figures()
    return { size = uv.fs_stat(output).size }
  end
  function contender.before()
    os.remove(output)
  end
  return contender
end

recordings.cases("Formats", function(path, is_large, program)
  support.need("perf")
  local directory, repeats = support.scratch(), is_large and 3 or 7
  local function target(bounds)
    return is_large and bounds or { unit = bounds.unit }
  end

  local flat, perf = bench.race({
    profile("flat", path),
    report("perf report", path, "-g", "none", "-s", "dso,sym"),
    repeats = repeats,
  })
  bench.ratio("wall", perf, flat, target({ at_least = 5 }))
  bench.ratio("memory", flat, perf)

  for _, extension in ipairs(formats.extensions("writer")) do
    if not OF_BRANCHES[extension] then
      local output = directory .. "/saved" .. extension
      local saved = bench.race({ saving(path, output), warmups = 0, repeats = is_large and 2 or 3 })
      bench.ratio("wall", saved, flat, WITHIN_3_RANKINGS[extension] and { at_most = 3 } or nil)
      if extension == ".folded" then
        -- With these, perf builds one tree and not one for each function.
        local leanest = report("perf, folded", path, "-g", "folded,0,caller,count", "-s", "comm")
        leanest.command.stdout = output
        bench.ratio(
          "wall",
          bench.race({ leanest, warmups = 0, repeats = 1 }),
          saved,
          target({ at_least = 15 })
        )
      elseif extension == ".db" then
        bench.figure(
          "saving it",
          saved.wall,
          target({ unit = "ns", at_most = 2e9 * program.samples / 650e3 })
        )
        local loaded = bench.race({ profile("flat, from the .db", output), warmups = 0, repeats = 3 })
        bench.ratio("wall", perf, loaded, target({ at_least = 3 }))
      elseif is_large and (extension == ".csv" or extension == ".json") then
        bench.figure("written", 1e3 * saved.size / saved.wall, { unit = "MB/s", at_least = 400 })
      end
      os.remove(output)
    end
  end
end)

bench.case("Formats at ten times the size: g++", function()
  local program, directory = recordings.PROGRAMS[1], support.scratch()
  local whole, tenth = recordings.path(program), recordings.path(program, program.samples / 10)
  for _, extension in ipairs(formats.extensions("writer")) do
    if not OF_BRANCHES[extension] then
      local output = directory .. "/saved" .. extension
      local large, small =
        bench.race({ saving(whole, output), saving(tenth, output), warmups = 0, repeats = 1 })
      bench.ratio("wall", large, small, { at_most = 10 })
      bench.ratio("memory", large, small, { at_most = 10 })
    end
  end
end)
