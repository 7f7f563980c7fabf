---@meta kperf.native.perfdata

--- An event of a perf.data.
---@class kperf.RecordedEvent
---@field name string
---@field generic? string its usual name, if every CPU has one for it
---@field pmu? string
---@field hz? number
---@field period? number
---@field sampled boolean false if it only brings mappings, AUX data, or values for its group
---@field read boolean whether samples carry counters' values
---@field stack? "fp"|"dwarf"|"lbr"
---@field branch_filter? string

--- See host/formats/perfdata/samples.h.
---@class kperf.native.Samples: userdata
local Samples = {}

---@param count number
---@return boolean more
function Samples:load(count) end

---@param take boolean
---@return kperf.Table
function Samples:read(take) end

---@return table<string, number>
function Samples:stats() end

---@return number?
function Samples:progress() end

function Samples:close() end

--- See host/formats/perfdata/file.h.
---@class kperf.native.Perfdata: userdata
local Perfdata = {}

---@return table<string, any>
function Perfdata:info() end

---@return kperf.RecordedEvent[]
function Perfdata:events() end

---@param events integer[] positions in `events`; none for all
---@param stacks "stored"|"always"|"none"|"scripts"
---@param memory integer
---@param without_threads? boolean leaves out `cpu`, `pid`, `tid` and `comm`
---@return kperf.native.Samples
function Perfdata:samples(events, stacks, memory, without_threads) end

--- Adds a directory to look for binaries and debug files in.
---@param directory string
function Perfdata:search(directory) end

function Perfdata:close() end

local M = {}

---@param path string
---@param symbols? string
---@return kperf.native.Perfdata
function M.open(path, symbols) end

--- The usual name of a hardware, cache or software event that has several.
---@param name string
---@return string?
function M.generic_name(name) end

return M
