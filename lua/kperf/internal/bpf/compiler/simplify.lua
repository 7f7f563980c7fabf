--- The third pass: drops what cannot run or has no effect, and puts the blocks in order.

local M = {}

local HAS_EFFECT = {}
for op in ("store atomic extreme call branch jump exit scratch"):gmatch("%S+") do
  HAS_EFFECT[op] = true
end

--- Where a jump to `block` ends up.
---@param block kperf.bpf.Block
---@return kperf.bpf.Block
local function destination(block)
  while block[1].op == "jump" and not block[1].is_back do
    block = assert(block[1].yes)
  end
  return block
end

---@param last kperf.bpf.Instruction
local function shorten(last)
  last.yes, last.no = last.yes and destination(last.yes), last.no and destination(last.no)
  local is_certain = last.test == "eq" and type(last[1]) == "number" and last[1] == last[2]
  if last.op == "branch" and (is_certain or last.yes == last.no) then
    last.op, last.no, last[1], last[2] = "jump", nil, nil, nil
  end
end

--- Where a block leads, but for the top of a loop that it closes.
---@param block kperf.bpf.Block
---@return kperf.bpf.Block? yes
---@return kperf.bpf.Block? no
local function successors(block)
  local last = block[#block]
  return not last.is_back and last.yes or nil, last.no
end

--- Each block after all that lead forward to it, and where it can be, right after the one that jumps to it.
---@param entry kperf.bpf.Block
---@return kperf.bpf.Block[]
local function in_order(entry)
  local awaited, pending = { [entry] = 0 }, { entry }
  while #pending > 0 do
    local block = table.remove(pending)
    shorten(block[#block])
    for _, successor in ipairs({ successors(block) }) do
      pending[#pending + 1] = not awaited[successor] and successor or nil
      awaited[successor] = (awaited[successor] or 0) + 1
    end
  end
  local order, ready = {}, { entry }
  while #ready > 0 do
    local block = table.remove(ready)
    table.insert(order, block)
    local yes, no = successors(block)
    for _, successor in ipairs({ no or yes, no and yes }) do
      awaited[successor] = awaited[successor] - 1
      ready[#ready + 1] = awaited[successor] == 0 and successor or nil
    end
  end
  return order
end

---@param instruction kperf.bpf.Instruction
---@param needed table<kperf.bpf.Storage, boolean>
---@return boolean
local function matters(instruction, needed)
  if instruction.op == "store" and instruction[1].size then
    return needed[instruction[1]]
  end
  return HAS_EFFECT[instruction.op] or needed[instruction.to]
end

--- One pass backward, which notes what is needed.
---@param blocks kperf.bpf.Block[]
---@param needed table<kperf.bpf.Storage, boolean>
---@param drops boolean whether to drop the rest
---@return boolean grew
local function sweep(blocks, needed, drops)
  local grew = false
  for nth = #blocks, 1, -1 do
    local block = blocks[nth]
    for i = #block, 1, -1 do
      local instruction = block[i]
      if matters(instruction, needed) then
        for _, operand in ipairs(instruction) do
          if type(operand) == "table" and not needed[operand.buffer or operand] then
            needed[operand.buffer or operand], grew = true, true
          end
        end
      elseif drops then
        table.remove(block, i)
      end
    end
  end
  return grew
end

---@param entry kperf.bpf.Block
---@return kperf.bpf.Block[]
function M.blocks(entry)
  local blocks, needed, may_grow = in_order(entry), {}, false
  for _, block in ipairs(blocks) do
    may_grow = may_grow or block[#block].is_back == true
  end
  -- What one turn of a loop writes, an earlier instruction may read in the next.
  while may_grow do
    may_grow = sweep(blocks, needed, false)
  end
  sweep(blocks, needed, true)
  return in_order(entry)
end

return M
