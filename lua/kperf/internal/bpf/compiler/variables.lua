--- A program's own parameters and variables, read from where its DWARF says that they are at the probe.
local btf = require("kperf.internal.bpf.compiler.btf")
local files = require("kperf.internal.bpf.points.files")
local memory = require("kperf.internal.bpf.compiler.memory")
local records = require("kperf.internal.bpf.compiler.records")
local registers = require("kperf.internal.bpf.compiler.registers")

local M = {}

local SCALARS = { integer = true, boolean = true, pointer = true }
local LARGEST_IN_REGISTERS, FLOAT_REGISTERS = 16, 8
local LATER = "probe a line of its body, as in uprobe:FILE:source.c:LINE"

--- The types of the probed file, if it has any.
---@param point kperf.bpf.Point
---@return kperf.bpf.Types?
function M.types(point)
  return point.file and files.types(point.file)
end

-- arm64's `nop` and `bti c`.
local IS_PADDING = { ["\31\32\3\213"] = true, ["\95\36\3\213"] = true }

--- For gcc on arm64, a function's DWARF begins after the padding of -fpatchable-function-entry.
---@param point kperf.bpf.Point
---@param types kperf.bpf.Types
---@return kperf.native.Variables?
local function variables_at(point, types)
  local code, vaddr = point.file.code, assert(point.vaddr)
  local all = types.native.variables(vaddr)
  while not all and registers.link and IS_PADDING[code:bytes(code:offset(vaddr) or 0) or ""] do
    vaddr = vaddr + 4
    all = types.native.variables(vaddr)
  end
  return all
end

--- Those in scope. At an inlined call they are its own, since its caller's may have the same names.
---@param point kperf.bpf.Point
---@return kperf.native.Variable[]
---@return kperf.native.Variables?
local function in_scope(point)
  local types, visible = point.vaddr and M.types(point), {}
  local all = types and variables_at(point, types)
  for _, variable in ipairs(all or {}) do
    local is_own = point.inlined and variable.func == point.inlined and variable.inlined_depth > 0
      or not point.inlined and (point.offset or point.kind == "usdt" or variable.inlined_depth == 0)
    visible[#visible + 1] = is_own and variable or nil
  end
  return visible, all
end

---@param b kperf.bpf.Builder
---@param home kperf.native.Home
---@return kperf.bpf.Operand? located the value, or for a home in memory its address
local function locate(b, home)
  local name = home.kind == "static" and "ip" or registers.dwarf[home.register]
  local offset = home.offset - (home.kind == "static" and b.context.point.vaddr or 0)
  if home.kind == "constant" then
    return b:move({}, offset)
  end
  return name and b:op("add", b:load(b.argument, registers.offsets[name]), offset)
end

--- The value that lies `offset` bytes into a variable; nil if no home has all of it.
---@param b kperf.bpf.Builder
---@param homes kperf.native.Home[]
---@param ctype kperf.bpf.CType
---@param offset integer
---@return kperf.bpf.Value?
local function read(b, homes, ctype, offset)
  ctype = b:attempt(btf.resolve, ctype)
  for _, home in ipairs(homes) do
    local within = offset - (home.piece_offset or 0)
    local is_stored = home.kind == "memory" or home.kind == "static"
    local is_held = within >= 0 and within + ctype.size <= (home.piece_size or math.huge)
    local located = is_held and (is_stored or SCALARS[ctype.kind] and within < 8) and locate(b, home)
    if located and is_stored then
      return memory.at(b, ctype, "user", located, within)
    elseif located then
      return memory.scalar(b, ctype, b:op("rsh", located, 8 * within), { space = "user" })
    end
  end
  -- A struct in registers becomes a table of those of its fields that are there.
  local items = {}
  for name, member in pairs(ctype.kind == "struct" and btf.members(ctype) or {}) do
    local is_plain = member.bits == 0 and member.ctype.kind ~= "opaque"
    items[name] = is_plain and read(b, homes, member.ctype, offset + member.bit_offset / 8) or nil
  end
  return next(items) and records.new(items)
end

---@param types kperf.bpf.Types
---@param id integer
---@return boolean
local function is_float(types, id)
  local raw = types.native.describe(id)
  for _ = 1, 32 do
    raw = (raw.kind == "typedef" or raw.kind == "qualifier") and types.native.describe(raw.type) or raw
  end
  return raw.kind == "float" and raw.size <= 8
end

--- Where the calling convention has a parameter as its function is entered; nil if that cannot be told.
---@param point kperf.bpf.Point
---@param all kperf.native.Variables
---@param wanted kperf.native.Variable
---@return kperf.native.Home?
local function passed_in(point, all, wanted)
  local types, nth, floats = assert(M.types(point)), 0, 0
  local result = types:type(all.result)
  -- On x86-64 the address of a struct to return comes first. For a small one, C++ decides by its methods.
  if result.kind == "struct" and not registers.link then
    if result.size <= LARGEST_IN_REGISTERS and (point.func.symbol or ""):find("^_[ZR]") then
      return nil
    end
    nth = result.size > LARGEST_IN_REGISTERS and 1 or 0
  end
  for _, variable in ipairs(all) do
    if variable.is_parameter and variable.inlined_depth == 0 then
      local is_scalar = SCALARS[types:type(variable.type).kind]
      nth, floats = nth + (is_scalar and 1 or 0), floats + (is_scalar and 0 or 1)
      if not (is_scalar or is_float(types, variable.type)) or floats > FLOAT_REGISTERS then
        return nil
      elseif variable == wanted then
        local name, beyond =
          registers.arguments[nth], nth - #registers.arguments - (registers.link and 1 or 0)
        local register = registers.dwarf[name or "sp"]
        return {
          kind = name and "register" or "memory",
          register = register,
          offset = name and 0 or 8 * beyond,
        }
      end
    end
  end
end

--- Before a function's prologue has run, its frame holds nothing.
---@param b kperf.bpf.Builder
---@param all kperf.native.Variables
---@param variable kperf.native.Variable
---@return kperf.native.Home[]
local function homes_at_entry(b, all, variable)
  local kind = variable[1] and variable[1].kind
  if kind == "static" or kind == "constant" then
    return variable
  elseif not variable.is_parameter then
    b:refuse(("`%s` has no value yet where %s begins"):format(variable.name, variable.func), LATER)
  elseif kind ~= "memory" or b.context.point.abi == "go" then
    return variable
  end
  local home = passed_in(b.context.point, all, variable)
  if not home then
    b:refuse(("`%s` is not yet in its place where %s begins"):format(variable.name, variable.func), LATER)
  end
  return { home }
end

---@param b kperf.bpf.Builder
---@param variable kperf.native.Variable
---@param all? kperf.native.Variables
---@return kperf.bpf.Value?
local function value_of(b, variable, all)
  local point = b.context.point
  local types = assert(M.types(point))
  local ctype = types:type(variable.type)
  if ctype.kind == "opaque" then
    b:refuse(
      ("`%s` has the type `%s`, which a probe cannot read"):format(
        variable.name,
        types.native.spell(variable.type)
      ),
      "a probe has only whole numbers of up to 64 bits, pointers, structs and arrays"
    )
  end
  local is_entry = all
    and point.kind == "uprobe"
    and not point.inlined
    and (point.vaddr == all.entry or not point.offset)
  local value = read(b, is_entry and homes_at_entry(b, assert(all), variable) or variable, ctype, 0)
  if not value then
    b:refuse(
      ("`%s` is optimised out at %s (0x%x)"):format(variable.name, point.name, point.vaddr),
      "probe a line where it is in use, or build with -Og"
    )
  end
  return value
end

--- The innermost variable of this name, or else the program's global one.
---@param b kperf.bpf.Builder
---@param name string
---@return kperf.bpf.Value?
function M.read(b, name)
  local point, found = b.context.point, nil
  local visible, all = in_scope(point)
  for _, variable in ipairs(visible) do
    found = variable.name == name and not (found and found.scope > variable.scope) and variable or found
  end
  if found then
    return value_of(b, found, all)
  end
  local types = point.vaddr and M.types(point)
  local vaddr = types and point.file.code:variable(name)
  local global = types and vaddr and types.native.global(vaddr)
  return global
    and value_of(b, { name = name, type = global.type, { kind = "static", offset = vaddr } } --[[@as any]])
end

---@param point kperf.bpf.Point
---@return string[]
function M.names(point)
  local names = {}
  for i, variable in ipairs((in_scope(point))) do
    names[i] = variable.name
  end
  return names
end

return M
