-- What the specs of the tracers share.
local kperf = require("kperf")
local support = require("support")

local M = {}

M.FILE_CALLS = support.workload("file_calls")

function M.need_bpf()
  support.skip_unless(support.is_root, "BPF needs root")
end

-- Launches a command, its output discarded unless it says otherwise, and opens a tracer on it.
function M.open(kind, command, options)
  M.need_bpf()
  command.stdout = command.stdout or false
  options = options or {}
  options.target = kperf.launch(command)
  return kperf.trace[kind](options), options.target
end

-- All the rows of a command, of which none may be lost.
function M.collect(kind, command, options)
  local rows = M.open(kind, command, options):collect()
  assert(rows:stats().lost == 0, "rows were lost")
  return rows
end

-- The rows that have this function on their stacks.
function M.under(rows, func)
  return rows:where(function(row)
    return (" " .. table.concat(row.stack:funcs(), " ") .. " "):find(" " .. func .. "[ .]") ~= nil
  end)
end

-- A line for each row, of these columns; nil is "-".
function M.lines(rows, columns)
  local lines = {}
  for row in rows:rows() do
    local words = {}
    for i, column in ipairs(columns) do
      words[i] = row[column] == nil and "-" or tostring(row[column])
    end
    table.insert(lines, table.concat(words, " "))
  end
  return lines
end

-- Waits until a process has so many threads, and all sleep.
function M.wait_until_asleep(pid, thread_count)
  support.wait_until(function()
    local asleep = 0
    for _, tid in ipairs(support.list(("/proc/%d/task"):format(pid))) do
      asleep = asleep + (support.read(("/proc/%d/task/%s/stat"):format(pid, tid)):find("%) [SD] ") and 1 or 0)
    end
    return asleep == thread_count
  end, "threads to sleep")
end

return M
