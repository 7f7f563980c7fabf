--- The first pass: a function's bytecode as plain tables. It reads what `string.dump` writes, since the
--- JIT patches the live instructions, and only the dump tells what an inner function captures.
local bit = require("bit")
local errors = require("kperf.errors")
local ffi = require("ffi")

---@class kperf.bpf.Bytecode
---@field op string
---@field a integer
---@field b integer
---@field c integer
---@field d integer `b` and `c` as one operand
---@field target integer where `d` leads, if it is a jump
---@field line integer

---@class kperf.bpf.Prototype
---@field source string the chunk's name
---@field line integer
---@field parameters integer
---@field code kperf.bpf.Bytecode[]
---@field numbers table<integer, number> from 0
---@field objects table<integer, any> strings, tables, cdata and prototypes, from 0
---@field captures { index: integer, is_local: boolean, is_fixed: boolean, name: string }[]
---@field variables { name: string, from: integer, to: integer }[]

local M = {}

local OPS = {}
for name in
  ([[ISLT ISGE ISLE ISGT ISEQV ISNEV ISEQS ISNES ISEQN ISNEN ISEQP ISNEP ISTC ISFC IST ISF ISTYPE ISNUM MOV
  NOT UNM LEN ADDVN SUBVN MULVN DIVVN MODVN ADDNV SUBNV MULNV DIVNV MODNV ADDVV SUBVV MULVV DIVVV MODVV POW
  CAT KSTR KCDATA KSHORT KNUM KPRI KNIL UGET USETV USETS USETN USETP UCLO FNEW TNEW TDUP GGET GSET TGETV
  TGETS TGETB TGETR TSETV TSETS TSETB TSETM TSETR CALLM CALL CALLMT CALLT ITERC ITERN VARG ISNEXT RETM RET
  RET0 RET1 FORI JFORI FORL IFORL JFORL ITERL IITERL JITERL LOOP ILOOP JLOOP JMP
  BNOT BAND BOR BXOR BSHL BSHR BSAR]]):gmatch("%S+")
do
  OPS[#OPS + 1] = name
end

-- Variants that differ only in how fast they run.
local PLAIN = { ITERN = "ITERC", ISNEXT = "JMP", IFORL = "FORL", IITERL = "ITERL", ILOOP = "LOOP" }

-- See lj_bcdump.h. A dump with bit operators, whose instructions follow JMP, has a flag for them.
local MAGIC, VERSION = "\27LJ", 2
local STRIPPED, FFI, TWO_SLOT_FRAMES, BIT_OPERATORS = 2, 4, 8, 16
local HIDDEN_VARIABLES = 7

---@class kperf.bpf.DumpReader
---@field dump string
---@field at integer
local Reader = {}
Reader.__index = Reader

---@param size integer
---@return string
function Reader:bytes(size)
  self.at = self.at + size
  return self.dump:sub(self.at - size, self.at - 1)
end

---@param size integer
---@return integer
function Reader:unsigned(size)
  local value = 0
  for i = size - 1, 0, -1 do
    value = value * 256 + self.dump:byte(self.at + i)
  end
  self.at = self.at + size
  return value
end

---@return integer
function Reader:leb128()
  local value, scale = 0, 1
  repeat
    local byte = self:unsigned(1)
    value, scale = value + byte % 128 * scale, scale * 128
  until byte < 128
  return value
end

---@return string
function Reader:name()
  return self:bytes(self.dump:find("\0", self.at, true) - self.at + 1):sub(1, -2)
end

--- A 64-bit constant, of which the low half has been read.
---@param ctype string
---@param low integer
---@return any
function Reader:wide(ctype, low)
  local halves = ffi.new("uint32_t[2]", low, self:leb128())
  local value = ffi.new(ctype .. "[1]")
  ffi.copy(value, halves, 8)
  return value[0]
end

---@return any
function Reader:table_item()
  local tag = self:leb128()
  if tag >= 5 then
    return self:bytes(tag - 5)
  elseif tag == 4 then
    return self:wide("double", self:leb128())
  elseif tag == 3 then
    return bit.tobit(self:leb128())
  end
  return ({ false, true })[tag]
end

---@param finished kperf.bpf.Prototype[] inner functions come before the one that has them
---@return any
function Reader:object(finished)
  local tag = self:leb128()
  if tag >= 5 then
    return self:bytes(tag - 5)
  elseif tag == 0 then
    return table.remove(finished)
  elseif tag == 1 then
    local items, listed, keyed = {}, self:leb128(), self:leb128()
    for i = 0, listed - 1 do
      items[i] = self:table_item()
    end
    for _ = 1, keyed do
      local key = self:table_item()
      items[key] = self:table_item()
    end
    return items
  elseif tag == 4 then
    return ffi.new("complex", self:wide("double", self:leb128()), self:wide("double", self:leb128()))
  end
  return self:wide(tag == 2 and "int64_t" or "uint64_t", self:leb128())
end

---@param prototype kperf.bpf.Prototype
---@param lines integer how many it spans
function Reader:debug_info(prototype, lines)
  for _, instruction in ipairs(prototype.code) do
    instruction.line = prototype.line + self:unsigned(lines < 256 and 1 or lines < 65536 and 2 or 4)
  end
  for _, capture in ipairs(prototype.captures) do
    capture.name = self:name()
  end
  local from = 0
  while self.dump:byte(self.at) ~= 0 do
    local name = self.dump:byte(self.at) < HIDDEN_VARIABLES and self:bytes(1) and "" or self:name()
    from = from + self:leb128()
    table.insert(prototype.variables, { name = name, from = from, to = from + self:leb128() })
  end
  self:bytes(1)
end

---@param pc integer
---@return kperf.bpf.Bytecode
function Reader:instruction(pc)
  local op, a, c, b = self:bytes(4):byte(1, 4)
  local name, d = OPS[op + 1] or ("number %d"):format(op), b * 256 + c
  return { op = PLAIN[name] or name, a = a, b = b, c = c, d = d, target = pc + d - 0x7fff, line = 0 }
end

---@param source? string nil if the dump has no names and lines
---@param finished kperf.bpf.Prototype[]
---@return kperf.bpf.Prototype
function Reader:prototype(source, finished)
  local _, parameters, _, captures = self:bytes(4):byte(1, 4)
  local objects, numbers, length = self:leb128(), self:leb128(), self:leb128()
  local has_debug_info = source and self:leb128() > 0
  ---@type kperf.bpf.Prototype
  local prototype = {
    source = source or "=?",
    line = has_debug_info and self:leb128() or 0,
    parameters = parameters,
    code = {},
    numbers = {},
    objects = {},
    captures = {},
    variables = {},
  }
  local lines = has_debug_info and self:leb128()
  for pc = 1, length do
    prototype.code[pc] = self:instruction(pc)
  end
  for i = 1, captures do
    local word = self:unsigned(2)
    prototype.captures[i] =
      { index = word % 0x4000, is_local = word >= 0x8000, is_fixed = word % 0x8000 >= 0x4000, name = "?" }
  end
  for i = objects - 1, 0, -1 do
    prototype.objects[i] = self:object(finished)
  end
  for i = 0, numbers - 1 do
    local tagged = self:leb128()
    local low = math.floor(tagged / 2)
    prototype.numbers[i] = tagged % 2 == 1 and self:wide("double", low) or bit.tobit(low)
  end
  if lines then
    self:debug_info(prototype, lines)
  end
  return prototype
end

--- Raises unless it is bytecode of a form that this module knows.
---@param dump string
---@return kperf.bpf.Prototype
function M.dump(dump)
  local reader = setmetatable({ dump = dump, at = 1 }, Reader)
  local magic, version, flags = reader:bytes(#MAGIC), reader:unsigned(1), reader:leb128()
  local unusual = bit.band(bit.bxor(flags, TWO_SLOT_FRAMES), bit.bnot(STRIPPED + FFI + BIT_OPERATORS))
  if magic ~= MAGIC or version ~= VERSION or unusual ~= 0 then
    errors.raise(
      "unsupported",
      ("probes cannot be compiled from the bytecode of %s: it has version %d and flags 0x%x"):format(
        jit.version,
        version,
        flags
      ),
      "build kperf-lua with LuaJIT 2.1 in its default GC64 mode, which writes version 2"
    )
  end
  local source = bit.band(flags, STRIPPED) == 0 and reader:bytes(reader:leb128()) or nil
  local finished = {}
  while reader:leb128() > 0 do
    table.insert(finished, reader:prototype(source, finished))
  end
  return finished[1]
end

---@type table<function, kperf.bpf.Prototype>
local decoded = setmetatable({}, { __mode = "k" })

---@param fn function
---@return kperf.bpf.Prototype? prototype nil unless it is written in Lua
function M.prototype(fn)
  if not decoded[fn] and debug.getinfo(fn, "S").linedefined >= 0 then
    decoded[fn] = M.dump(string.dump(fn))
  end
  return decoded[fn]
end

--- As `prototype`, for a function that is given as a probe.
---@param fn function
---@return kperf.bpf.Prototype
function M.probe(fn)
  if not M.prototype(fn) then
    errors.raise("usage", "a probe must be a function that is written in Lua", "write function(e) ... end")
  end
  return decoded[fn]
end

--- The name of the local variable in `slot` at `pc`, if it is one.
---@param prototype kperf.bpf.Prototype
---@param pc integer
---@param slot integer
---@return string?
function M.variable(prototype, pc, slot)
  for _, variable in ipairs(prototype.variables) do
    if variable.from <= pc and pc < variable.to then
      if slot == 0 then
        return variable.name
      end
      slot = slot - 1
    end
  end
end

return M
