-- Charges cycles, or another event, to the string that a function takes as its first argument.
--   kperf-lua cycles_by_request.lua handle_request [EVENT] -- ./server
local bpf = require("kperf.bpf")

local func, event = assert(arg[1], "name a function of the program"), arg[2] or "cycles"
local request, began = bpf.per_thread(), bpf.per_thread()
local cost = bpf.stats({ "request" })
bpf.on("uprobe::" .. func, function(e)
  request:set(bpf.ustr(e.arg1, 32))
  began:set(bpf.counter(event))
end)
bpf.on("uretprobe::" .. func, function()
  local name, before = request:take(), began:take()
  if name and before then
    cost:add(name, bpf.counter(event) - before)
  end
end)
cost:collect():sort("-sum"):print()
