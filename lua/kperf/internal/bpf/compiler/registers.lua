--- Where `struct pt_regs` has each register, and what the calling conventions keep in them.

---@class kperf.bpf.Registers
---@field offsets table<string, integer> by every name that a USDT note may use
---@field size integer of those that users see
---@field dwarf table<integer|string, string|integer> the names of DWARF's numbers, and the reverse
---@field arguments string[]
---@field go string[] Go's arguments and results
---@field results string[]
---@field syscall string[] a system call's arguments
---@field syscall_number integer its offset
---@field mode { offset: integer, mask: integer, native: integer } tells a 64-bit task's registers
---@field link? string has the return address at a function's entry; without one it is on the stack

---@param list string
---@return string[]
local function words(list)
  local names = {}
  for name in list:gmatch("%S+") do
    names[#names + 1] = name
  end
  return names
end

---@param names string[] from number 0 on
---@return table<integer|string, string|integer>
local function numbered(names)
  local both = {}
  for i, name in ipairs(names) do
    both[i - 1], both[name] = name, i - 1
  end
  return both
end

---@return kperf.bpf.Registers
local function x86_64()
  local offsets = {}
  for i, name in ipairs(words("r15 r14 r13 r12 bp bx r11 r10 r9 r8 ax cx dx si di - ip - - sp")) do
    local parts = name:find("^r") and "%1 %1d %1w %1b" or "%1 r%1 e%1 %1l"
    for _, alias in ipairs(words((name:gsub(".+", parts):gsub("xl$", "l")))) do
      offsets[alias] = 8 * (i - 1)
    end
  end
  for letter in ("abcd"):gmatch(".") do
    offsets[letter .. "h"] = offsets[letter .. "x"] + 1
  end
  return {
    offsets = offsets,
    dwarf = numbered(words("ax dx cx bx si di bp sp r8 r9 r10 r11 r12 r13 r14 r15")),
    arguments = words("di si dx cx r8 r9"),
    go = words("ax bx cx di si r8 r9 r10 r11"),
    results = words("ax dx"),
    syscall = words("di si dx r10 r8 r9"),
    syscall_number = 120,
    size = 168,
    mode = { offset = 136, mask = 0xffff, native = 0x33 },
  }
end

---@return kperf.bpf.Registers
local function arm64()
  local offsets, names = { sp = 248, ip = 256 }, { [32] = "sp" }
  for i = 0, 30 do
    offsets["x" .. i], offsets["w" .. i], names[i + 1] = 8 * i, 8 * i, "x" .. i
  end
  return {
    offsets = offsets,
    dwarf = numbered(names),
    arguments = words("x0 x1 x2 x3 x4 x5 x6 x7"),
    go = words("x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15"),
    results = words("x0 x1"),
    syscall = words("x0 x1 x2 x3 x4 x5"),
    syscall_number = 280,
    size = 272,
    mode = { offset = 264, mask = 0x10, native = 0 },
    link = "x30",
  }
end

return jit.arch == "arm64" and arm64() or x86_64()
