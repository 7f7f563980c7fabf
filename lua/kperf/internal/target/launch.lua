--- Commands that the host starts.
local Latch = require("kperf.internal.run.latch")
local check = require("kperf.check")
local clock = require("kperf.internal.run.clock")
local errors = require("kperf.errors")
local family = require("kperf.internal.target.family")
local handle = require("kperf.internal.handle")
local held = require("kperf.internal.target.held")
local host = require("kperf.native.host")
local merged = require("kperf.internal.merged")
local native = require("kperf.native.launch")
local native_target = require("kperf.native.target")
local run = require("kperf.internal.run")
local scheduler = require("kperf.internal.run.scheduler")
local targets = require("kperf.internal.target")
local uv = require("luv")

---@class kperf.LaunchOptions
---@field [integer] string|number the program and its arguments
---@field env? table<string, string|number|false> changes to the host's environment; false unsets
---@field cwd? string
---@field cpus? integer|integer[]|string the CPUs that it may run on
---@field stdin? string|false a file, or false for none
---@field stdout? string|false a file to create, or false to discard
---@field stderr? string|false the same

--- A launched command. As a target it includes its later threads and children.
---@class kperf.Process
---@field pid integer
---@field native kperf.native.Target
---@field started kperf.Latch set just before its exec
---@field ended kperf.Latch set when it has exited
---@field includes_daemons? boolean it has ended only when all its descendants have
---@field daemon_remedy? string has `close` name the descendants that outlived it, and give this advice
---@field package supervisor integer
---@field status? integer
---@field held boolean
---@field command kperf.native.Command
---@field launch kperf.native.Launch
---@field package poll? table until nothing of it is left
---@field package outlasts_run boolean whether `wait` goes on waiting after the run's end
local Process = {}
Process.__index = Process

local M = {}

M.wrap =
  handle.class("launched command", { methods = { "start", "kill", "wait", "close" }, fields = { "pid" } })

--- Lets the command run now, and not only when its launching task next waits.
---@return kperf.Process self
function Process:start()
  if self.held then
    self.held = false
    self.started:set()
    native_target.let_go(self.native)
    io.stdout:flush()
    native.start(self.launch)
  end
  return self
end

---@param signal any
---@return integer
local function signal_number(signal)
  if type(signal) ~= "string" then
    return check.integer(0, 64)(signal, "a signal")
  end
  local name = "SIG" .. signal:upper():gsub("^SIG", "")
  if not uv.constants[name] then
    local names = {}
    for _, constant in ipairs(check.sorted_keys(uv.constants)) do
      names[#names + 1] = constant:match("^SIG%u.*")
    end
    errors.unknown("signal", name, names)
  end
  return uv.constants[name]
end

--- Sends a signal, unless the command has exited.
---@param signal? integer|string such as 9, "kill" or "SIGKILL"; SIGTERM by default
function Process:kill(signal)
  local number = signal_number(signal or "TERM")
  -- Starting waits for the exec, which a stopped process would never reach.
  if number >= uv.constants.SIGSTOP and number <= uv.constants.SIGTTOU then
    self:start()
  end
  native.signal(self.launch, number)
  self.outlasts_run = true
end

--- Waits for the command to exit. The run's end cuts that short, unless `kill` was called.
---@return integer? status its code, or 128 + signal; nil if it is still running
function Process:wait()
  self:start()
  scheduler.wait({ self.ended, not self.outlasts_run and run.ended or nil })
  self:update()
  return self.status
end

---@param process kperf.Process
local function warn_of_daemons(process)
  local left = family.describe_descendants(process.supervisor)
  if left then
    local text = '"%s" exited, and the processes that it left running were ended: %s\n  %s'
    host.warn(text:format(process.command.argv[1], left, process.daemon_remedy))
  end
end

--- Ends the command and all its descendants: SIGTERM, then SIGKILL after a second.
function Process:close()
  if self.poll then
    self.poll:close()
    self.poll = nil
    self.held = false
    run.disown(self)
    local status, all_gone = native.poll(self.launch)
    if self.daemon_remedy and status and not all_gone and not host.interrupted() then
      warn_of_daemons(self)
    end
    native.finish(self.launch)
    self:update()
    native_target.forget_tasks(self.native)
  end
end

--- Notices an exit.
function Process:update()
  local status, all_gone = native.poll(self.launch)
  self.status = status
  if status and (all_gone or not self.includes_daemons or not self.poll) then
    self.ended:set()
  end
  if all_gone then
    self:close()
  end
end

---@type kperf.Check
local function check_word(value, what)
  if type(value) == "number" then
    return (value % 1 == 0 and "%.0f" or "%.14g"):format(value)
  end
  return check.c_string(value, what)
end

---@type kperf.Check
local function check_stream(value, what)
  return value == false and "/dev/null" or check.c_string(value, what)
end

local OPTIONS = {
  env = check.table,
  cwd = check.c_string,
  cpus = targets.check_cpus,
  stdin = check_stream,
  stdout = check_stream,
  stderr = check_stream,
}

---@param changes table<any, any>
---@return string[]
local function environment(changes)
  local variables = uv.os_environ()
  for name, value in pairs(changes) do
    if type(name) ~= "string" or not name:find("^[^=%z]+$") then
      check.refuse('a key in "env"', "the name of a variable", name, 'write env = { NAME = "value" }')
    end
    variables[name] = value and check_word(value, "the variable " .. name) or nil
  end
  local list = {}
  for i, name in ipairs(check.sorted_keys(variables)) do
    list[i] = name .. "=" .. variables[name]
  end
  return list
end

--- Checks the argument of `kperf.launch`.
---@param given kperf.LaunchOptions
---@return kperf.native.Command
function M.describe(given)
  if type(given) ~= "table" or given[1] == nil then
    local remedy = 'write kperf.launch({ "ls", "-l" }); kperf.command is nil unless a command follows --'
    check.refuse("the argument of kperf.launch", "a list of a program and its arguments", given, remedy)
  end
  local named, argv = merged(given), {}
  for i = 1, table.maxn(given) do
    argv[i] = check_word(given[i], ("word %d of the command"):format(i))
    named[i] = nil
  end
  local command = check.options(named, OPTIONS, "kperf.launch")
  command.argv = argv
  command.environment = environment(command.env or {})
  return command
end

--- Makes the process, held until `fiber` next waits or ends, or without one until the loop turns.
---@param command kperf.native.Command
---@param fiber? kperf.Fiber
---@return kperf.Process
function M.hold(command, fiber)
  local launch = native.hold(command)
  local pid, supervisor, fd = native.ids(launch)
  ---@type kperf.Process
  local process = setmetatable({
    pid = pid,
    supervisor = supervisor,
    launch = launch,
    command = command,
    started = Latch.new(),
    ended = Latch.new(),
    held = true,
    outlasts_run = run.ended.is_set,
    native = native_target.new(nil, true),
    poll = assert(uv.new_poll(fd)),
  }, Process)
  native_target.add_held(process.native, pid, supervisor, command.argv[1], table.concat(command.argv, " "))
  held.add(process)
  run.own(process)
  process.poll:start("r", function()
    process:update()
  end)
  process.poll:unref()

  local function start()
    process:start()
  end
  if fiber then
    table.insert(fiber.before_waiting, start)
  else
    clock.at(0, start)
  end
  return process
end

return M
