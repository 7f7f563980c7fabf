--- The text formats, which are written in C.
local events = require("kperf.internal.table.events")
local schema = require("kperf.internal.table.schema")

---@type table<string, kperf.Writer>
local M = { csv = {}, json = {}, folded = {} }

---@param t kperf.Table
---@return kperf.Table
local function with_names(t)
  return schema.assemble(t, schema.parts(t, schema.exported_names(t)))
end

---@param output kperf.Output
---@param t kperf.Table
function M.csv.write(output, t)
  output:csv(with_names(t))
end

---@param output kperf.Output
---@param t kperf.Table
function M.json.write(output, t)
  output:json(with_names(t))
end

---@param output kperf.Output
---@param t kperf.Table
---@param options kperf.SaveOptions
function M.folded.write(output, t, options)
  output:folded(events.most_frequent(t, options.weight), options.weight or schema.counts(t))
end

return M
