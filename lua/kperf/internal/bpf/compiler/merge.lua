--- Joins the paths that reach one instruction. Those whose values differ in type stay apart and are
--- compiled once each, so no value needs a tag at run time, and a nil that is not tested is found.
local text = require("kperf.internal.bpf.compiler.text")
local values = require("kperf.internal.bpf.compiler.values")

--- One path through a function.
---@class kperf.bpf.Path
---@field block kperf.bpf.Block
---@field slots table<integer, kperf.bpf.Value>
---@field rest? kperf.bpf.Value[] the results of the last call or `...`, where all of them are wanted

local M = {}

local MAX_PATHS = 256

-- The verifier follows each value that a number may have, and every merge can double those.
local MAX_TRACKED = 6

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
  return class == "number" or class == "uint64" or class == "boolean" or class == "text" or class == "pointer"
end

---@param one kperf.bpf.Value
---@param other kperf.bpf.Value
---@return boolean
local function is_compatible(one, other)
  return is_same(one, other)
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
  for _, trait in ipairs({ "shown", "unit", "enum", "space" }) do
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
  if merged.kind == "text" then
    merged.buffer = text.buffer(merged.size)
  else
    merged.operand = {}
  end
  return merged
end

---@param b kperf.bpf.Builder
---@param merged kperf.bpf.Value
---@param choice kperf.bpf.Value
local function assign(b, merged, choice)
  if merged.kind == "text" then
    text.store(b, merged.buffer, 0, merged.buffer.size, choice)
  elseif type(choice.value) == "boolean" then
    b:move(merged.operand, choice.value and 1 or 0)
  else
    b:move(merged.operand, choice.operand or choice.value)
  end
end

--- One value that is, on each of the arms, the one that it has at `place`. They must be compatible.
---@param b kperf.bpf.Builder
---@param arms kperf.bpf.Arm[]
---@param place integer
---@return kperf.bpf.Value
local function unite(b, arms, place)
  local differ = false
  for _, arm in ipairs(arms) do
    differ = differ or not is_same(arm[place], arms[1][place])
  end
  if not differ then
    return arms[1][place]
  end
  local choices = {}
  for i, arm in ipairs(arms) do
    choices[i] = arm[place]
  end
  local merged = common(choices)
  for _, arm in ipairs(arms) do
    b.block = arm.block
    assign(b, merged, arm[place])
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
