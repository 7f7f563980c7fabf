-- Sums up the sizes given to malloc, by stack. An argument names another allocator's library.
--   kperf-lua allocations.lua -- python3 -c 'import json'
local bpf = require("kperf.bpf")

local sizes = bpf.stats({ "stack" }, { unit = "bytes" })
bpf.on(("uprobe:%s:malloc"):format(arg[1] or "libc"), function(e)
  sizes:add(bpf.ustack(), bpf.cast("long", e.arg1))
end)
sizes:collect():sort("-sum"):head(10):print()
