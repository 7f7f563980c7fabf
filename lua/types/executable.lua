---@meta kperf.native.executable

---@class kperf.native.Function
---@field name? string demangled; nil if only the unwind table knows of it
---@field symbol? string
---@field vaddr integer
---@field size integer
---@field is_indirect boolean
---@field is_plt boolean

---@class kperf.native.Instruction
---@field vaddr integer
---@field flow "next"|"call"|"return"|"jump"|"branch"|"unknown"
---@field text string
---@field destination? integer

---@class kperf.native.Usdt
---@field provider string
---@field name string
---@field arguments string
---@field vaddr integer
---@field semaphore? integer

--- See host/bpf/executable.h.
---@class kperf.native.Executable: userdata
---@field functions fun(self: kperf.native.Executable, pattern: string): kperf.native.Function[]
---@field function_at fun(self: kperf.native.Executable, vaddr: integer): kperf.native.Function?
---@field variable fun(self: kperf.native.Executable, name: string): integer?
---@field types fun(self: kperf.native.Executable): kperf.native.Types? nil without DWARF
---@field pick fun(self: kperf.native.Executable, name: string): integer?
---@field offset fun(self: kperf.native.Executable, vaddr: integer): integer?
---@field bytes fun(self: kperf.native.Executable, offset: integer): string? four of them
---@field has_frame fun(self: kperf.native.Executable, vaddr: integer): boolean?
---@field is_stub fun(self: kperf.native.Executable, vaddr: integer): boolean
---@field decode fun(self: kperf.native.Executable, vaddr: integer, size: integer): kperf.native.Instruction[]
---@field calls_to fun(self: kperf.native.Executable, entries: integer[]): integer[] see host/bpf/call_sites.h
---@field usdts fun(self: kperf.native.Executable): kperf.native.Usdt[]
---@field go_version fun(self: kperf.native.Executable): integer see host/runtime/go/build.h
---@field go_wait_reasons fun(self: kperf.native.Executable): string[] from 0
---@field facts fun(self: kperf.native.Executable): { fd: integer, is_go: boolean, is_dynamic: boolean }

local M = {}

---@param path string
---@param pid? integer the process in whose root it lies
---@param link? string the entry of that process's /proc to open in place of `path`
---@return kperf.native.Executable
function M.open(path, pid, link) end

--- The bytes of /etc/ld.so.cache in the root of a process, or in ours; "" if there is none.
---@param pid? integer
---@return string
function M.library_cache(pid) end

return M
