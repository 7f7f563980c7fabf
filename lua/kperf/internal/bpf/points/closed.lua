--- The functions of the C and C++ libraries that are known to call no code of the program. Only these
--- may run under the kernel's return probe, which replaces the return address: an exception cannot
--- unwind through that, and after a switch of coroutines the kernel puts back the wrong one.
local M = {}

local NAMES = [[
  malloc calloc realloc reallocarray free cfree memalign aligned_alloc posix_memalign
  bcmp bcopy bzero explicit_bzero index rindex
  memccpy memchr memcmp memcmpeq memcpy memmem memmove mempcpy memrchr memset rawmemchr
  stpcpy stpncpy strcasecmp strcasestr strcat strchr strchrnul strcmp strcoll strcpy strcspn strdup
  strlen strncasecmp strncat strncmp strncpy strndup strnlen strpbrk strrchr strsep strspn strstr
  strtod strtof strtok strtok_r strtol strtoll strtoul strtoull
  wcpcpy wcpncpy wcscat wcschr wcscmp wcscpy wcslen wcsncat wcsncmp wcsncpy wcsnlen wcsrchr
  wmemchr wmemcmp wmemcpy wmemmove wmemset
  ZdlPv ZdlPvm ZdaPv ZdaPvm
]]

local IS_CLOSED = {}
for name in NAMES:gmatch("%S+") do
  IS_CLOSED[name] = true
end

---@param func kperf.native.Function
---@return boolean
local function has_closed_name(func)
  return IS_CLOSED[(func.symbol or ""):gsub("@.*", ""):gsub("^_+", ""):gsub("^libc_", ""):gsub("_chk$", "")]
    or false
end

--- Whether it is one of them, in the C library itself.
---@param file kperf.bpf.File
---@param func kperf.native.Function
---@return boolean
function M.is_function(file, func)
  return file.path:find("/libc[.-][^/]*$") ~= nil and has_closed_name(func)
end

--- Whether a tail call always leads to one of them, so that nothing else runs between it and the return.
---@param file kperf.bpf.File
---@param exit kperf.bpf.Exit
---@return boolean
function M.is_exit(file, exit)
  local callee = not file.is_go and not exit.is_conditional and exit.callee
  return callee and callee.is_plt and has_closed_name(callee) or false
end

return M
