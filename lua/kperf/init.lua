--- The interface of scripts. Each part is loaded when it is first used.
local check = require("kperf.check")
local default_target = require("kperf.internal.target.default")
local errors = require("kperf.errors")
local host = require("kperf.native.host")
local intrinsics = require("kperf.internal.intrinsics")
local run = require("kperf.internal.run")
local units = require("kperf.internal.units")

---@class kperf
---@field bpf kperf.bpf the same as `require("kperf.bpf")`
---@field tool kperf.tool the same as `require("kperf.tool")`, which is among the [libraries](libraries.md)
local kperf = errors.namespace({}, "kperf", { bpf = "kperf.bpf", tool = "kperf.tool" })

---@type string
kperf.version = host.version

--- The words after `--`, or nil. A script that launches them itself takes the command over.
---@type string[]?
kperf.command = default_target.command

--- luv on the host's loop, less `run` and `walk`.
---@type table<string, any>
kperf.uv = {}
for name, value in pairs(require("luv")) do
  kperf.uv[name] = name ~= "run" and name ~= "walk" and value or nil
end

--- Declares the script's own options, gives it `--help`, and returns their values by name.
---@param declared kperf.Options
---@return table<string, any>
function kperf.options(declared)
  return (require("kperf.internal.options").parse(declared, arg))
end

--- Waits for the end of the run.
function kperf.wait()
  run.time:wait({ run.ended })
end

--- Waits for `duration`, or for the end of the run if that comes first.
---@param duration string such as "100ms"
function kperf.sleep(duration)
  run.time:wait({ run.ended }, run.time:now() + units.duration(duration, "the argument of kperf.sleep"))
end

--- Ends the run: live sources stop, and waiting calls return what they have.
function kperf.stop()
  run.stop()
end

--- Whether the run has yet to end.
---@return boolean
function kperf.running()
  return run.running()
end

--- Calls `fn` at each multiple of `interval` from now, until the timer is closed or the run ends.
--- Ticks that pass during a call are skipped.
---@param interval string
---@param fn fun(timer: kperf.Timer)
---@return kperf.Timer
function kperf.every(interval, fn)
  return require("kperf.internal.run.task").every(interval, fn)
end

--- Calls `fn(...)` as a task of its own: at once, and beside the caller from its first wait on.
---@param fn function
---@param ... any
---@return kperf.Task
function kperf.task(fn, ...)
  return require("kperf.internal.run.task").task(fn, ...)
end

--- Makes a process for a command, held just before `exec` until this task next waits or ends.
---@param command kperf.LaunchOptions|string[]
---@return kperf.Process
function kperf.launch(command)
  return default_target.launch(command)
end

--- Names running processes, threads, cgroups or CPUs to open sources on.
---@param options kperf.TargetOptions
---@return kperf.Target
function kperf.target(options)
  return require("kperf.internal.target").open(options)
end

--- Opens a recording as a target: a perf.data, a raw SPE buffer or a `.db`.
---@param path string
---@param options? kperf.OpenOptions
---@return kperf.Recording
function kperf.open(path, options)
  return require("kperf.internal.recording").open(path, options)
end

--- Opens a source of samples.
---@param options? kperf.SampleOptions
---@return kperf.Source
function kperf.sample(options)
  return require("kperf.internal.sample").open(options)
end

--- Opens a source of counts and metrics.
---@param options kperf.CountOptions
---@return kperf.Source
function kperf.count(options)
  return require("kperf.internal.count").open(options)
end

--- Opens a source of Arm SPE records.
---@param options? kperf.SpeOptions
---@return kperf.Source
function kperf.spe(options)
  return require("kperf.spe").open(options)
end

--- Sources with a row for each call, fault, request or wait.
---@class kperf.trace
kperf.trace = errors.namespace({}, "kperf.trace")

--- Opens a source of calls on files: open, close, read, write and sync.
---@param options? kperf.TraceOptions
---@return kperf.Source
function kperf.trace.files(options)
  return require("kperf.internal.trace.files").open(options)
end

--- Opens a source of page faults.
---@param options? kperf.TraceOptions
---@return kperf.Source
function kperf.trace.faults(options)
  return require("kperf.internal.trace.faults").open(options)
end

--- Opens a source of requests to block devices.
---@param options? kperf.TraceOptions
---@return kperf.Source
function kperf.trace.block(options)
  return require("kperf.internal.trace.block").open(options)
end

--- Opens a source of the times that threads spend off the CPU.
---@param options? kperf.OffcpuOptions
---@return kperf.Source
function kperf.trace.offcpu(options)
  return require("kperf.internal.trace.offcpu").open(options)
end

--- Traces each stretch that a goroutine spends parked, or waiting for a thread. See docs/runtimes.md.
---@param options? kperf.GoroutineOptions
---@return kperf.Source
function kperf.trace.goroutines(options)
  return require("kperf.internal.trace.goroutines").open(options)
end

--- Opens a source of system calls.
---@param options? kperf.SyscallOptions
---@return kperf.Source
function kperf.trace.syscalls(options)
  return require("kperf.internal.trace.syscalls").open(options)
end

--- Opens a source of the calls of a function, or of the times between two probe points.
---@param options kperf.SpanOptions
---@return kperf.Source
function kperf.trace.spans(options)
  return require("kperf.internal.trace.spans").open(options)
end

--- Opens a source of the blocks that a program allocates: see [the heap](heap.md).
---@param options? kperf.HeapOptions
---@return kperf.Source
function kperf.trace.heap(options)
  return require("kperf.internal.trace.heap").open(options)
end

--- Adds a source that is written in Lua, and gives its opener. The source has every verb and `keep`,
--- and with a recording as its target it reads the stored rows of its name.
---@param name string
---@param spec kperf.SourceSpec
---@return fun(options?: kperf.SourceOptions|table): kperf.Source open
function kperf.register_source(name, spec)
  return require("kperf.internal.source.registry").register_script(name, spec)
end

--- Adds a file format for `save` and `-o`, and for `kperf.open` and `-i`.
---@param extension string such as ".tsv"
---@param spec kperf.FormatSpec
function kperf.register_format(extension, spec)
  require("kperf.internal.recording.scripted").register(extension, spec)
end

--- Watches rows, and when they meet a condition, captures other sources and calls a function.
---@param options kperf.TriggerOptions
---@return kperf.Trigger
function kperf.trigger(options)
  return require("kperf.internal.trigger").open(options)
end

--- Conditions for a trigger's `when`.
kperf.conditions = require("kperf.conditions")

--- Describes what can be counted on this machine, or on another CPU.
---@param options? kperf.DirectoryOptions
---@return kperf.Directory
function kperf.directory(options)
  return require("kperf.internal.directory").open(options)
end

--- Names the addresses of an ELF file or of a running process.
---@param what string|kperf.SymbolsOptions a path, or `{ pid = N }`
---@param options? kperf.SymbolsOptions
---@return kperf.Symbols
function kperf.symbols(what, options)
  return require("kperf.internal.symbols").open(what, options)
end

--- Builds a Table from a list of rows.
---@param rows table[]
---@param names? string[] the columns, in order
---@return kperf.Table
function kperf.table(rows, names)
  return require("kperf.internal.table").from_rows(rows, names)
end

--- A stack for the rows of `kperf.table`, from names or from frames like those of `stack:frames()`.
--- A frame needs only `func`.
---@param frames (string|table)[] innermost first
---@return kperf.Stack
function kperf.stack(frames)
  return require("kperf.internal.table.build").stack(frames)
end

--- Joins Tables end to end.
---@param list kperf.Table[]
---@return kperf.Table
function kperf.concat(list)
  return require("kperf.internal.table").concat(list)
end

--- What changed from `a` to `b`: each key with its shares `a` and `b` in percent, `delta` (b - a)
--- and whether that is `significant`. The largest change comes first.
---@param a kperf.Table
---@param b kperf.Table
---@param key? string|string[] "func" by default
---@param options? kperf.DiffOptions
---@return kperf.Table
function kperf.diff(a, b, key, options)
  return require("kperf.internal.table.diff").diff(a, b, key, options)
end

--- Runs an SQL query on Tables, where they lie.
---@param query string
---@param tables? table<string, kperf.Table> by their names in the query
---@param values? table<string|integer, any> for each `:name` in the query, or in order for each `?`
---@return kperf.Table
function kperf.sql(query, tables, values)
  return require("kperf.internal.sql").query(query, tables, values)
end

--- Stores several Tables in one `.db`, `.data`, `.html` or `.pftrace` file, or as Parquet files in a directory.
---@param path string
---@param tables table<string, kperf.Table> by name
---@param options? kperf.SaveOptions
function kperf.save(path, tables, options)
  require("kperf.internal.export").save_all(path, tables, options)
end

--- Publishes sources at /metrics, and profiles at /debug/pprof/profile.
---@param options? kperf.ServeOptions
---@return kperf.Server
function kperf.serve(options)
  return require("kperf.internal.serve").open(options)
end

--- The time in nanoseconds on CLOCK_MONOTONIC, the clock of every live source. With -i it is the
--- time that the recording has reached.
---@return integer
function kperf.now()
  return run.time:now()
end

--- A time of `kperf.now` or of a row, as seconds since 1970: what `os.date` takes.
---@param time? number now by default
---@return number
function kperf.wall(time)
  time = check.number(time or run.time:now(), "the argument of kperf.wall")
  return default_target.wall(time) or host.wall(time)
end

--- The nanoseconds in a duration.
---@param duration string such as "10ms"
---@return integer
function kperf.ns(duration)
  return units.duration(duration, "the argument of kperf.ns")
end

--- An address as text, such as "0x7f3a9c012000". Unlike the address, it can be a table's key.
---@param address kperf.Address|integer
---@return string
function kperf.hex(address)
  return require("kperf.internal.address").hex(address)
end

--- A name of a thread, file or symbol as text that is safe to print: each byte of a control
--- character or of invalid UTF-8 becomes `\xNN`. Tables do this themselves.
---@param name string
---@return string
function kperf.printable(name)
  return host.printable(check.string(name, "the argument of kperf.printable"))
end

--- Prints a warning on standard error, unless the same one was printed before.
---@param text string
function kperf.warn(text)
  host.warn(check.string(text, "the argument of kperf.warn"))
end

intrinsics.now, intrinsics.ns = kperf.now, kperf.ns

return kperf
