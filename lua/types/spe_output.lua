---@meta kperf.native.spe_output

--- See host/formats/perfdata/spe_writer.h.
---@class kperf.native.SpeWriter
---@field write fun(self: kperf.native.SpeWriter, output: kperf.native.PerfdataOutput, rows: kperf.Table)

local M = {}

--- One for each file.
---@return kperf.native.SpeWriter
function M.create() end

return M
