--- The fourth pass: finds each register and buffer a home, by linear scan. Each is needed from its first
--- mention to its last, and if a loop uses it, to the end of that.
local ir = require("kperf.internal.bpf.compiler.ir")

---@class kperf.bpf.Span
---@field place kperf.bpf.Storage
---@field first integer
---@field last integer
---@field at kperf.bpf.Position
---@field crosses_call? boolean
---@field follows? kperf.bpf.Storage whose register would save a move
---@field register? integer
---@field base? integer the register that `offset` counts from, if it is in memory
---@field offset? integer

---@class kperf.bpf.Homes
---@field of table<kperf.bpf.Storage, kperf.bpf.Span>
---@field scratch_size integer of the memory for buffers that the stack has no room for

local M = {}

-- r0 to r2 are left to the next pass. A call keeps r6 to r9.
local VOLATILE = { 3, 4, 5, 6, 7, 8, 9 }
local KEPT = { 6, 7, 8, 9 }
M.SCRATCH, M.FRAME = 9, 10

-- What a per-CPU value can be.
local MAX_SCRATCH = 32768

--- Makes what is in use at the top of a loop last until each jump back there.
---@param spans kperf.bpf.Span[]
---@param jumps { from: integer, to: kperf.bpf.Block }[] in order
---@param starts table<kperf.bpf.Block, integer>
local function extend_over_loops(spans, jumps, starts)
  for _, jump in ipairs(jumps) do
    local top = starts[jump.to]
    for _, span in ipairs(spans) do
      if span.first < top and span.last >= top then
        span.last = math.max(span.last, jump.from)
      end
    end
  end
end

---@param blocks kperf.bpf.Block[]
---@return kperf.bpf.Span[] spans in order of their starts
local function measure(blocks)
  local spans, by_place, now = {}, {}, 0
  local starts, jumps, calls = {}, {}, { [0] = 0 }
  local function mention(place, instruction)
    local span = by_place[place]
    if not span then
      span = { place = place, first = now, at = instruction.at, follows = instruction[1] }
      by_place[place], spans[#spans + 1] = span, span
    end
    span.last = now
  end
  for _, block in ipairs(blocks) do
    starts[block] = now + 1
    for _, instruction in ipairs(block) do
      now = now + 1
      for _, operand in ipairs(instruction) do
        if type(operand) == "table" and not operand.map then
          mention(operand.buffer or operand, instruction)
        end
      end
      calls[now] = calls[now - 1] + (instruction.op == "call" and 1 or 0)
      jumps[#jumps + 1] = instruction.is_back and { from = now, to = instruction.yes } or nil
      if instruction.to then
        mention(instruction.to, instruction)
      end
    end
  end
  extend_over_loops(spans, jumps, starts)
  for _, span in ipairs(spans) do
    span.crosses_call = calls[span.last - 1] > calls[span.first]
  end
  return spans
end

--- Where none is free, the one that is needed longest goes to the stack.
---@param spans kperf.bpf.Span[]
---@param homes kperf.bpf.Homes
---@param reserved? integer
local function assign_registers(spans, homes, reserved)
  local holders = {}
  for _, span in ipairs(spans) do
    local choice, longest
    for _, register in ipairs(span.place.size and {} or span.crosses_call and KEPT or VOLATILE) do
      local holder = holders[register]
      if register ~= reserved and (not holder or holder.last <= span.first) then
        choice = holder and holder.place == span.follows and register or choice or register
      elseif holder and holder.last > (longest or span).last then
        longest = holder
      end
    end
    if not choice and longest then
      choice, longest.register = longest.register, nil
    end
    span.register, homes.of[span.place] = choice, span
    if choice then
      holders[choice] = span
    end
  end
end

--- Gives each of `spans` the lowest free bytes of an area, if they are below `limit`.
---@param spans kperf.bpf.Span[]
---@param start integer
---@param limit integer
---@return kperf.bpf.Span[] left those that did not fit
---@return integer top
local function pack(spans, start, limit)
  local busy_until, left, top = {}, {}, start
  for _, span in ipairs(spans) do
    local size, offset, word = span.place.size or 8, start, start
    while word < offset + size do
      offset = (busy_until[word] or 0) >= span.first and word + 8 or offset
      word = word + 8
    end
    if offset + size > limit then
      table.insert(left, span)
    else
      for taken = offset, offset + size - 8, 8 do
        busy_until[taken] = span.last
      end
      span.offset, top = offset, math.max(top, offset + size)
    end
  end
  return left, top
end

---@param spans kperf.bpf.Span[]
---@param stack_size integer
---@return kperf.bpf.Span[] left the buffers that the stack has no room for
local function assign_stack(spans, stack_size)
  local spilled, buffers = {}, {}
  for _, span in ipairs(spans) do
    table.insert(span.place.size and buffers or span.register and {} or spilled, span)
  end
  -- One word is left for the key that finds the scratch memory.
  local homeless, top = pack(spilled, 0, stack_size - 8)
  if homeless[1] then
    ir.raise(
      homeless[1].at,
      "usage",
      "this probe has too many values in use at once",
      "use fewer, or split it"
    )
  end
  local left = pack(buffers, top, stack_size)
  for _, span in ipairs(spans) do
    if span.offset then
      span.base, span.offset = M.FRAME, -span.offset - (span.place.size or 8)
    end
  end
  return left
end

---@param blocks kperf.bpf.Block[]
---@param stack_size integer
---@param has_scratch boolean whether a register points to scratch memory. If none does, and some is
--- needed, the homes are of no use.
---@return kperf.bpf.Homes
function M.homes(blocks, stack_size, has_scratch)
  local spans, homes = measure(blocks), { of = {} }
  assign_registers(spans, homes, has_scratch and M.SCRATCH or nil)
  local large = assign_stack(spans, stack_size)
  local homeless
  homeless, homes.scratch_size = pack(large, 0, MAX_SCRATCH)
  if homeless[1] then
    ir.raise(
      homeless[1].at,
      "usage",
      "this probe has too many strings and stacks in use at once",
      "use fewer"
    )
  end
  for _, span in ipairs(large) do
    span.base = M.SCRATCH
  end
  return homes
end

return M
