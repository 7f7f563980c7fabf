---@meta kperf.native.target

--- See host/process/target.h.
---@class kperf.native.Target: userdata

local M = {}

---@param cpus string?
---@param children boolean
---@return kperf.native.Target
function M.new(cpus, children) end

---@param target kperf.native.Target
---@param pid integer
---@return integer fd readable once the process has exited
function M.add_process(target, pid) end

---@param target kperf.native.Target
---@param tid integer
function M.add_thread(target, tid) end

---@param target kperf.native.Target
---@param name string
function M.add_cgroup(target, name) end

---@param target kperf.native.Target
---@param pid integer
---@param supervisor integer
---@param program string the first word of its command
---@param words string all of them
function M.add_held(target, pid, supervisor, program, words) end

--- Says that a held command has been started.
---@param target kperf.native.Target
function M.let_go(target) end

---@param target kperf.native.Target
---@return boolean
function M.alive(target) end

---@param target kperf.native.Target
function M.forget_tasks(target) end

--- The id to use for `pid` in a path of /proc. See host/base/proc.h.
---@param pid integer
---@return integer
function M.live_thread(pid) end

return M
