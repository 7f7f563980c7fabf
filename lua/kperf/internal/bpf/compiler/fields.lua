--- Gives the keys and values of objects their types, and moves values in and out.
local layout = require("kperf.internal.bpf.layout")
local objects = require("kperf.internal.bpf.objects")
local records = require("kperf.internal.bpf.compiler.records")
local stack = require("kperf.internal.bpf.compiler.stack")
local text = require("kperf.internal.bpf.compiler.text")
local values = require("kperf.internal.bpf.compiler.values")

---@class kperf.bpf.DraftType: kperf.bpf.Type
---@field members? table<string, kperf.bpf.DraftType>
---@field is_guess? boolean no value has been seen yet
---@field may_be_negative? boolean

--- The layouts that this probe would give to objects that have none yet. A later use in the probe may
--- widen one, and then it is compiled again.
---@class kperf.bpf.Drafts
---@field used kperf.bpf.Object[]
---@field types table<kperf.bpf.Object, table<integer|"value", kperf.bpf.DraftType>>
---@field is_first boolean
---@field changed boolean
---@field readers? kperf.bpf.Object[][] pairs of a map, and an object that takes its kept stacks

local M = {}

-- What the kernel's allocator for maps can give, less its own share.
local MAX_ENTRY_SIZE = 4000

local WORDS = {
  int = "a number",
  uint = "a number",
  address = "a number",
  code = "a number",
  data = "a number",
  text = "a string",
  ip = "an IP address",
  bytes = "a run of bytes",
  record = "a table",
}

---@param type kperf.bpf.Type
---@return string
local function describe(type)
  return WORDS[type.kind] or ("a " .. (type.of or type.kind))
end

---@param b kperf.bpf.Builder
---@param value kperf.bpf.Value
---@param role string
---@return kperf.bpf.Type
local function type_of(b, value, role)
  local class = values.class(value)
  if class == "text" then
    if value.kind == "constant" and value.value:find("%z") then
      b:refuse(role .. " has a zero byte", "a probe's strings end at the first")
    end
    return layout.type("text", text.room(value))
  elseif class == "bytes" or class == "ip" then
    return layout.type(class, class == "bytes" and value.size or nil)
  elseif class == "stack" or class == "boolean" then
    local type = layout.type(value.parts or "boolean")
    type.unwound = value.unwound
    return type
  elseif class == "pointer" then
    return { kind = "address", size = 8, pointee = { ctype = value.ctype, space = value.space } }
  elseif not values.is_integer(value) then
    values.refuse(b, value, role, "a number, a string, a boolean, a pointer or a stack")
  end
  values.integer(b, value, role)
  local kind = value.shown or class == "uint64" and "uint" or "int"
  return {
    kind = kind,
    size = 8,
    unit = value.unit or value.is_id and "id" or nil,
    is_uint64 = class == "uint64",
  }
end

--- The fields of a table that is to be an object's value; nil for any other value.
---@param b kperf.bpf.Builder
---@param object kperf.bpf.Object
---@param value kperf.bpf.Value
---@return table<string, kperf.bpf.Value>?
local function fields_of(b, object, value)
  if value.kind == "record" or values.class(value) == "table" then
    local items = records.items(value)
    b:attempt(objects.check_fields, items, object.names)
    return items
  end
end

---@param b kperf.bpf.Builder
---@param held kperf.bpf.Type
---@param value kperf.bpf.Value
---@param role string
---@param name string
local function expect_fit(b, held, value, role, name)
  local is_table = name == "value" and (value.kind == "record" or values.class(value) == "table")
  local given = is_table and layout.type("record") or type_of(b, value, role)
  local given_word, held_word = describe(given), describe(held)
  local is_kept = held.kind == "kept"
  if
    given_word == held_word
    and (is_kept and not value.unwound or role:find("^the ") and value.unwound and not is_kept)
  then
    b:refuse(
      ('%s is a stack that is taken %s "fp" here, unlike where it was first used or declared'):format(
        role,
        is_kept and "with" or "without"
      ),
      "take it the same way everywhere, and leave it out of `types`"
    )
  elseif given_word ~= held_word then
    b:refuse(
      ("%s is %s here, and %s where it was first used"):format(role, given_word, held_word),
      is_table
          and "attach the probe that sets it first, or give the option types = { value = { NAME = TYPE } }"
        or ('keep to one type; the option types = { %s = "%s" } settles it beforehand'):format(
          name,
          given.kind
        )
    )
  elseif given.kind == "bytes" and given.size > held.size then
    b:refuse(
      ("%s may have %d bytes here, and its first use left room for %d"):format(
        role,
        value.size,
        held.size - 8
      ),
      ('read fewer, or give the option types = { %s = "bytes(%d)" }'):format(name, value.size)
    )
  elseif given.kind == "text" and text.size(value) > held.size then
    b:refuse(
      ("%s may have %d bytes here, and its first use left room for %d"):format(
        role,
        text.size(value),
        held.size
      ),
      ('cut it with :sub(1, %d), use the longest first, or give the option types = { %s = "text" }'):format(
        held.size,
        name
      )
    )
  end
end

---@param b kperf.bpf.Builder
---@param held kperf.bpf.Field a record
---@param items table<string, kperf.bpf.Value>
local function expect_fields(b, held, items)
  for _, part in ipairs(held.parts) do
    if not items[part.name] then
      b:refuse(
        ('the field "%s" of this value may be nil, and a map holds all of them'):format(part.name),
        "give it a default, as in `x or 0`"
      )
    end
    expect_fit(b, part, items[part.name], ('the field "%s"'):format(part.name), "value." .. part.name)
    items[part.name] = nil
  end
  if next(items) then
    b:refuse(
      ('this value has a field "%s", which it had not where the map was first used'):format(next(items)),
      "give all values the same fields; the option types = { value = { ... } } settles them beforehand"
    )
  end
end

--- Takes a value's type into a draft.
---@param b kperf.bpf.Builder
---@param types table<any, kperf.bpf.DraftType>
---@param place integer|string
---@param given kperf.bpf.DraftType
local function widen(b, types, place, given)
  local held = types[place]
  local is_wider = held and held.kind == given.kind and given.size > held.size
  local is_signed = held
    and held.kind == "uint"
    and not held.is_uint64
    and given.kind == "int"
    and given.may_be_negative
  local is_kept = held and held.unwound and held.kind == given.kind and not given.unwound
  if not held or held.is_guess or is_wider or is_signed or is_kept then
    types[place], b.drafts.changed = given, b.drafts.changed or held ~= nil
  elseif held.members and given.members then
    for name, member in pairs(given.members) do
      -- A new field moves the others, and an earlier value must be refused for lacking it.
      b.drafts.changed = b.drafts.changed or not held.members[name]
      widen(b, held.members, name, member)
    end
  elseif given.unit and (not held.unit or held.unit == "id") then
    held.unit = given.unit
  end
end

---@param b kperf.bpf.Builder
---@param object kperf.bpf.Object
---@param given kperf.bpf.Value[]
---@param value? kperf.bpf.Value
---@return kperf.bpf.Layout
local function draft(b, object, given, value)
  local types, declared = b.drafts.types[object] or {}, object.types or {}
  b.drafts.types[object] = types
  local function drafted(item, role, is_value)
    local type = type_of(b, item, role) --[[@as kperf.bpf.DraftType]]
    type.may_be_negative = not values.is_natural(item)
    if type.unwound and is_value then
      return { kind = "kept", size = 8, of = type.kind }
    end
    return type
  end
  local function take(place, name, item, role)
    local items = item and place == "value" and fields_of(b, object, item)
    if declared[name] then
      types[place] = declared[name] --[[@as kperf.bpf.DraftType]]
    elseif items then
      local members = {}
      for key, each in pairs(items) do
        members[key] = drafted(each, ('the field "%s"'):format(key), true)
      end
      widen(b, types, place, { kind = "record", size = 0, members = members })
    elseif item and not (object.kind == "stream" and values.class(item) == "nil") then
      widen(b, types, place, drafted(item, role, place == "value"))
    else
      types[place] = types[place] or { kind = "int", size = 8, is_guess = true }
    end
  end
  for i, name in ipairs(object.names) do
    take(i, name, given[i], ('"%s"'):format(name))
  end
  take("value", "value", value, "the value")
  return layout.arrange(object, types, types.value)
end

--- The layout of `object`, which must suit these keys or fields and this value.
---@param b kperf.bpf.Builder
---@param object kperf.bpf.Object
---@param given kperf.bpf.Value[]
---@param value? kperf.bpf.Value
---@return kperf.bpf.Layout
function M.settle(b, object, given, value)
  local arranged = object.layout or draft(b, object, given, value)
  for i, field in ipairs(arranged.fields) do
    if object.kind ~= "stream" or values.class(given[i]) ~= "nil" then
      expect_fit(b, field, given[i], ('"%s"'):format(field.name), field.name)
    end
  end
  if value then
    expect_fit(b, arranged.value, value, "the value", "value")
  end
  if value and arranged.value.parts then
    expect_fields(b, arranged.value, assert(fields_of(b, object, value)))
  end
  if arranged.value_size and arranged.size + arranged.value_size > MAX_ENTRY_SIZE then
    b:refuse(
      ("an entry of this bpf.%s would take %d bytes, and %d is the most"):format(
        object.kind,
        arranged.size + arranged.value_size,
        MAX_ENTRY_SIZE
      ),
      "use fewer stacks or shorter strings, or a bpf.stream"
    )
  end
  b.drafts.used[object] = b.drafts.used[object] or table.insert(b.drafts.used, object) or true
  return arranged
end

--- Whether a `set` further on may yet give the type of this map's values. If so the probe is compiled
--- again, and for now the map counts as empty.
---@param b kperf.bpf.Builder
---@param object kperf.bpf.Object
---@return boolean
function M.awaits_value(b, object)
  local awaits = b.drafts.is_first and not object.layout and b.drafts.types[object].value.is_guess or false
  b.drafts.changed = b.drafts.changed or awaits
  return awaits
end

--- Makes the drafts final.
---@param drafts kperf.bpf.Drafts
function M.commit(drafts)
  for object, types in pairs(drafts.types) do
    object.layout = layout.arrange(object, types, types.value)
  end
  for _, pair in ipairs(drafts.readers or {}) do
    local readers = pair[1].stack_readers or {}
    local is_new = true
    for _, reader in ipairs(readers) do
      is_new = is_new and reader ~= pair[2]
    end
    pair[1].stack_readers, readers[#readers + 1] = readers, is_new and pair[2] or nil
  end
end

--- One of an object's maps.
---@param object kperf.bpf.Object
---@param name string a field of kperf.bpf.Maps
---@param nth? integer of a list of maps
---@return kperf.bpf.Storage
function M.map(object, name, nth)
  return {
    label = object.kind .. "." .. name,
    direct = name == "control" or name == "state" or name == "scope",
    map = function()
      local found = object:maps()[name]
      return nth and found[nth] or found
    end,
  }
end

---@param b kperf.bpf.Builder
---@param base kperf.bpf.Storage
---@param field kperf.bpf.Field
---@param value kperf.bpf.Value
---@param is_key boolean
function M.store(b, base, field, value, is_key)
  if field.parts then
    local items = records.items(value)
    for _, part in ipairs(field.parts) do
      M.store(b, base, part, items[part.name], is_key)
    end
  elseif field.kind == "text" or field.kind == "ip" then
    text.store(b, base, field.offset, field.size, value)
  elseif field.kind == "bytes" then
    b:store(base, field.offset, value.length)
    text.store(b, base, field.offset + 8, field.size - 8, value)
  elseif layout.is_stack(field) and value.keeper then
    b:refuse(
      "this key has stacks of frame pointers, and the host unwinds this one",
      'take all with "fp", or none'
    )
  elseif layout.is_stack(field) then
    stack.store(b, base, field.offset, value, is_key)
  elseif layout.is_located(field) and field.size > 8 then
    stack.store_code(b, base, field.offset, value.operand or value.value)
  elseif type(value.value) == "boolean" then
    b:store(base, field.offset, value.value and 1 or 0)
  else
    b:store(base, field.offset, value.operand or value.value)
  end
end

--- A buffer with the keys in their places.
---@param b kperf.bpf.Builder
---@param arranged kperf.bpf.Layout
---@param keys kperf.bpf.Value[]
---@return kperf.bpf.Storage
function M.key(b, arranged, keys)
  local buffer = { size = arranged.size }
  if #keys == 0 then
    b:store(buffer, 0, 0)
  end
  for i, field in ipairs(arranged.fields) do
    M.store(b, buffer, field, keys[i], true)
  end
  return buffer
end

--- A copy of what a map holds, with the type that it was given.
---@param b kperf.bpf.Builder
---@param base kperf.bpf.Storage
---@param field kperf.bpf.Field
---@param object kperf.bpf.Object
---@return kperf.bpf.Value
function M.load(b, base, field, object)
  if field.kind == "kept" then
    return {
      kind = "stack",
      parts = field.of,
      unwound = true,
      operand = b:load(base, field.offset),
      keeper = object,
    }
  elseif field.parts then
    local items = {}
    for _, part in ipairs(field.parts) do
      items[part.name] = M.load(b, base, part, object)
    end
    return records.new(items)
  elseif field.kind == "bytes" then
    local buffer = { size = field.size - 8 }
    b:copy(buffer, 0, base, field.offset + 8, buffer.size)
    return { kind = "bytes", buffer = buffer, size = buffer.size, length = b:load(base, field.offset) }
  elseif field.kind == "text" or field.kind == "ip" or layout.is_stack(field) then
    local buffer = { size = field.size }
    b:copy(buffer, 0, base, field.offset, field.size)
    return {
      kind = layout.is_stack(field) and "stack" or field.kind,
      buffer = buffer,
      size = field.size,
      parts = field.kind,
    }
  end
  local value = { kind = "number", operand = b:load(base, field.offset), is_id = field.unit == "id" }
  value.unit = not value.is_id and field.unit or nil
  if field.pointee then
    value.kind, value.ctype, value.space = "pointer", field.pointee.ctype, field.pointee.space
  elseif field.kind == "boolean" then
    value.kind = "boolean"
  elseif field.kind ~= "int" then
    value.kind, value.shown =
      (field.is_uint64 or field.kind == "address") and "uint64" or "number", field.kind
  end
  return value
end

return M
