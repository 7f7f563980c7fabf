---@meta kperf.native.count

--- See host/sources/count/plan.h.
---@class kperf.native.CountPlan: userdata

--- A column's name, its event's spec, and "leads", "joins" or "joins_if_fit".
---@alias kperf.native.Counted string[]

---@class kperf.native.CountFindings
---@field user_only boolean
---@field split boolean
---@field refusals table<string, { code: kperf.ErrorCode, cause: string, remedy?: string }> by column

local M = {}

---@param target kperf.native.Target
---@param counted kperf.native.Counted[]
---@param per string[]
---@param options { every?: number, memory: number, paused?: boolean }
---@return kperf.native.CountPlan
---@return kperf.native.CountFindings
function M.plan(target, counted, per, options) end

--- Uses up the plan.
---@param plan kperf.native.CountPlan
---@param backend? "perf"|"bpf"
---@return kperf.Driver
---@return "perf"|"bpf" backend the one that it uses
function M.open(plan, backend) end

--- The processes that were named, or whose threads were.
---@param target kperf.native.Target
---@return integer[]
function M.roots(target) end

return M
