---@meta kperf.native.source

--- What fills a source: a C object (see host/collect/source.h), or a Lua one that wraps or
--- imitates it. After `stop`, only `read`, `stats` and `close` are called.
---@class kperf.Driver
---@field pump fun(self: kperf.Driver)
---@field catch_up fun(self: kperf.Driver, lag: number)
---@field read fun(self: kperf.Driver, take: boolean): kperf.Table
---@field enable fun(self: kperf.Driver, on: boolean, at?: number) stored rows obey from `at` on
---@field end_at? fun(self: kperf.Driver, time: number) what happens later is to make no rows
---@field hurry? fun(self: kperf.Driver, on: boolean) have it pumped as soon as it has rows
---@field add_target? fun(self: kperf.Driver, target: kperf.native.Target) probes on it write rows too
---@field end_target? fun(self: kperf.Driver, target: kperf.native.Target)
---@field stop fun(self: kperf.Driver)
---@field stats fun(self: kperf.Driver): table<string, number> totals, with `rows` and `lost`
---@field close fun(self: kperf.Driver)

local M = {}

---@return integer? fd readable when drivers have something to pump; nil before the first feed
function M.collector_fd() end

function M.acknowledge() end

return M
