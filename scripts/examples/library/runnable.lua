--- A source of your own: how many threads of the machine are running or waiting for a CPU.
local check = require("kperf.check")
local kperf = require("kperf")

local M = {}

--- Opens it. The option `path` names another file in the format of /proc/loadavg.
M.open = kperf.register_source("runnable", {
  columns = { "runnable", "threads" },
  options = { path = check.string },
  open = function(options, feed)
    return {
      poll = function()
        local file = assert(io.open(options.path or "/proc/loadavg"))
        local runnable, threads = file:read("*l"):match("(%d+)/(%d+)")
        file:close()
        feed:emit({ runnable = tonumber(runnable), threads = tonumber(threads) })
      end,
    }
  end,
})

return M
