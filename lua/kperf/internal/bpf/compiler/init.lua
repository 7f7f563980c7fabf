--- Compiles a Lua function to a BPF program: see internal/bpf/contract.lua. The passes are decode,
--- evaluate (which types values and inlines as it goes), simplify, allocate and emit.
local allocate = require("kperf.internal.bpf.compiler.allocate")
local baseline = require("kperf.internal.bpf.compiler.baseline")
local counters = require("kperf.internal.bpf.compiler.counter")
local decode = require("kperf.internal.bpf.compiler.decode")
local emit = require("kperf.internal.bpf.compiler.emit")
local errors = require("kperf.errors")
local evaluate = require("kperf.internal.bpf.compiler.evaluate")
local event = require("kperf.internal.bpf.compiler.event")
local fields = require("kperf.internal.bpf.compiler.fields")
local ir = require("kperf.internal.bpf.compiler.ir")
local native = require("kperf.native.program")
local opcodes = require("kperf.internal.bpf.compiler.opcodes")
local programs = require("kperf.internal.bpf.compiler.program")
local scope = require("kperf.internal.bpf.compiler.scope")
local simplify = require("kperf.internal.bpf.compiler.simplify")
local tracepoint = require("kperf.internal.bpf.compiler.tracepoint")
local values = require("kperf.internal.bpf.compiler.values")

local M = {}

-- The kernel's limit is for a program and the library's functions together. Below a tail call it is 224 bytes.
local STACK_SIZE, LIBRARY_STACK_SIZE, TAIL_CALL_STACK_SIZE = 512, 192, 288
local LONGEST_JUMP = 32767

--- Finds the memory for buffers that the stack has no room for. The kernel never runs a program twice at
--- once on one CPU, unless it is a uprobe's, which later kernels than the baseline can preempt.
---@param b kperf.bpf.Builder
---@param program kperf.bpf.LoadedProgram
---@param size fun(): integer
local function find_scratch(b, program, size)
  local scratch
  if b.context.point.kind:find("^u") and not native.is_baseline() then
    scratch = b:own_slot(program:own_map("task_storage", "scratch", size), true)
  else
    local key = { size = 8 }
    b:store(key, 0, 0)
    scratch = b:call("map_lookup_elem", program:own_map("percpu_array", "scratch", size), b:address(key, 0))
  end
  b:exit_when("eq", scratch, 0, "crowded")
  b:append({ op = "scratch", scratch })
end

---@param blocks kperf.bpf.Block[]
---@return integer
local function stack_size(blocks)
  local taken = 0
  for _, block in ipairs(blocks) do
    for _, instruction in ipairs(block) do
      if instruction.helper and not opcodes.HELPERS[instruction.helper] then
        taken =
          math.max(taken, instruction.helper == "send_stack" and TAIL_CALL_STACK_SIZE or LIBRARY_STACK_SIZE)
      end
    end
  end
  return STACK_SIZE - taken
end

--- Appends all that follows the test of the target.
---@alias kperf.bpf.Body fun(b: kperf.bpf.Builder)

--- Evaluates the probe, and again for as long as that finds a wider type for a key.
---@param program kperf.bpf.LoadedProgram
---@param context kperf.bpf.Context
---@param at kperf.bpf.Position
---@param body kperf.bpf.Body
---@return kperf.bpf.Builder
---@return kperf.bpf.Instruction gate the branch whose `no` leads to the body
local function draft(program, context, at, body)
  local types = {}
  local b, gate
  repeat
    local drafts = { used = {}, types = types, is_first = b == nil, changed = false }
    b = ir.builder(context, at, program:status_map(), drafts)
    if native.is_baseline() then
      baseline.lower(b, program)
    end
    if context.point.syscall then
      tracepoint.select_syscall(b)
    end
    scope.admit(b)
    local switch, block = b:load(program:switch_map(), 0), b.block
    b:exit_when("ne", switch, 0)
    gate = block[#block]
    body(b)
  until not drafts.changed
  return b, gate
end

---@param program kperf.bpf.LoadedProgram
---@param context kperf.bpf.Context
---@param at kperf.bpf.Position
---@param body kperf.bpf.Body
local function translate(program, context, at, body)
  local b, gate = draft(program, context, at, body)
  local blocks = simplify.blocks(b.entry)
  local homes = allocate.homes(blocks, stack_size(blocks), false)
  if homes.scratch_size > 0 then
    local start = assert(gate.no)
    b.at, b.block = at, {}
    gate.no = b.block
    find_scratch(b, program, function()
      return math.max(homes.scratch_size, 8)
    end)
    b:jump(start)
    blocks = simplify.blocks(b.entry)
    homes = allocate.homes(blocks, stack_size(blocks), true)
  end

  -- With 0, a tracepoint's program would hide the hit from every perf event on the machine.
  local listing = emit.listing(blocks, homes, context.point.kind == "tracepoint" and 1 or 0)
  if #listing > LONGEST_JUMP then
    ir.refuse_length(at)
  end
  fields.commit(b.drafts)
  program.objects, program.fault_sites = { unpack(b.drafts.used) }, b.fault_sites
  program:load(context.point, listing, emit.link(listing))
end

---@param context kperf.bpf.Context
---@param at kperf.bpf.Position
---@param body kperf.bpf.Body
---@return kperf.bpf.Program
local function build(context, at, body)
  local program, traces = programs.new(), jit.status()
  -- Tracing code with so many branches takes three times as long as interpreting it.
  jit.off()
  local ok, err = xpcall(translate, function(err)
    return errors.is(err) and err or debug.traceback(err)
  end, program, context, at, body)
  if traces then
    jit.on()
  end
  if not ok then
    program:close()
    error(err, 0)
  end
  return program
end

--- Compiles and loads `fn`, whose upvalues are read now.
---@param fn function
---@param context kperf.bpf.Context
---@return kperf.bpf.Program
function M.compile(fn, context)
  local prototype = decode.probe(fn)
  local argument = { kind = "event", fields = event.fields(context.point) }
  return build(context, { source = prototype.source, line = prototype.line }, function(b)
    for _, arm in ipairs(evaluate.inline(b, values.constant(fn), { argument })) do
      b.block = arm.block
      b:append({ op = "exit" })
    end
  end)
end

--- The program for the raw tracepoint sched_switch that keeps a counter's totals by thread.
---@param counter kperf.bpf.Counter
---@return kperf.bpf.Program
function M.counter_switch(counter)
  local context = { point = { kind = "rawtp", name = "rawtp:sched_switch" } }
  return build(context, { source = "=bpf.counter", line = 0 }, function(b)
    counters.switch(b, counter)
  end)
end

--- The fields of `e` at a point, with their types as C spells them.
---@param point kperf.bpf.Point
---@return { name: string, type: string }[]
function M.fields(point)
  return event.fields(point)()
end

return M
