--- A row for each program that is run: see [execs](system-tools.md#execs).
local bpf = require("kperf.bpf")
local probed = require("kperf.trace.probed")

local M = {}

local SIGNAL_GROUP_EXIT = 4
local MOST_THREADS = 200
local LONGEST_TICK_NS = 10e6

--- The CPU time that the kernel has counted for a whole process. Its threads' is added to `signal` only as
--- they are reaped.
---@param task any
---@return integer
local function counted_time(task)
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

--- What tells the CPU time of a task later in the turn that it has now.
---@param task any
---@param now integer
---@return table
local function turn_of(task, now)
  return { tid = task.pid, switches = task.nvcsw + task.nivcsw, origin = now - task.se.sum_exec_runtime }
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
  local running, turns = bpf.map({ "pid" }), bpf.map({ "cpu" })
  local out = bpf.stream({ "began", unpack(COLUMNS) }, { target = target })

  on("rawtp:sched_switch", function(e)
    if bpf.is_target(e.arg3) then
      turns:set(bpf.cpu(), turn_of(e.arg3, bpf.now()))
    end
  end, { any_task = true })

  --- The kernel counts a running task's time only at a tick or a switch, and many commands end before either.
  local function cpu_time(task, now)
    local turn, current = turns:get(bpf.cpu()), turn_of(task, now)
    local uncounted = 0
    if turn and turn.tid == current.tid and turn.switches == current.switches then
      uncounted = math.max(math.min(current.origin - turn.origin, LONGEST_TICK_NS), 0)
    else
      turns:set(bpf.cpu(), current)
    end
    return counted_time(task) + uncounted
  end

  local function finish(now, used, status)
    local run = running:take(bpf.pid())
    if run then
      out:emit(
        run.began,
        now - run.began,
        bpf.pid(),
        run.comm,
        run.ppid,
        run.parent,
        math.max(used - run.used, 0),
        status,
        false,
        run.args
      )
    end
  end

  on("rawtp:sched_process_exec", function()
    local task, now = bpf.task(), bpf.now()
    local used, parent = cpu_time(task, now), task.real_parent
    finish(now, used, nil)
    running:set(bpf.pid(), {
      began = now,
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
      local now = bpf.now()
      finish(now, cpu_time(task, now), status_of(task))
    end
  end, { any_task = true })

  return {
    stream = out,
    maps = { running, turns },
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
