--- Loops whose length is known only at run time. The body is compiled once for each combination of types
--- that its variables have at the top, which is called a header: the variables that the body assigns to get
--- places of their own there, and a path that comes around with the same types moves its values in and
--- jumps back. The verifier follows every turn, so one counter bounds a loop and all those within it.
local liveness = require("kperf.internal.bpf.compiler.liveness")
local merge = require("kperf.internal.bpf.compiler.merge")
local values = require("kperf.internal.bpf.compiler.values")

---@class kperf.bpf.Header
---@field block kperf.bpf.Block
---@field slots table<integer, kperf.bpf.Value>

--- A loop that is being compiled.
---@class kperf.bpf.OpenLoop
---@field extent kperf.bpf.Extent
---@field live table<integer, boolean> the slots that matter at its top
---@field headers kperf.bpf.Header[]
---@field turns kperf.bpf.Storage
---@field is_outermost boolean
---@field is_natural? boolean the variable of its `for` is never negative

local M = {}

local DEFAULT_MAX_TURNS = 256
local MAX_HEADERS = 16

---@param frame? kperf.bpf.Frame
---@return kperf.bpf.OpenLoop?
local function enclosing(frame)
  if not frame then
    return nil
  end
  for extent, loop in pairs(frame.loops) do
    if extent.first <= frame.pc and frame.pc <= extent.last then
      return loop
    end
  end
  return enclosing(frame.parent)
end

---@param frame kperf.bpf.Frame
---@param extent kperf.bpf.Extent
---@param index? integer the slot of a `for`'s hidden index
function M.open(frame, extent, index)
  frame.loops[extent] = nil
  local outer, live = enclosing(frame), {}
  for slot in pairs(liveness.of(frame.prototype)[extent.first]) do
    live[slot] = true
  end
  if index then
    live[index], live[index + 3] = true, nil
  end
  frame.loops[extent] = {
    extent = extent,
    live = live,
    headers = {},
    turns = outer and outer.turns or {},
    is_outermost = not outer,
  }
end

--- Abandons a firing that has had all its turns.
---@param b kperf.bpf.Builder
---@param loop kperf.bpf.OpenLoop
function M.count_turn(b, loop)
  b:exit_when("ge", loop.turns, b.context.max_turns or DEFAULT_MAX_TURNS, "long_loops")
  b:append({ op = "add", to = loop.turns, loop.turns, 1 })
end

---@param header kperf.bpf.Header
---@param path kperf.bpf.Path
---@return boolean
local function suits(header, path)
  for slot, place in pairs(header.slots) do
    if not merge.fits(place, path.slots[slot] or values.NIL, header) then
      return false
    end
  end
  return true
end

--- Moves a path's values to a header's places, all at once: one may be needed after its place is written.
---@param b kperf.bpf.Builder
---@param header kperf.bpf.Header
---@param path kperf.bpf.Path
local function move_in(b, header, path)
  local moves = {}
  for slot = 0, table.maxn(header.slots) do
    if header.slots[slot] then
      merge.each_place(header.slots[slot], path.slots[slot] or values.NIL, function(place, value)
        table.insert(moves, { place = place, value = value })
      end)
    end
  end
  local overwritten = {}
  for _, move in ipairs(moves) do
    overwritten[move.place.buffer or move.place.operand] = true
  end
  for _, move in ipairs(moves) do
    if overwritten[move.value.buffer or move.value.operand] then
      local copy = merge.place_for(move.value)
      merge.assign(b, copy, move.value)
      move.value = copy
    end
  end
  for _, move in ipairs(moves) do
    merge.assign(b, move.place, move.value)
  end
end

--- Sends a path to the top of a loop.
---@param b kperf.bpf.Builder
---@param loop kperf.bpf.OpenLoop
---@param path kperf.bpf.Path it is in the current block
---@return kperf.bpf.Path? path nil if it has jumped to code that exists
function M.arrive(b, loop, path)
  for _, header in ipairs(loop.headers) do
    if suits(header, path) then
      move_in(b, header, path)
      b:append({ op = "jump", yes = header.block, is_back = true })
      return nil
    end
  end
  if #loop.headers == MAX_HEADERS then
    b:refuse(
      "the variables of this loop keep changing their types",
      "carry only whole numbers, strings, booleans and pointers from one turn to the next"
    )
  end
  local header, slots = { slots = {} }, {}
  local earlier = loop.headers[1] and loop.headers[#loop.headers].slots or {}
  for slot in pairs(loop.live) do
    local value = path.slots[slot] or values.NIL
    local may_change = loop.extent.written[slot] or value.identity and loop.extent.sets_fields
    header.slots[slot] = may_change and merge.place_for(value, header, earlier[slot]) or value
    slots[slot] = header.slots[slot]
  end
  move_in(b, header, path)
  for slot = 0, table.maxn(slots) do
    -- Else the verifier would tell apart every value that a number takes.
    if slots[slot] and slots[slot].owner == header and values.is_integer(slots[slot]) then
      b:move(slots[slot].operand, b:obscure(slots[slot].operand))
    end
  end
  header.block = b:join({ b.block })
  table.insert(loop.headers, header)
  return { block = header.block, slots = slots }
end

--- As `arrive`, from before the loop.
---@param b kperf.bpf.Builder
---@param loop kperf.bpf.OpenLoop
---@param path kperf.bpf.Path
---@return kperf.bpf.Path?
function M.enter(b, loop, path)
  if loop.is_outermost then
    b:move(loop.turns, 0)
  end
  return M.arrive(b, loop, path)
end

return M
