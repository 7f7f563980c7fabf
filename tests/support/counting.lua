-- What the specs of counting share: programs that make known numbers of calls.
local kperf = require("kperf")
local support = require("support")
local uv = require("luv")

local M = {}

M.CALL = "syscalls:sys_enter_getppid"
M.program = support.workload("calls")

function M.need_root()
  support.skip_unless(support.is_root, "tracepoints and BPF need root")
end

-- Whether an inherited perf event is sure to report its count when its thread exits.
function M.kernel_reports_exits()
  local major, minor = uv.os_uname().release:match("(%d+)%.(%d+)")
  return major * 100 + minor >= 619
end

-- The CPUs that the specs may run on.
function M.cpus()
  local cpus = {}
  local list = support.read("/proc/self/status"):match("Cpus_allowed_list:%s*(%S+)")
  for first, last in list:gmatch("(%d+)%-?(%d*)") do
    for cpu = tonumber(first), tonumber(last) or tonumber(first) do
      table.insert(cpus, cpu)
    end
  end
  return cpus
end

-- What the program says that it did: a list of { tid, pid, name, calls }, and the sum.
function M.claims(output)
  local claims, total = {}, 0
  for tid, pid, name, calls in output:gmatch("(%d+) (%d+) (%S+) (%d+)\n") do
    table.insert(claims, { tid = tonumber(tid), pid = tonumber(pid), name = name, calls = tonumber(calls) })
    total = total + calls
  end
  return claims, total
end

-- Opens a source with the column `calls`, unless `options` has other events.
function M.open(target, options)
  options.target, options.events = target, options.events or { calls = M.CALL }
  return kperf.count(options)
end

-- Counts a whole run of the program: its rows, its claims, their sum and the source.
function M.run(arguments, options)
  local output = support.scratch() .. "/stdout"
  local command = support.prefixed({ M.program }, arguments)
  command.stdout = output
  local process = kperf.launch(command)
  local source = M.open(process, options)
  local rows = source:collect()
  assert(process:wait() == 0)
  local claims, total = M.claims(support.read(output))
  return rows, claims, total, source
end

-- Starts the program, and waits until it is under way.
function M.spawn(arguments)
  local child = support.spawn(support.prefixed({ M.program }, arguments))
  child:expect("ready")
  return child
end

-- A running program whose `step(n)` makes n calls, and returns once it has.
function M.stepper(cpus)
  local pipe = support.scratch() .. "/pipe"
  support.output({ "mkfifo", pipe })
  local fd = assert(uv.fs_open(pipe, "r+", 0))
  local child, steps = M.spawn({ "steps", stdin = pipe, cpus = cpus }), 0
  return {
    pid = child.pid,
    step = function(calls)
      uv.fs_write(fd, calls .. "\n")
      steps = steps + 1
      support.wait_until(function()
        return #M.claims(child:stdout()) == steps
      end, "a step")
    end,
    close = function()
      uv.fs_close(fd)
      child:close()
    end,
  }
end

-- The sums of `calls` by a column, without the zeros.
function M.sums(rows, key)
  local sums = {}
  for row in rows:rows() do
    if row.calls ~= 0 then
      sums[row[key] or "none"] = (sums[row[key] or "none"] or 0) + row.calls
    end
  end
  return sums
end

-- The same of claims.
function M.claimed(claims, key)
  local sums = {}
  for _, claim in ipairs(claims) do
    sums[claim[key]] = (sums[claim[key]] or 0) + claim.calls
  end
  return sums
end

-- Keeps the tracepoint in use: the kernel takes long to let go of its last user.
function M.keep_tracepoint()
  return support.is_root and M.open(kperf.target({ self = true }), { paused = true, backend = "perf" })
end

return M
