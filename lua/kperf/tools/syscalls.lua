--- Shows the time that system calls take: by name, process and stack.
require("kperf.tool").trace({
  kind = "syscalls",
  noun = "call",
  about = "Traces system calls, and sums up their time.",
  examples = [[
   kperf-lua syscalls -- make
   kperf-lua syscalls -p 1234 -d 10s -e futex -e 'epoll*' -o waits.svg
   kperf-lua syscalls -a -I 1s --no-stack --by comm --by syscall
   kperf-lua syscalls -p 1234 --list --min-dur 10ms]],
  options = {
    names = { short = "e", list = true, metavar = "NAME", help = "Only these calls; * matches several." },
  },
  sections = {
    { title = "Calls", by = "syscall" },
    { title = "Errors", by = { "errno", "syscall" }, where = { errno = { match = "" } } },
  },
  listed = { "syscall", "arg1", "arg2", "arg3", "ret", "errno", "unfinished" },
})
