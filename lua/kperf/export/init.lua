--- `t:save`: the formats, by their endings.
local check = require("kperf.check")
local errors = require("kperf.errors")
local export = require("kperf.native.export")
local schema = require("kperf.table.schema")

---@class kperf.SaveOptions
---@field title? string of a flame graph
---@field weight? string the column that a flame graph or folded stacks add up

---@alias kperf.Format fun(output: kperf.Output, t: kperf.Table, options: kperf.SaveOptions)

---@param t kperf.Table
---@return kperf.Table
local function with_names(t)
  return schema.assemble(t, schema.parts(t, schema.exported_names(t)))
end

---@type table<string, kperf.Format>
local FORMATS = {
  [".csv"] = function(output, t)
    output:csv(with_names(t))
  end,
  [".json"] = function(output, t)
    output:json(with_names(t))
  end,
  [".folded"] = function(output, t, options)
    output:folded(t, options.weight or schema.counts(t))
  end,
  [".svg"] = function(output, t, options)
    require("kperf.export.flame").write(output, t, options)
  end,
}

local UNSUPPORTED =
  { [".html"] = true, [".pb.gz"] = true, [".pftrace"] = true, [".db"] = true, [".data"] = true }

---@param path any
---@return kperf.Format
local function format_of(path)
  local name = check.c_string(path, "the path to save to"):lower()
  local ending = name:match("%.pb%.gz$") or name:match("%.[^./]*$")
  if not FORMATS[ending] then
    local endings = check.sorted_keys(FORMATS)
    local remedy = "end its name in one of " .. table.concat(endings, ", ")
    if UNSUPPORTED[ending] then
      errors.raise(
        "unsupported",
        ('cannot save "%s": this version does not write %s'):format(path, ending),
        remedy
      )
    end
    errors.raise(
      "usage",
      ('cannot save "%s": its ending names no format'):format(path),
      ending and ('did you mean "%s"? Else %s'):format(errors.nearest(ending, endings), remedy) or remedy
    )
  end
  return FORMATS[ending]
end

local M = {}

--- Raises what saving to `path` would for its name or folder, so that a tool can ask before its run.
---@param path any
function M.check(path)
  format_of(path)
  export.create(path):close()
end

---@param t kperf.Table
---@param path any
---@param options any
function M.save(t, path, options)
  local format = format_of(path)
  options = check.options(options, { title = check.string, weight = check.string }, "t:save")
  if options.weight then
    schema.require_number(t, options.weight, "a weight")
  end
  local output = export.create(path)
  local ok, err = pcall(format, output, t, options)
  if not ok then
    output:close()
    error(err, 0)
  end
  output:commit()
end

return M
