--- The text formats, which are written in C.
local events = require("kperf.internal.table.events")
local check = require("kperf.check")
local native = require("kperf.native.table")
local schema = require("kperf.internal.table.schema")

local ROW_OPTIONS = {
  derived = function(value, what)
    return type(value) ~= "boolean" and check.list_of(check.string)(value, what) or value
  end,
}

---@type table<string, kperf.Writer>
local M = { csv = { options = ROW_OPTIONS }, json = { options = ROW_OPTIONS }, folded = {} }

---@param t kperf.Table
---@param derived any as the option was checked
---@return kperf.Table
local function with_names(t, derived)
  local names, all_derived = native.names(t)
  for _, name in ipairs(derived == true and all_derived or derived or {}) do
    names[#names + 1] = schema.of(t).known[schema.require(t, name)] == "derived" and name or nil
  end
  return schema.assemble(t, schema.parts(t, derived == nil and schema.exported_names(t) or names))
end

---@param output kperf.Output
---@param t kperf.Table
---@param options kperf.SaveOptions
function M.csv.write(output, t, options)
  output:csv(with_names(t, options.derived))
end

---@param output kperf.Output
---@param t kperf.Table
---@param options kperf.SaveOptions
function M.json.write(output, t, options)
  output:json(with_names(t, options.derived))
end

---@param output kperf.Output
---@param t kperf.Table
---@param options kperf.SaveOptions
function M.folded.write(output, t, options)
  output:folded(events.most_frequent(t, options.weight), options.weight or schema.counts(t))
end

return M
