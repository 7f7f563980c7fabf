-- What the specs of waits, block I/O and spans share.
local kperf = require("kperf")
local support = require("support")

local M = {}

function M.need_root()
  support.skip_unless(support.is_root, "not run as root")
end

-- Launches a command, held, and opens `kperf.trace[kind]` on it: the source, the process, and a
-- function that gives what it has printed.
function M.start(kind, options, command)
  M.need_root()
  command.stdout = support.write(support.scratch() .. "/stdout", "")
  command.stdin = command.stdin or false
  local process = kperf.launch(command)
  options.target = process
  return kperf.trace[kind](options), process, function()
    return support.read(command.stdout)
  end
end

-- Traces a command that must succeed: the rows, the totals, the pid, and what it printed.
function M.trace(kind, options, command)
  local source, process, printed = M.start(kind, options, command)
  local rows = source:collect()
  assert(process:wait() == 0, "the workload failed")
  return rows, source:stats(), process.pid, printed()
end

-- The rows that have `func` on their stacks.
function M.under(rows, func)
  return rows:where(function(row)
    return row.stack
      and (";" .. table.concat(row.stack:funcs(), ";") .. ";"):find(";" .. func .. ";", 1, true)
  end)
end

-- A column as a list.
function M.values(rows, name)
  local values = {}
  for i = 1, #rows do
    values[i] = rows[i][name]
  end
  return values
end

return M
