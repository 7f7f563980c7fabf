--- Saving and streaming Tables, in the format that a file's extension names.
local check = require("kperf.check")
local cleanup = require("kperf.internal.cleanup")
local errors = require("kperf.errors")
local export = require("kperf.native.export")
local formats = require("kperf.internal.formats")
local host = require("kperf.native.host")
local merged = require("kperf.internal.merged")
local native = require("kperf.native.table")
local native_stack = require("kperf.native.stack")
local schema = require("kperf.internal.table.schema")
local uv = require("luv")

--- `title` and `weight` get a warning from a format that has no use for them, and the others an error.
---@class kperf.SaveOptions
---@field title? string of a .svg, .html, .pb.gz or .parquet
---@field weight? string the column that a .folded, .svg, .html or .pb.gz adds up
---@field derived? boolean|string|string[] the derived columns of a .csv or .json; default: `func` and `module`
---@field binary? string whose .fdata or .prof to write, by path or name; default: the busiest program
---@field symbols? string for those too: a directory with the binaries of stored rows

---@class kperf.NamedTable
---@field name string
---@field table kperf.Table

--- A file that grows. It is readable after each `append`, whatever happens next.
---@class kperf.Stream
---@field append fun(self: kperf.Stream, name: string, t: kperf.Table, totals: table<string, any>)
---@field close fun(self: kperf.Stream)

--- A stream that has yet to replace the file at its path. Call one of these, once.
---@class kperf.PlannedStream
---@field start fun(): kperf.Stream
---@field cancel fun()

local M = {}

--- The files that are being streamed to, by their identity.
---@type table<string, true>
local streaming = {}

--- Whether `path` stands for a directory of Parquet files: it ends in a slash, or is a directory
--- whose name has no format's extension.
---@param path string
---@return boolean
function M.is_directory(path)
  return path:sub(-1) == "/"
    or not formats.by_extension(path) and (uv.fs_stat(path) or {}).type == "directory"
end

--- What tells the file at `path` from all others, however its path is written; nil if there is none.
---@param path string
---@return string?
function M.identity(path)
  local status = not M.is_directory(path) and uv.fs_lstat(path) or nil
  return status and ("%.0f:%.0f"):format(status.dev, status.ino)
end

---@param path string
local function refuse_if_streaming(path)
  if next(streaming) and streaming[M.identity(path)] then
    local cause = ('cannot save "%s": a source is being recorded to it'):format(path)
    errors.raise("usage", cause, "save under another name, or stop that source first")
  end
end

--- The paths that this run is going to write, each with what keeps other runs from it.
---@type table<string, kperf.Reservation>
local reserved = {}

--- One string for all the ways to write a path.
---@param path string
---@return string
function M.full_path(path)
  local directory, name = path:match("^(.-)([^/]*)$")
  return (uv.fs_realpath(directory .. ".") or directory) .. "/" .. name
end

--- Raises if another run is going to write `path`, and keeps others from it.
---@param path string
---@return fun() release
local function reserve(path)
  if M.is_directory(path) then
    return function() end
  end
  local key = M.full_path(path)
  reserved[key] = reserved[key] or export.reserve(path)
  local reservation = reserved[key]
  return function()
    if reserved[key] == reservation then
      reserved[key] = nil
      reservation:close()
    end
  end
end

---@param path any
---@return kperf.Format
local function format_of(path)
  check.c_string(path, "the path to save to")
  local format = M.is_directory(path) and formats.DIRECTORY or formats.by_extension(path)
  if not (format and format.writer) then
    local extension, extensions = path:lower():match("%.[^./]*$"), formats.extensions("writer")
    local nearest = extension and errors.nearest(extension, extensions)
    local remedy = "end its name in one of " .. table.concat(extensions, ", ")
    errors.raise(
      "usage",
      ('cannot save "%s": its extension names no format'):format(path),
      nearest and ('did you mean "%s"? Else %s'):format(nearest, remedy) or remedy
    )
  end
  return format --[[@as kperf.Format]]
end

---@param path any
---@param ability "several"|"streams"
---@param cause string with a place for the path
local function require_ability(path, ability, cause)
  if not format_of(path)[ability] then
    errors.raise(
      "usage",
      cause:format(path),
      "end its name in one of " .. table.concat(formats.extensions(ability), ", ")
    )
  end
end

--- Makes the file at `path` from what `write` writes. If that raises, an older file stays as it was.
---@param path string
---@param write fun(output: kperf.Output)
function M.write(path, write)
  local output = export.create(path)
  cleanup.on_error(function()
    write(output)
  end, function()
    output:close()
  end)
  output:commit()
end

--- The options that any format can be given, each with the ability that it needs to have an effect.
local SHARED_OPTIONS = { title = "titled", weight = "weighed" }

--- A copy of `options` without the `title` or `weight` that the format of `path` has no use for.
---@param path string
---@param options? kperf.SaveOptions
---@return kperf.SaveOptions
function M.applicable(path, options)
  local own = merged(options)
  for name, ability in pairs(SHARED_OPTIONS) do
    own[name] = format_of(path)[ability] and own[name] or nil
  end
  return own
end

---@param path string
---@param options kperf.SaveOptions
local function warn_of_unused(path, options)
  for _, name in ipairs(check.sorted_keys(SHARED_OPTIONS)) do
    if options[name] and not format_of(path)[SHARED_OPTIONS[name]] then
      local users = table.concat(formats.extensions(SHARED_OPTIONS[name]), ", ")
      local format = formats.extension(path) or "a directory"
      host.warn(('option "%s" has no effect on %s\n  it is for %s'):format(name, format, users))
    end
  end
end

---@param path any
---@param tables kperf.NamedTable[]
---@param given any options
---@param call string
local function save(path, tables, given, call)
  local writer = formats.writer(format_of(path))
  refuse_if_streaming(path)
  local options =
    check.options(given, merged({ title = check.string, weight = check.string }, writer.options), call)
  if options.weight then
    local weighed = tables[1].table
    for _, named in ipairs(tables) do
      weighed = schema.of(named.table).known[options.weight] and named.table or weighed
    end
    schema.require_number(weighed, options.weight, "a weight")
  end
  warn_of_unused(path, options)
  cleanup.after(function()
    if writer.save then
      writer.save(path, tables, options)
    else
      M.write(path, function(output)
        writer.write(output, tables[1].table, options)
      end)
    end
  end, reserve(path))
end

--- Raises what saving to `path` would for its name or directory, so that a tool can ask before its
--- run. From then until it is saved, the path is refused to other runs.
---@param path any
function M.check(path)
  format_of(path)
  export.create(M.is_directory(path) and path:gsub("/*$", "/*.parquet", 1) or path):close()
  reserve(path)
end

--- Whether the rows have an `ip` or a `stack` that can be named.
---@param t kperf.Table
---@return boolean
function M.has_code(t)
  return native_stack.unnamed(t:head(0)) ~= nil
end

--- The `weight` with which tools save `t`. A .folded file counts rows by default, but one of a tracer
--- is to agree with its flame graph.
---@param path string
---@param t kperf.Table
---@return string?
function M.tool_weight(path, t)
  return formats.extension(path) == ".folded" and schema.weights(t) == "dur" and "dur" or nil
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
    check.refuse(what, "given by name, as in { sample = t }", tables)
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

--- Else a power cut could leave neither a finished recording nor the file that it replaced.
---@param path string
local function sync(path)
  local fd = uv.fs_open(path, "r", 0)
  if fd then
    local ok, problem = uv.fs_fdatasync(fd)
    uv.fs_close(fd)
    if not ok then
      errors.raise(
        "system",
        ('cannot save "%s": %s'):format(path, problem),
        "check the disk, and record again"
      )
    end
  end
end

---@param path string
---@param release fun() gives the path up
---@return kperf.Stream
local function start_stream(path, release)
  local replaces = M.identity(path) ~= nil
  local stream = cleanup.on_error(function()
    return formats.writer(format_of(path)).stream(path)
  end, release)
  local identity = M.identity(path) or path
  streaming[identity] = true
  return {
    append = function(_, ...)
      stream:append(...)
    end,
    close = function()
      local must_sync = replaces and identity == M.identity(path)
      streaming[identity], identity = nil, ""
      cleanup.after(function()
        stream:close()
      end, release)
      if must_sync then
        sync(path)
      end
    end,
  }
end

--- Raises what streaming to `path` would, and keeps all other saves from it. An older file stays as
--- it is until the stream starts.
---@param path any
---@return kperf.PlannedStream
function M.plan_stream(path)
  require_ability(path, "streams", 'cannot record to "%s": its format is written all at once')
  refuse_if_streaming(path)
  M.check(path)
  local release, older = reserve(path), M.identity(path) or path
  streaming[older] = true
  return {
    start = function()
      streaming[older] = nil
      return start_stream(path, release)
    end,
    cancel = function()
      streaming[older] = nil
      release()
    end,
  }
end

--- Starts a file that Tables are appended to. Until it is closed, nothing is saved in its place.
---@param path any
---@return kperf.Stream
function M.stream(path)
  return M.plan_stream(path).start()
end

return M
