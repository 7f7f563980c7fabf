-- The sizes of each program's block requests.
local kperf = require("kperf")

local requests = kperf.trace.block():collect()
for program in requests:top("comm", 5):rows() do
  print(kperf.printable(program.comm or "?"))
  requests:where({ comm = program.comm }):hist("size"):print()
end
