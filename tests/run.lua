-- Runs busted inside the host: kperf-lua tests/run.lua [BUSTED OPTION...] [FILE OR DIRECTORY...]
local uv = require("luv")

local tests = assert(uv.fs_realpath(arg[0])):match("^(.*)/")

-- No spec may see or change the user's symbol cache. Those of the cache itself give it a directory.
uv.os_setenv("KPERF_CACHE_MB", "0")

local report = require("support.report")
local support = require("support")

report.options = { arg[0] }
for _, word in ipairs(arg) do
  if not uv.fs_stat(word) then
    table.insert(report.options, word)
  end
end
if #report.options > #arg then
  table.insert(arg, tests .. "/spec")
end
table.insert(arg, 1, "--output=support.report")

local exit = os.exit
rawset(os, "exit", function()
  support.remove_scratch()
  exit(report.passed)
end)
local ok, err = pcall(require("kperf.testing").run, arg)
if not ok then
  io.stderr:write(tostring(err), "\n")
end
os.exit()
