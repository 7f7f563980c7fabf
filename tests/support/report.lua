-- busted's output handler: a line for each file, each failure and skip in full, and the totals.
local kperf = require("kperf")
local launch = require("kperf.internal.target.launch")

-- `options` are the runner's arguments that name no file.
local M = { passed = false, options = {} }

-- More failures than this are no chance.
local MOST_RERUN = 3

local function where(item)
  local trace = item.element and item.element.trace or item.trace or {}
  return ("%s:%s"):format(trace.short_src or "?", trace.currentline or "?")
end

-- Whether the spec files pass when a new host runs them once more.
local function pass_again(files)
  local command = { "env", "KPERF_RERUN=", require("luv").exepath(), unpack(M.options) }
  for _, file in ipairs(files) do
    table.insert(command, file)
  end
  print("Running again: " .. table.concat(files, " "))
  io.stdout:flush()
  return kperf.launch(command):wait() == 0
end

-- The commands that the running file has launched. One that was left would load all later specs.
local launched, wrap = setmetatable({}, { __mode = "k" }), launch.wrap
function launch.wrap(process)
  launched[process] = true
  return wrap(process)
end

local function close_launched()
  for process in pairs(launched) do
    process:close()
  end
end

local function handler_for(_, options)
  local busted = require("busted")
  local handler = require("busted.outputHandlers.base")()
  local file_began, failed_before
  local failed_files = {}

  local function count_failed()
    return #handler.failures + #handler.errors
  end

  busted.subscribe({ "file", "start" }, function()
    file_began, failed_before = kperf.now(), count_failed()
    return nil, true
  end)

  busted.subscribe({ "test", "start" }, function(element)
    if options.verbose then
      print("  " .. handler.getFullName(element))
      io.stdout:flush()
    end
    return nil, true
  end)

  busted.subscribe({ "file", "end" }, function(file)
    close_launched()
    print(("%6.1f s  %s"):format((kperf.now() - file_began) / 1e9, file.name:match("spec/.*") or file.name))
    io.stdout:flush()
    if count_failed() > failed_before then
      table.insert(failed_files, file.name)
    end
    return nil, true
  end)

  busted.subscribe({ "exit" }, function()
    for _, skip in ipairs(handler.pendings) do
      print(("SKIP %s: %s"):format(skip.name, tostring(skip.message):gsub("^[^%s:]+:%d+: ", "")))
    end
    local failed = count_failed()
    local may_rerun = os.getenv("KPERF_RERUN") == "1" and #failed_files > 0 and failed <= MOST_RERUN
    local verdict = may_rerun and pass_again(failed_files) and "FLAKY" or "FAIL"
    for _, list in ipairs({ handler.failures, handler.errors }) do
      for _, failure in ipairs(list) do
        print(("\n%s %s (%s)\n%s\n"):format(verdict, failure.name, where(failure), tostring(failure.message)))
      end
    end
    local flaky = verdict == "FLAKY" and failed or 0
    failed = failed - flaky
    local passed = handler.successesCount + flaky
    print(("%d passed, %d failed, %d skipped"):format(passed, failed, handler.pendingsCount))
    M.passed = failed == 0 and passed + handler.pendingsCount > 0
    return nil, true
  end)

  return handler
end

return setmetatable(M, { __call = handler_for })
