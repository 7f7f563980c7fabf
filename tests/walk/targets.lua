-- The processes that the walk watches: only those that it has launched, and itself.
local kperf = require("kperf")
local pool = require("walk.pool")
local support = require("support")

local M = {}

-- Each ends by itself, after 150 ms of CPU time at most.
function M.command()
  local command = pool.one_of(
    { support.workload("server") },
    { support.workload("phases"), "compute:10", "faults:10" },
    { "sleep", "0.3" }
  )
  command.env, command.cwd, command.stdout = pool.maybe({ A = "1", B = false }), pool.maybe("."), false
  return command
end

local function launch()
  local process = kperf.launch(M.command())
  pool.put("process", process)
  return process
end

-- That of a new process, since an old one's may have passed to another.
function M.running_pid()
  return launch():start().pid
end

function M.live()
  return pool.maybe(pool.get(pool.one_of("process", "target")), 0.6) or launch()
end

-- `options`, with those that every source takes.
function M.options(options, target)
  options.target = target or M.live()
  options.name = pool.maybe(pool.one_of("sample", "other"), 0.2)
  options.paused = pool.maybe(true, 0.15)
  options.keep = pool.maybe("20ms", 0.2)
  options.memory = pool.maybe("1MiB", 0.2)
  return options
end

return M
