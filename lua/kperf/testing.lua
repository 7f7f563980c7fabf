--- Runs busted specs inside the host, where they can use all of `kperf`, and wait; and probes without root.
local check = require("kperf.check")
local errors = require("kperf.errors")
local simulation = require("kperf.internal.bpf.simulation")

local M = {}

--- busted forgets the modules that a spec file loads, but the host's must exist only once.
local function keep_host_modules()
  local plain_require, host_modules = require, {}
  rawset(_G, "require", function(name)
    if type(name) ~= "string" or not name:find("^kperf%f[.%z]") then
      return plain_require(name)
    end
    package.loaded[name] = package.loaded[name] or host_modules[name]
    host_modules[name] = plain_require(name)
    return host_modules[name]
  end)
end

--- Runs busted, once in a host's life.
---@param arguments string[] as for its command line
---@return boolean passed
function M.run(arguments)
  if not package.searchpath("busted.runner", package.path) then
    errors.raise(
      "not_found",
      "busted is not installed",
      "install lua-busted, or name its directory in KPERF_PATH"
    )
  end
  keep_host_modules()
  rawset(_G, "arg", arguments)
  -- A spec that ends the host early must not look like a pass.
  local finished, exit = false, os.exit
  rawset(os, "exit", function(status)
    exit(finished and status or 1)
  end)
  local ok, err = pcall(require("busted.runner"), { standalone = false })
  finished = true
  -- It ends a failing run by raising nil.
  if not ok and err ~= nil then
    error(err, 0)
  end
  return ok
end

--- Calls `test`, during which `kperf.bpf` needs no kernel: `fire(point, event, task)` runs the probes of that
--- point on a made-up event. See [Testing probes](probes.md#testing-probes).
---@param test fun(fire: kperf.testing.Fire): ...
---@return any ... what `test` returns
function M.probes(test)
  return simulation.run(check.func(test, "the argument of testing.probes"))
end

return M
