--- This architecture's system calls, by name and by number.
local merged = require("kperf.internal.merged")
local syscalls = require("kperf.native.syscalls")

local M = {}

--- The size of the programs' tables.
local LIMIT = 1024

M.WHY_MISSED =
  "the calls of 32-bit programs are not traced, nor those of a thread for which the kernel had no memory at hand"

-- Newer calls have the same numbers everywhere, so those that the build did not know can be listed.
local FIRST_RECENT = 451
local RECENT = [[
  cachestat fchmodat2 map_shadow_stack futex_wake futex_wait futex_requeue statmount listmount
  lsm_get_self_attr lsm_set_self_attr lsm_list_modules mseal setxattrat getxattrat listxattrat
  removexattrat open_tree_attr file_getattr file_setattr listns
]]

---@type table<string, integer>
M.numbers = merged(syscalls)
local recent = FIRST_RECENT
for name in RECENT:gmatch("%S+") do
  M.numbers[name], recent = recent, recent + 1
end

---@type table<integer, string>
M.names = {}
for name, number in pairs(M.numbers) do
  M.names[number] = name
end

--- A table for a program, with a value for each number from 0.
---@param value_of fun(name: string?): integer? 0 by default
---@return integer[]
function M.tabulate(value_of)
  local values = {}
  for number = 0, LIMIT - 1 do
    values[number + 1] = value_of(M.names[number]) or 0
  end
  return values
end

--- The columns of a call's result and its first arguments, after those of `columns`.
---@param columns kperf.RingColumn[]
---@param argument_count integer
---@return kperf.RingColumn[] columns
function M.with_outcome(columns, argument_count)
  table.insert(columns, { name = "ret", type = "signed" })
  table.insert(columns, { name = "errno", type = "errno" })
  for i = 1, argument_count do
    table.insert(columns, { name = "arg" .. i, type = "address" })
  end
  return columns
end

return M
