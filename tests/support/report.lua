-- busted's output handler: a line for each file, each failure and skip in full, and the totals.
local kperf = require("kperf")

local M = { passed = false }

local function where(item)
  local trace = item.element and item.element.trace or item.trace or {}
  return ("%s:%s"):format(trace.short_src or "?", trace.currentline or "?")
end

local function handler_for(_, options)
  local busted = require("busted")
  local handler = require("busted.outputHandlers.base")()
  local file_began

  busted.subscribe({ "file", "start" }, function()
    file_began = kperf.now()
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
    print(("%6.1f s  %s"):format((kperf.now() - file_began) / 1e9, file.name:match("spec/.*") or file.name))
    return nil, true
  end)

  busted.subscribe({ "exit" }, function()
    for _, skip in ipairs(handler.pendings) do
      print(("SKIP %s: %s"):format(skip.name, tostring(skip.message):gsub("^[^%s:]+:%d+: ", "")))
    end
    local failed = 0
    for _, list in ipairs({ handler.failures, handler.errors }) do
      for _, failure in ipairs(list) do
        failed = failed + 1
        print(("\nFAIL %s (%s)\n%s\n"):format(failure.name, where(failure), tostring(failure.message)))
      end
    end
    print(("%d passed, %d failed, %d skipped"):format(handler.successesCount, failed, handler.pendingsCount))
    M.passed = failed == 0 and handler.successesCount + handler.pendingsCount > 0
    return nil, true
  end)

  return handler
end

return setmetatable(M, { __call = handler_for })
