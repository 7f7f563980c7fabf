---@meta kperf.native.links

--- Where a program is attached. See host/bpf/links.h.
---@class kperf.native.Site
---@field kind "tracepoint"|"raw"|"kprobe"|"uprobe"|"event"
---@field name? string
---@field file_fd? integer
---@field offset? integer
---@field semaphore? integer
---@field on_return? boolean
---@field period? integer
---@field hz? integer

--- Attached programs.
---@class kperf.native.Links: userdata
---@field follow_tail_calls fun(self: kperf.native.Links, program: integer): integer, integer
---@field is_open fun(self: kperf.native.Links): boolean
---@field is_inherited fun(self: kperf.native.Links): boolean whether it has uprobes that children inherit
---@field spread fun(self: kperf.native.Links) sets those in every process
---@field close fun(self: kperf.native.Links) programs may go on running for a moment
local Links = {}

---@param program integer
---@param site kperf.native.Site
---@param target kperf.native.Target
---@param label string
---@param tid? integer sets a uprobe in just that thread's process
---@return integer[] pids of the processes in which it lasts only as long as the first thread
function Links:attach(program, site, target, label, tid) end

--- Sets a uprobe in the target's processes and their later children, if it can keep it out of all others.
---@param program integer
---@param site kperf.native.Site
---@param target kperf.native.Target
---@param label string
---@return boolean is_set
function Links:inherit(program, site, target, label) end

local M = {}

---@return kperf.native.Links
function M.new() end

--- The processes whose files a probe point may name; none for the whole machine.
---@param target kperf.native.Target
---@return integer[]
function M.processes(target) end

---@param target kperf.native.Target
---@return boolean
function M.is_machine(target) end

--- How many execs have left a process of the target with no perf event, while it has BPF programs.
---@param target kperf.native.Target
---@return integer
function M.bare_execs(target) end

return M
