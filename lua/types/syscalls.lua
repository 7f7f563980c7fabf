---@meta kperf.native.syscalls

--- The numbers of this architecture's system calls by name, as far as the build's headers knew them.
---@type table<string, integer>
local M = {}

return M
