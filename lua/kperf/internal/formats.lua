--- File formats, built in or a user's, by extension. A format's code is loaded when it is first used.
local check = require("kperf.check")
local errors = require("kperf.errors")
local ffi = require("ffi")
local uv = require("luv")

ffi.cdef("int ferror(void *file);")

--- What `kperf.register_format` is given: `save`, `open` or both.
---@class kperf.FormatSpec
---@field save? fun(t: kperf.Table, file: file*, options: table) writes to `file`, which is put in place if it returns
---@field open? fun(path: string): table<string, kperf.Table> gives Tables by the names of the sources that read them
---@field options? table<string, kperf.Check> those that `save` takes beside `title` and `weight`

--- Writes a format. It has `save` or `write`.
---@class kperf.Writer
---@field save? fun(path: string, tables: kperf.NamedTable[], options: table)
---@field write? fun(output: kperf.Output, t: kperf.Table, options: table) for a format of one Table
---@field options? table<string, kperf.Check> those that it takes beside kperf.SaveOptions
---@field stream? fun(path: string): kperf.Stream

--- A format. A string names the module that is the writer or the opener.
---@class kperf.Format
---@field writer? string|kperf.Writer
---@field opener? string|{ open: fun(path: string, options: kperf.OpenOptions): kperf.Reader }
---@field several? boolean whether a file holds more than one Table
---@field streams? boolean whether it can be written as rows arrive
---@field magic? string the first 8 bytes of its files, which count over their extension
---@field open_options? string[] those of kperf.OpenOptions that it takes
---@field is_users? boolean

local M = {}

---@type table<string, kperf.Format>
local formats = {}

---@param extension string
---@param format kperf.Format
function M.register(extension, format)
  formats[extension] = format
end

---@param part string|table
---@return table
local function loaded(part)
  return type(part) == "string" and require(part) or part
end

---@param name string a function of export/text.lua
---@return kperf.Writer
local function text(name)
  return {
    write = function(...)
      require("kperf.internal.export.text")[name](...)
    end,
  }
end

M.register(".csv", { writer = text("csv") })
M.register(".json", { writer = text("json") })
M.register(".folded", { writer = text("folded") })
M.register(".svg", { writer = "kperf.internal.export.flame" })
M.register(".html", { writer = "kperf.internal.export.html", several = true })
M.register(".pb.gz", { writer = "kperf.internal.export.pprof" })
M.register(".pftrace", { writer = "kperf.internal.export.perfetto", several = true })
M.register(".spe", { opener = "kperf.internal.recording.spe", open_options = { "symbols", "midr" } })
M.register(".db", {
  writer = "kperf.internal.export.db",
  opener = "kperf.internal.recording.db",
  magic = "SQLite f",
  several = true,
  streams = true,
})
M.register(".data", {
  writer = "kperf.internal.export.perfdata",
  opener = "kperf.internal.recording.perfdata",
  open_options = { "symbols", "midr" },
  magic = "PERFILE2",
  several = true,
  streams = true,
})

--- Has a user's `save` write through a Lua file.
---@param save fun(t: kperf.Table, file: file*, options: table)
---@return fun(output: kperf.Output, t: kperf.Table, options: table)
local function through_file(save)
  return function(output, t, options)
    local file, problem = io.open(("/proc/self/fd/%d"):format(output:descriptor()), "wb")
    if file then
      local ok, err = pcall(save, t, file, options)
      if io.type(file) == "file" then
        -- A script seldom looks at what `write` returns.
        local has_failed = ffi.C.ferror(file) ~= 0
        problem = select(2, file:close()) or has_failed and "a write failed" or nil
      end
      if not ok then
        error(err, 0)
      end
    end
    if problem then
      local cause = ('cannot save "%s": %s'):format(output:path(), problem)
      errors.raise("system", cause, "make room or save it elsewhere; an older file there is untouched")
    end
  end
end

--- Adds a format that is written in Lua.
---@param extension any
---@param given any a kperf.FormatSpec
function M.register_script(extension, given)
  local what = "the extension of a format"
  if not check.c_string(extension, what):find("^%.[%w_][%w_.+-]*$") then
    check.refuse(what, 'a dot and a name, such as ".tsv"', extension)
  end
  extension = extension:lower()
  local spec = check.options(
    given,
    { save = check.func, open = check.func, options = check.table },
    "kperf.register_format"
  )
  if not (spec.save or spec.open) then
    errors.raise(
      "usage",
      ('the format "%s" has neither `save` nor `open`'):format(extension),
      "give one or both"
    )
  elseif formats[extension] and not formats[extension].is_users then
    errors.raise("usage", ('"%s" is a built-in format'):format(extension), "choose another extension")
  end
  local function open(path)
    return require("kperf.internal.source.in_memory").reader(extension, spec.open(path))
  end
  M.register(extension, {
    writer = spec.save and { write = through_file(spec.save), options = spec.options },
    opener = spec.open and { open = open },
    is_users = true,
  })
end

--- The extensions of the formats that have `ability`, in order.
---@param ability "writer"|"opener"|"several"|"streams"
---@return string[]
function M.extensions(ability)
  local list = {}
  for _, extension in ipairs(check.sorted_keys(formats)) do
    list[#list + 1] = formats[extension][ability] and extension or nil
  end
  return list
end

--- The format of the longest extension of `path` that has one.
---@param path string
---@return kperf.Format?
function M.by_extension(path)
  local name = path:lower():match("[^/]*$")
  for dot in name:gmatch("()%.") do
    if formats[name:sub(dot)] then
      return formats[name:sub(dot)]
    end
  end
end

---@param format kperf.Format
---@return kperf.Writer
function M.writer(format)
  return loaded(assert(format.writer))
end

--- The format to read a file in. Pipes and directories are perf's, unless their names say otherwise.
---@param path string
---@return kperf.Format
local function to_read(path)
  local named = M.by_extension(path)
  if named and named.is_users and named.opener then
    return named
  end
  local file = path ~= "-" and (uv.fs_stat(path) or {}).type == "file" and io.open(path, "rb")
  local start = file and file:read(8) or ""
  if file then
    file:close()
  end
  for _, format in pairs(formats) do
    if format.magic == start then
      return format
    end
  end
  return named and named.opener and named or formats[".data"]
end

---@param path string
---@param options kperf.OpenOptions
---@return kperf.Reader
function M.open(path, options)
  local format = to_read(path)
  local taken = " " .. table.concat(format.open_options or {}, " ") .. " "
  for name in pairs(options) do
    if not taken:find(" " .. name .. " ", 1, true) then
      local cause = ('option "%s" cannot change %s, whose rows are stored decoded and named'):format(
        name,
        path
      )
      errors.raise("usage", cause, "leave it out")
    end
  end
  return loaded(assert(format.opener)).open(path, options)
end

return M
