-- The function that each new thread starts in.
local bpf = require("kperf.bpf")

local threads = bpf.stream({ "start" }, { types = { start = "code" } })
bpf.on("uprobe:libc:pthread_create", function(e)
  threads:emit(e.arg3)
end)
threads:collect():select("time", "pid", "comm", "func", "module"):print()
