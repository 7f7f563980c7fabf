--- The last pass: BPF instructions. r0 to r2 hold what has no register of its own, for one step.
local allocate = require("kperf.internal.bpf.compiler.allocate")
local ffi = require("ffi")
local opcodes = require("kperf.internal.bpf.compiler.opcodes")

---@class kperf.bpf.Machine
---@field code integer
---@field dst integer
---@field src integer
---@field offset integer
---@field imm integer
---@field at kperf.bpf.Position
---@field target? kperf.bpf.Block where it jumps
---@field map? kperf.bpf.Storage whose descriptor is to go into `imm`
---@field helper? string

---@class kperf.bpf.Emitter
---@field listing kperf.bpf.Machine[]
---@field result integer
---@field homes kperf.bpf.Homes
---@field at kperf.bpf.Position
---@field following? kperf.bpf.Block the next in order, which needs no jump
local Emitter = {}
Emitter.__index = Emitter

local M = {}

local ARITHMETIC, CLASSES, TESTS = opcodes.ARITHMETIC, opcodes.CLASSES, opcodes.TESTS
local MAP, MAP_VALUE, SUBPROGRAM = 1, 2, 1

local OPPOSITES = { eq = "ne", lt = "ge", le = "gt", slt = "sge", sle = "sgt" }
for _, test in ipairs({ "eq", "lt", "le", "slt", "sle" }) do
  OPPOSITES[OPPOSITES[test]] = test
end
local MIRRORS = { l = "g", g = "l" }
local COMMUTES = { add = true, mul = true, ["and"] = true, ["or"] = true, xor = true }

---@param code integer
---@param dst? integer
---@param src? integer
---@param offset? integer
---@param imm? integer
---@return kperf.bpf.Machine
function Emitter:put(code, dst, src, offset, imm)
  local machine =
    { code = code, dst = dst or 0, src = src or 0, offset = offset or 0, imm = imm or 0, at = self.at }
  table.insert(self.listing, machine)
  return machine
end

---@param operand any
---@return integer? imm if it is a constant that an instruction has room for
local function immediate(operand)
  local number = type(operand) == "cdata" and tonumber(ffi.cast("int64_t", operand)) or operand
  return type(number) == "number" and number >= -2 ^ 31 and number < 2 ^ 31 and number or nil
end

---@param operand kperf.bpf.Operand
---@return integer?
function Emitter:register_of(operand)
  local home = self.homes.of[operand]
  return home and home.register
end

---@param register integer
---@param from integer
function Emitter:copy(register, from)
  if register ~= from then
    self:put(CLASSES.alu + ARITHMETIC.mov + opcodes.FROM_REGISTER, register, from)
  end
end

---@param register integer
---@param operand any
function Emitter:set(register, operand)
  if immediate(operand) then
    self:put(CLASSES.alu + ARITHMETIC.mov, register, 0, 0, immediate(operand))
  elseif type(operand) ~= "table" then
    local halves = ffi.new("int32_t[2]")
    ffi.copy(halves, ffi.new("int64_t[1]", operand), 8)
    self:put(opcodes.WIDE, register, 0, 0, halves[0])
    self:put(0, 0, 0, 0, halves[1])
  elseif operand.map then
    self:put(opcodes.WIDE, register, operand.direct and MAP_VALUE or MAP).map = operand
    self:put(0)
  elseif operand.buffer then
    local home = self.homes.of[operand.buffer]
    self:copy(register, home.base)
    self:put(CLASSES.alu + ARITHMETIC.add, register, 0, 0, home.offset + operand.offset)
  elseif self:register_of(operand) then
    self:copy(register, self.homes.of[operand].register)
  else
    local home = self.homes.of[operand]
    self:put(CLASSES.ldx + opcodes.MEMORY + opcodes.SIZES[8], register, home.base, home.offset)
  end
end

--- The register that has `operand`: its own, or else `spare`.
---@param operand kperf.bpf.Operand
---@param spare integer
---@return integer
function Emitter:get(operand, spare)
  local register = self:register_of(operand)
  if not register then
    self:set(spare, operand)
  end
  return register or spare
end

--- An instruction whose second operand is a constant or a register.
---@param code integer
---@param register integer
---@param operand kperf.bpf.Operand
---@param offset? integer
---@return kperf.bpf.Machine
function Emitter:with(code, register, operand, offset)
  if immediate(operand) then
    return self:put(code, register, 0, offset, immediate(operand))
  end
  return self:put(code + opcodes.FROM_REGISTER, register, self:get(operand, 2), offset)
end

--- Gives an instruction's result, which is in `register`, to its place, unless nothing reads that.
---@param place kperf.bpf.Storage
---@param register integer
function Emitter:deliver(place, register)
  local home = self.homes.of[place]
  if home.first < home.last and home.register then
    self:copy(home.register, register)
  elseif home.first < home.last then
    self:put(CLASSES.stx + opcodes.MEMORY + opcodes.SIZES[8], home.base, register, home.offset)
  end
end

---@param instruction kperf.bpf.Instruction
---@return integer register
---@return integer offset
function Emitter:memory(instruction)
  local base = instruction[1]
  if base.size then
    return self.homes.of[base].base, self.homes.of[base].offset + instruction.offset
  end
  return self:get(base, 1), instruction.offset
end

---@type table<string, fun(e: kperf.bpf.Emitter, i: kperf.bpf.Instruction)>
local OPS = {}

for op, code in pairs(ARITHMETIC) do
  OPS[op] = function(e, i)
    local left, right, register = i[1], i[2], e:register_of(i.to) or 0
    if COMMUTES[op] and (register == e:register_of(right) or immediate(left)) then
      left, right = right, left
    end
    register = register == e:register_of(right) and 0 or register
    e:set(register, left)
    e:with(CLASSES.alu + code, register, right)
    e:deliver(i.to, register)
  end
end

function OPS.mov(e, i)
  e:deliver(i.to, e:get(i[1], e:register_of(i.to) or 0))
end

function OPS.context(e, i)
  e:deliver(i.to, 1)
end

function OPS.swap(e, i)
  e:set(0, i[1])
  e:put(opcodes.SWAP, 0, 0, 0, i[2])
  e:deliver(i.to, 0)
end

function OPS.clamp(e, i)
  local register = e:register_of(i.to) or 0
  e:set(register, i[1])
  e:with(CLASSES.jmp + TESTS.le, register, i[2], 1)
  e:set(register, i[2])
  e:deliver(i.to, register)
end

function OPS.load(e, i)
  local register = e:register_of(i.to) or 0
  e:put(CLASSES.ldx + opcodes.MEMORY + opcodes.SIZES[i.size], register, e:memory(i))
  e:deliver(i.to, register)
end

function OPS.store(e, i)
  local base, offset = e:memory(i)
  local code, imm = opcodes.MEMORY + opcodes.SIZES[i.size], immediate(i[2])
  e:put(code + (imm and CLASSES.st or CLASSES.stx), base, not imm and e:get(i[2], 2) or 0, offset, imm)
end

function OPS.atomic(e, i)
  local base, offset = e:memory(i)
  e:set(2, i[2])
  e:put(opcodes.ATOMIC, base, 2, offset, opcodes.ATOMICS[i.to and "fetch_add" or "add"])
  if i.to then
    e:deliver(i.to, 2)
  end
end

-- An exchange fails only where another CPU has just set a new record for the same key.
local EXCHANGES = 4

function OPS.extreme(e, i)
  local base, offset = e:memory(i)
  local value = e:get(i[2], 2)
  e:put(CLASSES.ldx + opcodes.MEMORY + opcodes.SIZES[8], 0, base, offset)
  -- After one that succeeds, the next finds the value there, and the one after that is skipped.
  for left = EXCHANGES, 1, -1 do
    e:put(CLASSES.jmp + TESTS[i.test] + opcodes.FROM_REGISTER, 0, value, 2 * left - 1)
    e:put(opcodes.ATOMIC, base, value, offset, opcodes.ATOMICS.compare_exchange)
  end
end

function OPS.call(e, i)
  -- First those that are in r3 to r5, each when no other still needs the register that it goes to.
  local sources = {}
  for register, argument in ipairs(i) do
    local source = e:register_of(argument)
    sources[register] = source and source <= 5 and source ~= register and source or nil
  end
  while next(sources) do
    local wanted, free = {}, nil
    for _, source in pairs(sources) do
      wanted[source] = true
    end
    for register = 1, 5 do
      free = free or sources[register] and not wanted[register] and register or nil
    end
    if free then
      e:copy(free, sources[free])
      sources[free] = nil
    else
      local register = next(sources) --[[@as integer]]
      e:copy(0, sources[register])
      sources[register] = 0
    end
  end
  for register, argument in ipairs(i) do
    if (e:register_of(argument) or math.huge) > 5 then
      e:set(register, argument)
    end
  end
  local number = opcodes.HELPERS[i.helper]
  e:put(opcodes.CALL, 0, number and 0 or SUBPROGRAM, 0, number).helper = i.helper
  e:deliver(i.to, 0)
end

function OPS.jump(e, i)
  if i.yes ~= e.following then
    e:put(opcodes.JUMP).target = i.yes
  end
end

function OPS.branch(e, i)
  local test, left, right, yes, no = assert(i.test), i[1], i[2], i.yes, i.no
  if type(left) ~= "table" then
    test, left, right = test:gsub("[lg]", MIRRORS), right, left
  end
  if yes == e.following then
    test, yes, no = OPPOSITES[test], no, yes
  end
  e:with(CLASSES.jmp + TESTS[test], e:get(left, 1), right).target = yes
  if no ~= e.following then
    e:put(opcodes.JUMP).target = no
  end
end

function OPS.exit(e)
  e:set(0, e.result)
  e:put(opcodes.EXIT)
end

--- Its one operand is where the buffers are that the stack has no room for.
function OPS.scratch(e, i)
  e:set(allocate.SCRATCH, i[1])
end

---@param blocks kperf.bpf.Block[]
---@param homes kperf.bpf.Homes
---@param result integer what the program returns
---@return kperf.bpf.Machine[]
function M.listing(blocks, homes, result)
  local emitter, starts = setmetatable({ listing = {}, homes = homes, result = result }, Emitter), {}
  for nth, block in ipairs(blocks) do
    starts[block], emitter.following = #emitter.listing + 1, blocks[nth + 1]
    for _, instruction in ipairs(block) do
      emitter.at = instruction.at
      OPS[instruction.op](emitter, instruction)
    end
  end
  for nth, machine in ipairs(emitter.listing) do
    machine.offset = machine.target and starts[machine.target] - nth - 1 or machine.offset
  end
  return emitter.listing
end

local Encoded = ffi.typeof("struct { uint8_t code, registers; int16_t offset; int32_t imm; }[?]")

--- The program's bytes, with its maps' descriptors and, after it, the library's functions that it calls.
---@param listing kperf.bpf.Machine[]
---@return string
function M.link(listing)
  local encoded, appended, starts, length = Encoded(#listing), {}, {}, #listing
  for nth, machine in ipairs(listing) do
    local imm, name = machine.map and machine.map.map() or machine.imm, machine.helper
    if name and machine.src == SUBPROGRAM then
      if not starts[name] then
        table.insert(appended, require("kperf.native.ring").library(name))
        starts[name], length = length, length + #appended[#appended] / 8
      end
      imm = starts[name] - nth
    end
    encoded[nth - 1] = { machine.code, machine.dst + 16 * machine.src, machine.offset, imm }
  end
  return ffi.string(encoded, 8 * #listing) .. table.concat(appended)
end

return M
