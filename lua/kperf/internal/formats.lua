--- File formats, built in or a user's, by extension. A format's code is loaded when it is first used.
local check = require("kperf.check")
local errors = require("kperf.errors")
local uv = require("luv")

--- Writes a format. It has `save` or `write`.
---@class kperf.Writer
---@field save? fun(path: string, tables: kperf.NamedTable[], options: table)
---@field write? fun(output: kperf.Output, t: kperf.Table, options: table) for a format of one Table
---@field options? table<string, kperf.Check> those that it takes beside kperf.SaveOptions
---@field stream? fun(path: string): kperf.Stream

--- A format. A string names the module that is the writer or the opener.
---@class kperf.Format
---@field writer? string|kperf.Writer
---@field member? string the writer is this field of that module
---@field opener? string|{ open: fun(path: string, options: kperf.OpenOptions): kperf.Reader }
---@field several? boolean whether a file holds more than one Table
---@field streams? boolean whether it can be written as rows arrive
---@field titled? boolean whether its files show the option `title`
---@field weighed? boolean whether they add up the option `weight`
---@field magic? string the first 8 bytes of its files, which count over their extension
---@field open_options? string[] those of kperf.OpenOptions that it takes
---@field is_users? boolean

local M = {}

---@type table<string, kperf.Format>
local formats = {}

---@param extension string
---@param format kperf.Format
function M.register(extension, format)
  if formats[extension] and not formats[extension].is_users then
    errors.raise("usage", ('"%s" is a built-in format'):format(extension), "choose another extension")
  end
  formats[extension] = format
end

---@param part string|table
---@return table
local function loaded(part)
  return type(part) == "string" and require(part) or part --[[@as table]]
end

M.register(".csv", { writer = "kperf.internal.export.text", member = "csv" })
M.register(".json", { writer = "kperf.internal.export.text", member = "json" })
M.register(".folded", { writer = "kperf.internal.export.text", member = "folded", weighed = true })
M.register(".svg", { writer = "kperf.internal.export.flame", titled = true, weighed = true })
M.register(".html", { writer = "kperf.internal.export.html", several = true, titled = true, weighed = true })
M.register(".pb.gz", { writer = "kperf.internal.export.pprof", titled = true, weighed = true })
M.register(".parquet", { writer = "kperf.internal.export.parquet", titled = true })
M.register(".fdata", { writer = "kperf.internal.export.compilers", member = "bolt" })
M.register(".prof", { writer = "kperf.internal.export.compilers", member = "llvm" })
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

--- What is saved or recorded to a directory.
---@type kperf.Format
M.DIRECTORY = { writer = "kperf.internal.export.directory", several = true, streams = true, titled = true }

--- The extensions of the formats that have `ability`, in order.
---@param ability "writer"|"opener"|"several"|"streams"|"titled"|"weighed"
---@return string[]
function M.extensions(ability)
  local list = {}
  for _, extension in ipairs(check.sorted_keys(formats)) do
    list[#list + 1] = formats[extension][ability] and extension or nil
  end
  return list
end

--- The longest extension of `path` that names a format, in lower case.
---@param path string
---@return string?
function M.extension(path)
  local name = path:lower():match("[^/]*$")
  for dot in name:gmatch("()%.") do
    if formats[name:sub(dot)] then
      return name:sub(dot)
    end
  end
end

---@param path string
---@return kperf.Format?
function M.by_extension(path)
  return formats[M.extension(path)]
end

---@param format kperf.Format
---@return kperf.Writer
function M.writer(format)
  local writer = loaded(assert(format.writer))
  return format.member and writer[format.member] or writer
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
