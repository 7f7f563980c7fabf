--- Where the keys, values and fields of a script's BPF objects lie. bpf/aggregate.h has the rest.
local check = require("kperf.check")
local programs = require("kperf.native.program")
local ring = require("kperf.native.ring")

--- The first four take 8 bytes. Text is filled up with zeros, and has none if it fills its field.
--- A stack is a `kp_stack_head` and its frames: "stack" has both the kernel's and the user's.
--- In a row it is a token of bpf/ring.h. "code" and "data" are addresses that get names: after such a head,
--- or alone in a row or a map's key. "bytes" follow a word with their number. A "record" is a map's value.
---@alias kperf.bpf.Kind "int"|"uint"|"address"|"boolean"|"text"|"bytes"|"ip"|"record"|kperf.bpf.ResolvedKind
---@alias kperf.bpf.ResolvedKind "code"|"data"|"stack"|"kstack"|"ustack"|"kept"

---@class kperf.bpf.Type
---@field kind kperf.bpf.Kind
---@field size integer in bytes, a multiple of 8
---@field unit? string "ns" for a time or a difference of times; "id" for a number that names something
---@field of? kperf.bpf.Kind the stack that a "kept" token stands for: see compiler/kept.lua
---@field members? table<string, kperf.bpf.Type> a record's
---@field pointee? table what an address points to, for the compiler
---@field unwound? boolean a stack for the host to unwind, where it can be
---@field is_uint64? boolean a probe gets it back as a uint64_t, and not as a number

---@class kperf.bpf.Field: kperf.bpf.Type
---@field name string
---@field parts? kperf.bpf.Field[] the members of a record, in order of name
---@field offset integer from the start of the key, value or row, its head included

---@class kperf.bpf.Layout
---@field fields kperf.bpf.Field[] the keys, or a stream's fields
---@field size integer of a whole key or row
---@field value? kperf.bpf.Field a map's value; of stats and histograms, only `unit` matters
---@field value_size? integer of a whole value; nil for rows
---@field by_rows boolean it is sent as rows, with `value` after the fields: a stream, or an aggregation
--- with a stack that the host unwinds
---@field has_stack boolean whether one of `fields` is a stack or code, which binds it to one target
---@field has_setter? boolean a map's key is code or data, so each value begins with the head of a stack
---@field is_resolved boolean whether one is either of those or data, and needs its process's mappings

local M = {}

M.CONTROL = { lost = 0, own = 8, size = 64 }
M.GATE = { entered = 0, left = 8, size = 64 }
M.KEY_HEAD = { cpu = 0, bucket = 4, size = 8 }
M.CELL = { time = 0, count = 8, sum = 16, min = 24, max = 32, size = 40 }
M.SLOT_HEAD = { set = 0, size = 8 }
M.STACK_HEAD = { time = 0, pid = 8, execs = 12, size = 16 }
--- Of `kp_row` in bpf/ring.h. Bit `i - 1` of `missing` says that field `i` is nil.
M.STREAM_HEAD = { missing = 4, time = ring.HEAD.time, comm = ring.HEAD.comm, size = ring.HEAD_BYTES }
M.STACK_FRAMES = 127

local OWN_ENTRIES = 30000

--- How many entries of an aggregation's buffer may each belong to one CPU.
---@param arranged kperf.bpf.Layout
---@return integer
function M.own_entries(arranged)
  return programs.affordable_entries(OWN_ENTRIES, 4 * (arranged.size + (arranged.value_size or 0)))
end

--- The room for text that a script gives, such as a constant, unless that is longer.
M.LABEL_SIZE = 64
--- The room for what `bpf.str` and `bpf.ustr` read, unless they are given a size.
M.TEXT_SIZE = 256

local PART_SIZE = 8 * M.STACK_FRAMES
local SIZES = {
  text = M.TEXT_SIZE,
  bytes = 8 + M.TEXT_SIZE,
  ip = 16,
  code = M.STACK_HEAD.size + 8,
  data = M.STACK_HEAD.size + 8,
  kstack = M.STACK_HEAD.size + PART_SIZE,
  ustack = M.STACK_HEAD.size + PART_SIZE,
  stack = M.STACK_HEAD.size + 2 * PART_SIZE,
}

---@param kind kperf.bpf.Kind
---@param size? integer of text or bytes
---@return kperf.bpf.Type
function M.type(kind, size)
  return {
    kind = kind,
    size = size and math.ceil(size / 8) * 8 + (kind == "bytes" and 8 or 0) or SIZES[kind] or 8,
  }
end

---@param type kperf.bpf.Type
---@return boolean
function M.is_stack(type)
  return type.kind:find("stack$") ~= nil
end

--- Whether it is an address that gets names.
---@param type kperf.bpf.Type
---@return boolean
function M.is_located(type)
  return type.kind == "code" or type.kind == "data"
end

local COLUMN_TYPES = { int = "signed", uint = "unsigned", boolean = "bool", kept = "address" }

--- A field as the host takes it.
---@param field kperf.bpf.Field
---@return kperf.RingColumn
function M.column(field)
  local type = COLUMN_TYPES[field.kind] or field.kind
  return { name = field.name, type = type, unit = field.unit, offset = field.offset, size = field.size }
end

---@param name string
---@param type kperf.bpf.Type
---@param offset integer
---@return kperf.bpf.Field
local function field(name, type, offset)
  local parts, size = {}, type.size
  for i, member in ipairs(check.sorted_keys(type.members or {})) do
    size = i > 1 and size or 0
    parts[i] = field(member, type.members[member], offset + size)
    size = size + parts[i].size
  end
  return {
    name = name,
    offset = offset,
    kind = type.kind,
    size = size,
    parts = parts[1] and parts,
    of = type.of,
    unit = type.unit,
    pointee = type.pointee,
    is_uint64 = type.is_uint64,
  }
end

--- The type of a key or a stream's field. An `ip` is code unless a stack gives the names or `types` says
--- otherwise, and an `addr` that is an address is data.
---@param object kperf.bpf.Object
---@param name string
---@param type kperf.bpf.Type
---@param has_stack boolean
---@return kperf.bpf.Type
local function implied_type(object, name, type, has_stack)
  local is_declared = object.types and object.types[name]
  if
    name == "ip"
    and (type.kind == "address" or type.kind == "uint")
    and not is_declared
    and not has_stack
  then
    return M.type("code")
  end
  return name == "addr" and type.kind == "address" and M.type("data") or type
end

local HEAD_SIZES = { map = 0, per_thread = 0 }

--- Lays out an object's fields, given their types.
---@param object kperf.bpf.Object
---@param types kperf.bpf.Type[] one for each of `object.names`
---@param value? kperf.bpf.Type default: "int"
---@param by_rows? boolean the host is to add it up, whatever its keys
---@return kperf.bpf.Layout
function M.arrange(object, types, value, by_rows)
  local is_state = HEAD_SIZES[object.kind] ~= nil
  local layout =
    { fields = {}, by_rows = by_rows or object.kind == "stream", has_stack = false, is_resolved = false }
  for i in ipairs(object.names) do
    layout.by_rows = layout.by_rows or types[i].unwound and not is_state or false
    layout.has_stack = layout.has_stack or M.is_stack(types[i])
  end
  layout.size = layout.by_rows and M.STREAM_HEAD.size or HEAD_SIZES[object.kind] or M.KEY_HEAD.size
  local has_stack = layout.has_stack
  for i, name in ipairs(object.names) do
    local type = is_state and types[i] or implied_type(object, name, types[i], has_stack)
    local is_resolved = M.is_located(type) or M.is_stack(type)
    layout.fields[i] = field(name, type, layout.size)
    layout.has_stack = layout.has_stack or type.kind == "code"
    layout.has_setter = layout.has_setter or is_state and M.is_located(type)
    layout.is_resolved = layout.is_resolved or is_resolved
    if layout.by_rows and is_resolved or is_state and M.is_located(type) then
      layout.fields[i].size = 8
    end
    layout.size = layout.size + layout.fields[i].size
  end
  if not (is_state or layout.by_rows) and layout.size > programs.most_key_size() then
    return M.arrange(object, types, value, true)
  end
  layout.size = math.max(layout.size, 8)
  value = value or M.type("int")
  if is_state then
    local head = layout.has_setter and M.STACK_HEAD or M.SLOT_HEAD
    layout.value = field("value", value, head.size)
    layout.value_size = head.size + layout.value.size
  elseif object.kind == "count" or object.kind == "stream" then
    layout.value_size = not layout.by_rows and M.CELL.sum or nil
  elseif layout.by_rows then
    layout.value = field("value", value, layout.size)
    layout.size = layout.size + 8
  else
    layout.value = field("value", value, M.CELL.sum)
    layout.value_size = M.CELL.size
  end
  return layout
end

return M
