--- Names for the addresses of an ELF file or of a running process.
local address = require("kperf.internal.address")
local check = require("kperf.check")
local errors = require("kperf.errors")
local ffi = require("ffi")
local held = require("kperf.internal.target.held")
local kernel_types = require("kperf.native.btf")
local native = require("kperf.native.symbols")
local new_table = require("table.new")
local types = require("kperf.internal.types")

local uint64 = ffi.typeof("uint64_t")

--- Where `native.resolve` leaves its results.
local fields = {}

---@class kperf.SymbolsOptions
---@field path? string an ELF file; its addresses are virtual ones, as addr2line takes them
---@field pid? integer a running process; its addresses are those in its memory, and the kernel's
---@field symbols? string a directory searched first for debug files: by build id, full path, base name
---@field demangle? boolean false makes `resolve` and `frames` spell C++ and Rust functions as the linker does

--- The names of one file or process. An address is a `uint64_t`, a whole number or a string like "0x4f0".
---@class kperf.Symbols: userdata
local Symbols = errors.namespace({}, "kperf.symbols")

---@type table<kperf.Symbols, true?>
local is_mangled = setmetatable({}, { __mode = "k" })
---@type table<kperf.Symbols, true?>
local is_process = setmetatable({}, { __mode = "k" })

---@param symbols any
---@param value any
---@param what string
---@return kperf.Address|integer address a number if that is exact, since C takes one faster
local function to_address(symbols, value, what)
  if type(value) == "number" and value % 1 == 0 and value >= 0 and value <= 2 ^ 53 then
    return value
  elseif address.is_64_bit(value) then
    return uint64(value) <= 2 ^ 53 and tonumber(value) or uint64(value)
  end
  if type(symbols) ~= "userdata" then
    check.refuse("the object of a method", "a symbol table", symbols, "call a method with a colon")
  end
  local remedy = 'give a uint64_t, a whole number up to 2^53 or a string like "0x4f0"'
  return address.parse(value) or check.refuse(what, "an address", value, remedy) --[[@as kperf.Address]]
end

--- The frames at an address, from the innermost inlined function outwards; none if it is unknown.
---@param addr kperf.Address|integer|string
---@return kperf.StackFrame[]
function Symbols:resolve(addr)
  addr = to_address(self, addr, "the argument of :resolve()")
  local count, module, kernel, vaddr = native.resolve(self, addr, not is_mangled[self], fields)
  local ip = uint64(addr)
  local frames = new_table(count or 0, 0)
  for index = 1, count or 0 do
    local line = fields[3 * index]
    -- LuaJIT copies a table of constants in one go, but adds any other key by itself.
    ---@type table
    local frame =
      { func = "", module = "", file = "", line = 0, inlined = false, kernel = false, ip = 0, vaddr = 0 }
    frame.func, frame.module, frame.kernel = fields[3 * index - 2], module, kernel
    frame.file, frame.line = fields[3 * index - 1], line > 0 and line or nil
    frame.inlined, frame.ip, frame.vaddr = index < count, ip, vaddr or ip
    frames[index] = frame
  end
  return frames
end

--- The frames at many addresses, worked out on all cores. There is a row for each frame that `resolve` would
--- give, with `index` (the place of its address in the list), `ip`, `depth` (from 0), `func`, `module`,
--- `file`, `line` and `inlined`.
---@param addrs (kperf.Address|integer|string)[]
---@return kperf.Table
function Symbols:frames(addrs)
  local list = check.list_of(function(addr)
    return to_address(self, addr, "each address of :frames()")
  end)(check.table(addrs, "the argument of :frames()"), "the argument of :frames()")
  return native.frames(self, list, not is_mangled[self])
end

--- The function around an address, from symbol tables alone: it reads no DWARF.
---@param addr kperf.Address|integer|string
---@return string?
function Symbols:func(addr)
  return native.func(self, to_address(self, addr, "the argument of :func()"))
end

--- The variable around an address.
---@param addr kperf.Address|integer|string
---@return string? name
---@return integer? offset of the address within it
function Symbols:data_symbol(addr)
  return native.data_symbol(self, to_address(self, addr, "the argument of :data_symbol()"))
end

--- Where a function or variable starts, or nil. Only its mangled name picks one C++ overload.
---@param name string
---@return kperf.Address?
function Symbols:address(name)
  return native.address(self, check.c_string(name, "the argument of :address()"))
end

--- A type's size and fields, or nil if there is no such type. A process has the types of its program and
--- libraries, from DWARF, and then those of the kernel, from BTF.
---@param name string such as "struct order", "order_t" or "shop::Order"
---@return kperf.Type?
function Symbols:type(name)
  check.c_string(name, "the argument of :type()")
  for nth = 1, math.huge do
    local exists, own = native.types(self, nth)
    local id = own and types.find(own, name)
    if own and id then
      return types.describe(own, id)
    elseif not exists then
      break
    end
  end
  if not is_process[self] then
    return nil
  end
  -- A kernel without BTF has no such type.
  local has_btf, id = pcall(types.find, kernel_types, name)
  return has_btf and id and types.describe(kernel_types, id) or nil
end

--- Frees the indexes and closes the files.
function Symbols:close()
  native.close(self)
end

local OPTIONS = {
  path = check.c_string,
  pid = check.integer(1, 2 ^ 31 - 1),
  symbols = check.c_string,
  demangle = check.boolean,
}

local M = {}

--- Opens the names of a file, or with `{ pid = N }` those of a process.
---@param subject string|kperf.SymbolsOptions
---@param options? kperf.SymbolsOptions after a path
---@return kperf.Symbols
function M.open(subject, options)
  local remedy = 'write kperf.symbols("/path/to/file") or kperf.symbols({ pid = N })'
  if type(subject) == "string" then
    options = check.options(options, OPTIONS, "kperf.symbols")
    options.path = check.c_string(subject, "the path of kperf.symbols")
  elseif type(subject) == "table" and options == nil then
    options = check.options(subject, OPTIONS, "kperf.symbols")
  else
    check.refuse("the argument of kperf.symbols", "a path or one table of options", subject, remedy)
  end
  ---@cast options kperf.SymbolsOptions
  if (options.path == nil) == (options.pid == nil) then
    errors.raise("usage", "kperf.symbols needs either a path or a pid", remedy)
  end
  if options.pid and held.command(options.pid) then
    local cause = ("process %d has not started its program yet"):format(options.pid)
    errors.raise("usage", cause, "call :start() on it first, or give the program's path")
  end
  local symbols = native.open(options)
  getmetatable(symbols).__index = Symbols
  is_mangled[symbols] = options.demangle == false or nil
  is_process[symbols] = options.pid and true or nil
  return symbols
end

return M
