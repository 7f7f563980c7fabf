--- Shows the time that block I/O takes: by device, file, process and stack.
require("kperf.tool").trace({
  kind = "block",
  noun = "request",
  about = "Traces requests to block devices, names the files and code behind them, and sums up their time.",
  examples = [[
   kperf-lua block -- dd if=/dev/zero of=test bs=1M count=100 conv=fsync
   kperf-lua block -a -I 1s --only device=nvme0n1
   kperf-lua block -G database -d 60s --min-dur 5ms -o slow.db]],
  sections = {
    { title = "Devices", by = { "device", "type" }, sums = { "size", "queued" } },
    { title = "Files", by = "path", sums = "size", where = { path = { match = "" } } },
    { title = "Errors", by = { "errno", "device" }, where = { errno = { match = "" } } },
  },
  listed = { "device", "type", "block", "size", "queued", "errno", "unfinished", "path" },
})
