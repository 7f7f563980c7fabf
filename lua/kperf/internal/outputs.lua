--- A tool's `-o`: the files that a source's rows go to.
local export = require("kperf.internal.export")

---@class kperf.Outputs
---@field at_end string[] those that are written all at once, from all the rows
local Outputs = {}
Outputs.__index = Outputs

local M = {}

--- Checks the paths before the run, and streams `source` to those whose format allows it.
---@param paths? string|string[]
---@param source? kperf.Source
---@return kperf.Outputs
function M.open(paths, source)
  local list = type(paths) == "string" and { paths } or paths or {}
  ---@cast list string[]
  for _, path in ipairs(list) do
    export.check(path)
  end
  local outputs = setmetatable({ at_end = {} }, Outputs)
  for _, path in ipairs(list) do
    if source and export.streams(path) then
      source:record(path)
    else
      table.insert(outputs.at_end, path)
    end
  end
  return outputs
end

--- Saves `rows` to the files that were not streamed.
---@param rows kperf.Table
---@param options? kperf.SaveOptions
function Outputs:save(rows, options)
  for _, path in ipairs(self.at_end) do
    rows:save(path, options)
  end
end

return M
