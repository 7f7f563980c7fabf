--- Waits: each stretch that a thread spends off its CPU.
local check = require("kperf.check")
local errors = require("kperf.errors")
local tracer = require("kperf.internal.trace.tracer")

---@class kperf.OffcpuOptions: kperf.TraceOptions
---@field kernel_stack? boolean puts the kernel's frames on top of each stack

local M = {}

local STATES = { [0] = "runnable", "sleeping", "uninterruptible", "stopped", "idle" }

---@param options table
---@return kperf.Tracer
local function describe(options)
  if options.kernel_stack and options.stack == false then
    errors.raise("usage", "kernel_stack = true has no effect with stack = false", "leave one of them out")
  end
  options.stack = options.kernel_stack or options.stack
  return {
    object = "offcpu",
    noun = "waits",
    columns = {
      { name = "state", type = "name", names = STATES },
      { name = "blocked", type = "unsigned", unit = "ns" },
      { name = "runqueue", type = "unsigned", unit = "ns" },
      { name = "waker_pid", type = "task" },
      { name = "waker_tid", type = "task" },
      { name = "waker_comm", type = "text" },
      { name = "cpu", type = "unsigned" },
      { name = "preemptor_pid", type = "task" },
      { name = "preemptor_tid", type = "task" },
      { name = "preemptor_comm", type = "text" },
    },
    settings = { kernel_stack = options.kernel_stack },
    why_missed = "the kernel left some context switches unreported, or there were too many threads",
  }
end

--- Rows have `state`, `blocked` and `runqueue` (the two parts of `dur`), `cpu`, and the `pid`, `tid` and
--- `comm` of the waker and of the preemptor, as in `waker_tid`.
---@type fun(options?: kperf.OffcpuOptions): kperf.Source
M.open = tracer.register(
  "offcpu",
  { options = { kernel_stack = check.boolean }, settings = { "kernel_stack" }, describe = describe }
)

return M
