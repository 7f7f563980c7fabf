-- What specs share: paths, scratch files, and running programs, the host among them.
local kperf = require("kperf")
local uv = require("luv")

local M = {}

M.binary = uv.exepath()
M.build = M.binary:match("^(.*)/")
M.root = uv.fs_realpath(debug.getinfo(1, "S").source:sub(2)):match("^(.*)/tests/support/")
M.in_guest = os.getenv("KPERF_GUEST") ~= nil
M.is_root = uv.getuid() == 0
M.arch = uv.os_uname().machine

-- How long to wait for what should happen promptly, before calling it a hang.
local PATIENCE = "120s"

function M.exists(path)
  return uv.fs_stat(path) ~= nil
end

function M.read(path)
  local file = assert(io.open(path, "rb"))
  local content = file:read("*a")
  file:close()
  return content
end

function M.write(path, content)
  local file = assert(io.open(path, "wb"))
  assert(file:write(content))
  assert(file:close())
  return path
end

-- The names in a directory, sorted.
function M.list(directory)
  local names = {}
  for name in uv.fs_scandir_next, (assert(uv.fs_scandir(directory))) do
    table.insert(names, name)
  end
  table.sort(names)
  return names
end

-- The path of the program built from tests/workloads/NAME.c.
function M.workload(name)
  return M.build .. "/workloads/" .. name
end

-- The path of a program on PATH, or nil.
function M.which(program)
  for directory in (os.getenv("PATH") or ""):gmatch("[^:]+") do
    if uv.fs_access(directory .. "/" .. program, "X") then
      return directory .. "/" .. program
    end
  end
end

-- Skips the running test unless `condition` holds.
function M.skip_unless(condition, reason)
  -- The `pending` that ends a test is known only to the environment of the spec's own functions.
  local level = 1
  while not condition do
    level = level + 1
    local pending = getfenv(assert(debug.getinfo(level, "f"), reason).func).pending
    if pending then
      pending(reason)
    end
  end
end

-- The same for all the tests that follow in a `describe`, with their hooks, which cannot skip.
function M.skip_rest_unless(condition, reason)
  if condition then
    return
  end
  local outer = getfenv(2)
  local inner = setmetatable({}, { __index = outer })
  for _, hook in ipairs({ "before_each", "after_each", "setup", "teardown", "lazy_setup", "lazy_teardown" }) do
    inner[hook] = function() end
  end
  function inner.it(name)
    outer.it(name, function()
      outer.pending(reason)
    end)
  end
  setfenv(2, inner)
end

-- Skips the running test unless all these programs are installed.
function M.need(...)
  for _, program in ipairs({ ... }) do
    M.skip_unless(M.which(program), program .. " is not installed")
  end
end

-- Skips the running test outside the guest. Tag such a test #guest.
function M.need_guest(what)
  M.skip_unless(M.in_guest, what .. ": runs in the arm64 guest")
end

-- The path of a file of real test data; skips the running test where there is none.
function M.data(relative)
  local path = (os.getenv("KPERF_TEST_DATA") or M.root .. "/../shared/data") .. "/" .. relative
  M.skip_unless(M.exists(path), "no test data at KPERF_TEST_DATA")
  return path
end

local scratch_root

-- A new directory that any user can write to. It is removed when the specs end.
function M.scratch()
  scratch_root = scratch_root or assert(uv.fs_mkdtemp(uv.os_tmpdir() .. "/kperf-spec-XXXXXX"))
  local directory = assert(uv.fs_mkdtemp(scratch_root .. "/XXXXXX"))
  uv.fs_chmod(scratch_root, tonumber("755", 8))
  uv.fs_chmod(directory, tonumber("777", 8))
  return directory
end

local function remove_tree(path)
  if uv.fs_lstat(path).type ~= "directory" then
    return uv.fs_unlink(path)
  end
  for _, name in ipairs(M.list(path)) do
    remove_tree(path .. "/" .. name)
  end
  return uv.fs_rmdir(path)
end

function M.remove_scratch()
  if scratch_root then
    remove_tree(scratch_root)
  end
end

-- Waits until `condition()` gives something, and returns that; fails if it never does.
function M.wait_until(condition, what)
  local waited = 0
  while true do
    local began, value = kperf.now(), condition()
    if value then
      return value
    end
    assert(waited < kperf.ns(PATIENCE) and kperf.running(), "gave up waiting for " .. (what or "a condition"))
    kperf.sleep("2ms")
    waited = waited + math.min(kperf.now() - began, kperf.ns("1s"))
  end
end

local Child = {}
Child.__index = Child

function Child:stdout()
  return M.read(self.directory .. "/stdout")
end

function Child:stderr()
  return M.read(self.directory .. "/stderr")
end

function Child:kill(signal)
  self.process:kill(signal)
end

-- Waits until its output matches, and returns the first capture.
function Child:expect(pattern)
  return M.wait_until(function()
    return self:stdout():match(pattern)
  end, ("output like %q"):format(pattern))
end

-- Waits for its exit, and returns { status, stdout, stderr }. A hang is killed.
function Child:finish()
  -- The guest's clock leaps ahead, by as much as hours, when a program waits for the machine's files.
  local watchdog = kperf.every(M.in_guest and "24h" or PATIENCE, function()
    self.process:kill("KILL")
  end)
  local status = self.process:wait()
  watchdog:close()
  return { status = status, stdout = self:stdout(), stderr = self:stderr() }
end

function Child:close()
  self.process:close()
end

-- Starts a command, given as for kperf.launch, with its output going to files.
function M.spawn(command)
  local directory = M.scratch()
  local options = { stdin = false, stdout = directory .. "/stdout", stderr = directory .. "/stderr" }
  for key, value in pairs(command) do
    options[key] = value
  end
  M.write(directory .. "/stdout", "")
  M.write(directory .. "/stderr", "")
  local process = kperf.launch(options):start()
  return setmetatable({ process = process, pid = process.pid, directory = directory }, Child)
end

-- Runs a command to its end: { status, stdout, stderr }.
function M.run(command)
  return M.spawn(command):finish()
end

-- Runs a command that must succeed, and returns its output.
function M.output(command)
  local result = M.run(command)
  assert(result.status == 0, ("%s gave status %s:\n%s"):format(command[1], result.status, result.stderr))
  return result.stdout
end

-- `command` with the words of `prefix` before its own.
function M.prefixed(prefix, command)
  local whole = { unpack(prefix) }
  for key, value in pairs(command) do
    whole[type(key) == "number" and key + #prefix or key] = value
  end
  return whole
end

-- Runs the host with these arguments: { status, stdout, stderr }.
function M.kperf(arguments)
  return M.run(M.prefixed({ M.binary }, arguments))
end

local public_copies = {}

-- A copy of a program that every user can reach.
function M.public(program)
  if not public_copies[program] then
    public_copies[program] = M.scratch() .. program:match("/[^/]*$")
    assert(uv.fs_copyfile(program, public_copies[program]))
  end
  return public_copies[program]
end

-- `command` as a user without privileges. Its files must be public.
function M.unprivileged(command)
  if not M.is_root then
    return command
  end
  return M.prefixed({ M.workload("as_nobody") }, command)
end

-- What a host said, less the warnings that it sees only user mode, which root does not get.
function M.beyond_privilege(stderr)
  if M.is_root then
    return stderr
  end
  return (stderr:gsub("[^\n]*for want of privilege\n[^\n]*\n", ""):gsub("[^\n]*user mode only[^\n]*\n", ""))
end

-- Calls `fn`, which must raise a kperf error with this code and a message that has `text`.
function M.raises(code, text, fn, ...)
  local ok, err = pcall(fn, ...)
  assert(not ok, "no error was raised")
  assert(type(err) == "table", "not a kperf error: " .. tostring(err))
  assert(err.code == code, ("the code is %s, not %s: %s"):format(err.code, code, tostring(err)))
  assert(tostring(err):find(text, 1, true), ("%q is not in: %s"):format(text, tostring(err)))
  return err
end

-- Sets a kernel setting while `fn` runs. For the guest only.
function M.with_sysctl(name, value, fn)
  M.need_guest("changing " .. name)
  local path = "/proc/sys/" .. name:gsub("%.", "/")
  local before = M.read(path)
  M.write(path, tostring(value))
  local ok, err = pcall(fn)
  M.write(path, before)
  if not ok then
    error(err, 0)
  end
end

return M
