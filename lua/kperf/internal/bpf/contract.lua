--- What the script's side of kperf.bpf and the compiler know of each other.
---
---     local program = require("kperf.internal.bpf.compiler").compile(fn, context)
---
--- compiles and loads `fn`, or raises. Attaching `program.fd` is left to the caller.

--- An aggregation, map or stream. The first probe that uses it, or the script's first write to it,
--- settles its layout; a later use that does not fit is refused. Its maps are made only then.
---@class kperf.bpf.Object
---@field kind "count"|"stats"|"hist"|"map"|"per_thread"|"stream"
---@field names string[] of its keys, or of a stream's fields
---@field types? table<string, kperf.bpf.Type> what the option `types` fixed, by name or as "value"
---@field layout? kperf.bpf.Layout nil until it is settled
---@field stack_readers? kperf.bpf.Object[] the objects that take the stacks which a map keeps by token
---@field series? table<string, integer> by field, what sets the slots of those stacks apart
---@field own_reader? fun(object: kperf.bpf.Object, target: kperf.Target): kperf.bpf.Object a map's, for the script
---@field maps fun(object: kperf.bpf.Object): kperf.bpf.Maps called once `layout` is set, for each probe

--- Descriptors, which the object owns. See bpf/aggregate.h, and for a stream bpf/ring.h.
---@class kperf.bpf.Maps
---@field control? integer
---@field buffers? integer[] an aggregation's two
---@field data? integer a map's hash map, or a per_thread's task storage
---@field ring? integer this and the next two where `layout.by_rows`
---@field state? integer
---@field scope? integer
---@field taker? integer stands for the map through which programs have stacks sent, if rows have any

--- One place to attach to.
---
--- | kind | program type | needs |
--- | --- | --- | --- |
--- | tracepoint | TRACEPOINT | `format` |
--- | tracepoint with `syscall` | RAW_TRACEPOINT, for sys_enter or sys_exit as the format says | `format` |
--- | rawtp | RAW_TRACEPOINT | `target` |
--- | uprobe, uretprobe, kprobe, kretprobe | KPROBE | |
--- | usdt | KPROBE | `arguments` |
--- | fentry, fexit | TRACING | `target` |
--- | profile, event | PERF_EVENT | |
---@class kperf.bpf.Point
---@field kind string
---@field name string in full and without wildcards, for messages and as `e.probe`
---@field format? string the text of the tracepoint's format file
---@field syscall? integer the number of the call of a syscalls:sys_enter_X or sys_exit_X
---@field any_syscall? boolean as `syscall`, for raw_syscalls:sys_enter or sys_exit; it has no `args` then
---@field target? string the raw tracepoint or kernel function
---@field at_return? boolean a uretprobe that is a plain uprobe on a return instruction
---@field file? kperf.bpf.File a program's or library's; it holds the descriptor that a place's sites name
---@field func? kperf.native.Function of a uprobe or uretprobe
---@field offset? integer within `func`, unless it is a probe of that function's entry
---@field vaddr? integer the ELF address of a uprobe or a USDT probe
---@field is_in_source? boolean it is a source line or an inlined call
---@field inlined? string the function of that call
---@field abi? "go" where arguments and results are in Go's registers
---@field arguments? string as in the USDT note, such as "-4@%edi 8@-16(%rbp)"
---@field distance? fun(symbol: string): integer? from the USDT site to a symbol that `arguments` names

--- Descriptors for `bpf.counter(event)`, which gives the current thread's own count. The caller
--- attaches `compiler.counter_switch(counter)` to the raw tracepoint sched_switch, once a counter.
---@class kperf.bpf.Counter
---@field events integer a perf event array, with the event open on each CPU
---@field totals integer task storage of 8 bytes
---@field bases integer a per-CPU array of one value of 8 bytes

---@class kperf.bpf.Context
---@field point kperf.bpf.Point
---@field scope? kperf.native.ScopeFacts without one, it runs for every task
---@field admits_all? boolean it runs for every task on the scope's CPUs, the host's too
---@field prologue? kperf.bpf.Body runs for every task, before the test of the scope
---@field target_map? fun(): integer another such map, for `bpf.is_target`
---@field builtins? table<string, kperf.bpf.Builtin> to use in place of those of kperf.bpf
---@field stack_readers? fun(map: kperf.bpf.Object): kperf.bpf.Object[] where to send the stacks that it keeps
---@field max_turns? integer of a loop whose length is known only at run time
---@field counter? fun(event: string): kperf.bpf.Counter

--- Firings that were abandoned, by cause, and strings that were cut.
---@class kperf.bpf.Faults
---@field failed_reads integer
---@field zero_divisions integer
---@field crowded integer the kernel had no working memory for it
---@field long_loops integer
---@field cut_strings integer
---@field skipped integer the kernel did not run it, since a probe was running on that CPU
---@field where table<string, string> by each of the above that is not 0, its latest "file:line"

---@class kperf.bpf.Program
---@field fd integer one of the type TRACING names its own place
---@field objects kperf.bpf.Object[] those that it uses
---@field explain fun(self: kperf.bpf.Program): string its instructions beside their lines
---@field faults fun(self: kperf.bpf.Program): kperf.bpf.Faults also after `close`
---@field enable fun(self: kperf.bpf.Program, enabled: boolean) it starts enabled
---@field close fun(self: kperf.bpf.Program)

local M = {}

-- An object may refer to its handle, which a weak table would then never let go of.
local OBJECT = {}

---@type table<function, string>
local builtins = {}

--- Makes the table `handle` stand for `object` in probes, where its methods are the compiler's.
---@generic T: table
---@param handle T
---@param object kperf.bpf.Object
---@return T handle
function M.declare_object(handle, object)
  rawset(handle, OBJECT, object)
  return handle
end

---@param value any
---@return kperf.bpf.Object?
function M.object_of(value)
  return type(value) == "table" and rawget(value, OBJECT) or nil
end

--- Makes `fn` stand for the function of compiler/builtins.lua with this name. Each needs one of its own.
---@param fn function
---@param name string
function M.declare_builtin(fn, name)
  builtins[fn] = name
end

---@param value any
---@return string?
function M.builtin_of(value)
  return builtins[value]
end

return M
