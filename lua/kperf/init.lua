--- The interface of scripts. Each part is loaded when it is first used.
local check = require("kperf.check")
local clock = require("kperf.run.clock")
local default_target = require("kperf.target.default")
local host = require("kperf.native.host")
local run = require("kperf.run")
local scheduler = require("kperf.run.scheduler")
local units = require("kperf.units")

---@class kperf
local kperf = {}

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
  return require("kperf.options").parse(declared, arg)
end

--- Waits for the end of the run.
function kperf.wait()
  scheduler.wait({ run.ended })
end

--- Waits for `duration`, or for the end of the run if that comes first.
---@param duration string such as "100ms"
function kperf.sleep(duration)
  scheduler.wait({ run.ended }, clock.now() + units.duration(duration, "the argument of kperf.sleep"))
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
  return require("kperf.run.task").every(interval, fn)
end

--- Calls `fn(...)` as a task of its own: at once, and beside the caller from its first wait on.
---@param fn function
---@param ... any
---@return kperf.Task
function kperf.task(fn, ...)
  return require("kperf.run.task").task(fn, ...)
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
  return require("kperf.target").open(options)
end

--- Opens a source of samples.
---@param options? kperf.SampleOptions
---@return kperf.Source
function kperf.sample(options)
  return require("kperf.sample").open(options)
end

--- Opens a source of counts and metrics.
---@param options kperf.CountOptions
---@return kperf.Source
function kperf.count(options)
  return require("kperf.count").open(options)
end

--- Describes what can be counted on this machine, or on another CPU.
---@param options? kperf.DirectoryOptions
---@return kperf.Directory
function kperf.directory(options)
  return require("kperf.directory").open(options)
end

--- Names the addresses of an ELF file or of a running process.
---@param what string|kperf.SymbolsOptions a path, or `{ pid = N }`
---@param options? kperf.SymbolsOptions
---@return kperf.Symbols
function kperf.symbols(what, options)
  return require("kperf.symbols").open(what, options)
end

--- Builds a Table from a list of rows.
---@param rows table[]
---@param names? string[] the columns, in order
---@return kperf.Table
function kperf.table(rows, names)
  return require("kperf.table").from_rows(rows, names)
end

--- Joins Tables end to end.
---@param list kperf.Table[]
---@return kperf.Table
function kperf.concat(list)
  return require("kperf.table").concat(list)
end

--- The time in nanoseconds on CLOCK_MONOTONIC, the clock of every live source.
---@return integer
function kperf.now()
  return clock.now()
end

--- A time of `kperf.now` or of a row, as seconds since 1970: what `os.date` takes.
---@param time? number now by default
---@return number
function kperf.wall(time)
  return host.wall(check.number(time or clock.now(), "the argument of kperf.wall"))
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
  return require("kperf.address").hex(address)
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

return kperf
