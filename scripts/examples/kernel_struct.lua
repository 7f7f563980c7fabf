-- Lists the programs that are started, with fields of the kernel's own structs.
--   kperf-lua kernel_struct.lua -- make
local bpf = require("kperf.bpf")

local execs = bpf.stream({ "parent", "path", "arguments" })
bpf.on("rawtp:sched_process_exec", function(e)
  local task, program = e.arg1, e.arg3
  local parent = task and task.real_parent
  if parent and program then
    execs:emit(parent.comm, bpf.str(program.filename), program.argc)
  end
end)
execs:collect():select({ "time", "pid", "parent", "path", "arguments" }):print()
