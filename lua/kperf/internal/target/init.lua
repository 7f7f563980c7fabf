--- Live targets: what a source watches.
local Latch = require("kperf.internal.run.latch")
local check = require("kperf.check")
local clock = require("kperf.internal.run.clock")
local errors = require("kperf.errors")
local family = require("kperf.internal.target.family")
local handle = require("kperf.internal.handle")
local native = require("kperf.native.target")
local run = require("kperf.internal.run")
local scheduler = require("kperf.internal.run.scheduler")
local uv = require("luv")

---@class kperf.TargetOptions
---@field pid? integer|integer[] running processes, with all their present and later threads
---@field tid? integer|integer[] single threads
---@field cgroup? string|string[] paths inside the cgroup hierarchy; those below them count too
---@field all? boolean the whole machine
---@field self? boolean this host
---@field cpus? integer|integer[]|string such as "0-3,8": alone, all that runs there; else a limit on the rest
---@field descendants? boolean with `pid`: also the children that those have now, at any depth
---@field children? boolean whether later child processes count: true but for `tid`

--- Processes, threads, cgroups or CPUs to open sources on.
---@class kperf.Target
---@field pid? integer the first process
---@field recording? kperf.Recording never in a live one
---@field native kperf.native.Target
---@field ended kperf.Latch set when its processes or threads have all exited
---@field package is_mortal boolean
---@field package stop_watching fun()
---@field package finalizer userdata stops watching when the target is collected
local Target = {}
Target.__index = Target

local M = {}

-- A thread's exit cannot be polled for before Linux 6.9.
local THREAD_CHECK_NS = 20e6

local wrap = handle.class("target", { methods = { "wait", "close" }, fields = { "pid" } })
M.wrap = wrap

--- Waits until the target's processes or threads have exited, or the run ends.
function Target:wait()
  scheduler.wait({ self.ended, run.ended })
end

--- Stops the sources that are open on the target. Its processes are not touched.
function Target:close()
  if not self.ended.is_set then
    self.stop_watching()
    self.ended:set()
    native.forget_tasks(self.native)
  end
end

--- Notices that its processes or threads have all exited.
function Target:update()
  if self.is_mortal and not native.alive(self.native) then
    self:close()
  end
end

--- CPUs as a number, a list or a string, given back as a string.
---@type kperf.Check
function M.check_cpus(value, what)
  if type(value) == "string" then
    return check.c_string(value, what)
  end
  return table.concat(check.list_of(check.integer(0))(value, what), ",")
end

--- A target, a launched command or a recording, given back as the object behind the handle.
---@type kperf.Check
function M.check_target(value, what)
  return handle.unwrap(value, "target")
    or handle.unwrap(value, "launched command")
    or handle.unwrap(value, "recording")
    or check.refuse(what, "a target", value, "make one with kperf.target, kperf.launch or kperf.open")
end

---@param item kperf.Check
---@return kperf.Check
local function distinct_list_of(item)
  return function(value, what)
    local list, seen = {}, {}
    for _, member in ipairs(check.list_of(item)(value, what)) do
      list[#list + 1] = not seen[member] and member or nil
      seen[member] = true
    end
    if #list == 0 then
      errors.raise("usage", what .. " is an empty list", "name at least one")
    end
    return list
  end
end

--- An id may come as text, as it does from `arg` or from a file.
---@type kperf.Check
local function check_id(value, what)
  local id = type(value) == "string" and value:find("^%s*%d+%s*$") and tonumber(value) or value
  return check.integer(1, 2 ^ 31 - 1)(id, what)
end

local OPTIONS = {
  pid = distinct_list_of(check_id),
  tid = distinct_list_of(check_id),
  cgroup = distinct_list_of(check.c_string),
  all = check.boolean,
  self = check.boolean,
  cpus = M.check_cpus,
  children = check.boolean,
  descendants = check.boolean,
}

---@param options table
local function check_combination(options)
  local kinds = {}
  for _, name in ipairs({ "pid", "tid", "cgroup", "all", "self" }) do
    kinds[#kinds + 1] = options[name] and name or nil
  end
  if #kinds > 1 then
    local cause = ("a target cannot have both %s and %s"):format(kinds[1], kinds[2])
    errors.raise("usage", cause, "make two targets, and open a source on each")
  elseif #kinds == 0 and not options.cpus then
    errors.raise(
      "usage",
      "this target names nothing",
      "give pid, tid, cgroup, cpus, all = true or self = true"
    )
  elseif options.descendants and options.tid then
    errors.raise("usage", "descendants = true has no effect on threads", "name their processes with pid")
  elseif options.children == false and not (options.pid or options.tid or options.self) then
    errors.raise("usage", "children = false has no effect on cgroups or CPUs", "name processes with pid")
  end
end

--- Closes `target` once nothing of it is alive. The watch does not keep it from being collected.
---@param target kperf.Target
---@param exit_fds integer[] one for each process
---@param has_threads boolean
---@return fun() stop
local function watch_exits(target, exit_fds, has_threads)
  local weak, polls, cancel_checks = setmetatable({ target }, { __mode = "v" }), {}, nil
  local function close_if_dead()
    if weak[1] then
      weak[1]:update()
    elseif cancel_checks then
      cancel_checks()
    end
  end
  for i, fd in ipairs(exit_fds) do
    local poll = assert(uv.new_poll(fd))
    poll:start("r", function()
      poll:stop()
      close_if_dead()
    end)
    poll:unref()
    polls[i] = poll
  end
  cancel_checks = has_threads and clock.repeating(THREAD_CHECK_NS, close_if_dead) or nil

  -- The descriptors are the native target's, which must outlast their polls.
  local watch = { native = target.native }
  function watch.close()
    run.disown(watch)
    weak[1] = nil
    while polls[1] do
      table.remove(polls):close()
    end
  end
  run.own(watch)
  target.finalizer = newproxy(true)
  getmetatable(target.finalizer).__gc = watch.close
  return watch.close
end

--- Makes a target, and gives the object behind its handle.
---@param given kperf.TargetOptions
---@return kperf.Target
function M.new(given)
  local options = check.options(given, OPTIONS, "kperf.target")
  check_combination(options)
  local pids = options.self and { uv.os_getpid() } or options.pid or {}
  local children = options.children or options.children == nil and not options.tid
  local target = setmetatable({ pid = pids[1], ended = Latch.new() }, Target)
  target.native = native.new(options.cpus, children)

  local exit_fds = {}
  for i, pid in ipairs(pids) do
    exit_fds[i] = native.add_process(target.native, pid)
  end
  for _, pid in ipairs(options.descendants and family.descendants(pids) or {}) do
    -- One that has just exited is no loss.
    local added, fd = pcall(native.add_process, target.native, pid)
    if
      not added and (fd --[[@as kperf.Error]]).code ~= "not_found"
    then
      error(fd, 0)
    end
    exit_fds[#exit_fds + 1] = added and fd or nil
  end
  for _, tid in ipairs(options.tid or {}) do
    native.add_thread(target.native, tid)
  end
  for _, name in ipairs(options.cgroup or {}) do
    native.add_cgroup(target.native, name)
  end
  target.is_mortal = options.tid ~= nil or options.pid ~= nil
  target.stop_watching = watch_exits(target, options.self and {} or exit_fds, options.tid ~= nil)
  return target
end

---@param options kperf.TargetOptions
---@return kperf.Target
function M.open(options)
  return wrap(M.new(options))
end

return M
