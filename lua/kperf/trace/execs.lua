--- A row for each program that is run: see [execs](system-tools.md#execs).
local bpf = require("kperf.bpf")
local probed = require("kperf.trace.probed")

local M = {}

local SIGNAL_GROUP_EXIT = 4
local MOST_THREADS = 200

--- The CPU time of a whole process. Its threads' is added to `signal` only as they are reaped.
---@param task any
---@return integer
local function cpu_time(task)
  local signal = task.signal
  local total, node, left = signal.sum_sched_runtime, signal.thread_head.next, MOST_THREADS
  local head = bpf.cast("uint64_t", signal.thread_head)
  local offset = bpf.cast("uint64_t", task.thread_node) - bpf.cast("uint64_t", task)
  while left > 0 and bpf.cast("uint64_t", node) ~= head do
    total = total + bpf.cast("struct task_struct *", bpf.cast("uint64_t", node) - offset).se.sum_exec_runtime
    node, left = node.next, left - 1
  end
  return total
end

--- As a shell gives it: 128 more than the number of a fatal signal.
---@param task any
---@return integer
local function status_of(task)
  local code = bit.band(task.signal.flags, SIGNAL_GROUP_EXIT) ~= 0 and task.signal.group_exit_code
    or task.exit_code
  local signal = bit.band(code, 0x7f)
  return signal ~= 0 and 128 + signal or bit.band(bit.rshift(code, 8), 0xff)
end

local COLUMNS = { "dur", "pid", "comm", "ppid", "parent", "cpu_time", "status", "unfinished", "args" }

---@param on kperf.trace.On
---@param _ table
---@param target kperf.Target
---@return kperf.trace.Probed
local function attach(on, _, target)
  local running = bpf.map({ "pid" })
  local out = bpf.stream({ "began", unpack(COLUMNS) }, { target = target })

  local function finish(used, status)
    local run = running:take(bpf.pid())
    if run then
      local dur = bpf.now() - run.began
      out:emit(
        run.began,
        dur,
        bpf.pid(),
        run.comm,
        run.ppid,
        run.parent,
        used - run.used,
        status,
        false,
        run.args
      )
    end
  end

  on("rawtp:sched_process_exec", function()
    local task = bpf.task()
    local used, parent = cpu_time(task), task.real_parent
    finish(used, nil)
    running:set(bpf.pid(), {
      began = bpf.now(),
      used = used,
      comm = bpf.comm(),
      ppid = bpf.pid(parent),
      parent = parent.comm,
      args = bpf.argv(),
    })
  end)
  -- A task that exits may have left the target already.
  on("rawtp:sched_process_exit", function()
    local task = bpf.task()
    if task.signal.live.counter == 0 and running:get(bpf.pid()) then
      finish(cpu_time(task), status_of(task))
    end
  end, { any_task = true })

  return {
    stream = out,
    maps = { running },
    unfinished = function()
      return running:read()
    end,
  }
end

local open =
  probed.register("execs", { columns = COLUMNS, units = { dur = "ns", cpu_time = "ns" }, attach = attach })

--- Opens a source with `time dur pid comm ppid parent cpu_time status unfinished args`.
---@param options? kperf.SourceOptions
---@return kperf.Source
function M.open(options)
  return open(options)
end

return M
