-- Takes the walk's steps. The calls are in walk.tables, walk.sources and walk.probes, as
--
--   ["kind:method -> kind of the result"] = function(object) return arguments end
--
-- "kperf.NAME" and "bpf.NAME" are functions. A kind and a word after a space, as in "row field", is no
-- call: its function does the work. Flags may follow: xN makes it N times as likely, and `tame`
-- keeps out wrong values that could name a process, a program or an address that is not the walk's
-- own, or take gigabytes of the kernel's memory.
local kperf = require("kperf")
local errors = require("kperf.errors")
local pool = require("walk.pool")
local scheduler = require("kperf.internal.run.scheduler")
local support = require("support")

local M = {}

local MODULES = { kperf = kperf, trace = kperf.trace, bpf = require("kperf.bpf") }
MODULES.conditions = kperf.conditions

-- Steps within callbacks within steps.
local DEEPEST = 3

local calls, total_weight = {}, 0
local options, depth, unclear, wrong = {}, 0, {}, {}

local function declare(definitions)
  for _, line in ipairs(require("kperf.check").sorted_keys(definitions)) do
    local owner, mark, name = line:match("^([%w_]+)([.: ])([%w_]+)")
    total_weight = total_weight + tonumber(line:match(" x([%d.]+)") or 1)
    table.insert(calls, {
      line = line,
      owner = owner,
      mark = mark,
      name = name,
      gives = line:match("-> ([%w_]+)"),
      tame = line:find(" tame") ~= nil,
      make = definitions[line],
      up_to = total_weight,
      made = 0,
      seconds = 0,
      succeeded = 0,
    })
  end
end

local function choose()
  local point = math.random() * total_weight
  for _, call in ipairs(calls) do
    if point <= call.up_to then
      return call
    end
  end
end

local function pack(...)
  return { n = select("#", ...), ... }
end

local function perform(call, object)
  local arguments = pack(call.make(object))
  if call.mark == " " then
    return arguments[1]
  end
  if pool.chance(0.3) then
    local index = math.random(math.max(arguments.n, 1))
    arguments[index] = pool.spoil(arguments[index], call.tame)
    arguments.n = math.max(arguments.n, index)
  end
  if call.mark == "." then
    return MODULES[call.owner][call.name](unpack(arguments, 1, arguments.n))
  end
  return object[call.name](pool.chance(0.04) and pool.junk() or object, unpack(arguments, 1, arguments.n))
end

local function note_error(err, where)
  local text = not errors.is(err) and tostring(err)
  if text and text:find("wrong answer") then
    wrong[text] = where
  elseif text and not text:find("planted") then
    unclear[text] = where
  end
end

local function close(value)
  pcall(function()
    value:close()
  end)
end

local function step()
  local call = choose()
  local object = call.mark ~= "." and pool.get(call.owner)
  if object == nil and call.owner ~= "walk" then
    return
  end
  if options.verbose then
    io.stderr:write(("  "):rep(depth), call.line, "\n")
  end
  call.made = call.made + 1
  local began = os.clock()
  local ok, result = pcall(perform, call, object)
  call.seconds = call.seconds + os.clock() - began
  if not ok then
    return note_error(result, call.line)
  end
  call.succeeded = call.succeeded + 1
  local ousted = call.gives and result ~= nil and pool.put(call.gives, result)
  -- What is dropped while it runs would load the machine more and more.
  if ousted and (call.gives ~= "recording" and call.gives ~= "symbols" or pool.chance(0.5)) then
    close(ousted)
  end
end

-- A function for the API to call back. Before it gives what `give` does, it may do anything.
function M.callback(give)
  local budget = 4
  return function(...)
    if budget > 0 and depth < DEEPEST and pool.chance(0.3) then
      budget, depth = budget - 1, depth + 1
      pcall(kperf.task, step)
      depth = depth - 1
      -- Outside a task an error ends the script, as it should, and so would end the walk.
      local mischief = math.random(scheduler.current() and 1 or 4, 8)
      if mischief == 1 then
        error(pool.one_of("planted", errors.new("usage", "planted")))
      elseif mischief == 2 then
        return pool.junk()
      elseif mischief == 3 then
        kperf.sleep("0s")
      elseif mischief == 4 then
        collectgarbage()
      elseif mischief == 5 then
        close(pool.get(pool.any_kind()))
      end
    end
    return give(...)
  end
end

local function report()
  for _, call in ipairs(options.verbose and calls or {}) do
    print(("%6d of %6d %6.2f s  %s"):format(call.succeeded, call.made, call.seconds, call.line))
  end
  for title, found in pairs({ ["unclear error"] = unclear, ["wrong answer"] = wrong }) do
    for text, where in pairs(found) do
      print(("%s in %s: %s"):format(title, where, kperf.printable(text:sub(1, 300))))
    end
  end
  local succeeded = 0
  for _, call in ipairs(calls) do
    succeeded = succeeded + math.min(call.succeeded, 1)
  end
  print(("seed %d: %d of %d kinds of call succeeded"):format(options.seed, succeeded, #calls))
  return not next(wrong) and not (options.strict and next(unclear))
end

-- Gives whether all went well.
function M.run(given)
  options = given
  assert(kperf.uv.chdir(support.scratch()))
  io.output("/dev/null")
  math.randomseed(options.seed)
  for _, part in ipairs({ "tables", "sources", support.is_root and "probes" or nil }) do
    -- Unlike `require`, this lets the part wait.
    declare(assert(loadfile(("%s/tests/walk/%s.lua"):format(support.root, part)))())
  end
  -- As at the prompt, an error in a task ends only that task.
  scheduler.on_error = function(err)
    note_error(err, "a task")
  end
  for _ = 1, options.steps do
    -- A step that waits goes on beside the later ones.
    kperf.task(step)
    if pool.chance(0.1) then
      kperf.sleep(pool.one_of("0s", "0s", "1ms"))
    end
  end
  -- An error in a callback as the host leaves would change its status.
  depth = DEEPEST
  return report()
end

return M
