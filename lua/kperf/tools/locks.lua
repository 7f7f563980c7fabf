--- Shows the most contended locks, who waits for them and who holds them.
require("kperf.tool").trace({
  kind = require("kperf.trace.locks").open,
  noun = "wait",
  about = "Traces each wait for a contended lock, and sums them up. A lock that is not contended costs nothing.",
  examples = [[
   kperf-lua locks -p 1234 -d 10s
   kperf-lua locks --min-dur 1ms -o locks.html -- ./server
   kperf-lua locks --kernel -a -d 5s]],
  shared = "min_dur stack symbols heap",
  options = { kernel = { default = false, help = "The kernel's locks, in place of the program's." } },
  sections = {
    { title = "Locks", by = { "lock", "addr", "type" }, tail = true },
    {
      title = "Allocation sites",
      by = { "alloc_func", "alloc_offset" },
      where = { alloc_func = { match = "" } },
    },
    { title = "Holders", by = { "holder_tid", "holder_comm" }, where = { holder_comm = { match = "" } } },
    { title = "Holders' stacks", by = "holder_stack", where = { holder_stack = { match = "" } } },
  },
  listed = { "type", "addr", "lock", "alloc_func", "holder_tid", "holder_comm" },
})
