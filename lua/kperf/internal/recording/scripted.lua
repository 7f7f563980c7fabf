--- File formats that are written in Lua.
local check = require("kperf.check")
local errors = require("kperf.errors")
local ffi = require("ffi")
local formats = require("kperf.internal.formats")
local in_memory = require("kperf.internal.source.in_memory")

ffi.cdef("int ferror(void *file);")

--- What `kperf.register_format` is given: `save`, `open` or both.
---@class kperf.FormatSpec
---@field save? fun(t: kperf.Table, file: file*, options: table) writes to `file`, which is put in place if it returns
---@field open? fun(path: string): table<string, kperf.Table> gives Tables by the names of the sources that read them
---@field options? table<string, kperf.Check> those that `save` takes beside `title` and `weight`

local M = {}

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
function M.register(extension, given)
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
  end
  local function open(path)
    return in_memory.reader(extension, spec.open(path))
  end
  formats.register(extension, {
    writer = spec.save and { write = through_file(spec.save), options = spec.options },
    opener = spec.open and { open = open },
    titled = true,
    weighed = true,
    is_users = true,
  })
end

return M
