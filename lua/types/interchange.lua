---@meta kperf.native.interchange

--- Writes the packets of one trace. Each Table is in order of `time`.
---@class kperf.PerfettoTrace: userdata
local Trace = {}

---@param output kperf.Output
---@param event string
---@param t kperf.Table with `ip` or `stack`
function Trace:samples(output, event, t) end

--- A slice for each row, or without `dur` an instant.
---@param output kperf.Output
---@param name string of the tracks
---@param t kperf.Table
---@param details kperf.Table the arguments of each
---@param title? string the column that names each
function Trace:slices(output, name, t, details, title) end

--- A track for each column of `values`, under the thread or process of the rows.
---@param output kperf.Output
---@param suffix string follows a column's name in that of its track
---@param t kperf.Table
---@param values kperf.Table
function Trace:counters(output, suffix, t, values) end

local M = {}

--- A gzipped profile in which rows of the same stack and labels are added up.
---@param t kperf.Table with `ip` or `stack`
---@param weights kperf.Table numbers for each row, of which the last is the default
---@param labels kperf.Table
---@param header { counts?: string, period?: number, wall?: number, duration?: number, comment?: string }
---@return string
function M.pprof(t, weights, labels, header) end

---@return kperf.PerfettoTrace
function M.perfetto() end

--- See host/formats/parquet/parquet.h.
---@param output kperf.Output
---@param t kperf.Table
---@param options { host?: string, wall_offset?: number, metadata: string }
function M.parquet(output, t, options) end

return M
