--- `bpf.argv`: a command line as one string, with a space between its words.
local memory = require("kperf.internal.bpf.compiler.memory")
local text = require("kperf.internal.bpf.compiler.text")
local values = require("kperf.internal.bpf.compiler.values")

local M = {}

local SIZE, MAX_WORDS = text.MAX_JOINED, 64
local SPACE, DOT = (" ."):byte(1, 2)

--- That of an array of strings which ends with NULL, as `execve` takes it.
---@param b kperf.bpf.Builder
---@param list kperf.bpf.Value
---@return kperf.bpf.Value
function M.of_array(b, list)
  local address = values.address(b, list, "the array of strings")
  -- A word is read whole, even where it begins at the limit.
  local buffer, whole, cut = text.buffer(2 * SIZE + 2), {}, {}
  b:zero(buffer, 0, SIZE)
  ---@type kperf.bpf.Operand
  local last = -1
  for nth = 0, MAX_WORDS do
    local word = memory.fetch(b, list.space, address, 8 * nth, 8)
    table.insert(whole, (select(2, b:branch("ne", word, 0))))
    if nth < MAX_WORDS then
      local to = b:op("add", b:address(buffer, 0), nth > 0 and last or 0)
      if nth > 0 then
        b:store(to, 0, SPACE, 1)
        to = b:op("add", to, 1)
      end
      -- The helper counts the zero byte, but in Linux 6.12 and before not that of an empty string.
      local length = b:at_least_zero(b:op("sub", memory.read(b, list.space, "_str", to, SIZE + 1, word), 1))
      last = b:op("add", b:op("add", length, 1), last)
      -- With its range forgotten, each word looks like the one before to the verifier.
      last = b:obscure(last)
      table.insert(cut, (select(2, b:branch("le", last, SIZE))))
    end
  end
  b:join({ b.block, unpack(cut) })
  b:count_fault("cut_strings")
  b:join({ b.block, unpack(whole) })
  return { kind = "text", buffer = buffer, size = SIZE }
end

--- That of the current process, whose words lie one behind the other with a zero byte after each.
--- One that is too long ends in "...".
---@param b kperf.bpf.Builder
---@param task kperf.bpf.Value the current one
---@return kperf.bpf.Value
function M.of_process(b, task)
  local mm = memory.index(b, task, values.constant("mm"))
  local first = memory.index(b, mm, values.constant("arg_start")).operand
  local last = memory.index(b, mm, values.constant("arg_end")).operand
  local wanted = b:at_least_zero(b:op("sub", b:op("sub", last, first), 1))
  local words, buffer = text.buffer(SIZE), text.buffer(SIZE)
  memory.read(b, "user", "", words, b:clamp(wanted, SIZE), first)
  b:zero(buffer, 0, SIZE)
  local done = {}
  for at = 0, SIZE - 8, 8 do
    if at > 0 and at % 64 == 0 then
      table.insert(done, (select(2, b:branch("gt", b:obscure(wanted), at))))
    end
    local word = b:load(words, at)
    local zeros = b:op("xor", text.nonzero_bytes(b, word), text.word(("\1"):rep(8)))
    b:store(words, at, b:op("or", b:op("mul", zeros, SPACE), word))
  end
  b:join({ b.block, unpack(done) })
  b:call("probe_read_kernel", b:address(buffer, 0), b:clamp(wanted, SIZE), b:address(words, 0))
  b:when("gt", wanted, SIZE, function()
    for at = SIZE - 3, SIZE - 1 do
      b:store(buffer, at, DOT, 1)
    end
  end)
  return { kind = "text", buffer = buffer, size = SIZE }
end

return M
