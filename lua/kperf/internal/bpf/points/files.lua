--- Finds the program or library that a probe point names, as the target sees it.
local btf = require("kperf.internal.bpf.compiler.btf")
local contents = require("kperf.internal.contents")
local errors = require("kperf.errors")
local held = require("kperf.internal.target.held")
local links = require("kperf.native.links")
local list_directory = require("kperf.internal.list_directory")
local native = require("kperf.native.executable")
local native_target = require("kperf.native.target")
local uv = require("luv")
local wildcard = require("kperf.internal.bpf.points.wildcard")

---@class kperf.bpf.File
---@field path string
---@field code kperf.native.Executable
---@field fd integer
---@field is_go boolean
---@field is_guess? boolean it was found by its name, and the target has not loaded it
---@field types? kperf.bpf.Types|false

local M = {}

--- Distinct files, and why the first that exists was of no use.
---@class kperf.bpf.Search
---@field [integer] kperf.bpf.File
---@field seen table<string, boolean>
---@field failure? kperf.Error

---@param search kperf.bpf.Search
---@param path string
---@param pid? integer in whose root it lies
---@param link? string the entry of that process's /proc that leads to it
---@return boolean is_there
local function try(search, path, pid, link)
  local ok, code = pcall(native.open, path, pid, link)
  if not ok then
    local err = code --[[@as kperf.Error]]
    search.failure = search.failure or err.code ~= "not_found" and err or nil
    return false
  end
  local facts = code:facts()
  local status = assert(uv.fs_fstat(facts.fd))
  local identity = ("%d %d"):format(status.dev, status.ino)
  if not search.seen[identity] then
    search.seen[identity] = true
    table.insert(search, { path = path, code = code, fd = facts.fd, is_go = facts.is_go })
  end
  return true
end

--- A test of whether a path is what `name` means: "libc" and "c" are libc.so.6.
---@param name string
---@return fun(path: string): boolean
local function name_test(name)
  local matches = wildcard.matcher(name)
  if name:find("/") then
    return matches
  end
  return function(path)
    local base = path:match("[^/]*$")
    local stem = base:match("^(.-)%-[%d.]+%.so") or base:match("^(.-)%.so")
    return matches(base)
      or stem ~= nil and (matches(stem) or matches(stem .. ".so") or matches((stem:gsub("^lib", ""))))
  end
end

--- Through its mappings a file is found even after it has been replaced.
---@param search kperf.bpf.Search
---@param pid integer
---@param is_wanted fun(path: string): boolean
---@return boolean is_there
local function try_mapped(search, pid, is_wanted)
  local maps, is_there = contents(("/proc/%d/maps"):format(pid)) or "", false
  for first, last, identity, path in maps:gmatch("0*(%x+)%-0*(%x+) ..x. %x+ (%S+ %d+) +(/[^\n]*)") do
    path = path:gsub(" %(deleted%)$", "")
    if is_wanted(path) then
      search.seen[identity .. path] = search.seen[identity .. path]
        or try(search, path, pid, ("map_files/%s-%s"):format(first, last))
        or try(search, path, pid)
      is_there = is_there or search.seen[identity .. path]
    end
  end
  return is_there
end

--- A variable of the launched command's environment, or else of the host's.
---@param command kperf.native.Command?
---@param name string
---@return string
local function variable(command, name)
  for _, entry in ipairs(command and command.environment or {}) do
    if entry:sub(1, #name + 1) == name .. "=" then
      return entry:sub(#name + 2)
    end
  end
  return os.getenv(name) or ""
end

---@param command kperf.native.Command?
---@param name string
---@return string?
local function find_program(command, name)
  if name:find("/") then
    return command and command.cwd and not name:find("^/") and command.cwd .. "/" .. name or name
  end
  for directory in variable(command, "PATH"):gmatch("[^:]+") do
    if uv.fs_access(directory .. "/" .. name, "X") then
      return directory .. "/" .. name
    end
  end
end

--- Looks where a program that has not yet loaded it would.
---@param search kperf.bpf.Search
---@param name string without a slash
---@param command kperf.native.Command?
---@param pid integer? in whose root
local function try_installed(search, name, command, pid)
  local is_wanted = name_test(name)
  local program = command and find_program(command, command.argv[1])
  if program and is_wanted(program) and try(search, program) then
    return
  end
  local beside = program and program:match("^(.*)/") or ""
  local directories = variable(command, "LD_LIBRARY_PATH") .. ":" .. beside
  for directory in directories:gmatch("[^:]+") do
    for _, entry in ipairs((list_directory(directory))) do
      if entry:find("%.so") and is_wanted(entry) and try(search, directory .. "/" .. entry) then
        return
      end
    end
  end
  program = find_program(command, name)
  if program and try(search, program, pid) then
    return
  end
  for path in native.library_cache(pid):gmatch("%z(/%Z+)") do
    if is_wanted(path) and try(search, path, pid) then
      return
    end
  end
  try(search, name)
end

-- Enough for /usr/lib/jvm/JDK/lib/server, and for all of /usr/lib on most machines.
local MOST_LEVELS, MOST_DIRECTORIES = 4, 5000

--- Tries every library of that name below a directory, since nothing tells which one will be loaded.
---@param search kperf.bpf.Search
---@param top string
---@param is_wanted fun(path: string): boolean
---@param pid? integer in whose root
local function try_below(search, top, is_wanted, pid)
  local queue, root = { { path = top, level = 0 } }, pid and ("/proc/%d/root"):format(pid) or ""
  for nth, directory in ipairs(not search.seen[root .. top] and queue or {}) do
    local listing = nth <= MOST_DIRECTORIES and uv.fs_scandir(root .. directory.path)
    for entry, kind in listing and uv.fs_scandir_next or next, listing or {} do
      local path = directory.path .. "/" .. entry
      if kind == "directory" and directory.level < MOST_LEVELS then
        table.insert(queue, { path = path, level = directory.level + 1 })
      elseif entry:find("%.so") and is_wanted(entry) then
        try(search, path, pid)
      end
    end
  end
  search.seen[root .. top] = true
end

--- Looks for a library that is loaded with dlopen, from a place that the program works out itself: in the
--- installation of a program or file that the command names, and last in the system's.
---@param search kperf.bpf.Search
---@param name string without a slash
---@param commands kperf.native.Command[]
---@param running integer[]
local function try_plugins(search, name, commands, running)
  local is_wanted = name_test(name)
  local function try_beside(path, pid)
    local directory = path and path:match("^(.+)/")
    local prefix = directory and directory:match("^(.*)/s?bin$")
    if directory and prefix ~= "" and prefix ~= "/usr" then
      try_below(search, prefix or directory, is_wanted, pid)
    end
  end
  for _, command in ipairs(commands) do
    for _, word in ipairs(command.argv) do
      local path = find_program(command, word)
      try_beside(path and uv.fs_realpath(path))
    end
  end
  for _, pid in ipairs(running) do
    try_beside(uv.fs_readlink(("/proc/%d/exe"):format(pid)), pid)
  end
  for _, directory in ipairs(#search == 0 and { "/usr/lib", "/usr/lib64", "/usr/local/lib" } or {}) do
    try_below(search, directory, is_wanted, running[1])
  end
end

--- Its DWARF's types, if it has any.
---@param file kperf.bpf.File
---@return kperf.bpf.Types?
function M.types(file)
  if file.types == nil then
    local types = file.code:types()
    file.types = types and btf.of(types, "program's") or false
  end
  return file.types or nil
end

--- The files of that name that the target's running processes have loaded.
---@param name string
---@param target kperf.Target|kperf.Process
---@return kperf.bpf.File[]
function M.mapped(name, target)
  local search, is_wanted = { seen = {} }, name_test(name)
  for _, pid in ipairs(not target.held and links.processes(target.native) or {}) do
    if not held.command(pid) then
      try_mapped(search, native_target.live_thread(pid), is_wanted)
    end
  end
  return search
end

--- The files that `name` means: a path; a program or library by its name; or, if it is empty, the
--- target's program. There are several where the target's processes have different ones.
---@param name string
---@param target? kperf.Target|kperf.Process
---@return kperf.bpf.File[]
function M.find(name, target)
  local search = { seen = {} }
  local commands, running = { target and target.command }, {}
  for _, pid in ipairs(target and not target.held and links.processes(target.native) or {}) do
    local command = held.command(pid)
    table.insert(command and commands or running, command or native_target.live_thread(pid))
  end
  local is_wanted = name_test(name)
  for _, pid in ipairs(running) do
    if name == "" then
      local link = ("/proc/%d/exe"):format(pid)
      try(search, uv.fs_readlink(link) or link, pid, "exe")
    elseif not try_mapped(search, pid, is_wanted) and name:find("^/") then
      try(search, name, pid)
    end
  end
  if name == "" then
    for _, command in ipairs(commands) do
      try(search, find_program(command, command.argv[1]) or command.argv[1])
    end
  elseif #search == 0 and name:find("/") then
    try(search, name)
  elseif #search == 0 and not wildcard.is_pattern(name) then
    for i = 1, math.max(#commands, 1) do
      try_installed(search, name, commands[i], running[1])
    end
    if #search == 0 then
      try_plugins(search, name, commands, running)
    end
    for _, file in ipairs(search) do
      file.is_guess = true
    end
  end
  if #search > 0 then
    return search
  elseif search.failure then
    error(search.failure, 0)
  end
  local cause = name == "" and "the target has no one program to probe"
    or ('cannot find the program or library "%s"'):format(name)
  error(errors.new("not_found", cause, "give its path, as the target sees it"))
end

return M
