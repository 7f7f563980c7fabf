-- Runs busted inside the host: kperf-lua tests/run.lua [BUSTED OPTION...] [FILE OR FOLDER...]
local uv = require("luv")

local tests = assert(uv.fs_realpath(arg[0])):match("^(.*)/")

-- busted forgets the modules that a spec file loads, but the host's must exist only once.
local plain_require = require
local host_modules = {}
function _G.require(name)
  if not name:find("^kperf") then
    return plain_require(name)
  end
  package.loaded[name] = package.loaded[name] or host_modules[name]
  host_modules[name] = plain_require(name)
  return host_modules[name]
end

local names_specs = false
for _, word in ipairs(arg) do
  names_specs = names_specs or uv.fs_stat(word) ~= nil
end
if not names_specs then
  table.insert(arg, tests .. "/spec")
end
table.insert(arg, 1, "--output=support.report")

local report = require("support.report")
local support = require("support")

-- A spec that ends the host early must not look like a pass.
local exit = os.exit
local function leave()
  support.remove_scratch()
  exit(report.passed)
end
rawset(os, "exit", leave)
local ok, err = pcall(require("busted.runner"), { standalone = false })
if not ok and err ~= nil then
  io.stderr:write(tostring(err), "\n")
end
leave()
