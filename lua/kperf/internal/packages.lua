--- Finds tools, CPUs and plugins: those in the binary, then those of the directories on KPERF_PATH,
--- then those of Lua's system directories. The first of a name hides the rest, as with `require`;
--- but a package's CPU replaces a built-in one, which a later release may have added.
local check = require("kperf.check")
local chunks = require("kperf.internal.run.chunks")
local errors = require("kperf.errors")
local host = require("kperf.native.host")
local list_directory = require("kperf.internal.list_directory")
local uv = require("luv")

---@alias kperf.PackageKind "tools"|"cpus"|"plugins"

local M = {}

--- The directories that may hold a `kperf` directory, in the order of search.
---@type string[]
local roots = {}

--- For each kind that was asked for, each name's file, or true for one in the binary.
---@type table<string, table<string, string|true>>
local found = {}

---@param path string a search path of Lua's
---@return string[]
local function absolute_entries(path)
  local entries = {}
  for entry in (";" .. path):gmatch(";(/[^;]*)") do
    table.insert(entries, entry)
  end
  return entries
end

---@param directory string or a template with `?`
---@return string
local function templates_of(directory)
  return directory:find("?", 1, true) and directory or ("%s/?.lua;%s/?/init.lua"):format(directory, directory)
end

--- Sets where `require` and this module search. Relative entries are dropped, since they would run
--- code from wherever the host is started. The script's directory gives modules, but is no package.
---@param script_directory? string
function M.set_search_path(script_directory)
  local templates = {}
  for directory in (os.getenv("KPERF_PATH") or ""):gmatch("[^:;]+") do
    local parent = directory:match("^(/.*)/kperf/*$")
    if parent and not uv.fs_stat(directory .. "/kperf") and uv.fs_stat(directory .. "/tools") then
      local text = 'KPERF_PATH: "%s" is part of a package\n  for its tools, write "%s"'
      host.warn(text:format(directory, parent))
    end
    if directory:find("^/") then
      table.insert(templates, templates_of(directory))
    else
      local text = 'KPERF_PATH: "%s" is ignored, since it depends on the working directory\n  write "$PWD/%s"'
      host.warn(text:format(directory, directory))
    end
  end
  table.insert(templates, package.path)
  templates = absolute_entries(table.concat(templates, ";"))
  for _, template in ipairs(templates) do
    roots[#roots + 1] = template:match("^([^?]*)/%?%.lua$")
  end
  if script_directory then
    table.insert(templates, 1, templates_of(script_directory))
  end
  package.path = table.concat(templates, ";")
  package.cpath = table.concat(absolute_entries(package.cpath), ";")
  -- After those for preloaded and embedded modules.
  table.insert(package.loaders, 3, chunks.find_module)
end

--- These files run without being named, often as root. So in a directory that others can write to,
--- such as /tmp, what they put there does not count.
---@param root string
---@param kind kperf.PackageKind
---@param file string
---@return boolean
local function is_trusted(root, kind, file)
  local owners = { [0] = true, [uv.getuid()] = true, [assert(uv.fs_stat(root .. "/")).uid] = true }
  local path = root
  for _, part in ipairs({ "kperf", kind, file }) do
    path = path .. "/" .. part
    local status = uv.fs_lstat(path)
    if status and not owners[status.uid] then
      local text =
        "%s is ignored, since it belongs to another user (%d)\n  if you trust it, give it to the owner of %s"
      host.warn(text:format(path, status.uid, root))
      return false
    end
  end
  return true
end

---@param kind kperf.PackageKind
---@return table<string, string|true>
local function files_of(kind)
  if found[kind] then
    return found[kind]
  end
  local files, pattern = {}, "^kperf/" .. kind .. "/([^/]+)%.lua$"
  for _, path in ipairs(host.embedded_names()) do
    local name = path:match(pattern)
    if name then
      files[name] = true
    end
  end
  for _, root in ipairs(roots) do
    local directory = ("%s/kperf/%s"):format(root, kind)
    for _, file in ipairs((list_directory(directory))) do
      local name = file:match("^([^.].*)%.lua$")
      local is_free = not files[name] or kind == "cpus" and files[name] == true
      if name and is_free and is_trusted(root, kind, file) then
        files[name] = directory .. "/" .. file
      end
    end
  end
  found[kind] = files
  return files
end

--- The names of the built-in and packaged modules of a kind, in order.
---@param kind kperf.PackageKind
---@return string[]
function M.list(kind)
  return check.sorted_keys(files_of(kind))
end

--- The file of a packaged module; nil for a built-in one.
---@param kind kperf.PackageKind
---@param name string
---@return string?
function M.path(kind, name)
  local file = files_of(kind)[name]
  return file ~= true and file or nil
end

--- The text of a tool. Raises if there is no such tool.
---@param name string
---@return string source
---@return string chunk_name
function M.tool_source(name)
  local relative = ("kperf/tools/%s.lua"):format(name)
  local embedded = host.embedded(relative)
  if embedded then
    return embedded, "@builtin/" .. relative
  end
  local path = M.path("tools", name)
  if not path then
    local remedy = "`kperf-lua --help` lists the tools; a script's name has a / or ends in .lua"
    errors.raise("usage", ('unknown tool "%s"'):format(name), errors.suggest(name, M.list("tools"), remedy))
  end
  local source, problem = chunks.read(path --[[@as string]])
  if not source then
    errors.raise("system", ("cannot read the tool %s: %s"):format(path, problem), "fix its permissions")
  end
  ---@cast source string
  return source, "@" .. path
end

--- Runs a file. Whatever goes wrong in it, the error names it.
---@param path string
---@param role string what the file is, such as "plugin"
---@param ... any
---@return any result
function M.run_file(path, role, ...)
  local source, problem = chunks.read(path)
  if not source then
    errors.raise("not_found", ("cannot read the %s %s: %s"):format(role, path, problem), "check the path")
  end
  local ok, result = pcall(function(...)
    return chunks.compile(source --[[@as string]], "@" .. path)(...)
  end, ...)
  if ok then
    return result
  end
  local note = ("\n  in the %s %s"):format(role, path)
  if errors.is(result) then
    result.message = result.message .. note
  elseif result ~= "not enough memory" then
    result = tostring(result) .. note
  end
  error(result, 0)
end

--- Like `require` for a name of `list`, but from the very file that was listed.
---@param kind "cpus"|"plugins"
---@param name string
---@return any
function M.load(kind, name)
  local module, path = ("kperf.%s.%s"):format(kind, name), M.path(kind, name)
  if path and host.embedded(("kperf/%s/%s.lua"):format(kind, name)) then
    -- The built-in file stays what `require` gives, so that the package's can build on it.
    module = module .. ".packaged"
  end
  if path and package.loaded[module] == nil then
    package.loaded[module] = M.run_file(path, kind == "cpus" and "CPU" or "plugin", module) or true
  end
  return require(module)
end

return M
