--- A Table as a Parquet file, with the host and the wall time that set it apart from other machines'.
local json = require("kperf.internal.export.json")
local native = require("kperf.native.interchange")
local native_table = require("kperf.native.table")
local origin = require("kperf.internal.export.origin")
local schema = require("kperf.internal.table.schema")

local M = {}

--- Those that JSON can hold.
---@param values table<string, any>
---@return table<string, string|number>
local function scalars(values)
  local kept = {}
  for name, value in pairs(values) do
    local is_finite = type(value) == "number" and math.abs(value) < math.huge
    kept[name] = (is_finite or type(value) == "string") and value or nil
  end
  return kept
end

---@param output kperf.Output
---@param t kperf.Table
---@param options kperf.SaveOptions
function M.write(output, t, options)
  local machine, units = origin.machine(t), {}
  for _, name in ipairs(schema.of(t).names) do
    units[name] = schema.column(t, name).unit
  end
  local stats = scalars((native_table.stats(t)))
  native.parquet(output, t, {
    host = machine.hostname,
    wall_offset = machine.wall_offset,
    metadata = json.encode({
      title = options.title,
      machine = scalars(machine),
      stats = stats,
      units = units,
    }),
  })
end

return M
