---@meta kperf.native.keyed

--- See host/sources/aggregate/aggregation.h. A map takes the first four. A call may add to its list part.
---@class kperf.native.KeyedRequest
---@field columns kperf.RingColumn[] a map's include its value, as if that followed the key
---@field key_size integer
---@field value_size? integer
---@field entries? integer the room in the kernel, if the keys are added up there
---@field kind? "count"|"stats"|"hist"
---@field unit? string
---@field symbols? string
---@field every? number
---@field memory? integer

---@class kperf.native.Map: userdata
---@field follow fun(self: kperf.native.Map, target: kperf.native.Target) for the target of each probe
---@field rows fun(self: kperf.native.Map, take: boolean): kperf.Table
---@field close fun(self: kperf.native.Map)

local M = {}

---@param request kperf.native.KeyedRequest
---@param target kperf.native.Target
---@param rows? kperf.Driver a ring's, which is taken over; no descriptors are given then
---@return kperf.Driver driver paused
---@return integer control
---@return integer first_buffer
---@return integer second_buffer
function M.aggregation(request, target, rows) end

---@param request kperf.native.KeyedRequest
---@return kperf.native.Map
---@return integer fd
function M.map(request) end

return M
