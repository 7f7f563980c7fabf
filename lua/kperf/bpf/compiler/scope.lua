--- What depends on the target: whether a task belongs to it, and ids as the host's namespace has them.
local ir = require("kperf.bpf.compiler.ir")

local M = {}

---@param b kperf.bpf.Builder
---@return kperf.bpf.Storage?
local function state(b)
  return b.context.scope and ir.map(b.context.scope.map, "scope", true)
end

--- Ends the firing unless the current task belongs to the target.
---@param b kperf.bpf.Builder
function M.admit(b)
  local scope = state(b)
  if scope then
    b:exit_when("eq", b:call("has_current", scope), 0)
  end
end

---@param b kperf.bpf.Builder
---@param task kperf.bpf.Operand
---@return kperf.bpf.Operand has 0 or 1
function M.has(b, task)
  local scope = b.context.target_map and ir.map(b.context.target_map(), "target", true) or state(b)
  return scope and b:call("has_task", scope, task) or b:move({}, 1)
end

--- The current pid, shifted left by 32, and tid.
---@param b kperf.bpf.Builder
---@return kperf.bpf.Operand
function M.ids(b)
  local scope = state(b)
  return scope and b:call("current_ids", scope) or b:call("get_current_pid_tgid")
end

return M
