-- Counts the firings of a USDT probe by its first argument, a string.
--   kperf-lua usdt.lua python:import__find__load__start -- python3 -c 'import json'
local bpf = require("kperf.bpf")

local name = assert(arg[1], "name a probe, as PROVIDER:NAME; `kperf-lua list 'usdt:FILE:*'` shows them")
local firings = bpf.count({ "argument" })
-- With no file between the colons, the probe is in the target's program.
bpf.on("usdt::" .. name, function(e)
  firings:add(bpf.ustr(e.arg1))
end)
firings:collect():print()
