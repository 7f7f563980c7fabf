--- Finds a target's allocators, and where bpf/heap.bpf.c probes them.
local errors = require("kperf.errors")
local files = require("kperf.internal.bpf.points.files")
local span_ends = require("kperf.internal.trace.span_ends")
local uv = require("luv")

local M = {}

--- The functions of each program. A C++ library's `delete` calls `free`, but an allocator's does not.
local ENTRY_POINTS = {
  on_malloc = "malloc valloc mallocx",
  on_calloc = "calloc",
  on_realloc = "realloc rallocx",
  on_memalign = "memalign aligned_alloc",
  on_posix_memalign = "posix_memalign",
  on_free = "free free_sized dallocx sdallocx",
  on_mmap = "mmap",
  on_mremap = "mremap",
  on_munmap = "munmap",
}
local PREFIXES = { "", "je_", "_rjem_", "tc_" }
local OPERATORS = { on_malloc = "operator new*", on_free = "operator delete*" }
local HAS_NO_RESULT = { on_free = true, on_munmap = true }

local ALLOCATORS = { "libjemalloc", "libtcmalloc", "libtcmalloc_minimal" }
local NAMES_WITHIN = 2 ^ 24 -- the bytes of a program that hold the names of its libraries
local C_LIBRARIES = { "libc", "ld-musl*" }
local CXX_LIBRARIES = { "libstdc++", "libc++" }

---@param name string
---@param target kperf.Target|kperf.Process
---@return kperf.bpf.File[]
local function files_named(name, target)
  local ok, found = pcall(files.find, name, target)
  return ok and found or {}
end

---@param file kperf.bpf.File
---@param pattern string
---@return kperf.native.Function[]
local function defined(file, pattern)
  local found = {}
  for _, func in ipairs(file.code:functions(pattern)) do
    -- The placement forms allocate nothing, and a cold part is no entry point.
    local symbol = func.symbol or ""
    local is_part = symbol:find("%.cold") or symbol:find("^_Zn[wa]mPv$") or symbol:find("^_Zd[la]PvS_$")
    found[#found + 1] = not (func.is_plt or is_part) and func or nil
  end
  return found
end

--- Whether a held command's program has an allocator inside it, which preloading cannot hook.
---@param target kperf.Target|kperf.Process
---@return boolean
function M.is_built_in(target)
  local program = files_named("", target)[1]
  for _, prefix in ipairs(program and PREFIXES or {}) do
    if defined(program, prefix .. "malloc")[1] then
      return true
    end
  end
  return false
end

---@param hooks kperf.SpanHook[]
---@param file kperf.bpf.File
---@param program string
---@param pattern string
---@param seen table<string, boolean> aliases and shared exits are probed once
local function add_hooks(hooks, file, program, pattern, seen)
  ---@param hook kperf.SpanHook
  local function add(hook)
    local site = hook.place.sites[1]
    local key = ("%s %d %d %s"):format(hook.program == "on_return", file.fd, site.offset, site.on_return)
    hooks[#hooks + 1] = not seen[key] and hook or nil
    seen[key] = true
  end
  for _, func in ipairs(defined(file, pattern)) do
    local site = { kind = "uprobe", file_fd = file.fd, offset = file.code:offset(func.vaddr) }
    local name = ("uprobe:%s:%s"):format(file.path, func.name)
    local place = { kind = "uprobe", name = name, file = file, func = func, sites = { site } }
    -- The returns come first, so that no call begins unable to end.
    for _, exit in ipairs(HAS_NO_RESULT[program] and {} or span_ends.returns(place)) do
      add({ program = "on_return", place = exit })
    end
    add({ program = program, place = place })
  end
end

---@param target kperf.Target|kperf.Process
---@param names string[]
---@return kperf.bpf.File[]
local function all_named(target, names)
  local all = {}
  for _, name in ipairs(names) do
    for _, file in ipairs(files_named(name, target)) do
      table.insert(all, file)
    end
  end
  return all
end

--- Those of some libraries that the target uses. The rest are left alone, since each probe is slow to remove.
---@param target kperf.Target|kperf.Process
---@param names string[]
---@return kperf.bpf.File[]
local function in_use(target, names)
  local wanted, mentions = {}, ""
  if target.held then
    -- It has mapped nothing yet, but its program or its environment names them.
    local program = files_named("", target)[1]
    mentions = table.concat(target.command.environment, " ")
      .. (program and uv.fs_read(program.fd, NAMES_WITHIN, 0) or "")
  end
  for _, name in ipairs(names) do
    if not target.held then
      -- A pattern matches only what is mapped.
      table.insert(wanted, name .. ".so*")
    elseif mentions:find(name .. ".so", 1, true) then
      table.insert(wanted, name)
    end
  end
  return all_named(target, wanted)
end

--- The probes to attach, in order.
---@param target kperf.Target|kperf.Process
---@return kperf.SpanHook[]
function M.hooks(target)
  local hooks, seen = {}, {}
  local with_allocators = in_use(target, ALLOCATORS)
  for _, program in ipairs(files_named("", target)) do
    table.insert(with_allocators, program)
  end
  for _, file in ipairs(with_allocators) do
    for program, pattern in pairs(OPERATORS) do
      add_hooks(hooks, file, program, pattern, seen)
    end
    for program, names in pairs(ENTRY_POINTS) do
      for name in names:gmatch("%S+") do
        for _, prefix in ipairs(PREFIXES) do
          add_hooks(hooks, file, program, prefix .. name, seen)
        end
      end
    end
  end
  for _, file in ipairs(all_named(target, C_LIBRARIES)) do
    for program, names in pairs(ENTRY_POINTS) do
      for name in names:gmatch("%S+") do
        add_hooks(hooks, file, program, name, seen)
      end
    end
  end
  for _, file in ipairs(in_use(target, CXX_LIBRARIES)) do
    add_hooks(hooks, file, "on_malloc", OPERATORS.on_malloc, seen)
  end
  if not hooks[1] then
    errors.raise("not_found", "the target has no malloc to probe", "a static program needs its symbols")
  end
  return hooks
end

return M
