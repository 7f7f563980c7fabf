--- Shows the time that threads spend off the CPU: by state, waker, process and stack.
local kperf = require("kperf")

---@param options table
---@return kperf.Source
local function open(options)
  if options.goroutines then
    options.program, options.go_program = options.go_program, nil
    return kperf.trace.goroutines(options)
  end
  local source = kperf.trace.offcpu(options)
  if source:peek():has("goroutine") and not source:stats().recording then
    kperf.tool.note("these are the waits of threads; --goroutines gives those of parked goroutines")
  end
  return source
end

kperf.tool.trace({
  kind = open,
  shared = "min_dur stack ring symbols goroutines go_program",
  source_options = function(tool)
    tool:refuse(tool.options.goroutines and "kernel_stack" or "", "with --goroutines")
  end,
  noun = "wait",
  about = "Traces each time that a thread waits, for something or for a CPU, and sums them up.",
  examples = [[
   kperf-lua offcpu -p 1234 -d 10s -o waits.svg
   kperf-lua offcpu --min-dur 1ms --kernel-stack -- make
   kperf-lua offcpu --goroutines -p 1234 -d 10s
   kperf-lua offcpu -a -I 1s --only state=uninterruptible]],
  options = {
    kernel_stack = { default = false, help = "Put the kernel's frames on top of each stack." },
  },
  sections = {
    { title = "States", by = "state", sums = { "blocked", "runqueue" } },
    { title = "Reasons", by = "reason", where = { reason = { match = "." } } },
    { title = "Waking goroutines", by = "waker_goroutine", where = { waker_goroutine = { min = 1 } } },
    { title = "Wakers", by = { "waker_pid", "waker_comm" }, where = { waker_comm = { match = "." } } },
    {
      title = "Preempted by",
      by = { "preemptor_pid", "preemptor_comm" },
      where = { preemptor_comm = { match = "." } },
    },
  },
  listed = {
    "cpu",
    "goroutine",
    "state",
    "reason",
    "blocked",
    "runqueue",
    "waker_goroutine",
    "waker_tid",
    "waker_comm",
    "preemptor_comm",
    "unfinished",
  },
})
