--- The command line's target and command. Their exit ends the run.
local errors = require("kperf.errors")
local family = require("kperf.internal.target.family")
local host = require("kperf.native.host")
local launch = require("kperf.internal.target.launch")
local run = require("kperf.internal.run")
local scheduler = require("kperf.internal.run.scheduler")
local targets = require("kperf.internal.target")

local M = {}

--- The words after `--`.
---@type string[]?
M.command = nil

--- What to do about a daemon where -d does not help, since the script runs the command.
M.FOREGROUND = "have the command stay in the foreground, or attach to its daemon with -p"

---@type kperf.CommandLine
local line = { arguments = {}, libraries = {} }
---@type kperf.Fiber
local script
---@type kperf.Target|kperf.Recording|nil
local named
---@type kperf.Process?
local process
---@type (fun(): kperf.Recording)?
local recording_opener
local taken_over = false
-- Whether a source was opened on the host's own run of the command.
local watched = false

---@param command_line kperf.CommandLine
---@param open_recording? fun(): kperf.Recording with -i
function M.configure(command_line, open_recording)
  line, recording_opener = command_line, open_recording
  M.command = line.command and { unpack(line.command) }
end

--- The command is launched only once it is needed, since the script may take it over.
---@return kperf.Process?
local function host_process()
  if line.command and not process and not taken_over then
    local launched = launch.hold(launch.describe(line.command), script)
    launched.includes_daemons = line.duration ~= nil
    launched.daemon_remedy = not line.duration
        and "to follow a daemon, give -d DURATION: the run then lasts while it lives"
      or nil
    launched.ended:listen(function()
      -- Ctrl-C reaches the command too, and then it has not ended by itself.
      if process == launched and not host.interrupted() then
        run.status = launched.status --[[@as integer]]
        run.stop()
      end
    end)
    process = launched
  end
  return process
end

--- Attaches to the named target, and has the command start when `fiber` first waits.
---@param fiber kperf.Fiber the script's
function M.open(fiber)
  script = fiber
  if line.target then
    named = targets.new(line.target)
    named.ended:listen(run.stop)
    if line.target.pid and not line.target.descendants then
      run.own({
        close = family.watch_left_out(line.target.pid --[=[@as integer[]]=]),
      })
    end
  end
  table.insert(fiber.before_waiting, host_process)
  table.insert(fiber.before_waiting, run.settle_deadline)
end

--- Opens the recording of -i, unless that was done. It waits until it is needed or the plugins have
--- run, since one of them may add its format.
function M.open_recording()
  local open = recording_opener
  if open then
    recording_opener = nil
    named = open()
  end
end

--- Notices an exit without waiting for the loop to report it.
function M.check()
  if process then
    process:update()
  end
  if process and process.status and not host.interrupted() then
    run.status = process.status
  end
  if named then
    named:update()
  end
end

--- Runs a command that the script has not waited for at all, rather than end it as it starts.
function M.see_command_through()
  if host_process() and assert(process).held then
    scheduler.wait({ run.ended })
  end
end

--- The target of a source that names none.
---@param call string such as "kperf.sample"
---@return kperf.Target|kperf.Process
function M.get(call)
  M.open_recording()
  local target = named or host_process()
  watched = not named
  if not target then
    local remedy = taken_over and "this script launches the command itself: pass the result as `target`"
      or "add -- COMMAND, -p PID or -a to the command line, or pass `target`"
    errors.raise("usage", call .. " has no target", remedy)
  end
  return target --[[@as kperf.Target]]
end

--- With -i, a time of the recording as seconds since 1970.
---@param time number
---@return number?
function M.wall(time)
  M.open_recording()
  return named and named.recording and named.recording:wall(time)
end

---@return kperf.Recording? recording that of -i
function M.recording()
  M.open_recording()
  return named and named.recording
end

---@return boolean
function M.exists()
  return named ~= nil or line.recording ~= nil or line.command ~= nil and not taken_over
end

---@param argv string[]
---@return boolean
local function is_the_command(argv)
  return line.command ~= nil and table.concat(argv, "\0") == table.concat(line.command, "\0")
end

local function take_over()
  local own = process
  taken_over, process = true, nil
  if own and not own.held then
    host.warn(
      "the host had already started the command when the script launched it too\n"
        .. "  to take it over, launch kperf.command before the script first waits"
    )
  end
  if own and (own.held or not watched) then
    own:close()
  end
end

---@param options kperf.LaunchOptions
---@return kperf.Process
function M.launch(options)
  local command = launch.describe(options)
  local is_users = options == M.command or is_the_command(command.argv)
  if is_users then
    take_over()
  end
  local launched = launch.hold(command, scheduler.current())
  launched.daemon_remedy = is_users and M.FOREGROUND or nil
  return launch.wrap(launched)
end

return M
