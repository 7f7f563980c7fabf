--- C's values as Lua's: integers, pointers, structs, arrays and strings, read from where they are. As in
--- LuaJIT's FFI, a pointer to a struct has the struct's fields, and arrays count from 0.
local btf = require("kperf.internal.bpf.compiler.btf")
local check = require("kperf.check")
local errors = require("kperf.errors")
local text = require("kperf.internal.bpf.compiler.text")
local values = require("kperf.internal.bpf.compiler.values")

--- Where an address leads: "context" is the program's argument. With none, its top bit tells.
---@alias kperf.bpf.Space "kernel"|"user"|"context"

local M = {}

--- Calls one of the probe_read helpers, and abandons the firing if that fails.
---@param b kperf.bpf.Builder
---@param space kperf.bpf.Space?
---@param suffix ""|"_str"
---@param buffer kperf.bpf.Operand or an address within one
---@param size kperf.bpf.Operand
---@param address kperf.bpf.Operand
---@return kperf.bpf.Storage result
function M.read(b, space, suffix, buffer, size, address)
  local result = {}
  local function read_from(side)
    b:move(result, b:call("probe_read_" .. side .. suffix, b:address(buffer, 0), size, address))
    return b.block
  end
  if space then
    read_from(space == "user" and "user" or "kernel")
  else
    local _, user = b:branch("slt", address, 0)
    local kernel = read_from("kernel")
    b.block = user
    b:join({ kernel, read_from("user") })
  end
  b:exit_when("slt", result, 0, "failed_reads")
  return result
end

--- An unsigned integer of up to 8 bytes.
---@param b kperf.bpf.Builder
---@param space kperf.bpf.Space?
---@param base kperf.bpf.Operand
---@param offset integer
---@param size integer
---@return kperf.bpf.Operand
function M.fetch(b, space, base, offset, size)
  local is_word = math.frexp(size) == 0.5
  if space == "context" and is_word and offset % size == 0 then
    return b:load(base, offset, size)
  end
  local buffer = { size = 8 }
  if not is_word then
    b:zero(buffer, 0, 8)
  end
  M.read(b, space, "", buffer, size, b:op("add", base, offset))
  return b:load(buffer, 0, is_word and size or 8)
end

--- The string at an address, up to `size` bytes of it.
---@param b kperf.bpf.Builder
---@param space kperf.bpf.Space?
---@param address kperf.bpf.Operand
---@param size integer
---@param options { counts_cuts?: boolean, limit?: kperf.bpf.Operand } `limit` is a length known at run time
---@return kperf.bpf.Value
function M.string(b, space, address, size, options)
  -- The helper ends what it writes with a zero. One byte beyond `size` tells a string that was cut.
  local most = options.counts_cuts and size + 1 or size
  local buffer = text.buffer(most + 1)
  b:zero(buffer, 0, text.buffer(size).size)
  ---@type kperf.bpf.Operand
  local room = most + 1
  if options.limit then
    room = b:op("add", b:clamp(options.limit, most), 1)
  end
  local length = M.read(b, space, "_str", buffer, room, address)
  if options.counts_cuts then
    b:when("sgt", length, size + 1, function()
      b:count_fault("cut_strings")
      b:store(buffer, size, 0, 1)
    end)
  end
  return { kind = "text", buffer = buffer, size = size }
end

--- A register's worth of a scalar type.
---@param b kperf.bpf.Builder
---@param ctype kperf.bpf.CType
---@param operand kperf.bpf.Operand
---@param options { space?: kperf.bpf.Space, bits?: integer, is_clean?: boolean } `space` is where a pointer
--- leads; `is_clean` says that the bits above its own are 0
---@return kperf.bpf.Value
function M.scalar(b, ctype, operand, options)
  if ctype.kind == "pointer" then
    return { kind = "pointer", operand = b:move({}, operand), ctype = ctype.item, space = options.space }
  end
  local bits = options.bits or (8 * ctype.size)
  if ctype.signed or not options.is_clean then
    operand = b:narrow(operand, bits, ctype.signed)
  end
  if ctype.kind == "boolean" then
    return { kind = "boolean", operand = b:op("rsh", b:op("sub", 0, operand), 63) }
  end
  local value = values.number(b:move({}, operand), not ctype.signed and bits < 64)
  value.shown = not ctype.signed and bits == 64 and "uint" or nil
  value.enum = ctype.constants and ctype
  return value
end

--- Where a pointer of this type leads, given where it was found. The kernel keeps users' addresses too,
--- and nothing in its types tells them apart.
---@param ctype kperf.bpf.CType
---@param found_in kperf.bpf.Space?
---@return kperf.bpf.Space?
local function leads_to(ctype, found_in)
  local is_task = ctype.item and ctype.item.name == "struct task_struct"
  return found_in == "user" and "user" or is_task and "kernel" or nil
end

--- The value of the type `ctype` that lies `offset` bytes from `base`.
---@param b kperf.bpf.Builder
---@param ctype kperf.bpf.CType
---@param space kperf.bpf.Space?
---@param base kperf.bpf.Operand
---@param offset integer
---@return kperf.bpf.Value
function M.at(b, ctype, space, base, offset)
  ctype = b:attempt(btf.resolve, ctype)
  if ctype.kind == "array" and ctype.item.is_char and ctype.count then
    return M.string(b, space, b:op("add", base, offset), ctype.count, {})
  elseif ctype.kind == "array" or ctype.kind == "struct" then
    return { kind = "compound", ctype = ctype, space = space, operand = base, offset = offset }
  elseif ctype.kind == "opaque" then
    b:refuse(
      ("a probe cannot read a value of the type `%s`"):format(ctype.name),
      'cast the pointer to another type first, as in bpf.cast("long *", p)[0]'
    )
  end
  local operand = M.fetch(b, space, base, offset, ctype.size)
  return M.scalar(b, ctype, operand, { space = leads_to(ctype, space), is_clean = true })
end

---@param b kperf.bpf.Builder
---@param holder kperf.bpf.Value
---@param ctype kperf.bpf.CType
---@param name string
---@return kperf.bpf.Value
local function field(b, holder, ctype, name)
  if ctype.kind ~= "struct" then
    b:refuse(
      ("`%s` has no fields, so none named `%s`"):format(ctype.name, name),
      'take an item, as in p[0], or cast the pointer, as in bpf.cast("struct file *", p)'
    )
  end
  local members = btf.members(ctype)
  local member = members[name]
    or b:attempt(errors.unknown, ctype.name .. " field", name, check.sorted_keys(members))
  local offset, shift = (holder.offset or 0) + math.floor(member.bit_offset / 8), member.bit_offset % 8
  if member.bits == 0 then
    return M.at(b, member.ctype, holder.space, holder.operand, offset)
  end
  local word =
    M.fetch(b, holder.space, holder.operand, offset, math.min(math.ceil((shift + member.bits) / 8), 8))
  return M.scalar(b, member.ctype, b:op("rsh", word, shift), { bits = member.bits })
end

---@param b kperf.bpf.Builder
---@param holder kperf.bpf.Value
---@param key kperf.bpf.Value
---@return kperf.bpf.Value
local function item(b, holder, key)
  local ctype = holder.ctype --[[@as kperf.bpf.CType]]
  local count = holder.kind == "compound" and ctype.count
  if holder.kind == "compound" and not ctype.item then
    b:refuse("a struct has fields, and no items", "name one, as in s.name")
  end
  ctype = b:attempt(btf.resolve, holder.kind == "compound" and ctype.item or ctype)
  local nth, base, offset = values.integer(b, key, "the index"), holder.operand, holder.offset or 0
  if type(nth) == "number" and count and (nth < 0 or nth >= count) then
    b:refuse(("this array has no item %d"):format(nth), ("its items are 0 to %d, as in C"):format(count - 1))
  elseif type(nth) == "number" then
    return M.at(b, ctype, holder.space, base, offset + nth * ctype.size)
  elseif count then
    b:exit_when("ge", nth, count, "failed_reads")
  end
  return M.at(b, ctype, holder.space, b:op("add", base, b:op("mul", nth, ctype.size)), offset)
end

--- A field or an item of a pointer, a struct or an array. Through NULL it is a failed read.
---@param b kperf.bpf.Builder
---@param holder kperf.bpf.Value
---@param key kperf.bpf.Value
---@return kperf.bpf.Value
function M.index(b, holder, key)
  if values.class(key) ~= "text" then
    return item(b, holder, key)
  end
  return field(
    b,
    holder,
    b:attempt(btf.resolve, holder.ctype),
    values.known(b, key, "string", "a field's name")
  )
end

return M
