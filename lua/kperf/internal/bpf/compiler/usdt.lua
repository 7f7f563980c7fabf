--- The arguments of a USDT probe, which its note gives as operands in the machine's assembly language.
local btf = require("kperf.internal.bpf.compiler.btf")
local ffi = require("ffi")
local memory = require("kperf.internal.bpf.compiler.memory")
local registers = require("kperf.internal.bpf.compiler.registers")

local M = {}

---@param b kperf.bpf.Builder
---@param operand string
local function refuse(b, operand)
  b:refuse(
    ('a probe cannot read this argument, which is at "%s"'):format(operand),
    "in the program, copy it to a local variable and pass that"
  )
end

---@param b kperf.bpf.Builder
---@param name string
---@return kperf.bpf.Operand
local function register(b, name)
  local offset = registers.offsets[name] or refuse(b, name)
  return b:op("rsh", b:load(b.argument, offset - offset % 8), offset % 8 * 8)
end

--- A decimal or hexadecimal constant, with all of its 64 bits.
---@param digits string
---@return ffi.cdata*?
local function literal(digits)
  local is_number = digits:find("^%-?%d+$") or digits:find("^%-?0x%x+$")
  return is_number and ffi.cast("int64_t", assert(loadstring("return " .. digits .. "ULL"))()) or nil
end

--- The address that AT&T's `8+symbol(%base,%index,4)` stands for.
---@param b kperf.bpf.Builder
---@param operand string
---@return kperf.bpf.Operand
local function x86_address(b, operand)
  local displacement, inside = operand:match("^([^(]*)%(?([^)]*)")
  local base, index, scale = inside:match("^%%?(%w*),?%%?(%w*),?(%d*)$")
  ---@type kperf.bpf.Operand
  local address = base ~= "" and base ~= "rip" and register(b, base or operand) or 0
  for term in displacement:gmatch("%-?[^+-]+") do
    local distance = not literal(term) and b.context.point.distance and b.context.point.distance(term)
    local value = literal(term) or distance and b:op("add", register(b, "ip"), distance) or refuse(b, operand)
    address = b:op("add", address, value --[[@as kperf.bpf.Operand]])
  end
  return index ~= "" and b:op("add", address, b:op("mul", register(b, index), tonumber(scale) or 1))
    or address
end

--- The address that `[base]`, `[base, 8]` or `[base, index, lsl 2]` stands for.
---@param b kperf.bpf.Builder
---@param operand string
---@return kperf.bpf.Operand
local function arm64_address(b, operand)
  local base, second, extension, shift = operand:match("^%[(%w+),? *#?([%w-]*),? *(%a*) *#?(%d*)%]$")
  local address = register(b, base or operand)
  if second == "" then
    return address
  end
  local offset = literal(second) or register(b, second)
  if extension:find("xtw$") then
    offset = b:narrow(offset, 32, extension == "sxtw")
  end
  return b:op("add", address, b:op("lsh", offset, tonumber(shift) or 0))
end

---@param b kperf.bpf.Builder
---@param operand string
---@param size integer
---@return kperf.bpf.Operand
local function read(b, operand, size)
  local is_arm64 = jit.arch == "arm64"
  local constant = literal(operand:match(is_arm64 and "^#?(.*)" or "^%$(.*)") or "")
  local name = operand:match(is_arm64 and "^%w+$" or "^%%(%w+)$")
  if constant or name then
    return constant or name:find("^[xw]zr$") and 0 or register(b, name)
  end
  return memory.fetch(b, "user", (is_arm64 and arm64_address or x86_address)(b, operand), 0, size)
end

---@param point kperf.bpf.Point
---@return kperf.bpf.EventField[]
function M.fields(point)
  local fields = {}
  -- Spaces part the arguments, but for those after a comma or a shift.
  local arguments = point.arguments:gsub("%b[]", function(inside)
    return (inside:gsub(" ", "\1"))
  end)
  for argument in arguments:gmatch("%S+") do
    local sign, size, float, operand = argument:gsub("\1", " "):match("^(%-?)([1248])(f?)@(.*)")
    local ctype = btf.named((sign == "-" and "int%d_t" or "uint%d_t"):format(8 * (size or 8)))
    fields[#fields + 1] = {
      name = "arg" .. #fields + 1,
      type = float == "f" and "float" or ctype.name,
      read = function(b)
        if float == "f" then
          b:refuse("this argument is a floating-point number", "a probe has only whole numbers: pass one")
        end
        local value = memory.scalar(b, ctype, read(b, operand or argument, ctype.size), {})
        -- The note does not tell a pointer from a size.
        return ctype.name == "uint64_t" and { kind = "uint64", operand = value.operand, is_id = true }
          or value
      end,
    }
  end
  return fields
end

return M
