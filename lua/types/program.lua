---@meta kperf.native.program

--- A program or a map in the kernel.
---@class kperf.native.Descriptor
local Descriptor = {}

---@return integer
function Descriptor:fd() end

function Descriptor:close() end

--- The bytes of an array's one value.
---@return string
function Descriptor:read() end

---@param value string
function Descriptor:write(value) end

--- How often the kernel did not run a program, since it or another was running on that CPU.
---@return integer
function Descriptor:skips() end

--- See host/perf/tracepoint.h.
---@class kperf.native.TracepointField
---@field name string
---@field type string as it is declared
---@field offset integer
---@field size integer
---@field item_size integer
---@field is_signed boolean
---@field is_array boolean
---@field is_address boolean
---@field is_dynamic boolean
---@field is_relative boolean

local M = {}

--- An array has one value.
---@param kind "array"|"percpu_array"|"task_storage"
---@param value_size integer
---@return kperf.native.Descriptor
function M.map(kind, value_size) end

---@param type string tracepoint, raw_tracepoint, kprobe, perf_event, fentry or fexit
---@param name string
---@param code string
---@param function_id? integer for fentry and fexit
---@param module? string that has the function
---@return kperf.native.Descriptor? program
---@return string log the verifier's, if it refused
function M.load(type, name, code, function_id, module) end

--- Runs a raw tracepoint's program in this thread.
---@param fd integer
---@param ... integer|ffi.cdata* its arguments
function M.run(fd, ...) end

---@return integer
function M.possible_cpus() end

--- Whether programs must make do with what Linux 5.10 offers: see host/bpf/baseline.h.
---@return boolean
function M.is_baseline() end

--- The most that a hash map's key may take.
---@return integer
function M.most_key_size() end

--- Whether the kernel is known to fill a task's name up with zeros.
---@return boolean
function M.pads_comm() end

--- How many entries a hash map gets by default: fewer than wanted where all are allocated at once.
---@param wanted integer
---@param entry_size integer of a key and a value
---@return integer
function M.affordable_entries(wanted, entry_size) end

--- See bpf/saved_registers.h.
---@return integer stack
---@return integer in_stack
function M.saved_registers() end

---@param format string
---@return kperf.native.TracepointField[]
function M.tracepoint_fields(format) end

return M
