--- The form between Lua and BPF: blocks of instructions on any number of registers and buffers. Control
--- goes forward, but for the jumps that close loops.
local errors = require("kperf.errors")

--- A register (`{}`), a buffer (`size`), the address `offset` bytes into one (`buffer`), a map
--- (`map`), or the address of the one value of an array (`map` and `direct`).
---@class kperf.bpf.Storage
---@field size? integer
---@field buffer? kperf.bpf.Storage
---@field offset? integer
---@field map? fun(): integer gives its descriptor; called once the probe is known to compile
---@field direct? boolean
---@field label? string a map's, for `explain`

---@alias kperf.bpf.Operand kperf.bpf.Storage|number|ffi.cdata*

---@class kperf.bpf.Position
---@field source string the chunk's name
---@field line integer
---@field caller? kperf.bpf.Position where its function was inlined

--- Its operands are its items. `op` is one of BPF's arithmetic, or:
---
--- | op | operands | |
--- | --- | --- | --- |
--- | context | | the program's argument |
--- | scratch | address | of the memory for buffers that the stack has no room for |
--- | swap | value, bits | its low bytes in reverse |
--- | clamp | value, limit | the smaller as unsigned numbers, in a way that the verifier follows |
--- | load, store | base, [value] | `size` bytes at `offset` |
--- | atomic | base, value | adds at `offset`; with `to`, gives the old value and orders memory |
--- | extreme | base, value | stores at `offset` unless the old value is `test` to it |
--- | call | arguments | of `helper`: the kernel's, or a function of bpf/library.bpf.c |
--- | branch | left, right | to `yes` if `test` holds, else to `no` |
--- | jump, exit | | to `yes`; out |
---@class kperf.bpf.Instruction
---@field op string
---@field to? kperf.bpf.Storage
---@field at kperf.bpf.Position
---@field size? integer
---@field offset? integer
---@field helper? string
---@field test? string
---@field yes? kperf.bpf.Block
---@field no? kperf.bpf.Block
---@field is_back? boolean a jump to the top of a loop
---@field [integer] any

---@alias kperf.bpf.Block kperf.bpf.Instruction[]

--- Appends to `block`. It also carries what the whole of one compilation shares.
---@class kperf.bpf.Builder
---@field entry kperf.bpf.Block
---@field block kperf.bpf.Block
---@field at kperf.bpf.Position
---@field length integer
---@field merged_numbers integer
---@field argument kperf.bpf.Storage the register that holds the program's argument
---@field user_registers? kperf.bpf.Operand their address, if the program found it as it began
---@field context kperf.bpf.Context
---@field status kperf.bpf.Storage where faults are counted
---@field fault_sites kperf.bpf.Position[]
---@field drafts kperf.bpf.Drafts
local Builder = {}
Builder.__index = Builder

local M = {}

--- In the status map each has a count, then the number of its latest site.
M.FAULTS = { "failed_reads", "zero_divisions", "crowded", "cut_strings", "long_loops" }
local FAULT_SIZE = 16
--- A word that stays 0 comes last.
M.STATUS_SIZE = #M.FAULTS * FAULT_SIZE + 8

-- A jump reaches 32,767 instructions, and each of these becomes one or two.
local MAX_LENGTH = 20000

--- A map that exists already.
---@param fd integer
---@param label string
---@param direct? boolean for the address of its one value
---@return kperf.bpf.Storage
function M.map(fd, label, direct)
  return {
    label = label,
    direct = direct,
    map = function()
      return fd
    end,
  }
end

---@param at kperf.bpf.Position
---@return string place such as "hot.lua:3"
function M.where(at)
  return ("%s:%d"):format(at.source:match("^[@=](.*)") or "[string]", at.line)
end

--- Raises an error that names a line of the probe, in place of the one that called the compiler.
---@param at kperf.bpf.Position
---@param code kperf.ErrorCode
---@param cause string
---@param remedy? string
function M.raise(at, code, cause, remedy)
  while at.caller and at.source:find("^@builtin/") do
    at = at.caller --[[@as kperf.bpf.Position]]
  end
  local err = errors.new(code, cause, remedy)
  err.message = ("%s: %s%s"):format(M.where(at), cause, remedy and "\n  " .. remedy or "")
  while at.caller do
    at = at.caller --[[@as kperf.bpf.Position]]
    err.message = ("%s\n  called from %s"):format(err.message, M.where(at))
  end
  error(err)
end

---@param at kperf.bpf.Position
function M.refuse_length(at)
  M.raise(
    at,
    "usage",
    "this probe is too long for the kernel",
    "shorten its loops with constant bounds, which are unrolled, or split it"
  )
end

---@param cause string
---@param remedy string
function Builder:refuse(cause, remedy)
  M.raise(self.at, "usage", cause, remedy)
end

--- Calls `fn`, and puts the current line on an error that it raises.
---@param fn function
---@param ... any
---@return any ...
function Builder:attempt(fn, ...)
  local function finish(ok, ...)
    local err = ...
    if ok then
      return ...
    elseif errors.is(err) then
      M.raise(self.at, err.code, err.cause, err.remedy)
    end
    M.raise(self.at, "usage", tostring(err))
  end
  return finish(pcall(fn, ...))
end

---@param instruction table
---@return kperf.bpf.Storage to
function Builder:append(instruction)
  self.length = self.length + 1
  if self.length > MAX_LENGTH then
    M.refuse_length(self.at)
  end
  instruction.at = self.at
  table.insert(self.block, instruction)
  return instruction.to
end

local NEUTRAL = { add = 0, sub = 0, ["or"] = 0, xor = 0, lsh = 0, rsh = 0, arsh = 0, mul = 1, div = 1 }

---@param op string
---@param left kperf.bpf.Operand
---@param right kperf.bpf.Operand
---@return kperf.bpf.Operand
function Builder:op(op, left, right)
  if type(right) == "number" and NEUTRAL[op] == right then
    return left
  end
  return self:append({ op = op, to = {}, left, right })
end

---@param to kperf.bpf.Storage
---@param from kperf.bpf.Operand
---@return kperf.bpf.Storage to
function Builder:move(to, from)
  return self:append({ op = "mov", to = to, from })
end

--- The low `bits` of `operand` as a whole number.
---@param operand kperf.bpf.Operand
---@param bits integer
---@param signed? boolean
---@return kperf.bpf.Operand
function Builder:narrow(operand, bits, signed)
  if bits < 32 and not signed then
    return self:op("and", operand, 2 ^ bits - 1)
  end
  return self:op(signed and "arsh" or "rsh", self:op("lsh", operand, 64 - bits), 64 - bits)
end

--- `operand`, negated if `sign` is -1 and as it is if that is 0.
---@param operand kperf.bpf.Operand
---@param sign kperf.bpf.Operand
---@return kperf.bpf.Operand
function Builder:with_sign(operand, sign)
  return self:op("sub", self:op("xor", operand, sign), sign)
end

--- The smaller as unsigned numbers, in a way that the verifier follows.
---@param operand kperf.bpf.Operand
---@param limit integer
---@return kperf.bpf.Storage
function Builder:clamp(operand, limit)
  return self:append({ op = "clamp", to = {}, operand, limit })
end

--- The low `bits` of `operand`, with their bytes in reverse.
---@param operand kperf.bpf.Operand
---@param bits integer
---@return kperf.bpf.Storage
function Builder:swap(operand, bits)
  return self:append({ op = "swap", to = {}, operand, bits })
end

---@param operand kperf.bpf.Operand signed
---@return kperf.bpf.Operand
function Builder:at_least_zero(operand)
  return self:op("and", self:op("xor", self:op("arsh", operand, 63), -1), operand)
end

---@param base kperf.bpf.Operand
---@param offset integer
---@param size? integer default: 8
---@return kperf.bpf.Storage
function Builder:load(base, offset, size)
  return self:append({ op = "load", to = {}, offset = offset, size = size or 8, base })
end

---@param base kperf.bpf.Operand
---@param offset integer
---@param value kperf.bpf.Operand
---@param size? integer default: 8
function Builder:store(base, offset, value, size)
  self:append({ op = "store", offset = offset, size = size or 8, base, value })
end

---@param base kperf.bpf.Operand
---@param offset integer
---@param value kperf.bpf.Operand
---@param to? kperf.bpf.Storage
---@return kperf.bpf.Storage to
function Builder:atomic_add(base, offset, value, to)
  return self:append({ op = "atomic", to = to, offset = offset, base, value })
end

---@param helper string as in bpf-helpers(7), less "bpf_", or in bpf/library.bpf.c
---@param ... kperf.bpf.Operand
---@return kperf.bpf.Storage
function Builder:call(helper, ...)
  return self:append({ op = "call", to = {}, helper = helper, ... })
end

--- The address of the current thread's value in a task storage, or 0.
---@param map kperf.bpf.Storage
---@param creates boolean whether to make one if it has none
---@return kperf.bpf.Storage
function Builder:own_slot(map, creates)
  return self:call("task_storage_get", map, self:call("get_current_task_btf"), 0, creates and 1 or 0)
end

--- Reads `size` bytes of the kernel's memory, or gives 0.
---@param address kperf.bpf.Operand
---@param size integer
---@return kperf.bpf.Storage
function Builder:peek(address, size)
  local buffer = { size = 8 }
  self:call("probe_read_kernel", self:address(buffer, 0), size, address)
  return self:load(buffer, 0, size)
end

--- An address that the verifier knows for one, as a plain number, on which it allows all arithmetic.
---@param pointer kperf.bpf.Operand
---@return kperf.bpf.Storage
function Builder:as_number(pointer)
  local buffer = { size = 8 }
  self:store(buffer, 0, pointer)
  return self:peek(self:address(buffer, 0), 8)
end

--- An address to pass to a helper.
---@param base kperf.bpf.Operand a buffer or a register
---@param offset integer
---@return kperf.bpf.Operand
function Builder:address(base, offset)
  if type(base) == "table" and base.size then
    return { buffer = base, offset = offset }
  end
  return self:op("add", base, offset)
end

--- Ends the block. The one where the test holds becomes the current one.
---@param test string eq, ne, lt, le, gt or ge; the last four with "s" before them if signed
---@param left kperf.bpf.Operand
---@param right kperf.bpf.Operand
---@return kperf.bpf.Block yes
---@return kperf.bpf.Block no
function Builder:branch(test, left, right)
  local yes, no = {}, {}
  self:append({ op = "branch", test = test, yes = yes, no = no, left, right })
  self.block = yes
  return yes, no
end

---@param block kperf.bpf.Block
function Builder:jump(block)
  self:append({ op = "jump", yes = block })
end

--- Goes on in a new block, to which all of `blocks` lead.
---@param blocks kperf.bpf.Block[]
---@return kperf.bpf.Block
function Builder:join(blocks)
  local joined = {}
  for _, block in ipairs(blocks) do
    self.block = block
    self:jump(joined)
  end
  self.block = joined
  return joined
end

--- What `body` appends runs only if the test holds.
---@param test string
---@param left kperf.bpf.Operand
---@param right kperf.bpf.Operand
---@param body fun()
function Builder:when(test, left, right, body)
  local _, skipped = self:branch(test, left, right)
  body()
  self:join({ self.block, skipped })
end

--- Ends the firing if the test holds, after counting `fault` if there is one.
---@param test string
---@param left kperf.bpf.Operand
---@param right kperf.bpf.Operand
---@param fault? string
function Builder:exit_when(test, left, right, fault)
  local _, rest = self:branch(test, left, right)
  if fault then
    self:count_fault(fault)
  end
  self:append({ op = "exit" })
  self.block = rest
end

---@param fault string one of `FAULTS`
function Builder:count_fault(fault)
  table.insert(self.fault_sites, self.at)
  for i, name in ipairs(M.FAULTS) do
    if name == fault then
      local status = self:move({}, self.status)
      self:store(status, (i - 1) * FAULT_SIZE + 8, #self.fault_sites)
      self:atomic_add(status, (i - 1) * FAULT_SIZE, 1)
    end
  end
end

--- The same number, but one of which the verifier knows nothing.
---@param operand kperf.bpf.Operand
---@return kperf.bpf.Operand
function Builder:obscure(operand)
  return self:op("add", operand, self:load(self.status, M.STATUS_SIZE - 8))
end

-- Beyond this, a helper copies faster than a row of instructions.
local MAX_INLINE_COPY = 256

--- Copies between buffers or maps' values, in whole words.
---@param to kperf.bpf.Operand
---@param to_offset integer
---@param from kperf.bpf.Operand
---@param from_offset integer
---@param size integer
function Builder:copy(to, to_offset, from, from_offset, size)
  if size > MAX_INLINE_COPY then
    self:call("probe_read_kernel", self:address(to, to_offset), size, self:address(from, from_offset))
    return
  end
  for at = 0, size - 8, 8 do
    self:store(to, to_offset + at, self:load(from, from_offset + at))
  end
end

---@param base kperf.bpf.Operand
---@param offset integer
---@param size integer in whole words
function Builder:zero(base, offset, size)
  for at = 0, size - 8, 8 do
    self:store(base, offset + at, 0)
  end
end

---@param context kperf.bpf.Context
---@param at kperf.bpf.Position
---@param status kperf.bpf.Storage
---@param drafts kperf.bpf.Drafts
---@return kperf.bpf.Builder
function M.builder(context, at, status, drafts)
  local entry = {}
  local builder = setmetatable({
    entry = entry,
    block = entry,
    at = at,
    length = 0,
    merged_numbers = 0,
    context = context,
    status = status,
    fault_sites = {},
    drafts = drafts,
  }, Builder)
  builder.argument = builder:append({ op = "context", to = {} })
  return builder
end

return M
