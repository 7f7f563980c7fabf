-- What the specs of sampling share.
local kperf = require("kperf")
local support = require("support")

local M = {}

M.GETPPID = "syscalls:sys_enter_getppid"

function M.need_tracepoints()
  support.skip_unless(support.is_root, "tracepoints need root")
end

-- A stack is dumped at each event, and a user's ring holds a few dozen.
function M.need_large_ring()
  support.skip_unless(support.is_root, "only root may lock a ring for a burst of whole stacks")
end

-- Launches a command, its output discarded, and opens a sampler on it.
function M.open(command, options)
  command.stdout = false
  options = options or {}
  if options.stack == true and options.period then
    M.need_large_ring()
  end
  options.target = kperf.launch(command)
  return kperf.sample(options), options.target
end

-- All the samples of a command.
function M.collect(command, options)
  return M.open(command, options):collect()
end

function M.kernel_walks()
  local source = M.open({ "true" }, { stack = true })
  source:collect()
  return source:stats().unwinder == "kernel"
end

-- The number of rows for each value of a column.
function M.counts(rows, column)
  local counts = {}
  for row in rows:group({ column }):rows() do
    counts[row[column] or "nil"] = row.count
  end
  return counts
end

-- The names in a row's stack, innermost first, each between spaces.
function M.names(row)
  local names = {}
  for i, frame in ipairs(row.stack:frames()) do
    names[i] = frame.func
  end
  return " " .. table.concat(names, " ") .. " "
end

-- The functions of a row's user stack, outermost first, with ";" between them.
function M.user_stack(row)
  local names = {}
  for _, frame in ipairs(row.stack:frames()) do
    if not frame.kernel and not frame.inlined then
      table.insert(names, 1, frame.module == "[vdso]" and "[vdso]" or frame.func or "?")
    end
  end
  return table.concat(names, ";")
end

return M
