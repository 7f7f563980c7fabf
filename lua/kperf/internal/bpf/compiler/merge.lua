--- Joins the paths that reach one instruction. Those whose values differ in type stay apart and are
--- compiled once each, so no value needs a tag at run time, and a nil that is not tested is found.
local layout = require("kperf.internal.bpf.layout")
local records = require("kperf.internal.bpf.compiler.records")
local text = require("kperf.internal.bpf.compiler.text")
local values = require("kperf.internal.bpf.compiler.values")

--- One path through a function.
---@class kperf.bpf.Path
---@field block kperf.bpf.Block
---@field slots table<integer, kperf.bpf.Value>
---@field rest? kperf.bpf.Value[] the results of the last call or `...`, where all of them are wanted

local M = {}

local MAX_PATHS = 256
local ROOMS = { text.MAX_JOINED, layout.TEXT_SIZE, layout.LABEL_SIZE }

-- The verifier follows each value that a number may have, and every merge can double those.
local MAX_TRACKED = 6

local STORABLE = { number = true, uint64 = true, boolean = true, text = true, pointer = true, ip = true }

---@param one kperf.bpf.Value
---@param other kperf.bpf.Value
---@return boolean
local function is_same(one, other)
  return one == other
    or one.kind == "constant" and other.kind == "constant" and rawequal(one.value, other.value)
end

--- Whether one register or buffer could hold it or another of its class.
---@param value kperf.bpf.Value
---@return boolean
local function is_storable(value)
  local class = values.class(value)
  if value.kind == "constant" and class == "number" then
    return values.is_whole(value.value)
  elseif value.kind == "constant" and class == "text" then
    return not value.value:find("%z")
  end
  return STORABLE[class] or false
end

--- Whether both are versions of one table with the same keys, and `test` holds for each of their fields.
---@param one kperf.bpf.Value
---@param other kperf.bpf.Value
---@param test fun(one: kperf.bpf.Value, other: kperf.bpf.Value): boolean
---@return boolean
local function all_fields(one, other, test)
  if not one.identity or one.identity ~= other.identity then
    return false
  end
  local left = records.items(other)
  for key, item in pairs(records.items(one)) do
    if not (left[key] and test(item, left[key])) then
      return false
    end
    left[key] = nil
  end
  return next(left) == nil
end

---@param one kperf.bpf.Value
---@param other kperf.bpf.Value
---@return boolean
local function is_compatible(one, other)
  return is_same(one, other)
    or all_fields(one, other, is_compatible)
    or values.class(one) == values.class(other)
      and one.ctype == other.ctype
      and is_storable(one)
      and is_storable(other)
end

--- A new value that can be any of `choices`, which are compatible.
---@param choices kperf.bpf.Value[]
---@return kperf.bpf.Value
local function common(choices)
  local merged =
    { kind = values.class(choices[1]), natural = true, optional = true, ctype = choices[1].ctype, size = 0 }
  local model
  for _, choice in ipairs(choices) do
    model = model or choice.kind ~= "constant" and choice or nil
  end
  for _, trait in ipairs({ "shown", "unit", "is_id", "enum", "space" }) do
    merged[trait] = model and model[trait]
    for _, choice in ipairs(choices) do
      if choice.kind ~= "constant" and choice[trait] ~= merged[trait] then
        merged[trait] = nil
      end
    end
  end
  for _, choice in ipairs(choices) do
    merged.natural = merged.natural and values.is_natural(choice)
    merged.optional = merged.optional and choice.optional
    if merged.kind == "text" then
      merged.size = math.max(merged.size, text.size(choice))
      merged.room = math.max(merged.room or 0, text.room(choice))
    end
  end
  if merged.kind == "text" or merged.kind == "ip" then
    merged.size = merged.kind == "ip" and choices[1].size or merged.size
    merged.buffer = text.buffer(merged.size)
  else
    merged.operand = {}
  end
  return merged
end

---@param b kperf.bpf.Builder
---@param merged kperf.bpf.Value
---@param choice kperf.bpf.Value
function M.assign(b, merged, choice)
  if merged.buffer then
    text.store(b, merged.buffer, 0, merged.buffer.size, choice)
  elseif type(choice.value) == "boolean" then
    b:move(merged.operand, choice.value and 1 or 0)
  else
    b:move(merged.operand, choice.operand or choice.value)
  end
end

--- Calls `visit` for `place` or each of its fields, with what `value` has there unless that is the same.
---@param place kperf.bpf.Value
---@param value kperf.bpf.Value
---@param visit fun(place: kperf.bpf.Value, value: kperf.bpf.Value)
function M.each_place(place, value, visit)
  if is_same(place, value) then
    return
  elseif not place.identity then
    visit(place, value)
    return
  end
  local places, items = records.items(place), records.items(value)
  for _, key in ipairs(records.keys(places)) do
    M.each_place(places[key], items[key], visit)
  end
end

--- A value that can be any of `choices`, which are compatible. It is a new one only where they differ.
---@param choices kperf.bpf.Value[]
---@return kperf.bpf.Value
local function cover(choices)
  local first, differ, tables = choices[1], false, {}
  for i, choice in ipairs(choices) do
    differ, tables[i] = differ or not is_same(choice, first), choice.identity and records.items(choice)
  end
  if not (differ and first.identity) then
    return differ and common(choices) or first
  end
  local items = {}
  for key in pairs(tables[1]) do
    local column = {}
    for i, each in ipairs(tables) do
      column[i] = each[key]
    end
    items[key] = cover(column)
  end
  return records.new(items, first.identity)
end

--- A new place for values like `value`, or that itself if none can hold it.
---@param value kperf.bpf.Value
---@param owner? table the top of the loop that it is a variable of
---@param earlier? kperf.bpf.Value the variable's place at the latest top before that
---@return kperf.bpf.Value
function M.place_for(value, owner, earlier)
  if value.identity and not value.identity.is_shared then
    local items = records.items(value)
    for key, item in pairs(items) do
      items[key] = M.place_for(item, owner, earlier and earlier.items and earlier.items[key])
    end
    return records.new(items, value.identity)
  elseif not is_storable(value) then
    return value
  end
  local place = common({ value })
  place.natural, place.optional, place.owner = false, true, owner
  -- A string that grows at each turn must reach its full room in few steps.
  if earlier and earlier.kind == "text" and place.kind == "text" then
    place.size = math.max(place.size, earlier.size)
    for _, room in ipairs(place.size > earlier.size and ROOMS or {}) do
      place.size = text.size(value) <= room and room or place.size
    end
    place.buffer = text.buffer(place.size)
  end
  return place
end

--- Whether `value` can go where `place` is.
---@param place kperf.bpf.Value
---@param value kperf.bpf.Value
---@param owner table only its places may be written
---@return boolean
function M.fits(place, value, owner)
  return is_same(place, value)
    or all_fields(place, value, function(field, item)
      return M.fits(field, item, owner)
    end)
    or place.owner == owner
      and is_compatible(place, value)
      and (place.kind ~= "text" or text.size(value) <= place.size)
      and (not place.space or place.space == value.space)
end

--- One value that is, on each of the arms, the one that it has at `place`. They must be compatible.
---@param b kperf.bpf.Builder
---@param arms kperf.bpf.Arm[]
---@param place integer
---@return kperf.bpf.Value
local function unite(b, arms, place)
  local choices = {}
  for i, arm in ipairs(arms) do
    choices[i] = arm[place]
  end
  local merged = cover(choices)
  for _, arm in ipairs(arms) do
    b.block = arm.block
    M.each_place(merged, arm[place], function(to, from)
      M.assign(b, to, from)
    end)
  end
  return merged
end

---@param path kperf.bpf.Path
---@param slots integer[]
---@return kperf.bpf.Value[] live those of `slots`, then the rest
local function live_values(path, slots)
  local live = {}
  for i, slot in ipairs(slots) do
    live[i] = path.slots[slot] or values.NIL
  end
  for i, value in ipairs(path.rest or {}) do
    live[#slots + i] = value
  end
  return live
end

---@param one kperf.bpf.Arm
---@param other kperf.bpf.Arm
---@return boolean
local function are_compatible(one, other)
  for i = 1, math.min(#one, #other) do
    if one[i] ~= other[i] and not is_compatible(one[i], other[i]) then
      return false
    end
  end
  return #one == #other
end

--- Sorts rows of values into groups of compatible ones.
---@param rows kperf.bpf.Arm[]
---@return kperf.bpf.Arm[][]
local function group(rows)
  local groups = {}
  for _, row in ipairs(rows) do
    local home
    for _, candidate in ipairs(groups) do
      home = home or are_compatible(candidate[1], row) and candidate or nil
    end
    if home then
      table.insert(home, row)
    else
      table.insert(groups, { row })
    end
  end
  return groups
end

---@param b kperf.bpf.Builder
---@param rows kperf.bpf.Arm[]
---@return kperf.bpf.Arm
local function join(b, rows)
  if #rows == 1 then
    return rows[1]
  end
  local joined, blocks = {}, {}
  for i = 1, #rows[1] do
    joined[i] = unite(b, rows, i)
  end
  for nth, row in ipairs(rows) do
    blocks[nth] = row.block
  end
  joined.block = b:join(blocks)
  for i, value in ipairs(joined) do
    if value ~= rows[1][i] and values.is_integer(value) then
      b.merged_numbers = b.merged_numbers + 1
      value.operand = b.merged_numbers > MAX_TRACKED and b:obscure(value.operand) or value.operand
    end
  end
  return joined
end

--- Marks the numbers that stand where another row has something that can fail a test.
---@param rows kperf.bpf.Arm[]
local function mark_optional(rows)
  local can_fail = {}
  for _, row in ipairs(rows) do
    for i, value in ipairs(row) do
      can_fail[i] = can_fail[i]
        or values.is_falsy(value)
        or value.kind == "boolean"
        or value.kind == "pointer"
    end
  end
  for _, row in ipairs(rows) do
    for i, value in ipairs(row) do
      if can_fail[i] and values.is_integer(value) and not value.optional then
        row[i] = values.with(value, { optional = true })
      end
    end
  end
end

--- The fewest paths that stand for all of `paths`.
---@param b kperf.bpf.Builder
---@param paths kperf.bpf.Path[]
---@param live table<integer, boolean> the slots that matter
---@return kperf.bpf.Path[]
function M.paths(b, paths, live)
  if #paths == 1 then
    return paths
  end
  local slots, rows = {}, {}
  for slot in pairs(live) do
    slots[#slots + 1] = slot
  end
  table.sort(slots)
  for i, path in ipairs(paths) do
    rows[i] = live_values(path, slots)
    rows[i].block = path.block
  end

  local joined, merged = {}, {}
  for i, members in ipairs(group(rows)) do
    joined[i] = join(b, members)
  end
  if #joined > MAX_PATHS then
    b:refuse(
      "too many variables here may each be nil or of several types",
      "settle each as you get it, as in `map:get(key) or 0`"
    )
  end
  if #joined > 1 then
    mark_optional(joined)
  end
  for i, row in ipairs(joined) do
    merged[i] = { block = row.block, slots = {}, rest = paths[1].rest and { unpack(row, #slots + 1) } }
    for nth, slot in ipairs(slots) do
      merged[i].slots[slot] = row[nth]
    end
  end
  return merged
end

return M
