---@meta kperf.native.btf

--- A type, from BTF or DWARF. Its items are its members, parameters or constants.
--- Its kind is int, float, pointer, array, struct, union, enum, forward, typedef, qualifier, func, prototype
--- or other.
---@class kperf.native.BtfType
---@field kind string
---@field name string with its namespaces
---@field keyword? string such as "struct" or "class"
---@field module? string
---@field size integer 0 if it has none
---@field type integer what it refers to, holds or returns
---@field count integer an array's items
---@field signed boolean of an int or an enum
---@field boolean boolean
---@field [integer] { name: string, type: integer, bit_offset: integer, bits: integer, value: integer }

--- Where a variable, or a piece of it, is. See host/symbol/types/variable.h.
---@class kperf.native.Home
---@field kind "register"|"memory"|"static"|"constant"
---@field register? integer by its DWARF number
---@field offset integer added to the register; else the ELF address, or the value
---@field piece_offset? integer
---@field piece_size? integer

--- It has no items where it is optimised out.
---@class kperf.native.Variable
---@field name string
---@field type integer
---@field is_parameter boolean
---@field func string the function, perhaps inlined, that declares it
---@field inlined_depth integer
---@field scope integer of two with one name, the higher is the inner
---@field [integer] kperf.native.Home

--- The variables in scope at an address, in the order of their declarations.
---@class kperf.native.Variables
---@field entry integer
---@field prologue_end integer 0 if unknown; homes in the frame may be unset before it
---@field result integer the type that the function returns
---@field [integer] kperf.native.Variable

--- The types of the running kernel, of a BPF object or of an ELF file. The module is the kernel's.
---@class kperf.native.Types
local M = {}

--- The same functions for a BPF object's types.
---@param bytes string
---@return kperf.native.Types
function M.parse(bytes) end

---@param kind string
---@param name string
---@return integer? id below 2^32 for the kernel's; a module's own number for it is the rest of that
function M.find(kind, name) end

---@param kind string
---@param prefix string
---@return string[]
function M.names(kind, prefix) end

---@param id integer
---@return kperf.native.BtfType
function M.describe(id) end

--- As C writes it, less qualifiers.
---@param id integer
---@return string
function M.spell(id) end

--- Looks through typedefs, qualifiers and declarations, but keeps an anonymous struct's typedef.
---@param id integer
---@return integer id
function M.canonical(id) end

--- Where a per-CPU variable of the kernel lies in each CPU's area.
---@param name string
---@return integer?
function M.per_cpu_offset(name) end

--- The variable that holds an ELF address. Only DWARF has any.
---@param vaddr integer
---@return { name: string, type: integer, vaddr: integer }?
function M.global(vaddr) end

--- Nil unless DWARF describes a function at that ELF address.
---@param vaddr integer
---@return kperf.native.Variables?
function M.variables(vaddr) end

--- See host/symbol/dwarf/sites.h, for this and the next.
---@param name string
---@return integer[] vaddrs
function M.inlined_calls(name) end

---@param file string
---@param line integer
---@return integer[] vaddrs
---@return integer nearest
function M.line_sites(file, line) end

return M
