--- Shows the time that threads spend off the CPU: by state, waker, process and stack.
require("kperf.tool").trace({
  kind = "offcpu",
  noun = "wait",
  about = "Traces each time that a thread waits, for something or for a CPU, and sums them up.",
  examples = [[
   kperf-lua offcpu -p 1234 -d 10s -o waits.svg
   kperf-lua offcpu --min-dur 1ms --kernel-stack -- make
   kperf-lua offcpu -a -I 1s --only state=uninterruptible]],
  options = {
    kernel_stack = { default = false, help = "Put the kernel's frames on top of each stack." },
  },
  sections = {
    { title = "States", by = "state", sums = { "blocked", "runqueue" } },
    { title = "Wakers", by = { "waker_pid", "waker_comm" }, where = { waker_comm = { match = "." } } },
    {
      title = "Preempted by",
      by = { "preemptor_pid", "preemptor_comm" },
      where = { preemptor_comm = { match = "." } },
    },
  },
  listed = {
    "cpu",
    "state",
    "blocked",
    "runqueue",
    "waker_tid",
    "waker_comm",
    "preemptor_comm",
    "unfinished",
  },
})
