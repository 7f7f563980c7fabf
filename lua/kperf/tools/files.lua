--- Shows the time that file calls take: by kind, file, process and stack.
require("kperf.tool").trace({
  kind = "files",
  noun = "call",
  about = "Traces the calls that open, close, read, write and sync files, and sums up their time.",
  examples = [[
   kperf-lua files -- tar -cf /tmp/src.tar src
   kperf-lua files -p 1234 -d 10s --min-dur 1ms -o slow.html
   kperf-lua files -a -I 1s --no-stack --only 'path=/var/*'
   kperf-lua files --list --only type=open --only errno=ENOENT -- ./app]],
  sections = {
    { title = "Calls", by = "type", sums = "size" },
    { title = "Files", by = "path", sums = "size", where = { path = { match = "" } } },
    { title = "Errors", by = { "errno", "syscall", "path" }, where = { errno = { match = "" } } },
  },
  listed = { "syscall", "fd", "ret", "errno", "unfinished", "path" },
})
