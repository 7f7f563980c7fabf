---@meta kperf.native.stack

--- One function on a stack.
---@class kperf.StackFrame
---@field func string
---@field module string
---@field file? string
---@field line? integer
---@field inlined boolean
---@field kernel boolean
---@field lang? string the language of a runtime's frame; nil for native code and the kernel
---@field ip kperf.Address
---@field vaddr? kperf.Address the same address in the module's ELF file

--- A call stack. Equal ones compare equal, and `tostring` gives the functions, outermost first.
---@class kperf.Stack: userdata
local Stack = {}

--- Its frames, innermost first, with inlined functions, files and lines.
---@return kperf.StackFrame[]
function Stack:frames() end

--- The names of its functions, innermost first. Unlike `frames`, it reads no DWARF.
---@return string[]
function Stack:funcs() end

---@class kperf.native.CallOptions
---@field by_func? boolean
---@field by_module? boolean
---@field by_language? boolean as `by_module`, for the frames of runtimes alone
---@field counts? string
---@field weights? string
---@field inclusive? boolean
---@field least_share? number

local M = {}

---@param t kperf.Table
---@param name string
---@param row integer
---@return kperf.Stack
function M.at(t, name, row) end

--- The call tree in preorder, from a root of depth 0; or with `inclusive`, a row for each name.
---@param t kperf.Table
---@param options kperf.native.CallOptions
---@return kperf.Table calls `func module count weight self`, and in a tree `depth kernel`
---@return number weight of all rows
---@return boolean is_pruned whether any call was left out for having under `least_share` of that
function M.calls(t, options) end

---@param t kperf.Table
---@return integer? rows in no known function; nil if it has no code addresses
function M.unnamed(t) end

--- A column `stack`, with one frame for each row's code address.
---@param t kperf.Table
---@return kperf.Table? stacks nil if it has no code addresses
function M.of_addresses(t) end

--- A column `stack`, with each row's stack as far as its innermost frame of a runtime.
---@param t kperf.Table
---@return kperf.Table? stacks nil if it has none
function M.of_scripts(t) end

--- False if no row can have a frame of a runtime, and then it advises on any interpreter that hides them.
---@param t kperf.Table
---@return boolean
function M.has_scripts(t) end

--- Whether the sources that are opened from now on give native frames alone.
---@param leaves_out boolean
---@return boolean before
function M.leave_out_runtimes(leaves_out) end

return M
