---@meta kperf.native.sample

--- See host/sources/sample/request.h.
---@class kperf.native.SampleRequest
---@field event string
---@field label string what rows call the event
---@field hz? integer
---@field period? integer
---@field stack? "fp"|"dwarf"
---@field backend? "perf"|"bpf"
---@field fields table<string, true>
---@field branch_sample_type? integer
---@field counters { event: string, column: string }[]
---@field symbols? string
---@field ring? integer
---@field memory integer
---@field keep? number
---@field paused? boolean

local M = {}

---@param target kperf.native.Target
---@param request kperf.native.SampleRequest
---@return kperf.Driver
---@return { user_only: boolean, without_inheriting: boolean, on_cpus: boolean, walks: boolean } outcome
function M.open(target, request) end

---@return boolean
function M.has_cycles() end

return M
