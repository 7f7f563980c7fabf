--- A thread's own count of an event. The counters belong to CPUs, so at each context switch what was
--- counted since the last one goes to the total of the thread that leaves.
local ir = require("kperf.internal.bpf.compiler.ir")

local M = {}

local CURRENT_CPU = 0xffffffff

---@param b kperf.bpf.Builder
---@param counter kperf.bpf.Counter
---@return kperf.bpf.Operand count of this CPU
---@return kperf.bpf.Operand base the address of what it was at the last switch
local function read_cpu(b, counter)
  local reading, key = { size = 24 }, { size = 8 }
  local events = ir.map(counter.events, "events")
  local result = b:call("perf_event_read_value", events, CURRENT_CPU, b:address(reading, 0), reading.size)
  b:exit_when("ne", result, 0, "failed_reads")
  b:store(key, 0, 0)
  local base = b:call("map_lookup_elem", ir.map(counter.bases, "bases"), b:address(key, 0))
  b:exit_when("eq", base, 0)
  return b:load(reading, 0), base
end

--- Counts from an arbitrary start, so only differences mean something.
---@param b kperf.bpf.Builder
---@param counter kperf.bpf.Counter
---@return kperf.bpf.Operand
function M.read(b, counter)
  local total = b:own_slot(ir.map(counter.totals, "totals"), true)
  b:exit_when("eq", total, 0, "crowded")
  local result, done = {}, {}
  -- A uprobe can be preempted between these reads, which changes the total.
  for _ = 1, 3 do
    local before = b:load(total, 0)
    local count, base = read_cpu(b, counter)
    b:move(result, b:op("add", b:op("sub", count, b:load(base, 0)), before))
    local _, preempted = b:branch("eq", b:load(total, 0), before)
    table.insert(done, b.block)
    b.block = preempted
  end
  b:count_fault("failed_reads")
  b:append({ op = "exit" })
  b:join(done)
  return result
end

--- The body of the program for sched_switch.
---@param b kperf.bpf.Builder
---@param counter kperf.bpf.Counter
function M.switch(b, counter)
  local count, base = read_cpu(b, counter)
  local counted = b:op("sub", count, b:load(base, 0))
  b:store(base, 0, count)
  local total = b:own_slot(ir.map(counter.totals, "totals"), false)
  b:exit_when("eq", total, 0)
  b:store(total, 0, b:op("add", b:load(total, 0), counted))
  b:append({ op = "exit" })
end

return M
