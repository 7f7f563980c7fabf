---@meta kperf.native.spe

--- See host/sources/spe/request.h.
---@class kperf.native.SpeRequest
---@field event string
---@field symbols? string
---@field ring? integer
---@field memory integer
---@field keep? integer
---@field snapshot? boolean
---@field paused? boolean
---@field columns? table<string, true> those to fill; all by default

---@class kperf.native.SpeReading
---@field midr? integer it counts over what the file says
---@field symbols? string
---@field columns? table<string, true>

---@class kperf.native.SpeOutcome
---@field user_only boolean
---@field period integer
---@field cpus_without integer how many of the target's are not sampled
---@field midr? string see kp_spe_machine_format

---@class kperf.native.SpeFacts
---@field midr? string
---@field event? string
---@field period? string

--- See host/formats/perfdata/spe_reader.h.
---@class kperf.native.SpeReader
---@field load fun(self: kperf.native.SpeReader, count: integer): boolean
---@field read fun(self: kperf.native.SpeReader, take: boolean): kperf.Table
---@field stats fun(self: kperf.native.SpeReader): table<string, number>
---@field progress fun(self: kperf.native.SpeReader): number
---@field close fun(self: kperf.native.SpeReader)

local M = {}

---@param path string
---@param how kperf.native.SpeReading
---@return kperf.native.SpeReader
---@return kperf.native.SpeFacts
function M.read_raw(path, how) end

---@param file kperf.native.Perfdata
---@param how kperf.native.SpeReading
---@return kperf.native.SpeReader
---@return kperf.native.SpeFacts
function M.read_perfdata(file, how) end

--- The columns that all SPE rows have.
---@param with_rare? boolean also those that only some records bring
---@return table<string, true>
function M.column_names(with_rare) end

---@param target kperf.native.Target
---@param request kperf.native.SpeRequest
---@return kperf.Driver
---@return kperf.native.SpeOutcome
function M.open(target, request) end

return M
