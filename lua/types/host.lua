---@meta kperf.native.host

local M = {}

---@type string
M.version = ""

--- Becomes readable when a signal asks the run to end.
---@type integer
M.interrupt_fd = 0

---@return integer time nanoseconds on CLOCK_MONOTONIC
function M.now() end

---@param time number on the clock of `now`
---@return number seconds since 1970
function M.wall(time) end

---@return integer fd a descriptor for `set_alarm`
function M.new_alarm() end

--- Makes `fd` readable from `time` on, and not before; without a time, never.
---@param fd integer
---@param time? number
function M.set_alarm(fd, time) end

---@return integer? time of the first signal that asked the run to end
function M.interrupted() end

--- Makes the next Ctrl-C count as the first again.
---@return boolean done false after SIGTERM
function M.forget_interrupt() end

---@param bytes string
---@return string
function M.printable(bytes) end

--- See host/base/spelling.h.
---@param name string
---@param candidate string
---@return number
function M.spelling_distance(name, candidate) end

--- Prints a message on standard error, made safe for a terminal.
---@param text string
function M.say(text) end

--- Says a warning, unless the same was said before. By convention "\n  " starts the remedy.
---@param text string
function M.warn(text) end

--- Shows a line of progress if standard error is a terminal; nil clears it.
---@param text? string
function M.status(text) end

--- Raises if anything written to standard output was lost, unless its reader has left.
function M.flush_output() end

--- Ends the host with a message, and allocates nothing for that.
function M.out_of_memory() end

--- Raises "cannot ACTION" unless `count` descriptors are free.
---@param count integer
---@param action string
function M.need_descriptors(count, action) end

---@param name string a path under lua/, such as "kperf/tools/profile.lua"
---@return string? content of a module, its bytecode
function M.embedded(name) end

---@return string[]
function M.embedded_names() end

---@param status integer
function M.exit(status) end

return M
