--- Waits by the state that their time was spent in. A thread that is woken is `runnable` until it runs, so
--- a row of `kperf.trace.offcpu` can hold time in two states.
local states = require("kperf.internal.table.states")

local M = {}

--- Cuts each wait in two where its thread was woken; the second part's `state` is "runnable". Rows of any
--- other kind are given back as they are.
---@param rows kperf.Table
---@return kperf.Table
function M.split(rows)
  return states.split(rows)
end

return M
