--- A row for each system call.
local arguments = require("kperf.trace.arguments")
local calls = require("kperf.internal.trace.calls")
local check = require("kperf.check")
local errors = require("kperf.errors")
local tracer = require("kperf.internal.trace.tracer")

---@class kperf.SyscallOptions: kperf.TraceOptions
---@field names? string|string[] only these calls, such as "futex"; `*` matches several
---@field decode? boolean adds `path`, `path2`, `ip_address` and `port`, read from the arguments

local M = {}

-- enum treatment of bpf/syscalls.bpf.c
local PLAIN = 1
local SPECIAL = { execve = 2, execveat = 2, exit = 3, exit_group = 3 }
-- The bit in `missing` of `path2_mark`, which is 84 bytes after the head.
local PATH2_MARK = 2 ^ 21

--- Gives the set of the calls that are meant.
---@type kperf.Check
local function check_names(value, what)
  local chosen = {}
  for _, word in ipairs(check.words_of(string.lower)(value, what)) do
    local pattern = "^" .. word:gsub("^sys_", ""):gsub("%p", "%%%0"):gsub("%%%*", ".*") .. "$"
    local found = false
    for name in pairs(calls.numbers) do
      if name:find(pattern) then
        chosen[name], found = true, true
      end
    end
    if not found then
      errors.unknown("system call", word, check.sorted_keys(calls.numbers))
    end
  end
  if not next(chosen) then
    errors.raise("usage", what .. " names no call", "leave it out to trace them all")
  end
  return chosen
end

---@param options table
---@return kperf.Tracer
local function describe(options)
  local treatments = calls.tabulate(function(name)
    return (not options.names or options.names[name]) and (SPECIAL[name] or PLAIN) or nil
  end)
  local columns = calls.with_outcome({ { name = "syscall", type = "name", names = calls.names } }, 6)
  if options.decode then
    table.insert(columns, { name = "path", type = "text" })
    table.insert(columns, { name = "path2", type = "text", missing = PATH2_MARK })
    table.insert(columns, { name = "ip_address", type = "ip" })
    table.insert(columns, { name = "port", type = "unsigned", unit = "id" })
  end
  return {
    object = "syscalls",
    noun = "calls",
    columns = columns,
    settings = {
      treatments = treatments,
      decodes = options.decode,
      decodings = calls.tabulate(arguments.decoding),
    },
    why_missed = calls.WHY_MISSED,
  }
end

---@type fun(options?: kperf.SyscallOptions): kperf.Source
M.open = tracer.register("syscalls", {
  options = { names = check_names, decode = check.boolean },
  settings = { "decode" },
  describe = describe,
  where = function(options)
    return { syscall = options.names and check.sorted_keys(options.names) }
  end,
})

return M
