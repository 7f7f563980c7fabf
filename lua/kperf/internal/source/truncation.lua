--- Says why a source's stacks were cut, by the commonest cause in its statistics.
local M = {}

local NO_CALLER =
  "the callers of some code without unwind tables are unknown: give it tables or frame pointers"
local DEEP = "with -fno-omit-frame-pointer they can be followed further"
local KERNEL = 'the walker in the kernel reads on from there, as root with backend = "bpf"'
local KNOWN_JITS = 'that of LuaJIT and Java is unwound when it is recorded as root, with backend = "bpf"'
local OTHER_JITS =
  "that of LuaJIT and Java is unwound unless `runtimes` is false, and any other needs frame pointers"

---@param stats table<string, any>
---@param advice? { no_caller: string?, deep: string?, walks: boolean? } in place of that for live samples.
--- With `walks`, as for tracers, there is no `backend` to choose
---@return string
function M.explain(stats, advice)
  advice = advice or {}
  local walks = advice.walks or stats.unwinder == "kernel"
  local generated = stats.truncated_generated or 0
  local causes = {
    {
      stats.truncated - stats.truncated_deep - stats.truncated_unreadable - generated,
      advice.no_caller or NO_CALLER,
    },
    { generated, "they stop in code that a JIT made; " .. (walks and OTHER_JITS or KNOWN_JITS) },
    { stats.truncated_deep, "they are deeper than a stack dump; " .. (advice.deep or DEEP) },
    {
      stats.truncated_unreadable - stats.truncated_other_stack - stats.truncated_red_zone,
      walks and "their memory could not be read, as when a fault grows the stack"
        or "the dump stops at a page that was never touched, as in a large local buffer; " .. KERNEL,
    },
    {
      stats.truncated_other_stack,
      "they go on from a signal stack or Go's system stack to another, which a dump does not hold; "
        .. (walks and "only a program's first moments are affected" or KERNEL),
    },
    {
      stats.truncated_red_zone,
      "some assembly keeps its caller's frame address in the red zone, below where a dump starts; " .. KERNEL,
    },
  }
  local commonest = causes[1]
  for _, cause in ipairs(causes) do
    commonest = cause[1] > commonest[1] and cause or commonest
  end
  return commonest[2]
end

return M
