--- Types in the form that the compiler uses: the running kernel's, and through `of` a program's. They are
--- read at the first use.
local errors = require("kperf.errors")
local kernel = require("kperf.native.btf")
local types = require("kperf.internal.types")

---@class kperf.bpf.CMember
---@field ctype kperf.bpf.CType
---@field bit_offset integer
---@field bits integer 0 unless it is a bit field

--- Typedefs and qualifiers are looked through. There is one table for each type.
---@class kperf.bpf.CType
---@field kind "integer"|"boolean"|"pointer"|"struct"|"array"|"opaque"|"named" the last is yet to be found
---@field name string
---@field size integer
---@field signed? boolean
---@field is_char? boolean
---@field constants? table<string, integer> an enum's
---@field item? kperf.bpf.CType an array's, or what a pointer points to
---@field count? integer an array's, unless it is flexible
---@field id? integer a struct's or union's
---@field members? table<string, kperf.bpf.CMember>
---@field owner? kperf.bpf.Types which has a struct's members, and in which a named type is looked for

--- One set of types.
---@class kperf.bpf.Types
---@field native kperf.native.Types
---@field noun string whose they are, for errors
---@field by_id table<integer, kperf.bpf.CType>
---@field by_name table<string, kperf.bpf.CType>
---@field found table<string, integer> ids by kind and name, since a search reads every type
local Types = {}
Types.__index = Types

local M = {}

local VOID = { kind = "opaque", name = "void", size = 0 }

---@param id integer
---@return kperf.bpf.CType
function Types:type(id)
  local by_id = self.by_id
  if by_id[id] then
    return by_id[id]
  end
  -- A damaged file may define a type by itself.
  by_id[id] = VOID
  local raw = self.native.describe(id)
  local ctype = { kind = "opaque", name = raw.name, size = raw.size }
  if raw.kind == "typedef" or raw.kind == "qualifier" then
    ctype = self:type(raw.type)
  elseif raw.kind == "int" and raw.size <= 8 then
    ctype.kind, ctype.signed = raw.boolean and "boolean" or "integer", raw.signed
    ctype.is_char = raw.name == "char"
  elseif raw.kind == "enum" then
    ctype.kind, ctype.name, ctype.signed, ctype.constants = "integer", "enum " .. raw.name, raw.signed, {}
    for _, constant in ipairs(raw) do
      ctype.constants[constant.name] = constant.value
      ctype.signed = ctype.signed or constant.value < 0
    end
  elseif raw.kind == "pointer" then
    ctype.kind, ctype.item = "pointer", self:type(raw.type)
    ctype.name = ctype.item.name .. " *"
  elseif raw.kind == "array" then
    ctype.kind, ctype.item, ctype.count = "array", self:type(raw.type), raw.count > 0 and raw.count or nil
    ctype.name = ("%s[%s]"):format(ctype.item.name, ctype.count or "")
  elseif raw.kind == "struct" or raw.kind == "union" then
    ctype.kind, ctype.name, ctype.id, ctype.owner = "struct", raw.keyword .. " " .. raw.name, id, self
  elseif raw.kind == "forward" then
    ctype = self:named(raw.keyword .. " " .. raw.name)
  end
  by_id[id] = ctype
  return ctype
end

--- Those of its unnamed structs and unions among them.
---@param ctype kperf.bpf.CType a struct
---@return table<string, kperf.bpf.CMember>
function M.members(ctype)
  if not ctype.members then
    ctype.members = {}
    for _, raw in ipairs(ctype.owner.native.describe(ctype.id)) do
      local inner = ctype.owner:type(raw.type)
      if raw.name ~= "" then
        ctype.members[raw.name] = { ctype = inner, bit_offset = raw.bit_offset, bits = raw.bits }
      elseif inner.kind == "struct" then
        for name, member in pairs(M.members(inner)) do
          local bit_offset = raw.bit_offset + member.bit_offset
          ctype.members[name] = { ctype = member.ctype, bit_offset = bit_offset, bits = member.bits }
        end
      end
    end
  end
  return ctype.members
end

---@type table<string, kperf.bpf.CType>
local BUILT_IN = { void = VOID }

for size, type_names in pairs({
  [1] = { "signed char,s8,__s8,int8_t", "char,unsigned char,u8,__u8,uint8_t" },
  [2] = { "short,s16,__s16,int16_t", "unsigned short,u16,__u16,uint16_t,umode_t" },
  [4] = { "int,s32,__s32,int32_t,pid_t", "unsigned,unsigned int,u32,__u32,uint32_t,uid_t,gid_t" },
  [8] = {
    "long,long long,s64,__s64,int64_t,ssize_t,off_t,loff_t,intptr_t",
    "unsigned long,unsigned long long,u64,__u64,uint64_t,size_t,uintptr_t",
  },
}) do
  for nth, names in ipairs(type_names) do
    for name in names:gmatch("[^,]+") do
      BUILT_IN[name] =
        { kind = "integer", name = name, size = size, signed = nth == 1, is_char = name == "char" }
    end
  end
end
BUILT_IN.bool = { kind = "boolean", name = "bool", size = 1 }

local QUALIFIERS = { const = "", volatile = "", restrict = "", __user = "", __rcu = "" }

--- The type with this name in C. One that is not built in is left for `resolve`.
---@param type_name string such as "unsigned int" or "const struct file *"
---@return kperf.bpf.CType
function Types:named(type_name)
  local by_name = self.by_name
  local name = type_name:gsub("[%w_]+", QUALIFIERS):gsub("%*", " *"):gsub("%s+", " "):match("^ ?(.-) ?$")
  name = name:gsub("^(.*long) int", "%1"):gsub("^(.*short) int", "%1")
  if not by_name[name] then
    local item = name:match("^(.*) %*$")
    by_name[name] = {
      kind = item and "pointer" or "named",
      name = name,
      size = 8,
      item = item and self:named(item),
      owner = self,
    }
  end
  return by_name[name]
end

---@param kind "struct"|"union"|"enum"|"typedef"|"func"
---@param name string
---@param noun string for the error if there is none
---@return integer id
function Types:find(kind, name, noun)
  local key = kind .. " " .. name
  local id = self.found[key] or self.native.find(kind, name)
  if not id then
    -- Only those that begin alike, as there are tens of thousands.
    errors.unknown(noun, name, self.native.names(kind, name:sub(1, 2)), "not_found")
  end
  self.found[key] = id
  return id --[[@as integer]]
end

--- Make one for each file and keep it, since types are compared by identity.
---@param native kperf.native.Types
---@param noun string such as "program"
---@return kperf.bpf.Types
function M.of(native, noun)
  local by_name = setmetatable({}, { __index = BUILT_IN })
  return setmetatable(
    { native = native, noun = noun, by_id = { [0] = VOID }, by_name = by_name, found = {} },
    Types
  )
end

M.kernel = M.of(kernel, "kernel")

--- The kernel's type with this name in C.
---@param type_name string
---@return kperf.bpf.CType
function M.named(type_name)
  return M.kernel:named(type_name)
end

local TAGS = { struct = "struct", class = "struct", union = "union", enum = "enum" }

---@param ctype kperf.bpf.CType
---@return kperf.bpf.CType
function M.resolve(ctype)
  if ctype.kind ~= "named" then
    return ctype
  end
  local owner = ctype.owner --[[@as kperf.bpf.Types]]
  local tag, name = ctype.name:match("^(%a+) (.*)")
  if TAGS[tag] then
    return owner:type(owner:find(TAGS[tag], name, owner.noun .. " " .. tag))
  end
  -- C++ and Rust name a struct without a keyword.
  local id = owner ~= M.kernel and types.find(owner.native, ctype.name)
  return owner:type(id or owner:find("typedef", ctype.name, "type"))
end

--- The parameters and the result of a function, or of what a typedef points to.
---@param id integer
---@return { name: string, ctype: kperf.bpf.CType }[] parameters
---@return kperf.bpf.CType result
function M.signature(id)
  local raw = kernel.describe(id)
  while raw.kind ~= "prototype" do
    raw = kernel.describe(raw.type)
  end
  local parameters = {}
  for _, parameter in ipairs(raw) do
    table.insert(parameters, { name = parameter.name, ctype = M.kernel:type(parameter.type) })
  end
  return parameters, M.kernel:type(raw.type)
end

return M
