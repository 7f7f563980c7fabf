-- A third party's source and format, as the text of a plugin each.
local support = require("support")

local M = {}

-- Reads a log of "MILLISECONDS CALLER;CALLEE" as another program appends to it.
M.SOURCE = [[
local check = require("kperf.check")
local kperf = require("kperf")

_G.requests = kperf.register_source("requests", {
  columns = { "dur", "stack" },
  options = { log = check.string },
  open = function(options, feed)
    local file = assert(io.open(options.log))
    return {
      poll = function()
        for line in file:lines() do
          local ms, path = line:match("^(%d+) (.*)")
          if not ms then
            return feed:finish()
          end
          local names = {}
          for name in path:gmatch("[^;]+") do
            table.insert(names, 1, name)
          end
          feed:emit({ time = kperf.now() - ms * 1e6, dur = ms * 1e6, stack = kperf.stack(names) })
        end
      end,
      close = function()
        file:close()
      end,
    }
  end,
})
]]

-- A line for each row: its time, its duration and its stack from the inside out.
M.FORMAT = [[
local kperf = require("kperf")

kperf.register_format(".calls", {
  save = function(t, file)
    file:write(t:stats().source or "rows", "\n")
    for row in t:rows() do
      file:write(("%d\t%d\t"):format(row.time, t:has("dur") and row.dur or row.period))
      file:write(table.concat(row.stack:funcs(), "\t"), "\n")
    end
  end,
  open = function(path)
    local lines, rows = io.lines(path), {}
    local name = lines()
    for line in lines do
      local time, dur, rest = line:match("^(%d+)\t(%d+)(.*)")
      local names = {}
      for func in rest:gmatch("[^\t]+") do
        table.insert(names, func)
      end
      table.insert(rows, { time = tonumber(time), dur = tonumber(dur), stack = kperf.stack(names) })
    end
    return { [name] = kperf.table(rows, { "time", "dur", "stack" }) }
  end,
})
]]

-- Five requests, of which two are slow, and the line that ends the log.
M.LOG = "1 main;read\n2 main;parse\n30 main;query;lock\n3 main;parse\n64 main;query\nend\n"

-- Writes both and the log to a new directory, and returns it with the options that load them.
function M.install()
  local directory = support.scratch()
  support.write(directory .. "/source.lua", M.SOURCE)
  support.write(directory .. "/format.lua", M.FORMAT)
  support.write(directory .. "/log", M.LOG)
  return directory, { "-l", directory .. "/source.lua", "-l", directory .. "/format.lua" }
end

return M
