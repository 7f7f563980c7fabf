--- Where control enters and leaves a function, from its instructions.
local errors = require("kperf.errors")

--- A return instruction, or a tail call: a jump to a function that then returns in this one's stead.
---@class kperf.bpf.Exit
---@field vaddr integer
---@field is_return boolean
---@field is_conditional? boolean of a tail call
---@field callee? kperf.native.Function of a tail call, unless a pointer decides

local M = {}

---@param func kperf.native.Function
---@param vaddr integer
---@return boolean
local function holds(func, vaddr)
  return vaddr >= func.vaddr and vaddr < func.vaddr + func.size
end

---@param file kperf.bpf.File
---@param func kperf.native.Function
---@param why string
local function refuse(file, func, why)
  local name = func.name or ("the function at 0x%x"):format(func.vaddr)
  local cause = ("cannot tell where %s of %s returns: %s"):format(name, file.path, why)
  errors.raise("unsupported", cause, "probe a function that calls it")
end

--- Its instructions. A probe in the middle of one would change what the program does, so anything
--- doubtful is refused.
---@param file kperf.bpf.File
---@param func kperf.native.Function
---@return kperf.native.Instruction[]
function M.instructions(file, func)
  if func.size == 0 then
    refuse(file, func, "its size is unknown")
  end
  local instructions, starts = file.code:decode(func.vaddr, func.size), {}
  for _, instruction in ipairs(instructions) do
    starts[instruction.vaddr] = true
    if instruction.flow == "unknown" then
      refuse(file, func, ("the instruction at 0x%x is unknown"):format(instruction.vaddr))
    end
    -- Old locking code jumps over the prefix.
    starts[instruction.vaddr + 1] = instruction.text:find("^lock ") and true
  end
  for _, instruction in ipairs(instructions) do
    local destination = instruction.destination
    if destination and holds(func, destination) and not starts[destination] then
      refuse(file, func, "it has data among its instructions")
    end
  end
  return instructions
end

--- Whether a jump through a register or memory, with nothing on the stack, is a `switch`.
---@param file kperf.bpf.File
---@param func kperf.native.Function
---@param instructions kperf.native.Instruction[]
---@param index integer
---@return boolean
local function is_switch(file, func, instructions, index)
  local operand = instructions[index].text:match("^%a-%s?jmp (.*)$")
    or instructions[index].text:match(" (.*)$")
  local cases = tonumber(operand:match("%[%w+%*8 %+ (0x%x+)%]"))
  if cases then
    local a, b, c, d = (file.code:bytes(file.code:offset(cases) or 0) or "\0\0\0\0"):byte(1, 4)
    local first = a + 2 ^ 8 * b + 2 ^ 16 * c + 2 ^ 24 * d
    return first > func.vaddr and (file.code:function_at(first) or func).vaddr ~= first
  end
  -- Code that can be moved adds a distance from a table to the table's address.
  for i = index - 1, math.max(index - 8, 1), -1 do
    local verb, written = instructions[i].text:match("^(%a+) (%w+),")
    if written == operand then
      return verb == "add" or verb == "lea" and instructions[i].text:find("%[%a%w+ %+ %a%w+%]") ~= nil
    end
  end
  return false
end

--- Compilers move unlikely code out of a function, and it may return from there.
---@param file kperf.bpf.File
---@param jump kperf.native.Instruction
---@param other kperf.native.Function what it leads into
---@return boolean
local function is_part(file, jump, other)
  if other.symbol then
    return other.symbol:find("%.cold") ~= nil or other.vaddr ~= jump.destination
  end
  return other.vaddr ~= jump.destination or file.code:has_frame(jump.vaddr) == true
end

--- The ways out of a function, but for exceptions and calls that never return.
---@param file kperf.bpf.File
---@param func kperf.native.Function
---@return kperf.bpf.Exit[]
function M.find(file, func)
  local exits, parts, known = {}, { func }, { [func.vaddr] = true }
  for _, part in ipairs(parts) do
    local instructions = M.instructions(file, part)
    for i, instruction in ipairs(instructions) do
      local flow, vaddr, destination = instruction.flow, instruction.vaddr, instruction.destination
      local jumps = flow == "jump" or flow == "branch"
      if flow == "return" then
        table.insert(exits, { vaddr = vaddr, is_return = true })
      elseif jumps and not destination then
        if not (file.is_go or file.code:has_frame(vaddr) or is_switch(file, part, instructions, i)) then
          table.insert(exits, { vaddr = vaddr, is_return = false })
        end
      elseif jumps and destination and not holds(part, destination) and not holds(func, destination) then
        local other = file.code:function_at(destination)
        local is_stub = not other or other.is_plt or file.code:is_stub(destination)
        if
          is_stub or not is_part(file, instruction, other --[[@as kperf.native.Function]])
        then
          local callee = other and other.vaddr == destination and other or nil
          table.insert(
            exits,
            { vaddr = vaddr, is_return = false, is_conditional = flow == "branch", callee = callee }
          )
        elseif other and not known[other.vaddr] then
          known[other.vaddr] = true
          table.insert(parts, other)
        end
      end
    end
  end
  return exits
end

local MOST_CALLEES = 32

--- The function in the same file that a tail call leads to.
---@param file kperf.bpf.File
---@param callee kperf.native.Function?
---@return kperf.native.Function?
local function own_callee(file, callee)
  if callee and file.code:is_stub(callee.vaddr) then
    local vaddr = callee.symbol and file.code:variable((callee.symbol:gsub("@plt$", "")))
    callee = vaddr and file.code:function_at(vaddr) or nil
  end
  return callee and not callee.is_indirect and not callee.is_plt and callee or nil
end

--- As `find`, but a tail call within the file is replaced by the exits of its callee.
---@param file kperf.bpf.File
---@param func kperf.native.Function
---@return kperf.bpf.Exit[]
---@return boolean has_followed
function M.follow(file, func)
  local exits, functions, known, found = {}, { func }, { [func.vaddr] = true }, {}
  for _, each in ipairs(functions) do
    for _, exit in ipairs(M.find(file, each)) do
      -- Calls are told by their place on the stack, which Go moves.
      local callee = not file.is_go and #functions < MOST_CALLEES and own_callee(file, exit.callee)
      if not callee and not found[exit.vaddr] then
        found[exit.vaddr] = true
        table.insert(exits, exit)
      elseif callee and not known[callee.vaddr] then
        known[callee.vaddr] = true
        table.insert(functions, callee)
      end
    end
  end
  return exits, #functions > 1
end

-- Linux may take some of x86's vector instructions for jumps when they are probed.
local VECTOR_PREFIXES = jit.arch == "x64" and { [0x62] = true, [0xc4] = true, [0xc5] = true } or {}

---@param code string an instruction's first bytes
---@return boolean
function M.is_vector(code)
  return VECTOR_PREFIXES[code:byte()] or false
end

--- The instructions that direct calls of these functions return to, where they are sure and safe to probe.
---@param file kperf.bpf.File
---@param entries integer[] the functions' addresses
---@param most integer
---@return integer[] vaddrs
function M.return_addresses(file, entries, most)
  local found = {}
  for _, vaddr in ipairs(file.code:calls_to(entries)) do
    local caller = #found < most and file.code:function_at(vaddr)
    local is_decoded, instructions = pcall(M.instructions, file, caller or { vaddr = vaddr, size = 0 })
    for i, instruction in ipairs(is_decoded and instructions or {}) do
      local after = instruction.vaddr == vaddr and instruction.flow == "call" and instructions[i + 1]
      if after and not M.is_vector(assert(file.code:bytes(assert(file.code:offset(after.vaddr))))) then
        table.insert(found, after.vaddr)
      end
    end
  end
  return found
end

local GO_PROLOGUE = 8

--- The instruction that runs once a call, with the arguments in place. A Go function starts anew
--- after its stack has grown, so that is the one after its test for room.
---@param file kperf.bpf.File
---@param func kperf.native.Function
---@return integer vaddr
function M.entry(file, func)
  local instructions = file.is_go and func.size > 0 and file.code:decode(func.vaddr, func.size) or {}
  local growing
  for i, instruction in ipairs(instructions) do
    local callee = instruction.flow == "call" and file.code:function_at(instruction.destination or 0)
    if callee and (callee.name or ""):find("^runtime%.morestack") then
      local first = i
      while first > 1 and instructions[first - 1].flow == "next" do
        first = first - 1
      end
      growing = { from = instructions[first].vaddr, to = instruction.vaddr }
    end
  end
  local entry = func.vaddr
  for i = 1, growing and math.min(GO_PROLOGUE, #instructions - 1) or 0 do
    local destination = instructions[i].flow == "branch" and instructions[i].destination
    if growing and destination and destination >= growing.from and destination <= growing.to then
      entry = instructions[i + 1].vaddr
    end
  end
  return entry
end

return M
