-- Each line that is typed at a prompt of bash.
local bpf = require("kperf.bpf")

local lines = bpf.stream({ "typed" })
bpf.on("uretprobe:bash:readline", function(e)
  if e.ret ~= 0 then
    lines:emit(bpf.ustr(e.ret))
  end
end)
for rows in lines:batches() do
  for row in rows:rows() do
    print(row.pid, require("kperf").printable(row.typed))
  end
end
