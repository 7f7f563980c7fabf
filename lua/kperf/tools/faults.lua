--- Shows the time that page faults take: by kind, file, process and stack.
require("kperf.tool").trace({
  kind = "faults",
  noun = "fault",
  about = "Traces page faults, tells their kinds apart, and sums up their time.",
  examples = [[
   kperf-lua faults -- ./app --version
   kperf-lua faults -p 1234 -d 10s --by data_region -o faults.svg
   kperf-lua faults -a -I 1s --only major=true]],
  sections = {
    { title = "Kinds", by = { "type", "major" } },
    { title = "Files", by = "path", where = { path = { match = "" } } },
  },
  listed = { "type", "major", "addr", "size", "unfinished", "path" },
})
