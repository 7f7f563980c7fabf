--- Saving and streaming Tables: the formats, by their endings.
local check = require("kperf.check")
local errors = require("kperf.errors")
local export = require("kperf.native.export")
local native = require("kperf.native.table")
local schema = require("kperf.internal.table.schema")

--- Each format takes these, and may take more.
---@class kperf.SaveOptions
---@field title? string of a flame graph or a page
---@field weight? string the column that stacks add up

---@class kperf.NamedTable
---@field name string
---@field table kperf.Table

--- What the module of a format has.
---@class kperf.Writer
---@field save fun(path: string, tables: kperf.NamedTable[], options: table)
---@field options? table<string, kperf.Check> those that it takes beside kperf.SaveOptions
---@field stream? fun(path: string): kperf.Stream

--- A file that grows. It is readable after each `append`, whatever happens next.
---@class kperf.Stream
---@field append fun(self: kperf.Stream, name: string, t: kperf.Table, totals: table<string, any>)
---@field close fun(self: kperf.Stream)

---@alias kperf.Format fun(output: kperf.Output, t: kperf.Table, options: kperf.SaveOptions)

---@class kperf.Ending
---@field module? string a kperf.Writer
---@field write? kperf.Format in place of a module
---@field several? boolean whether a file holds more than one Table
---@field streams? boolean

local M = {}

--- The files that are being streamed to, by their identity.
---@type table<string, true>
local streaming = {}

--- What tells the file at `path` from all others, however its path is spelt; nil if there is none.
---@param path string
---@return string?
function M.identity(path)
  local status = require("luv").fs_lstat(path)
  return status and ("%.0f:%.0f"):format(status.dev, status.ino)
end

---@param path string
local function refuse_if_streaming(path)
  if next(streaming) and streaming[M.identity(path)] then
    local cause = ('cannot save "%s": a source is being recorded to it'):format(path)
    errors.raise("usage", cause, "save under another name, or stop that source first")
  end
end

---@param t kperf.Table
---@return kperf.Table
local function with_names(t)
  return schema.assemble(t, schema.parts(t, schema.exported_names(t)))
end

---@type table<string, kperf.Ending>
local ENDINGS = {
  [".csv"] = {
    write = function(output, t)
      output:csv(with_names(t))
    end,
  },
  [".json"] = {
    write = function(output, t)
      output:json(with_names(t))
    end,
  },
  [".folded"] = {
    write = function(output, t, options)
      output:folded(t, options.weight or schema.counts(t))
    end,
  },
  [".svg"] = {
    write = function(output, t, options)
      require("kperf.internal.export.flame").write(output, t, options)
    end,
  },
  [".db"] = { module = "kperf.internal.export.db", several = true, streams = true },
  [".data"] = { module = "kperf.internal.export.perfdata", several = true, streams = true },
  [".html"] = { module = "kperf.internal.export.html", several = true },
  [".pb.gz"] = { module = "kperf.internal.export.pprof" },
  [".pftrace"] = { module = "kperf.internal.export.perfetto", several = true },
}

---@param ability? "several"|"streams"
---@return string[]
local function endings_with(ability)
  local list = {}
  for _, ending in ipairs(check.sorted_keys(ENDINGS)) do
    list[#list + 1] = (not ability or ENDINGS[ending][ability]) and ending or nil
  end
  return list
end

---@param path any
---@return kperf.Ending
local function format_of(path)
  local name = check.c_string(path, "the path to save to"):lower()
  local ending = name:match("%.pb%.gz$") or name:match("%.[^./]*$")
  if not ENDINGS[ending] then
    local endings = endings_with()
    local remedy = "end its name in one of " .. table.concat(endings, ", ")
    errors.raise(
      "usage",
      ('cannot save "%s": its ending names no format'):format(path),
      ending and ('did you mean "%s"? Else %s'):format(errors.nearest(ending, endings), remedy) or remedy
    )
  end
  return ENDINGS[ending]
end

---@param path any
---@param ability "several"|"streams"
---@param cause string with a place for the path
local function require_ability(path, ability, cause)
  if not format_of(path)[ability] then
    errors.raise(
      "usage",
      cause:format(path),
      "end its name in one of " .. table.concat(endings_with(ability), ", ")
    )
  end
end

--- Makes the file at `path` from what `write` writes. If that raises, an older file stays as it was.
---@param path string
---@param write fun(output: kperf.Output)
function M.write(path, write)
  local output = export.create(path)
  local ok, err = pcall(write, output)
  if not ok then
    output:close()
    error(err, 0)
  end
  output:commit()
end

---@param path any
---@param tables kperf.NamedTable[]
---@param given any options
---@param call string
local function save(path, tables, given, call)
  local format = format_of(path)
  refuse_if_streaming(path)
  ---@type kperf.Writer?
  local writer = format.module and require(format.module)
  local checks = { title = check.string, weight = check.string }
  for name, rule in pairs(writer and writer.options or {}) do
    checks[name] = rule
  end
  local options = check.options(given, checks, call)
  if options.weight then
    local weighed = tables[1].table
    for _, named in ipairs(tables) do
      weighed = schema.of(named.table).known[options.weight] and named.table or weighed
    end
    schema.require_number(weighed, options.weight, "a weight")
  end
  if writer then
    writer.save(path, tables, options)
  else
    M.write(path, function(output)
      format.write(output, tables[1].table, options)
    end)
  end
end

--- Raises what saving to `path` would for its name or folder, so that a tool can ask before its run.
---@param path any
function M.check(path)
  format_of(path)
  export.create(path):close()
end

--- Whether the rows have an `ip` or a `stack` that can be named.
---@param t kperf.Table
---@return boolean
function M.has_code(t)
  return require("kperf.native.stack").unnamed(t:head(0)) ~= nil
end

--- Whether the format of `path` can be written as rows arrive.
---@param path any
---@return boolean
function M.streams(path)
  return format_of(path).streams or false
end

--- Saves one Table, under the name of the source that it came from, or else as "rows".
---@param t kperf.Table
---@param path any
---@param options any
function M.save(t, path, options)
  save(path, { { name = tostring(native.stats(t).source or "rows"), table = t } }, options, "t:save")
end

--- Checks Tables by name, and lists them in the order of their names.
---@param tables any
---@param call string
---@return kperf.NamedTable[]
function M.named_tables(tables, call)
  local what = "the Tables of " .. call
  if type(tables) ~= "table" then
    check.refuse(what, "given by name, as in { sample = t }", schema.is_table(tables) and "one" or tables)
  end
  for name in pairs(tables) do
    schema.check_name(name, ("each name of %s, as in { sample = t },"):format(what))
  end
  local list = {}
  for i, name in ipairs(check.sorted_keys(tables)) do
    list[i] = { name = name, table = schema.check_table(tables[name], ('"%s" of %s'):format(name, call)) }
  end
  return list
end

--- Saves several Tables in one file.
---@param path any
---@param tables any by name
---@param options any
function M.save_all(path, tables, options)
  local list = M.named_tables(tables, "kperf.save")
  if #list == 0 then
    errors.raise("usage", "kperf.save was given no Table", "name each, as in { sample = t }")
  elseif #list > 1 then
    require_ability(path, "several", 'cannot save "%s": its format holds one Table')
  end
  save(path, list, options, "kperf.save")
end

--- Starts a file that Tables are appended to. Until it is closed, nothing is saved in its place.
---@param path any
---@return kperf.Stream
function M.stream(path)
  require_ability(path, "streams", 'cannot record to "%s": its format is written all at once')
  refuse_if_streaming(path)
  local stream = require(format_of(path).module).stream(path)
  local identity = M.identity(path) or path
  streaming[identity] = true
  return {
    append = function(_, ...)
      stream:append(...)
    end,
    close = function()
      streaming[identity], identity = nil, ""
      stream:close()
    end,
  }
end

return M
