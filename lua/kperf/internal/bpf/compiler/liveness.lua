--- Which of a function's slots still matter at each instruction. Paths that differ only in the others
--- are merged.

local M = {}

---@param first integer
---@param last integer
---@return integer[]
local function span(first, last)
  local slots = {}
  for slot = first, last do
    slots[#slots + 1] = slot
  end
  return slots
end

---@alias kperf.bpf.Effect fun(i: kperf.bpf.Bytecode, prototype: kperf.bpf.Prototype): integer[], integer[]

--- By instruction, the slots that it reads and those that it writes. Where a call's frame begins, its
--- arguments follow after one unused slot.
---@type table<string, kperf.bpf.Effect>
local EFFECTS = {}

---@param ops string
---@param effect kperf.bpf.Effect
local function define(ops, effect)
  for op in ops:gmatch("%S+") do
    EFFECTS[op] = effect
  end
end

define("ISLT ISGE ISLE ISGT ISEQV ISNEV", function(i)
  return { i.a, i.d }, {}
end)
define("ISEQS ISNES ISEQN ISNEN ISEQP ISNEP RET1", function(i)
  return { i.a }, {}
end)
define("IST ISF ISTC ISFC", function(i)
  return { i.d }, {}
end)
define("MOV NOT UNM LEN BNOT", function(i)
  return { i.d }, { i.a }
end)
define("ADDVN SUBVN MULVN DIVVN MODVN ADDNV SUBNV MULNV DIVNV MODNV TGETS TGETB", function(i)
  return { i.b }, { i.a }
end)
define("ADDVV SUBVV MULVV DIVVV MODVV POW TGETV BAND BOR BXOR BSHL BSHR BSAR", function(i)
  return { i.b, i.c }, { i.a }
end)
define("TSETV TSETS TSETB", function(i)
  return { i.a, i.b, i.op == "TSETV" and i.c or nil }, {}
end)
define("TSETM", function(i)
  return { i.a - 1 }, {}
end)
define("CAT", function(i)
  return span(i.b, i.c), { i.a }
end)
define("KSTR KCDATA KSHORT KNUM KPRI UGET TNEW TDUP GGET", function(i)
  return {}, { i.a }
end)
define("KNIL", function(i)
  return {}, span(i.a, i.d)
end)
define("FNEW", function(i, prototype)
  local reads = {}
  for _, capture in ipairs(prototype.objects[i.d].captures) do
    reads[#reads + 1] = capture.is_local and capture.index ~= i.a and capture.index or nil
  end
  return reads, { i.a }
end)
define("CALL CALLM CALLT CALLMT", function(i)
  local reads = span(i.a + 2, i.a + i.c + (i.op:find("M") and 1 or 0))
  reads[#reads + 1] = i.a
  return reads, span(i.a, i.a + i.b - 2)
end)
define("VARG", function(i)
  return {}, span(i.a, i.a + i.b - 2)
end)
define("ITERC", function(i)
  return span(i.a - 3, i.a - 1), span(i.a, i.a + i.b - 2)
end)
define("ITERL", function(i)
  return { i.a }, { i.a - 1 }
end)
define("FORI FORL", function(i)
  return span(i.a, i.a + 2), { i.a + 3 }
end)
define("RET RETM", function(i)
  return span(i.a, i.a + i.d - (i.op == "RET" and 2 or 1)), {}
end)

---@param code kperf.bpf.Bytecode[]
---@param pc integer
---@return integer[]
local function successors(code, pc)
  local op = code[pc].op
  if op:find("^RET") or op:find("^CALLM?T") then
    return {}
  elseif op == "JMP" or op == "UCLO" then
    return { code[pc].target }
  elseif op:find("^FOR") or op == "ITERL" then
    return { pc + 1, code[pc].target }
  end
  return op:find("^IS") and { pc + 2, code[pc + 1].target } or { pc + 1 }
end

---@param prototype kperf.bpf.Prototype
---@param pc integer
---@return integer[] reads
---@return table<integer, boolean> writes
function M.effect(prototype, pc)
  local instruction, written = prototype.code[pc], {}
  if not EFFECTS[instruction.op] then
    return {}, written
  end
  local reads, writes = EFFECTS[instruction.op](instruction, prototype)
  for _, slot in ipairs(writes) do
    written[slot] = true
  end
  return reads, written
end

---@type table<kperf.bpf.Prototype, table<integer, boolean>[]>
local known = setmetatable({}, { __mode = "k" })

--- By instruction, the set of slots whose values may yet be read.
---@param prototype kperf.bpf.Prototype
---@return table<integer, boolean>[]
function M.of(prototype)
  if known[prototype] then
    return known[prototype]
  end
  local code, live, written, following = prototype.code, {}, {}, {}
  for pc = 1, #code do
    local reads
    reads, written[pc] = M.effect(prototype, pc)
    live[pc], following[pc] = {}, successors(code, pc)
    for _, slot in ipairs(reads) do
      live[pc][slot] = true
    end
  end
  repeat
    local grew = false
    for pc = #code, 1, -1 do
      local copies = code[pc].op == "ISTC" or code[pc].op == "ISFC"
      for nth, successor in ipairs(following[pc]) do
        for slot in pairs(live[successor] or {}) do
          if not (live[pc][slot] or written[pc][slot] or copies and nth == 2 and slot == code[pc].a) then
            live[pc][slot], grew = true, true
          end
        end
      end
    end
  until not grew
  known[prototype] = live
  return live
end

--- The instructions of a loop.
---@class kperf.bpf.Extent
---@field first integer
---@field last integer the last that jumps back to `first`
---@field written table<integer, boolean> the slots that it may assign to
---@field sets_fields boolean

---@class kperf.bpf.Extents
---@field open table<integer, kperf.bpf.Extent> those of `while`, `repeat` and `goto`, by `first`
---@field counted table<integer, kperf.bpf.Extent> those of `for`, by `first`

---@type table<kperf.bpf.Prototype, kperf.bpf.Extents>
local extents = setmetatable({}, { __mode = "k" })

---@param prototype kperf.bpf.Prototype
---@param last integer
---@return kperf.bpf.Extent
local function extent_up_to(prototype, last)
  local extent = { first = prototype.code[last].target, last = last, written = {}, sets_fields = false }
  for pc = extent.first, last do
    local instruction = prototype.code[pc]
    for slot in pairs((select(2, M.effect(prototype, pc)))) do
      extent.written[slot] = true
    end
    if instruction.op == "ISTC" or instruction.op == "ISFC" or instruction.op == "FORL" then
      extent.written[instruction.a] = true
    end
    extent.sets_fields = extent.sets_fields or instruction.op:find("^TSET") ~= nil
  end
  return extent
end

---@param prototype kperf.bpf.Prototype
---@return kperf.bpf.Extents
function M.loops(prototype)
  if not extents[prototype] then
    local found = { open = {}, counted = {} }
    local kinds = { JMP = found.open, UCLO = found.open, FORL = found.counted }
    for pc, instruction in ipairs(prototype.code) do
      if kinds[instruction.op] and instruction.target <= pc then
        kinds[instruction.op][instruction.target] = extent_up_to(prototype, pc)
      end
    end
    extents[prototype] = found
  end
  return extents[prototype]
end

return M
