--- Probes: Lua functions that are compiled to BPF and run in the kernel, and what they fill.
---
---     local bpf = require("kperf.bpf")
---     local calls = bpf.count({ "comm" })
---     bpf.on("rawtp:sys_enter", function() calls:add(bpf.comm()) end)
---     calls:collect():print()
local contract = require("kperf.internal.bpf.contract")
local errors = require("kperf.errors")
local intrinsics = require("kperf.internal.intrinsics")
local objects = require("kperf.internal.bpf.objects")

---@class kperf.bpf
---@field pid fun(task?: any): integer in a probe: the current process, or that of a `struct task_struct`
---@field tid fun(task?: any): integer in a probe: the current thread, or the id of a `struct task_struct`
---@field cpu fun(): integer in a probe: the current CPU
---@field uid fun(): integer in a probe: the current user
---@field cgroup fun(): integer in a probe: the id of the current cgroup, which is its directory's inode
---@field comm fun(): string in a probe: the current thread's name
---@field now fun(): integer in a probe: the time in nanoseconds, as `kperf.now()` gives it
---@field task fun(): any in a probe: the current `struct task_struct`
---@field stack fun(way?: "fp"): any in a probe: the kernel's and the user's stack; "fp" follows frame pointers
---@field ustack fun(way?: "fp"): any in a probe: the user's stack
---@field kstack fun(): any in a probe: the kernel's stack
---@field str fun(pointer: any, size?: integer): string in a probe: the text at an address
---@field ustr fun(pointer: any, size?: integer): string in a probe: the text at an address of the user's
---@field argv fun(list?: any): string in a probe: the current command line, or an array of strings joined
---@field bytes fun(pointer: any, size?: integer): string in a probe: the raw bytes at an address
---@field ip fun(address: any): string in a probe: an IPv4 or IPv6 address, which is printed as one
---@field ntohs fun(number: any): integer in a probe: 16 bits in network order, such as a port
---@field ntohl fun(number: any): integer in a probe: 32 bits in network order
---@field counter fun(event: string): integer in a probe: the current thread's count, for differences
---@field is_target fun(task: any): boolean in a probe: whether a `struct task_struct` is the target's
---@field cast fun(type: string, value: any): any in a probe: the value as a C type, such as "struct file *"
local M = errors.namespace({}, "kperf.bpf")

--- Within `testing.probes`, nothing goes to the kernel.
---@param name string
---@param real function
---@return function
local function unless_simulated(name, real)
  return function(...)
    return (intrinsics.simulation and intrinsics.simulation[name] or real)(...)
  end
end

for name in
  ([[pid tid cpu uid cgroup comm now task stack ustack kstack str ustr argv bytes ip ntohs ntohl counter
  is_target cast]]):gmatch("%S+")
do
  M[name] = unless_simulated(name, objects.only_in_probes(("bpf.%s()"):format(name)))
  contract.declare_builtin(M[name], name)
end

--- Runs `fn` in the kernel whenever a task of the target passes the point. Its upvalues are read now.
---@param point string|string[] such as "tracepoint:syscalls:sys_enter_read" or "uprobe:libc:malloc"
---@param fn fun(e: any)
---@param options? kperf.bpf.ProbeOptions
---@return kperf.bpf.Probe
function M.on(point, fn, options)
  return require("kperf.internal.bpf.probe").new(point, fn, options)
end

--- Counts by key. Its rows have the keys and `count`.
---@param keys? string|string[] their names
---@param options? kperf.bpf.AggregationOptions
---@return kperf.bpf.Aggregation
function M.count(keys, options)
  return require("kperf.internal.bpf.aggregation").new("count", keys, options)
end

--- Sums up values by key. Its rows have the keys, `count`, `sum`, `min`, `max` and `mean`.
---@param keys? string|string[] their names
---@param options? kperf.bpf.AggregationOptions
---@return kperf.bpf.Aggregation
function M.stats(keys, options)
  return require("kperf.internal.bpf.aggregation").new("stats", keys, options)
end

--- As `bpf.stats`, and its rows also have `p50`, `p90`, `p99` and `buckets`, eight to a power of two.
---@param keys? string|string[] their names
---@param options? kperf.bpf.AggregationOptions
---@return kperf.bpf.Aggregation
function M.hist(keys, options)
  return require("kperf.internal.bpf.aggregation").new("hist", keys, options)
end

--- The buckets of a histogram's row, in order. Each has the values from `from` up to but without `to`.
---@param row kperf.Row|string a row, or its `buckets`
---@return { from: number, to: number, count: number }[]
function M.buckets(row)
  local text = type(row) == "table" and row.buckets or row
  return require("kperf.internal.table.buckets").parse(
    require("kperf.check").string(text, "the buckets of bpf.buckets")
  )
end

--- A value for each thread, as from the entry of a call to its exit.
---@param options? { types: table<"value", string|table<string, string>>? }
---@return kperf.bpf.PerThread
function M.per_thread(options)
  return require("kperf.internal.bpf.state").new("per_thread", nil, options)
end

--- Values by key, which probes and the script can read and write.
---@param keys? string|string[] their names
---@param options? kperf.bpf.MapOptions
---@return kperf.bpf.Map
function M.map(keys, options)
  return require("kperf.internal.bpf.state").new("map", keys, options)
end

--- A row for each `:emit(...)` of a probe.
---@param fields? string|string[] their names
---@param options? kperf.bpf.StreamOptions
---@return kperf.bpf.Stream
function M.stream(fields, options)
  return require("kperf.internal.bpf.stream").new(fields, options)
end

--- Whether the running kernel has a field of a struct or a raw tracepoint, for a probe that must suit several.
---@param struct string such as "struct task_struct" or "rawtp:sched_switch"
---@param field string
---@return boolean
function M.has_field(struct, field)
  local btf, check = require("kperf.internal.bpf.compiler.btf"), require("kperf.check")
  local tracepoint = check.c_string(struct, "the struct of bpf.has_field"):match("^rawtp:(.*)$")
  if tracepoint then
    local id = require("kperf.native.btf").find("typedef", "btf_trace_" .. tracepoint)
    local nth = tonumber(check.string(field, "its field"):match("^arg([1-9]%d*)$"))
    -- The first parameter is the kernel's own.
    return id ~= nil and nth ~= nil and nth < #btf.signature(id)
  end
  local ok, ctype = pcall(btf.resolve, btf.named(struct))
  if
    not ok and (ctype --[[@as kperf.Error]]).code ~= "not_found"
  then
    error(ctype, 0)
  end
  return ok and ctype.kind == "struct" and btf.members(ctype)[check.string(field, "its field")] ~= nil
end

--- Loads an object that clang has compiled from C, and attaches its programs.
---@param path string
---@param options? kperf.bpf.LoadOptions
---@return kperf.bpf.LoadedObject
function M.load(path, options)
  return require("kperf.internal.bpf.load").new(path, options)
end

for name in ("on count stats hist per_thread map stream"):gmatch("%S+") do
  M[name] = unless_simulated(name, M[name])
end

intrinsics.bpf = M

return M
