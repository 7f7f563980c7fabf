--- A program's instructions as text, in the verifier's notation, under the lines that they come from.
local contents = require("kperf.internal.contents")
local ir = require("kperf.internal.bpf.compiler.ir")
local opcodes = require("kperf.internal.bpf.compiler.opcodes")

local M = {}

local SIGNS = {
  add = "+",
  sub = "-",
  mul = "*",
  div = "/",
  ["or"] = "|",
  ["and"] = "&",
  lsh = "<<",
  rsh = ">>",
  mod = "%",
  xor = "^",
  mov = "",
  arsh = "s>>",
  eq = "==",
  ne = "!=",
  gt = ">",
  ge = ">=",
  lt = "<",
  le = "<=",
}

---@param numbers table<any, integer>
---@param number integer
---@return any
local function name_of(numbers, number)
  for name, candidate in pairs(numbers) do
    if candidate == number then
      return name
    end
  end
end

---@param listing kperf.bpf.Machine[]
---@param nth integer
---@return string
local function disassemble(listing, nth)
  local m = listing[nth]
  local class, operation = name_of(opcodes.CLASSES, m.code % 8), m.code - m.code % 16
  local second = (m.code % 16 >= 8 and class ~= "st" or class == "stx") and "r" .. m.src or tostring(m.imm)
  local function memory(register)
    local size = name_of(opcodes.SIZES, m.code % 32 - m.code % 8)
    return ("(u%d *)(r%d %+d)"):format(8 * size, register, m.offset)
  end
  if m.map then
    return ("r%d = %s%s"):format(m.dst, m.map.direct and "&" or "", m.map.label)
  elseif m.code == opcodes.WIDE then
    return ("r%d = 0x%x%08x"):format(m.dst, listing[nth + 1].imm % 2 ^ 32, m.imm % 2 ^ 32)
  elseif m.helper or m.code == opcodes.EXIT then
    return m.helper and "call " .. m.helper or "exit"
  elseif m.code == opcodes.ATOMIC then
    return ("atomic_%s(%s, r%d)"):format(name_of(opcodes.ATOMICS, m.imm), memory(m.dst), m.src)
  elseif m.code == opcodes.SWAP then
    return ("r%d = be%d r%d"):format(m.dst, m.imm, m.dst)
  elseif m.code == opcodes.JUMP then
    return ("goto %d"):format(nth + m.offset)
  elseif class == "jmp" then
    local signed, test = name_of(opcodes.TESTS, operation):match("^(s?)(..)$")
    return ("if r%d %s%s %s goto %d"):format(m.dst, signed, SIGNS[test], second, nth + m.offset)
  elseif class == "alu" then
    return ("r%d %s= %s"):format(m.dst, SIGNS[name_of(opcodes.ARITHMETIC, operation)], second)
  end
  return class == "ldx" and ("r%d = *%s"):format(m.dst, memory(m.src))
    or ("*%s = %s"):format(memory(m.dst), second)
end

--- The lines of a chunk, if they can still be had.
---@param source string
---@return string[]
local function read_lines(source)
  local lines, content =
    {}, source:find("^@") and contents(source:sub(2)) or not source:find("^[@=]") and source or ""
  for line in (content .. "\n"):gmatch("(.-)\n") do
    lines[#lines + 1] = line:match("^%s*(.-)%s*$"):gsub("%c", " ")
  end
  return lines
end

---@param listing kperf.bpf.Machine[]
---@return string
function M.text(listing)
  local lines, sources, shown = {}, {}, nil
  for nth, machine in ipairs(listing) do
    local at = machine.at
    if ir.where(at) ~= shown then
      sources[at.source], shown = sources[at.source] or read_lines(at.source), ir.where(at)
      table.insert(lines, (("%s: %s"):format(shown, sources[at.source][at.line] or ""):gsub(" $", "")))
    end
    -- The second half of a wide constant is no instruction.
    if machine.code ~= 0 then
      table.insert(lines, ("%6d  %s"):format(nth - 1, disassemble(listing, nth)))
    end
  end
  return table.concat(lines, "\n") .. "\n"
end

return M
